// Package hostmem holds the unsafe conversions between Go slices and addresses that the host can read.
package hostmem

import (
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
)

// Pointer converts an address that the Go collector does not manage.
func Pointer(p driver.Ptr) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// Slice views n elements at p. It returns nil for an absent operand.
func Slice[T any](p driver.Ptr, n int) []T {
	if p == 0 {
		return nil
	}
	return unsafe.Slice((*T)(Pointer(p)), n)
}

// Bytes views a slice of pointer-free elements as its bytes.
func Bytes[T any](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}
