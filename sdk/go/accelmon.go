// Package accelmon has what every kind of plugin uses. The packages under accelmon/host are the host's interfaces, such
// as accelmon/host/smi, and are generated from wit/.
package accelmon

import (
	"fmt"
	"math"

	"accelmon/host/smi"
	"accelmon/host/types"
	"accelmon/wit"
)

// Node is the index that stands for the node itself, which can have fields of its own.
const Node uint32 = math.MaxUint32

type (
	// About is what a plugin says of itself.
	About = types.About
	// A Device is an accelerator, or in a sink's samples the node.
	Device = types.Device
	// A Field is something that can be read of a device.
	Field = types.Field
)

var absences = [...]string{"unsupported", "permission", "suspended", "stale", "lost", "error"}

// IsNode tells whether this entry of a sink's layout is the node, and not a device.
func IsNode(device *Device) bool {
	return device.Index == Node
}

// Read returns a field's current value, or NaN if the device has no such reading. Any other absence is an error.
func Read(device uint32, field string) (float64, error) {
	latest := smi.Latest(device, field)
	switch {
	case latest.Tag() == wit.ResultOk:
		return latest.Ok().Value, nil
	case latest.Err() == smi.AbsenceUnsupported:
		return math.NaN(), nil
	default:
		return math.NaN(), fmt.Errorf("%s cannot be read (%s)", field, absences[latest.Err()])
	}
}
