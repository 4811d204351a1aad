// Package export_sink is what the generated exports call. The package sink sets its functions.
package export_sink

import (
	"accelmon/host/sink"
	"accelmon/wit"
)

var (
	Start  func(config string) wit.Result[sink.Description, string]
	Begin  func() wit.Result[[]byte, string]
	Encode func(batch sink.Batch) wit.Result[[]byte, string]
	End    func() wit.Result[[]byte, string]
)
