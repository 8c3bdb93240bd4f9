package executor

import (
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Tensor is a typed, strided array in a buffer. Its shape and strides never change; its views share its memory.
type Tensor struct {
	buf        Buffer // from the first element to the last
	shape      Shape
	strides    []int
	contiguous bool
}

// NewTensor allocates a contiguous tensor in stream order, as [Stream.Alloc] does. Its contents are undefined.
func NewTensor(s *Stream, shape Shape) (*Tensor, error) {
	if err := shape.Validate(); err != nil {
		return nil, fail("new tensor", err)
	}
	b, err := s.Alloc(shape.Size())
	if err != nil {
		return nil, err
	}
	return &Tensor{buf: *b, shape: shape.DType.Shape(shape.Dims...), strides: shape.Strides(), contiguous: true}, nil
}

// Tensor views the start of the buffer as a tensor. strides count elements, and none means contiguous.
func (b *Buffer) Tensor(shape Shape, strides ...int) (*Tensor, error) {
	t, err := b.tensor(0, shape, strides)
	return t, fail("view as tensor", err)
}

func (b *Buffer) tensor(offset int, shape Shape, strides []int) (*Tensor, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	if err := shape.Validate(); err != nil {
		return nil, err
	}
	dense, width := shape.Strides(), shape.DType.Size()
	if len(strides) == 0 {
		strides = dense
	}
	if len(strides) != shape.Rank() || slices.ContainsFunc(strides, func(s int) bool { return s < 0 }) {
		return nil, errs.Invalid("strides %v do not suit %v: want one a dimension, none negative", strides, shape)
	}
	if int(b.ptr)%width != 0 {
		return nil, errs.Invalid("address %#x is not aligned for %v", b.ptr, shape.DType)
	}
	t := &Tensor{shape: shape.DType.Shape(shape.Dims...), strides: slices.Clone(strides), contiguous: true}
	if shape.Len() == 0 {
		t.buf = b.slice(0, 0)
		return t, nil
	}
	room, span := b.size/width-offset, 1
	for i, d := range shape.Dims {
		if d == 1 {
			continue
		}
		// Clamping keeps a huge stride from overflowing, and still fails the test below.
		span += (d - 1) * min(strides[i], room/(d-1)+1)
		t.contiguous = t.contiguous && strides[i] == dense[i]
	}
	if span > room {
		return nil, errs.Invalid("%v with strides %v does not fit in %d bytes", shape, strides, b.size)
	}
	t.buf = b.slice(offset*width, span*width)
	return t, nil
}

// Shape returns the element type and dimensions. The caller must not change Dims.
func (t *Tensor) Shape() Shape { return t.shape }

// Strides returns the distance in elements between neighbours along each dimension.
func (t *Tensor) Strides() []int { return slices.Clone(t.strides) }

// HasStrides reports whether these strides reach the same elements as the tensor's own.
func (t *Tensor) HasStrides(strides []int) bool {
	if len(strides) != len(t.strides) {
		return false
	}
	for i, d := range t.shape.Dims {
		if d > 1 && strides[i] != t.strides[i] {
			return t.shape.Len() == 0
		}
	}
	return true
}

// Contiguous reports whether the elements lie in row-major order with no gaps, as the libraries need.
func (t *Tensor) Contiguous() bool { return t.contiguous }

// Buffer returns the memory from the tensor's first element to its last.
func (t *Tensor) Buffer() *Buffer { return &t.buf }

// Device returns the device that holds the tensor.
func (t *Tensor) Device() *Device { return t.buf.Device() }

func (t *Tensor) String() string { return t.shape.String() + " on " + t.Device().String() }

// Free returns the tensor's memory, as [Buffer.Free] does. A view cannot be freed.
func (t *Tensor) Free() error {
	if t == nil {
		return fail("free", errNil("tensor"))
	}
	return t.buf.Free()
}

// Reshape views a contiguous tensor with other dimensions of the same number of elements.
func (t *Tensor) Reshape(dims ...int) (*Tensor, error) {
	if t == nil {
		return nil, fail("reshape", errNil("tensor"))
	}
	shape := Shape{t.shape.DType, dims}
	switch err := shape.Validate(); {
	case err != nil:
		return nil, fail("reshape", err)
	case !t.contiguous:
		return nil, fail("reshape", errs.Invalid("%v with strides %v is not contiguous", t.shape, t.strides))
	case shape.Len() != t.shape.Len():
		return nil, fail("reshape", errs.Invalid("%v has %d elements, but %v has %d", t.shape, t.shape.Len(), dims, shape.Len()))
	}
	view, err := t.buf.tensor(0, shape, nil)
	return view, fail("reshape", err)
}

// Transpose views the tensor so that its dimension i is t's dimension perm[i].
func (t *Tensor) Transpose(perm ...int) (*Tensor, error) {
	if t == nil {
		return nil, fail("transpose", errNil("tensor"))
	}
	rank := t.shape.Rank()
	dims, strides := make([]int, rank), make([]int, rank)
	for axis := range rank {
		i := slices.Index(perm, axis)
		if len(perm) != rank || i < 0 {
			return nil, fail("transpose", errs.Invalid("%v is not an order of the axes of %v", perm, t.shape))
		}
		dims[i], strides[i] = t.shape.Dims[axis], t.strides[axis]
	}
	view, err := t.buf.tensor(0, Shape{t.shape.DType, dims}, strides)
	return view, fail("transpose", err)
}

// Slice views the elements from start up to end along one axis.
func (t *Tensor) Slice(axis, start, end int) (*Tensor, error) {
	if t == nil {
		return nil, fail("slice", errNil("tensor"))
	}
	if axis < 0 || axis >= t.shape.Rank() || start < 0 || start > end || end > t.shape.Dims[axis] {
		return nil, fail("slice", errs.Invalid("%d:%d on axis %d is outside %v", start, end, axis, t.shape))
	}
	shape := t.shape.DType.Shape(t.shape.Dims...)
	shape.Dims[axis] = end - start
	view, err := t.buf.tensor(start*t.strides[axis], shape, t.strides)
	return view, fail("slice", err)
}
