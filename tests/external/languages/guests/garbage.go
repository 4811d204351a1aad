// A sink that makes garbage as its config says, checks what the host gives it, and reports on the collector.
package main

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"strings"

	"accelmon/host/smi"
	"accelmon/host/state"
	"accelmon/sink"
)

type garbage struct {
	Fields           []string `json:"fields"`
	HostCalls        int      `json:"host_calls"`
	GarbageMebibytes int      `json:"garbage_mebibytes"`
	OutputMebibytes  int      `json:"output_mebibytes"`
	calls            int
	// What the host gave first. It changes if the memory of a later answer overwrites it.
	firstDeviceID string
}

// It is larger than the block that the SDK keeps for the host's answers.
var saved = strings.Repeat("0123456789", 7000)

var discarded []byte

func (plugin *garbage) Describe() (sink.Description, error) {
	plugin.firstDeviceID = smi.Devices()[0].Id
	description := sink.Describe("0.1.0", "Makes garbage", "text/plain")
	description.Fields = plugin.Fields
	_, err := state.Set("saved", saved).Get()
	return description, err
}

func (plugin *garbage) Encode(samples iter.Seq[sink.Sample], output io.Writer) error {
	plugin.calls++
	batch := slices.Collect(samples)
	for range plugin.HostCalls {
		if state.Get("saved").Ok().Some() != saved || smi.DescribeDevice(0).Some().Id != plugin.firstDeviceID {
			return errors.New("an answer from the host is damaged")
		}
	}
	for range plugin.GarbageMebibytes * 64 {
		discarded = make([]byte, 16<<10)
	}
	if batch[0].Device.Id != plugin.firstDeviceID {
		return errors.New("the layout is damaged")
	}

	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	const report = "calls %d samples %d collections %d mebibytes %d\n"
	fmt.Fprintf(output, report, plugin.calls, len(batch), memory.NumGC, memory.TotalAlloc>>20)
	for row, written := 0, 0; written < plugin.OutputMebibytes<<20; row++ {
		sample := batch[row%len(batch)]
		count, _ := fmt.Fprintf(output, "%s %s %s\n", sample.Device.Id, sample.Field.Name, sample.Field.Help)
		written += count
	}
	return nil
}

func init() {
	sink.Export(&garbage{})
}

func main() {}
