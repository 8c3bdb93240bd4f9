package executor

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// MaxRank is the most dimensions that a tensor can have.
const MaxRank = 16

// Shape is the element type and the dimensions of a tensor, outermost first. A scalar has no dimensions.
type Shape struct {
	DType DType
	Dims  []int
}

// Shape returns a shape with elements of type t, as in executor.F16.Shape(32, 224, 224, 3).
func (t DType) Shape(dims ...int) Shape { return Shape{DType: t, Dims: slices.Clone(dims)} }

// Rank returns the number of dimensions.
func (s Shape) Rank() int { return len(s.Dims) }

// Len returns the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, d := range s.Dims {
		n *= d
	}
	return n
}

// Size returns the bytes that the elements take when contiguous.
func (s Shape) Size() int { return s.Len() * s.DType.Size() }

// Equal reports whether the types and dimensions are the same.
func (s Shape) Equal(other Shape) bool {
	return s.DType == other.DType && slices.Equal(s.Dims, other.Dims)
}

// String returns a form like "f16[32 224 224 3]".
func (s Shape) String() string { return fmt.Sprintf("%v%v", s.DType, slices.Clone(s.Dims)) }

// Validate reports a missing type, a negative dimension, too many dimensions or a size that overflows.
// Len and Size are meaningful only for a valid shape.
func (s Shape) Validate() error {
	if !s.DType.valid() {
		return errs.Invalid("shape %v has no element type", slices.Clone(s.Dims))
	}
	if len(s.Dims) > MaxRank {
		return errs.Invalid("shape has %d dimensions, but the most is %d", len(s.Dims), MaxRank)
	}
	size := s.DType.Size()
	for _, d := range s.Dims {
		switch {
		case d < 0:
			return errs.Invalid("shape %s has a negative dimension", s.String())
		case d > maxAlloc/size:
			return errs.Invalid("shape %s is too large: its size overflows", s.String())
		}
		// An empty shape is bounded too, since its strides are products of its other dimensions.
		size *= max(d, 1)
	}
	return nil
}

// Strides returns the distance in elements between neighbours along each dimension when contiguous, in row-major order.
func (s Shape) Strides() []int {
	strides := make([]int, len(s.Dims))
	step := 1
	for i, d := range slices.Backward(s.Dims) {
		strides[i] = step
		step *= max(d, 1)
	}
	return strides
}
