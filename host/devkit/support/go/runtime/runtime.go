// Package runtime gives the generated bindings, and the host, memory to pass values in.
package runtime

import (
	"runtime"
	"unsafe"
)

// lent keeps alive what the host has filled, until the bindings hold pointers to it.
var lent []unsafe.Pointer

// Allocate returns zeroed memory that lives until the pinner lets go.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	// The bindings allocate only to pass something on, so they have read all that came. They call Unpin just once
	// for a statement, which would keep every row that it fetched.
	Unpin()
	memory := aligned(size)
	pinner.Pin(memory)
	return memory
}

// Unpin lets go of all that the host has filled.
func Unpin() {
	clear(lent)
	lent = lent[:0]
}

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, _, size uintptr) unsafe.Pointer {
	memory := aligned(size)
	lent = append(lent, memory)
	copy(unsafe.Slice((*byte)(memory), size), unsafe.Slice((*byte)(old), oldSize))
	return memory
}

// Eight is the largest alignment.
func aligned(size uintptr) unsafe.Pointer {
	return unsafe.Pointer(&make([]uint64, size/8+1)[0])
}
