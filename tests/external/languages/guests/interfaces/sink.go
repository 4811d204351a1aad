// Pushes the node's samples, and sends the news apart.
package main

import (
	"fmt"
	"io"
	"iter"

	"accelmon"
	"accelmon/host/delivery"
	"accelmon/sink"
)

type newsSink struct{}

func (*newsSink) Describe() (sink.Description, error) {
	delivery.PushOnly()
	delivery.NodeSamples()
	delivery.MainPath("/samples")
	return sink.Describe("0.1.0", "Uses delivery", "text/plain"), nil
}

func (*newsSink) Encode(samples iter.Seq[sink.Sample], output io.Writer) error {
	for sample := range samples {
		if accelmon.IsNode(sample.Device) {
			fmt.Fprintln(output, "node", sample.Field.Name)
		}
	}
	news := delivery.TakeNews()
	var lines []byte
	for _, change := range news.Incidents {
		lines = fmt.Appendln(lines, "incident", change.Incident.Reason)
	}
	for _, event := range news.Events {
		lines = fmt.Appendln(lines, "event", event.Message)
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := delivery.SendAlso("/news", lines).Get()
	return err
}

func init() {
	sink.Export(&newsSink{})
}

func main() {}
