// Package memory holds the values that pass between the host and the generated bindings.
//
// A guest traps if it calls the host while the host is writing a value into it. Any allocation on Go's heap may start
// the collector, which asks the host for the time. So the host writes into blocks outside that heap, and the bindings
// copy from them. The collector can then run whenever Go wants it to.
package memory

import "unsafe"

// A page of wasm's memory.
const smallestBlock = 64 << 10

// A block is the header of its own memory.
type block struct {
	previous address
	size     uintptr
	used     uintptr
}

// An address is a number and no pointer, since storing a pointer may involve the collector.
type address uintptr

func (at address) block() *block {
	return (*block)(unsafe.Add(nil, at))
}

var (
	// The newest block. The first one is kept for good, and serves most calls.
	newest address
	// The number of goroutines that are copying from the blocks.
	holders int
)

//go:linkname takePages runtime.sysAllocOS
func takePages(size uintptr, name string) address

//go:linkname returnPages runtime.sysFreeOS
func returnPages(start address, size uintptr)

func init() {
	// What was allocated while the runtime started is the state of the WASI adapter, and must never be reused.
	newest = 0
}

// The host knows the size of each value in advance, so it never asks to grow one.
//
//go:wasmexport cabi_realloc
func allocateForHost(_, _, alignment, size uintptr) uintptr {
	if newest == 0 {
		addBlock(smallestBlock)
	}
	start := alignUp(newest.block().used, alignment)
	if start+size > newest.block().size {
		start = alignUp(unsafe.Sizeof(block{}), alignment)
		addBlock(alignUp(start+size, smallestBlock))
	}
	newest.block().used = start + size
	return uintptr(newest) + start
}

func addBlock(size uintptr) {
	added := takePages(size, "host values")
	if added == 0 {
		panic("out of memory")
	}
	*added.block() = block{previous: newest, size: size, used: unsafe.Sizeof(block{})}
	newest = added
}

func alignUp(size, alignment uintptr) uintptr {
	return (size + alignment - 1) / alignment * alignment
}

// Hold keeps what the host writes until the matching Release.
func Hold() {
	holders++
	reserveStack(0)
}

// Growing a stack takes memory from the heap, so this makes it happen before the host allocates, and not during that.
// The index keeps the compiler from removing the array.
//
//go:noinline
func reserveStack(index int) byte {
	var room [1024]byte
	return room[index]
}

// Release frees all that the host has written, unless another goroutine still holds it.
func Release() {
	holders--
	if holders > 0 || newest == 0 {
		return
	}
	for newest.block().previous != 0 {
		spent := newest
		newest = spent.block().previous
		returnPages(spent, spent.block().size)
	}
	newest.block().used = unsafe.Sizeof(block{})
}

// CopyString moves a string that the host has written to Go's heap.
func CopyString[Length ~int32 | ~uint32](start *byte, length Length) string {
	return string(unsafe.Slice(start, length))
}

// CopySlice moves a list of numbers that the host has written to Go's heap.
func CopySlice[T any, Length ~int32 | ~uint32](start *T, length Length) []T {
	copied := make([]T, length)
	copy(copied, unsafe.Slice(start, length))
	return copied
}
