// Gives the node a field.
package main

import "accelmon/derivation"

type summedPower struct{}

func (*summedPower) Describe() (derivation.Description, error) {
	derivation.DeclareNodeField(derivation.Gauge("summed_power", "watts", "The power of all devices."))
	return derivation.Describe("0.1.0", "The power of all devices", []string{"power"}), nil
}

func (*summedPower) DeriveNode(frame *derivation.Frame) ([]float64, error) {
	sum := 0.0
	for _, watts := range frame.Inputs[0].Values {
		if watts > 0 {
			sum += watts
		}
	}
	return []float64{sum}, nil
}

func init() {
	derivation.Export(&summedPower{})
}

func main() {}
