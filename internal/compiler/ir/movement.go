package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Strided is an operation that only picks elements of its one argument.
type Strided interface {
	Op
	// View maps the result's index space, which is e's, into the argument.
	View(e *expr.Program, x executor.Shape) expr.View
}

// Reshape gives the same elements other dimensions, of which one may be -1.
type Reshape struct{ Dims []int }

// Kind implements [Op].
func (Reshape) Kind() string { return "Reshape" }

// Infer implements [Op].
func (op Reshape) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	asked, err := dims.resolve(op.Dims)
	if err != nil {
		return nil, err
	}
	x := args[0]
	out, free := x.DType.Shape(asked...), slices.Index(asked, -1)
	if free >= 0 {
		out.Dims[free] = 1
	}
	if err := out.Validate(); err != nil {
		return nil, err
	}
	if free >= 0 {
		if out.Len() == 0 {
			return nil, errs.Invalid("the -1 in %v could be any size", asked)
		}
		out.Dims[free] = x.Len() / out.Len()
	}
	if out.Len() != x.Len() {
		return nil, errs.Invalid("%v has %d elements, which do not fit %v", x, x.Len(), asked)
	}
	return one(out, nil)
}

// Broadcast repeats its argument to fill Dims.
type Broadcast struct{ Dims []int }

// Kind implements [Op].
func (Broadcast) Kind() string { return "Broadcast" }

// Infer implements [Op].
func (op Broadcast) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	out, err := dims.shape(args[0].DType, op.Dims)
	if err != nil {
		return nil, err
	}
	if both, ok := broadcast(args[0].Dims, out.Dims); !ok || !slices.Equal(both, out.Dims) {
		return nil, errs.Invalid("%v does not broadcast to %v", args[0].Dims, out.Dims)
	}
	return one(out, nil)
}

// View implements [Strided].
func (Broadcast) View(e *expr.Program, x executor.Shape) expr.View { return e.Broadcast(x) }

// Transpose makes its argument's axis Perm[i] the result's axis i.
type Transpose struct{ Perm []int }

// Kind implements [Op].
func (Transpose) Kind() string { return "Transpose" }

// Infer implements [Op].
func (op Transpose) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	valid := len(op.Perm) == x.Rank()
	for axis := range x.Dims {
		valid = valid && slices.Contains(op.Perm, axis)
	}
	if !valid {
		return nil, errs.Invalid("%v is not an order of the axes of %v", op.Perm, x)
	}
	return one(x.DType.Shape(op.permute(x.Dims)...), nil)
}

// View implements [Strided].
func (op Transpose) View(_ *expr.Program, x executor.Shape) expr.View {
	return expr.View{Shape: x, Strides: op.permute(x.Strides())}
}

func (op Transpose) permute(values []int) []int {
	out := make([]int, len(values))
	for i, axis := range op.Perm {
		out[i] = values[axis]
	}
	return out
}

// Range is graph.Range.
type Range struct{ Axis, Start, End, Step int }

// Over returns the first index, the step and the number of indices that the range picks from an axis.
func (r Range) Over(size int) (first, step, count int) {
	// A longer step picks the same elements, and could overflow a stride.
	step = min(max(cmp.Or(r.Step, 1), -size-1), size+1)
	least, most := 0, size
	if step < 0 {
		least, most = -1, size-1
	}
	clamp := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, least), most)
	}
	first = clamp(r.Start)
	span, stride := clamp(r.End)-first, step
	if step < 0 {
		span, stride = -span, -step
	}
	if span <= 0 {
		return 0, 1, 0
	}
	return first, step, (span-1)/stride + 1
}

// Slice picks a range along some axes.
type Slice struct{ Ranges []Range }

// Kind implements [Op].
func (Slice) Kind() string { return "Slice" }

// Infer implements [Op].
func (op Slice) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	out, seen := x.DType.Shape(x.Dims...), make([]bool, x.Rank())
	for _, r := range op.Ranges {
		axis, err := axisOf(x, r.Axis)
		if err != nil {
			return nil, err
		}
		if seen[axis] {
			return nil, errs.Invalid("axis %d has two ranges", axis)
		}
		seen[axis] = true
		_, _, out.Dims[axis] = r.Over(x.Dims[axis])
	}
	return one(out, nil)
}

// View implements [Strided].
func (op Slice) View(_ *expr.Program, x executor.Shape) expr.View {
	view := expr.View{Shape: x, Strides: x.Strides()}
	for _, r := range op.Ranges {
		axis := (r.Axis + x.Rank()) % x.Rank()
		first, step, _ := r.Over(x.Dims[axis])
		view.Offset += first * view.Strides[axis]
		view.Strides[axis] *= step
	}
	return view
}

// Concat joins its arguments along an axis, which counts from the end if it is negative.
type Concat struct{ Axis int }

// Kind implements [Op].
func (Concat) Kind() string { return "Concat" }

// Infer implements [Op].
func (op Concat) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if len(args) == 0 {
		return nil, errs.Invalid("there is nothing to join")
	}
	first := args[0]
	axis, err := axisOf(first, op.Axis)
	if err != nil {
		return nil, err
	}
	out := first.DType.Shape(first.Dims...)
	for _, arg := range args[1:] {
		if arg.DType != out.DType || arg.Rank() != out.Rank() ||
			!slices.Equal(arg.Dims[:axis], out.Dims[:axis]) || !slices.Equal(arg.Dims[axis+1:], out.Dims[axis+1:]) {
			return nil, errs.Invalid("%v and %v may differ only along axis %d", first, arg, axis)
		}
		out.Dims[axis] += arg.Dims[axis]
		if err := out.Validate(); err != nil {
			return nil, err
		}
	}
	return one(out, nil)
}

func axisOf(x executor.Shape, axis int) (int, error) {
	if axis < -x.Rank() || axis >= x.Rank() {
		return 0, errs.Invalid("%v has no axis %d", x, axis)
	}
	return fromStart(axis, x.Rank()), nil
}

// fromStart counts a valid axis from the start.
func fromStart(axis, rank int) int { return (axis + rank) % rank }

// axesOf checks distinct axes, and counts them from the start.
func axesOf(x executor.Shape, axes []int) ([]int, error) {
	out := make([]int, len(axes))
	for i, axis := range axes {
		d, err := axisOf(x, axis)
		if err != nil {
			return nil, err
		}
		if slices.Contains(out[:i], d) {
			return nil, errs.Invalid("axis %d is given twice", d)
		}
		out[i] = d
	}
	return out, nil
}
