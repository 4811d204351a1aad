// Package derivation is for fields computed from other fields. NaN stands for no value throughout.
package derivation

import (
	"errors"
	"fmt"

	"accelmon"
	host "accelmon/host/derivation"
	"accelmon/host/node_fields"
	"accelmon/host/types"
	_ "accelmon/host/wit_exports"
	"accelmon/internal/calls"
	exports "accelmon/internal/export_derivation"
	"accelmon/wit"
)

// A Plugin is a pointer to a struct, whose exported fields are the keys of the sidecar's [config] table. It is also a
// DeviceDeriver, a NodeDeriver or both.
type Plugin interface {
	// Describe runs first in every instance. An error keeps the plugin from loading.
	Describe() (Description, error)
}

// A DeviceDeriver gives devices fields.
type DeviceDeriver interface {
	// Derive returns a value for each of the description's outputs, for one device.
	Derive(row Row) ([]float64, error)
}

// A NodeDeriver gives the node fields.
type NodeDeriver interface {
	// DeriveNode returns a value for each field passed to DeclareNodeField. It runs once for each frame, before the rows.
	DeriveNode(frame *Frame) ([]float64, error)
}

type (
	// A Description names the inputs and the outputs.
	Description = host.Description
	// A Frame has a column for each input, with a value for each device.
	Frame = host.Frame
)

// A Row has one device's inputs, in the order that they were declared.
type Row struct {
	Device uint32
	Values []float64
	Times  []float64
	// Every device's inputs, for comparing this one with its peers.
	Frame *Frame
}

// Describe describes a derivation of these outputs from these inputs.
func Describe(version, summary string, inputs []string, outputs ...accelmon.Field) Description {
	return Description{About: accelmon.About{Version: version, Summary: summary}, Inputs: inputs, Outputs: outputs}
}

// Gauge describes a field that can rise and fall.
func Gauge(name, unit, help string) accelmon.Field {
	return accelmon.Field{Name: name, Family: name, Unit: unit, Kind: types.FieldKindGauge, Help: help}
}

// Counter describes a field that only grows.
func Counter(name, unit, help string) accelmon.Field {
	return accelmon.Field{Name: name, Family: name, Unit: unit, Kind: types.FieldKindCounter, Help: help}
}

var (
	exported       Plugin
	outputCount    int
	nodeFieldCount int
)

// DeclareNodeField adds a field that belongs to the node, and to no device. Call it from Describe.
func DeclareNodeField(field accelmon.Field) {
	node_fields.Declare(field)
	nodeFieldCount++
}

// Export makes a value the plugin, with its fields as the config's defaults. Call it from an init function.
func Export(plugin Plugin) {
	exported = plugin
}

func init() {
	exports.Start = func(config string) wit.Result[Description, string] { return calls.Result(start(config)) }
	exports.Derive = func(frame Frame) wit.Result[[][]float64, string] { return calls.Result(derive(&frame)) }
}

func start(config string) (Description, error) {
	if err := calls.Configure(exported, config); err != nil {
		return Description{}, err
	}
	description, err := exported.Describe()
	if err != nil {
		return description, err
	}
	outputCount = len(description.Outputs)
	if _, ok := exported.(DeviceDeriver); outputCount > 0 && !ok {
		return description, errors.New("it declares outputs, and has no method Derive(Row) ([]float64, error)")
	}
	if _, ok := exported.(NodeDeriver); nodeFieldCount > 0 && !ok {
		return description, errors.New("it declares node fields, and has no method DeriveNode(*Frame) ([]float64, error)")
	}
	return description, nil
}

func derive(frame *Frame) ([][]float64, error) {
	if nodeFieldCount > 0 {
		if err := deriveNode(frame); err != nil {
			return nil, err
		}
	}
	if outputCount == 0 {
		return nil, nil
	}
	columns := make([][]float64, outputCount)
	for position := range frame.Devices {
		values, err := exported.(DeviceDeriver).Derive(rowAt(frame, position))
		if err != nil {
			return nil, err
		}
		if len(values) != outputCount {
			return nil, fmt.Errorf("Derive must return %d values, and returned %d", outputCount, len(values))
		}
		for output, value := range values {
			columns[output] = append(columns[output], value)
		}
	}
	return columns, nil
}

func deriveNode(frame *Frame) error {
	values, err := exported.(NodeDeriver).DeriveNode(frame)
	if err != nil {
		return err
	}
	if len(values) != nodeFieldCount {
		return fmt.Errorf("DeriveNode must return %d values, and returned %d", nodeFieldCount, len(values))
	}
	node_fields.Set(values)
	return nil
}

func rowAt(frame *Frame, position int) Row {
	row := Row{Device: frame.Devices[position], Frame: frame}
	for _, column := range frame.Inputs {
		row.Values = append(row.Values, column.Values[position])
		row.Times = append(row.Times, column.Times[position])
	}
	return row
}
