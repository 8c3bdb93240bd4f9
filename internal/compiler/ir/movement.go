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

func (Reshape) traits() Traits { return Traits{Half: AfterProduct, Arithmetic: true, View: true} }

func (op Reshape) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, asked := args[0], op.Dims
	out, free := x.DType.Shape(asked...), slices.Index(asked, -1)
	if free >= 0 {
		if out.Dims[free] = 1; slices.Contains(out.Dims, -1) {
			return nil, errs.Invalid("only one size of %v may be -1", asked)
		}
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

func (Reshape) backward(b *backprop) []Value { return []Value{b.reshape(b.dy, b.x.Shape().Dims...)} }

// Broadcast repeats its argument to fill Dims.
type Broadcast struct{ Dims []int }

func (Broadcast) traits() Traits { return moves }

func (op Broadcast) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	out := args[0].DType.Shape(op.Dims...)
	if both, ok := broadcast(args[0].Dims, out.Dims); !ok || !slices.Equal(both, out.Dims) {
		return nil, errs.Invalid("%v does not broadcast to %v", args[0].Dims, out.Dims)
	}
	return one(out, nil)
}

func (Broadcast) View(e *expr.Program, x executor.Shape) expr.View { return e.Broadcast(x) }

func (Broadcast) channelsLast(r *Relayout) Op {
	r.Broadcasts, r.Spreads = true, true
	return Broadcast{Dims: r.shape(r.result).Dims}
}

func (Broadcast) backward(b *backprop) []Value { return []Value{b.sumTo(b.dy, b.x.Shape().Dims...)} }

// Transpose makes its argument's axis Perm[i] the result's axis i.
type Transpose struct{ Perm []int }

func (Transpose) traits() Traits { return moves }

func (op Transpose) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	valid := len(op.Perm) == x.Rank()
	for axis := range x.Dims {
		valid = valid && slices.Contains(op.Perm, axis)
	}
	if !valid {
		return nil, errs.Invalid("%v is not an order of the axes of %v", op.Perm, x)
	}
	return one(x.DType.Shape(Permuted(x.Dims, op.Perm)...), nil)
}

func (op Transpose) View(_ *expr.Program, x executor.Shape) expr.View {
	return expr.View{Shape: x, Strides: Permuted(x.Strides(), op.Perm)}
}

func (op Transpose) backward(b *backprop) []Value {
	return []Value{b.add(Transpose{inverse(op.Perm)}, b.dy)}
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

func (Slice) traits() Traits { return moves }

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

func (op Slice) View(_ *expr.Program, x executor.Shape) expr.View {
	view := expr.View{Shape: x, Strides: x.Strides()}
	for _, r := range op.Ranges {
		axis := fromStart(r.Axis, x.Rank())
		first, step, _ := r.Over(x.Dims[axis])
		view.Offset += first * view.Strides[axis]
		view.Strides[axis] *= step
	}
	return view
}

// partAlignment is what the vendors' libraries expect of memory, in bytes.
const partAlignment = 256

// PartOfArgument returns the offset in bytes of a Slice that is one aligned stretch of its argument's memory.
func (n *Node) PartOfArgument() (offset int, ok bool) {
	op, ok := n.Op.(Slice)
	if !ok {
		return 0, false
	}
	y := n.Shapes[0]
	view := op.View(nil, n.Args[0].Shape())
	for d, stride := range y.Strides() {
		ok = ok && (y.Dims[d] == 1 || view.Strides[d] == stride)
	}
	offset = view.Offset * y.DType.Size()
	return offset, ok && y.Len() > 0 && offset%partAlignment == 0
}

func (op Slice) channelsLast(r *Relayout) Op {
	op.Ranges = slices.Clone(op.Ranges)
	for i, old := range op.Ranges {
		op.Ranges[i].Axis = r.axis(old.Axis)
	}
	return op
}

func (op Slice) backward(b *backprop) []Value {
	x, dx := b.x.Shape(), b.dy
	pad, padded := Pad{Before: make([]int, x.Rank()), After: make([]int, x.Rank())}, false
	for _, r := range op.Ranges {
		axis := fromStart(r.Axis, x.Rank())
		if first, step, count := r.Over(x.Dims[axis]); step == 1 {
			pad.Before[axis], pad.After[axis], padded = first, x.Dims[axis]-first-count, true
		} else {
			r.Axis = 0
			dx = b.unpick(dx, axis, Slice{Ranges: []Range{r}})
		}
	}
	if padded {
		dx = b.add(pad, dx)
	}
	return []Value{dx}
}

// Concat joins its arguments along an axis, which counts from the end if it is negative.
type Concat struct{ Axis int }

func (Concat) traits() Traits { return moves }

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

// PartsOfResult returns the offsets in bytes of a Concat's arguments, if each is one aligned stretch of its memory.
func (n *Node) PartsOfResult() (offsets []int, ok bool) {
	op, ok := n.Op.(Concat)
	if !ok {
		return nil, false
	}
	dims, offset := n.Shapes[0].Dims, 0
	ok = executor.Shape{Dims: dims[:fromStart(op.Axis, len(dims))]}.Len() == 1
	for _, arg := range n.Args {
		ok = ok && offset%partAlignment == 0
		offsets, offset = append(offsets, offset), offset+arg.Shape().Size()
	}
	return offsets, ok
}

func (op Concat) channelsLast(r *Relayout) Op { return Concat{r.axis(op.Axis)} }

func (op Concat) backward(b *backprop) []Value {
	axis, starts := fromStart(op.Axis, b.x.Shape().Rank()), []int{0}
	for i, arg := range b.node.Args {
		starts = append(starts, starts[i]+arg.Shape().Dims[axis])
	}
	return b.each(func(i int, _ Value) Value {
		return b.add(Slice{Ranges: []Range{{Axis: axis, Start: starts[i], End: starts[i+1]}}}, b.dy)
	})
}

// Lower copies each piece with a program of its own, since a program has one index space.
func (op Concat) Lower(n *Node, _ Target) (calls []Call) {
	operands, out := n.Operands(), n.Shapes[0]
	axis, to := fromStart(op.Axis, out.Rank()), expr.View{Shape: out, Strides: out.Strides()}
	for pieces := range slices.Chunk(operands[:len(n.Args)], maxBoxes) {
		b := expr.Bundle{Outputs: n.Shapes}
		for i, piece := range pieces {
			e := expr.New(piece.Shape.Dims...)
			e.StoreAt(to, e.Load(e.Broadcast(piece.Shape)))
			to.Offset += piece.Shape.Dims[axis] * to.Strides[axis]
			b.Inputs, b.Parts = append(b.Inputs, piece.Shape), append(b.Parts, expr.Part{Program: *e, Operands: []int{i, len(pieces)}})
		}
		calls = append(calls, BundleCall(b, append(pieces, operands[len(n.Args)])))
	}
	return calls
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

// Permuted returns the values in the order that a transpose gives to axes.
func Permuted[T any](values []T, perm []int) []T {
	out := make([]T, len(perm))
	for i, axis := range perm {
		out[i] = values[axis]
	}
	return out
}

func inverse(perm []int) []int {
	out := make([]int, len(perm))
	for i, axis := range perm {
		out[axis] = i
	}
	return out
}
