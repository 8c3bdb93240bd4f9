package onnx

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// Tensor is a tensor in the host's memory. Here and in a graph, ONNX's integers of four and two bits are I8 or U8, one to
// a byte; its float4e2m1 is F8E4M3; and its float8e8m0 is F32.
type Tensor struct {
	Shape executor.Shape
	// Data holds the elements in row-major order, little-endian.
	Data []byte
}

// NewTensor returns a tensor that shares the memory of its elements. Running a model checks that they fill dims.
func NewTensor[T executor.Element](elements []T, dims ...int) Tensor {
	return Tensor{executor.DTypeOf[T]().Shape(dims...), hostmem.Bytes(elements)}
}

// Elements returns a copy of a tensor's elements, which must be of type T.
func Elements[T executor.Element](t Tensor) ([]T, error) {
	if want := executor.DTypeOf[T](); t.Shape.DType != want {
		return nil, errs.Invalid("onnx: the tensor is %v, but its elements were asked for as %v", t.Shape, want)
	}
	if err := t.validate(); err != nil {
		return nil, errs.In("onnx", err)
	}
	elements := make([]T, t.Shape.Len())
	copy(hostmem.Bytes(elements), t.Data)
	return elements, nil
}

// LoadTensor reads a file that holds one TensorProto, as the .pb files of ONNX's test data do.
func LoadTensor(path string) (Tensor, error) {
	message, err := readPath(path, onnxpb.ReadTensor)
	if err != nil {
		return Tensor{}, fail(path, err)
	}
	t, err := tensorOf(message)
	return t, fail(path, err)
}

func tensorOf(t *onnxpb.Tensor) (Tensor, error) {
	if _, err := t.Type.Held(); err != nil {
		return Tensor{}, err
	}
	held := Tensor{Shape: t.Shape}
	err := mapped.Guard(func() error {
		held.Data = t.Elements()
		return nil
	})
	return held, err
}

func (t Tensor) validate() error {
	if err := t.Shape.Validate(); err != nil {
		return err
	}
	if len(t.Data) != t.Shape.Size() {
		return errs.Invalid("%v takes %d bytes, but Data has %d", t.Shape, t.Shape.Size(), len(t.Data))
	}
	return nil
}
