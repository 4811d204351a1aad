// Package export_diagnostic is what the generated exports call. The package diagnostic sets its functions.
package export_diagnostic

import (
	"accelmon/host/diagnostic"
	"accelmon/wit"
)

var (
	Start func(config string) wit.Result[diagnostic.Description, string]
	Run   func(devices []uint32, level uint8) wit.Result[diagnostic.Outcome, string]
)
