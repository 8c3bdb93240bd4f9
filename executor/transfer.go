package executor

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// Upload allocates a tensor in stream order and enqueues a copy of data, in row-major order, to it.
// With no dims the tensor is a vector. Upload returns once data may be changed.
func Upload[T Element](s *Stream, data []T, dims ...int) (*Tensor, error) {
	if len(dims) == 0 {
		dims = []int{len(data)}
	}
	shape := Shape{DTypeOf[T](), dims}
	if err := errors.Join(shape.Validate(), checkElements(shape, data)); err != nil {
		return nil, fail("upload", err)
	}
	t, err := NewTensor(s, shape)
	if err != nil {
		return nil, err
	}
	if err := Write(s, t, data); err != nil {
		return nil, errors.Join(err, t.Free())
	}
	return t, nil
}

// Write enqueues a copy of data, in row-major order, to a contiguous tensor. It returns once data may be changed.
func Write[T Element](s *Stream, dst *Tensor, data []T) error {
	if dst == nil {
		return fail("write", errNil("tensor"))
	}
	if err := checkElements(dst.shape, data); err != nil {
		return fail("write", err)
	}
	if !dst.contiguous {
		return fail("write", errs.Invalid("%v with strides %v is not contiguous", dst.shape, dst.strides))
	}
	return s.Write(&dst.buf, hostmem.Bytes(data))
}

// Download waits for the stream and returns a tensor's elements in row-major order, whatever its strides.
func Download[T Element](ctx context.Context, s *Stream, src *Tensor) ([]T, error) {
	if src == nil {
		return nil, fail("download", errNil("tensor"))
	}
	if err := src.buf.check(); err != nil {
		return nil, fail("download", err)
	}
	// Strides of 0 let a view stand for more elements than any memory holds, and make does not fail softly.
	if size := src.shape.Size(); size > max(src.buf.size, src.Device().desc.Memory) {
		return nil, fail("download", errs.Of(ErrOutOfMemory, "%v with strides %v would take %d bytes", src.shape, src.strides, size))
	}
	data := make([]T, src.shape.Len())
	if err := Read(ctx, s, data, src); err != nil {
		return nil, err
	}
	return data, nil
}

// Read is [Download] into a slice of the right length.
func Read[T Element](ctx context.Context, s *Stream, data []T, src *Tensor) error {
	if src == nil {
		return fail("read", errNil("tensor"))
	}
	if err := checkElements(src.shape, data); err != nil {
		return fail("read", err)
	}
	if src.contiguous {
		return s.Read(ctx, hostmem.Bytes(data), &src.buf)
	}
	span := make([]T, src.buf.size/src.shape.DType.Size())
	if err := s.Read(ctx, hostmem.Bytes(span), &src.buf); err != nil {
		return err
	}
	gather(data, span, src.shape.Dims, src.strides)
	return nil
}

func gather[T any](dst, src []T, dims, strides []int) {
	if len(dims) == 0 {
		dst[0] = src[0]
		return
	}
	inner := len(dst) / dims[0]
	for i := range dims[0] {
		gather(dst[i*inner:(i+1)*inner], src[i*strides[0]:], dims[1:], strides[1:])
	}
}

func checkElements[T Element](shape Shape, data []T) error {
	if t := DTypeOf[T](); t != shape.DType {
		return errs.Invalid("tensor is %v, but the slice holds %v", shape, t)
	}
	if len(data) != shape.Len() {
		return errs.Invalid("%v has %d elements, but the slice has %d", shape, shape.Len(), len(data))
	}
	return nil
}
