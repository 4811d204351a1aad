// Encodes each sample as a line of JSON. The node's own samples have a device of null.
package main

import (
	"encoding/json"
	"io"
	"iter"

	"accelmon"
	"accelmon/host/delivery"
	"accelmon/sink"
)

// Its fields are the keys of the sidecar's [config] table.
type jsonLines struct{}

type line struct {
	Time   float64 `json:"time"`
	Device *uint32 `json:"device"`
	Field  string  `json:"field"`
	Value  any     `json:"value"`
}

func (*jsonLines) Describe() (sink.Description, error) {
	delivery.NodeSamples()
	return sink.Describe("0.1.0", "A line of JSON for each sample", "application/x-ndjson"), nil
}

func (*jsonLines) Encode(samples iter.Seq[sink.Sample], output io.Writer) error {
	encoder := json.NewEncoder(output)
	for sample := range samples {
		record := line{Time: sample.Time, Field: sample.Field.Name, Value: sample.Number}
		if !accelmon.IsNode(sample.Device) {
			record.Device = &sample.Device.Index
		}
		if sample.IsText() {
			record.Value = sample.Text
		}
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	return nil
}

func init() {
	sink.Export(&jsonLines{})
}

// Go requires this function, and the host never calls it.
func main() {}
