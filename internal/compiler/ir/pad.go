package ir

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// maxGrowth bounds padding and resized axes, so that arithmetic on them is exact even in a float64.
const maxGrowth = 1 << 48

// PadMode is graph.PadMode.
type PadMode uint8

// The modes.
const (
	PadConstant PadMode = iota
	PadEdge
	PadReflect
	PadWrap
)

// Pad takes x and, under PadConstant, perhaps a scalar to pad with.
type Pad struct {
	// Before and After have a value for each axis.
	Before, After []int
	Mode          PadMode
}

func (Pad) traits() Traits { return moves }

func (op Pad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	switch {
	case len(op.Before) != x.Rank() || len(op.After) != x.Rank():
		return nil, errs.Invalid("padding %v and %v must each have a value for each axis of %v", op.Before, op.After, x)
	case op.Mode > PadWrap:
		return nil, errs.Invalid("there is no mode %d", op.Mode)
	case op.Mode != PadConstant && len(args) > 1:
		return nil, errs.Invalid("only constant padding takes a value")
	}
	out := x.DType.Shape(x.Dims...)
	for d, size := range x.Dims {
		before, after := op.Before[d], op.After[d]
		out.Dims[d] += before + after
		if max(before, after) > maxGrowth || min(before, after) < -size || out.Dims[d] < 0 || size == 0 && out.Dims[d] > 0 && op.Mode != PadConstant {
			return nil, errs.Invalid("axis %d of %v cannot be padded by %d and %d", d, x, before, after)
		}
	}
	return one(out, expect(x.DType.Shape(), args[1:], "the value"))
}

func (op Pad) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x := args[0]
	index, inside := newIndexer(e, x.Len(), slices.Max(append([]int{0}, op.Before...))), e.Const(executor.Bool, 1)
	var axes []int
	var coordinates []expr.Ref
	for d, size := range x.Dims {
		if op.Before[d] != 0 || op.After[d] != 0 {
			i := index.with(expr.Sub, index.iota(d), op.Before[d])
			axes, coordinates = append(axes, d), append(coordinates, op.source(index, i, size))
			inside = e.Apply(expr.And, inside, index.inside(i, size))
		}
	}
	element := index.picker(x, axes).at(coordinates)
	switch {
	case op.Mode != PadConstant:
		return element
	case len(args) > 1:
		return e.Apply(expr.Select, inside, element, e.Load(e.Broadcast(args[1])))
	}
	return e.Apply(expr.Select, inside, element, e.Const(x.DType, 0))
}

// source returns the coordinate that stands for i, which may be outside an axis.
func (op Pad) source(x indexer, i expr.Ref, size int) expr.Ref {
	switch op.Mode {
	case PadEdge:
		return x.clamp(i, size)
	case PadWrap:
		return x.with(expr.Mod, i, size)
	case PadReflect:
		period := 2 * (size - 1)
		i = x.with(expr.Mod, i, period)
		return x.Apply(expr.Min, i, x.Apply(expr.Sub, x.number(period), i))
	default:
		return i
	}
}

func (op Pad) channelsLast(r *Relayout) Op {
	return Pad{Permuted(op.Before, r.ToLast()), Permuted(op.After, r.ToLast()), op.Mode}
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

// Tile repeats its argument along each axis.
type Tile struct{ Repeats []int }

func (Tile) traits() Traits { return moves }

func (op Tile) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	if len(op.Repeats) != x.Rank() {
		return nil, errs.Invalid("repeats %v must have a value for each axis of %v", op.Repeats, x)
	}
	out := x.DType.Shape(x.Dims...)
	for d, n := range op.Repeats {
		if n < 0 || n > math.MaxInt/max(x.Dims[d], 1) {
			return nil, errs.Invalid("axis %d of %v cannot be repeated %d times", d, x, n)
		}
		out.Dims[d] *= n
	}
	return one(out, nil)
}

func (op Tile) primitive(args, results []executor.Shape) expr.Primitive {
	e, view := expr.New(), expr.View{Shape: args[0]}
	for d, stride := range args[0].Strides() {
		e.Dims, view.Strides = append(e.Dims, op.Repeats[d], args[0].Dims[d]), append(view.Strides, 0, stride)
	}
	e.StoreAt(e.PerRow(results[0]), e.Load(view))
	return e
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

func opposites(numbers []int) []int {
	out := make([]int, len(numbers))
	for i, n := range numbers {
		out[i] = -n
	}
	return out
}
