package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func (Reshape) backward(b *backprop) []Value { return []Value{b.reshape(b.dy, b.x.Shape().Dims...)} }

func (Broadcast) backward(b *backprop) []Value { return []Value{b.sumTo(b.dy, b.x.Shape().Dims...)} }

func (op Transpose) backward(b *backprop) []Value {
	inverse := make([]int, len(op.Perm))
	for i, axis := range op.Perm {
		inverse[axis] = i
	}
	return []Value{b.add(Transpose{Perm: inverse}, b.dy)}
}

// scatterBack is the gradient at x of gathering from it.
func (b *backprop) scatterBack(x executor.Shape, a Addressing, indices, dy Value) Value {
	return b.add(Scatter{Addressing: a, Op: expr.ReduceSum}, b.fill(x, 0), indices, dy)
}

// unpick undoes along one axis an operation that picks elements of a vector, by asking it which it picks.
func (b *backprop) unpick(dy Value, axis int, pick Op) Value {
	if b.g.err != nil {
		return dy
	}
	size, dx := b.x.Shape().Dims[axis], dy.Shape().DType.Shape(dy.Shape().Dims...)
	dx.Dims[axis] = size
	return b.scatterBack(dx, Addressing{axis, 1}, b.add(pick, b.add(Iota{Shape: executor.I64.Shape(size)})), dy)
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

func (op Concat) backward(b *backprop) []Value {
	axis, starts := fromStart(op.Axis, b.x.Shape().Rank()), []int{0}
	for i, arg := range b.node.Args {
		starts = append(starts, starts[i]+arg.Shape().Dims[axis])
	}
	return b.each(func(i int, _ Value) Value {
		return b.add(Slice{Ranges: []Range{{Axis: axis, Start: starts[i], End: starts[i+1]}}}, b.dy)
	})
}

func (op Pad) backward(b *backprop) []Value {
	if op.Mode == PadConstant {
		return b.each(func(i int, _ Value) Value {
			if i == 0 {
				return b.add(Pad{Before: opposites(op.Before), After: opposites(op.After)}, b.dy)
			}
			border := b.add(op, b.fill(b.x.Shape(), 0), b.scalar(b.x, 1))
			return b.sumTo(b.where(b.with(expr.Equal, border, 1), b.dy))
		})
	}
	dx := b.dy
	for axis, before := range op.Before {
		if after := op.After[axis]; before != 0 || after != 0 {
			dx = b.unpick(dx, axis, Pad{Before: []int{before}, After: []int{after}, Mode: op.Mode})
		}
	}
	return []Value{dx}
}

func opposites(numbers []int) []int {
	out := make([]int, len(numbers))
	for i, n := range numbers {
		out[i] = -n
	}
	return out
}

func (op Tile) backward(b *backprop) []Value {
	dx := b.dy
	for axis, n := range op.Repeats {
		if n != 1 {
			dx = b.unpick(dx, axis, Tile{Repeats: []int{n}})
		}
	}
	return []Value{dx}
}

func (op Gather) backward(b *backprop) []Value {
	return []Value{b.scatterBack(b.x.Shape(), op.Addressing, b.node.Args[1], b.dy)}
}

func (b *backprop) scatterElementsBack(axis int, indices Value) []Value {
	x := b.x.Shape()
	return []Value{b.scatterBack(x, Addressing{Span: x.Rank()}, b.add(ElementOffsets{Axis: axis}, b.x, indices), b.dy)}
}

func (op GatherElements) backward(b *backprop) []Value {
	return b.scatterElementsBack(op.Axis, b.node.Args[1])
}

func (op TopK) backward(b *backprop) []Value { return b.scatterElementsBack(op.Axis, b.node.Result(1)) }

func (op Scatter) backward(b *backprop) []Value {
	if op.Op != expr.ReduceSum {
		return b.noRule()
	}
	return []Value{b.dy, {}, b.add(Gather{op.Addressing}, b.dy, b.node.Args[1])}
}

func (op Scan) backward(b *backprop) []Value {
	if op.Op != expr.ReduceSum {
		return b.noRule()
	}
	op.Reverse = !op.Reverse
	return []Value{b.add(op, b.dy)}
}

func (op Reduce) backward(b *backprop) []Value {
	x := b.x.Shape()
	e, _ := op.Start(x)
	kept := slices.Clone(x.Dims)
	for d := range kept {
		if e.Reduced[d] {
			kept[d] = 1
		}
	}
	dy := b.reshape(b.dy, kept...)
	along := func(reduction expr.Op, v Value) Value {
		return b.add(Reduce{Op: reduction, Axes: op.Axes, KeepDims: true}, v)
	}
	switch op.Op {
	case expr.ReduceSum:
		if op.Mean {
			dy = b.cast(b.with(expr.Div, b.widen(dy), float64(e.RowLength())), x.DType)
		}
		return []Value{b.add(Broadcast{Dims: x.Dims}, dy)}
	case expr.ReduceProd:
		// Dividing the product by an element would fail at zeros.
		wide, zero := b.widen(b.x), b.with(expr.Equal, b.x, 0)
		zeros, nonzero := b.cast(zero, executor.I64), b.apply(expr.Select, zero, b.scalar(wide, 1), wide)
		others := b.apply(expr.Div, along(expr.ReduceProd, nonzero), nonzero)
		others = b.where(b.apply(expr.Equal, along(expr.ReduceSum, zeros), zeros), others)
		return []Value{b.cast(b.mul(b.widen(dy), others), x.DType)}
	default:
		extreme, wide := b.apply(expr.Equal, b.x, b.reshape(b.y, kept...)), b.widen(dy)
		share := b.apply(expr.Div, wide, along(expr.ReduceSum, b.cast(extreme, b.shape(wide).DType)))
		return []Value{b.where(extreme, b.cast(share, x.DType))}
	}
}

func (op MatMul) backward(b *backprop) []Value {
	c, _ := op.Config(b.node.ArgShapes())
	y, _ := c.Output()
	if c.B.Rank() == 2 && !c.TransposeA {
		// One product over all rows sums B's gradient without storing one for each matrix of the batch.
		rows := executor.Shape{Dims: y.Dims[:y.Rank()-1]}.Len()
		c.A.Dims, y.Dims = []int{rows, c.A.Dims[c.A.Rank()-1]}, []int{rows, y.Dims[y.Rank()-1]}
	}
	left, right, dy := b.reshape(b.x, c.A.Dims...), b.reshape(b.node.Args[1], c.B.Dims...), b.reshape(b.dy, y.Dims...)
	return b.each(func(i int, arg Value) Value {
		var product Value
		switch {
		case i == 0 && c.TransposeA:
			product = b.add(MatMul{TransposeA: c.TransposeB, TransposeB: true, Scale: op.Scale}, right, dy)
		case i == 0:
			product = b.add(MatMul{TransposeB: !c.TransposeB, Scale: op.Scale}, dy, right)
		case c.TransposeB:
			product = b.add(MatMul{TransposeA: true, TransposeB: c.TransposeA, Scale: op.Scale}, dy, left)
		default:
			product = b.add(MatMul{TransposeA: !c.TransposeA, Scale: op.Scale}, left, dy)
		}
		return b.reshape(b.sumTo(product, []executor.Shape{c.A, c.B}[i].Dims...), arg.Shape().Dims...)
	})
}
