package memory

import (
	"runtime"
	"unsafe"
)

// Allocate gives room for a value that goes to the host, or for a function's result. It lasts while it is pinned.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	// Words of eight bytes have the widest alignment that a WIT type needs.
	words := make([]uint64, size/8+1)
	pinner.Pin(&words[0])
	return unsafe.Pointer(&words[0])
}
