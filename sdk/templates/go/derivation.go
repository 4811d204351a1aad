// Adds a field: how full each device's memory is.
package main

import (
	"math"

	"accelmon/derivation"
)

// Its fields are the keys of the sidecar's [config] table.
type memoryFill struct{}

func (*memoryFill) Describe() (derivation.Description, error) {
	inputs := []string{"memory_used", "memory_total"}
	fill := derivation.Gauge("memory_fill", "ratio", "Share of device memory in use.")
	return derivation.Describe("0.1.0", "How full each device's memory is", inputs, fill), nil
}

func (*memoryFill) Derive(row derivation.Row) ([]float64, error) {
	used := row.Values[0]
	total := row.Values[1]
	if total > 0 {
		return []float64{used / total}, nil
	}
	return []float64{math.NaN()}, nil
}

func init() {
	derivation.Export(&memoryFill{})
}

// Go requires this function, and the host never calls it.
func main() {}
