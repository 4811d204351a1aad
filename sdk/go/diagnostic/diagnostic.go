// Package diagnostic is for checks that give a verdict.
package diagnostic

import (
	"accelmon"
	host "accelmon/host/diagnostic"
	"accelmon/host/health"
	_ "accelmon/host/wit_exports"
	"accelmon/internal/calls"
	exports "accelmon/internal/export_diagnostic"
	"accelmon/wit"
)

// A Plugin is a pointer to a struct, whose exported fields are the keys of the sidecar's [config] table.
type Plugin interface {
	// Describe runs first in every instance. An error keeps the plugin from loading.
	Describe() (Description, error)
	// Run checks the devices. An error counts as the verdict `error`.
	Run(run Run) (Outcome, error)
}

type (
	// A Description says when the host runs the check.
	Description = host.Description
	// A Measurement is a number that goes with a verdict.
	Measurement = host.Measurement
)

// The values of a Description's Scope.
const (
	ScopeDevice = host.ScopeDevice
	ScopeNode   = host.ScopeNode
)

// The values of an Outcome's Verdict.
const (
	Pass = host.VerdictPass
	Warn = host.VerdictWarn
	Fail = host.VerdictFail
	Skip = host.VerdictSkip
)

// Describe describes a level 1 check of each device.
func Describe(version, summary string) Description {
	return Description{About: accelmon.About{Version: version, Summary: summary}, Scope: ScopeDevice, Level: 1}
}

// A Run is what one run is asked to check.
type Run struct {
	Devices []uint32
	Level   uint8
}

// Device is the one device of a run with device scope.
func (run Run) Device() uint32 {
	return run.Devices[0]
}

// An Outcome is a verdict with its reason.
type Outcome struct {
	Verdict host.Verdict
	Reason  string
	// What the operator should do, if anything.
	Action       string
	Measurements []Measurement
}

// Measured returns the outcome with one more measurement.
func (outcome Outcome) Measured(name string, value float64, unit string) Outcome {
	outcome.Measurements = append(outcome.Measurements, Measurement{Name: name, Value: value, Unit: unit})
	return outcome
}

func (outcome Outcome) forHost() host.Outcome {
	converted := host.Outcome{
		Verdict:      outcome.Verdict,
		Reason:       outcome.Reason,
		Measurements: outcome.Measurements,
	}
	if outcome.Action != "" {
		converted.Action = wit.Some(outcome.Action)
	}
	return converted
}

// JudgeDevice gives one of the devices of a run with node scope a verdict of its own. lasting is as health.MarkLasting.
func JudgeDevice(device uint32, outcome Outcome, lasting bool) error {
	plain := outcome.forHost()
	// The two kinds of verdict have the same cases in the same order.
	judged := health.DeviceOutcome{Verdict: plain.Verdict, Reason: plain.Reason, Action: plain.Action, Lasting: lasting}
	for _, measurement := range plain.Measurements {
		judged.Measurements = append(judged.Measurements, health.DeviceMeasurement(measurement))
	}
	_, err := health.JudgeDevice(device, judged).Get()
	return err
}

var exported Plugin

// Export makes a value the plugin, with its fields as the config's defaults. Call it from an init function.
func Export(plugin Plugin) {
	exported = plugin
}

func init() {
	exports.Start = func(config string) wit.Result[Description, string] {
		if err := calls.Configure(exported, config); err != nil {
			return calls.Result(Description{}, err)
		}
		return calls.Result(exported.Describe())
	}
	exports.Run = func(devices []uint32, level uint8) wit.Result[host.Outcome, string] {
		outcome, err := exported.Run(Run{devices, level})
		return calls.Result(outcome.forHost(), err)
	}
}
