package gorgonia

import (
	"context"
	"reflect"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

type typePair struct {
	host   tensor.Dtype
	device executor.DType
}

// typePairs lists the sized types first, so that a program's outputs take those.
var typePairs = func() []typePair {
	pairs := []typePair{
		{tensor.Bool, executor.Bool}, {tensor.Float32, executor.F32}, {tensor.Float64, executor.F64},
		{tensor.Int8, executor.I8}, {tensor.Int16, executor.I16}, {tensor.Int32, executor.I32}, {tensor.Int64, executor.I64},
		{tensor.Uint8, executor.U8}, {tensor.Uint16, executor.U16}, {tensor.Uint32, executor.U32}, {tensor.Uint64, executor.U64},
	}
	if strconv.IntSize == 64 {
		pairs = append(pairs, typePair{tensor.Int, executor.I64}, typePair{tensor.Uint, executor.U64})
	}
	return pairs
}()

func tensorType(device executor.DType) (tensor.Dtype, bool) {
	for _, p := range typePairs {
		if p.device == device {
			return p.host, true
		}
	}
	return tensor.Dtype{}, false
}

// alloc adds a tensor with undefined contents to the innermost scope.
func (e *Engine) alloc(dtype tensor.Dtype, dims []int) (*Tensor, error) {
	i := slices.IndexFunc(typePairs, func(p typePair) bool { return p.host == dtype })
	switch {
	case len(e.scopes) == 0:
		return nil, errEngineClosed
	case i < 0:
		return nil, errs.Unsupported("tensors of %v cannot be on a device", dtype)
	case slices.Contains(dims, 0):
		return nil, errs.Unsupported("package tensor cannot hold the empty shape %v", dims)
	}
	memory, err := executor.NewTensor(e.stream, typePairs[i].device.Shape(dims...))
	if err != nil {
		return nil, err
	}
	t := &Tensor{sealed: e.seal, engine: e, memory: memory, dtype: dtype, shape: slices.Clone(dims), depth: len(e.scopes) - 1}
	e.scopes[t.depth][t] = struct{}{}
	return t, nil
}

// Upload copies a tensor to the device. It may be a view, transposed or column-major, but not masked.
func (e *Engine) Upload(d *tensor.Dense) (*Tensor, error) {
	switch {
	case d == nil || d.Dtype().Type == nil || !d.IsNativelyAccessible():
		return nil, errs.Invalid("gorgonia: upload: the tensor is nil, or has no elements in Go's memory")
	case d.IsMasked() && d.DataSize() > 0:
		return nil, errs.Unsupported("gorgonia: upload: the tensor is masked")
	}
	t, err := e.alloc(d.Dtype(), d.Shape())
	if err != nil {
		return nil, wrap("upload", err)
	}
	if err := e.stream.Write(t.memory.Buffer(), rowMajor(d)); err != nil {
		return nil, discard(wrap("upload", err), t)
	}
	return t, nil
}

// rowMajor returns the bytes of d's elements. Materialize would leave a column-major tensor as it is.
func rowMajor(d *tensor.Dense) []byte {
	width := int(d.Dtype().Size())
	if d.Size() == 1 || slices.Equal(d.Strides(), d.Shape().CalcStrides()) || len(d.Strides()) != d.Dims() && d.DataSize() == d.Size() {
		return d.Raw[:d.Size()*width]
	}
	packed := make([]byte, 0, d.Size()*width)
	var walk func(axis, offset int)
	walk = func(axis, offset int) {
		if axis == d.Dims() {
			packed = append(packed, d.Raw[offset*width:][:width]...)
			return
		}
		// A row or a column may have only one stride.
		stride := d.Strides()[min(axis, len(d.Strides())-1)]
		for i := range d.Shape()[axis] {
			walk(axis+1, offset+i*stride)
		}
	}
	walk(0, 0)
	return packed
}

// Dense waits for the engine's work, or until ctx ends, and returns a copy of t that uses tensor's standard engine.
func (t *Tensor) Dense(ctx context.Context) (*tensor.Dense, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	d := tensor.New(tensor.Of(t.dtype), tensor.WithShape(t.shape...))
	if err := t.engine.stream.Read(ctx, d.Raw, t.memory.Buffer()); err != nil {
		return nil, wrap("download", err)
	}
	return d, nil
}

// scalar puts a value of t's type on the device. As an operand and not a constant, it needs no kernel of its own.
func (t *Tensor) scalar(value any) (*Tensor, error) {
	if reflect.TypeOf(value) != t.dtype.Type {
		return nil, errs.Invalid("gorgonia: the scalar is a %T, but the tensor holds %v", value, t.dtype)
	}
	return t.engine.Upload(tensor.New(tensor.FromScalar(value)))
}
