package plan

import (
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Strided makes the plan expect a view with these strides, in elements. None means contiguous.
func (o Operand) Strided(strides []int) Operand {
	if len(strides) > 0 {
		o.Strides = slices.Clone(strides)
	}
	return o
}

// Validate reports a shape that is not valid, or strides that no tensor of that shape can have.
func (o Operand) Validate() error {
	const mostBytes = 1 << 56 // along one axis, so that the sum over all cannot overflow
	if err := o.Shape.Validate(); err != nil || o.Strides == nil {
		return errs.In(o.Name, err)
	}
	if len(o.Strides) != o.Shape.Rank() || slices.Min(o.Strides) < 0 {
		return errs.Invalid("%s: strides %v do not suit %v: want one a dimension, none negative", o.Name, o.Strides, o.Shape)
	}
	for i, d := range o.Shape.Dims {
		if d > 1 && o.Strides[i] > mostBytes/o.Shape.DType.Size()/d {
			return errs.Invalid("%s: strides %v are too large for %v", o.Name, o.Strides, o.Shape)
		}
	}
	return nil
}

// size returns the bytes from the operand's first element to its last.
func (o Operand) size() int {
	if o.Strides == nil || o.Shape.Len() == 0 {
		return o.Shape.Size()
	}
	span := 1
	for i, d := range o.Shape.Dims {
		span += (d - 1) * o.Strides[i]
	}
	return span * o.Shape.DType.Size()
}
