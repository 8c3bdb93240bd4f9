// Package npy reads NumPy's .npy files, and writes .npy and .npz files.
package npy

import (
	"strconv"

	"github.com/streamexec/streamexec/executor"
)

const magic = "\x93NUMPY"

// Array is a tensor in host memory. Data is little-endian and in row-major order.
type Array struct {
	Shape executor.Shape
	Data  []byte
}

// typeCode returns NumPy's name for a type, less its byte order, or "" if NumPy has none.
func typeCode(t executor.DType) string {
	size := strconv.Itoa(t.Size())
	switch {
	case t == executor.BF16:
		return ""
	case t == executor.Bool:
		return "b1"
	case t.IsSigned():
		return "i" + size
	case t.IsUnsigned():
		return "u" + size
	case t.IsFloat():
		return "f" + size
	case t.IsComplex():
		return "c" + size
	}
	return ""
}
