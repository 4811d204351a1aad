// Package sink is for export formats.
package sink

import (
	"bytes"
	"io"
	"iter"

	"accelmon"
	host "accelmon/host/sink"
	"accelmon/host/types"
	_ "accelmon/host/wit_exports"
	"accelmon/internal/calls"
	exports "accelmon/internal/export_sink"
	"accelmon/wit"
)

// A Plugin is a pointer to a struct, whose exported fields are the keys of the sidecar's [config] table.
type Plugin interface {
	// Describe runs first in every instance. An error keeps the plugin from loading.
	Describe() (Description, error)
	// Encode writes a batch of samples.
	Encode(samples iter.Seq[Sample], output io.Writer) error
}

// A Beginner is a plugin that writes something to open a file, such as a header row.
type Beginner interface {
	Begin(output io.Writer) error
}

// An Ender is a plugin that writes something to close a file.
type Ender interface {
	End(output io.Writer) error
}

// A Description says what the bytes are, and which fields the sink wants.
type Description = host.Description

// A Sample is one reading.
type Sample struct {
	Device *accelmon.Device
	Field  *accelmon.Field
	Time   float64
	// Number is the value of a gauge or a counter, and Text that of a text field.
	Number float64
	Text   string
}

// IsText tells whether the value is in Text.
func (sample Sample) IsText() bool {
	return sample.Field.Kind == types.FieldKindText
}

// Describe describes a sink of every field.
func Describe(version, summary, contentType string) Description {
	return Description{About: accelmon.About{Version: version, Summary: summary}, ContentType: contentType}
}

var (
	exported Plugin
	layout   host.Layout
)

// Export makes a value the plugin, with its fields as the config's defaults. Call it from an init function.
func Export(plugin Plugin) {
	exported = plugin
}

func init() {
	exports.Start = start
	exports.Begin = begin
	exports.Encode = encode
	exports.End = end
}

func start(config string) wit.Result[Description, string] {
	if err := calls.Configure(exported, config); err != nil {
		return calls.Result(Description{}, err)
	}
	return calls.Result(exported.Describe())
}

func begin() wit.Result[[]byte, string] {
	if beginner, ok := exported.(Beginner); ok {
		return collect(beginner.Begin)
	}
	return calls.Result([]byte{}, nil)
}

func encode(batch host.Batch) wit.Result[[]byte, string] {
	if changed, ok := batch.Layout.Get(); ok {
		layout = changed
	}
	return collect(func(output io.Writer) error { return exported.Encode(samplesOf(batch), output) })
}

func end() wit.Result[[]byte, string] {
	if ender, ok := exported.(Ender); ok {
		return collect(ender.End)
	}
	return calls.Result([]byte{}, nil)
}

// Every call writes to this one buffer, since growing a new one would leave garbage of its own size each time.
var buffer bytes.Buffer

func collect(write func(io.Writer) error) wit.Result[[]byte, string] {
	buffer.Reset()
	err := write(&buffer)
	return calls.Result(buffer.Bytes(), err)
}

func samplesOf(batch host.Batch) iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		for row, value := range batch.Values {
			sample := Sample{
				Device: &layout.Devices[batch.Devices[row]],
				Field:  &layout.Fields[batch.Fields[row]],
				Time:   batch.Times[row],
			}
			if sample.IsText() {
				sample.Text = batch.Texts[int(value)]
			} else {
				sample.Number = value
			}
			if !yield(sample) {
				return
			}
		}
	}
}
