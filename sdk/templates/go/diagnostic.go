// Fails a device that is hotter than a limit.
package main

import (
	"fmt"
	"math"

	"accelmon"
	"accelmon/diagnostic"
)

// Its fields are the keys of the sidecar's [config] table.
type temperature struct {
	Limit float64 `json:"limit"`
}

func (*temperature) Describe() (diagnostic.Description, error) {
	return diagnostic.Describe("0.1.0", "The device is not too hot"), nil
}

func (check *temperature) Run(run diagnostic.Run) (diagnostic.Outcome, error) {
	// Some devices have only the second sensor.
	for _, sensor := range []string{"temperature_edge", "temperature_junction"} {
		degrees, err := accelmon.Read(run.Device(), sensor)
		if err != nil {
			return diagnostic.Outcome{}, err
		}
		if math.IsNaN(degrees) {
			continue
		}
		outcome := diagnostic.Outcome{Verdict: diagnostic.Pass, Reason: fmt.Sprintf("%g C, limit %g C", degrees, check.Limit)}
		if degrees > check.Limit {
			outcome.Verdict = diagnostic.Fail
		}
		return outcome.Measured("temperature", degrees, "celsius"), nil
	}
	return diagnostic.Outcome{Verdict: diagnostic.Skip, Reason: "the device has no temperature sensor"}, nil
}

func init() {
	diagnostic.Export(&temperature{Limit: 90})
}

// Go requires this function, and the host never calls it.
func main() {}
