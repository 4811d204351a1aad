// Package export_derivation is what the generated exports call. The package derivation sets its functions.
package export_derivation

import (
	"accelmon/host/derivation"
	"accelmon/wit"
)

var (
	Start  func(config string) wit.Result[derivation.Description, string]
	Derive func(frame derivation.Frame) wit.Result[[][]float64, string]
)
