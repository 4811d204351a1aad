// Package calls has what the three kinds share: the config, and the way that errors reach the host.
package calls

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"accelmon/wit"
)

// Wasm's memory never shrinks and a plugin has little of it, so the heap may grow by half as much as is usual.
const heapGrowthPercent = 50

func init() {
	debug.SetGCPercent(heapGrowthPercent)
}

// Configure sets the plugin's exported fields from the sidecar's [config] table.
func Configure(plugin any, config string) error {
	if plugin == nil {
		return errors.New("it does not call Export from an init function")
	}
	if config == "{}" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(config))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(plugin)
	if err == nil {
		return nil
	}
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		return fmt.Errorf("[config]: %s: expected %s, and found %s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	return fmt.Errorf("[config]: %s", strings.TrimPrefix(err.Error(), "json: "))
}

// Result turns what a Go function returns into what the host expects.
func Result[T any](value T, err error) wit.Result[T, string] {
	if err != nil {
		return wit.Err[T](err.Error())
	}
	return wit.Ok[T, string](value)
}
