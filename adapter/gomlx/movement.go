package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/compute/support/sets"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

func (f *function) Identity(x compute.Value) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) { return s[0], nil }
	return f.elementwise(compute.OpTypeIdentity, []compute.Value{x}, infer, func(_ lowering, x []graph.Value) graph.Value { return x[0] })
}

// OptimizationBarrier passes its operands on: it does not affect results, and a program may still fuse across it.
func (f *function) OptimizationBarrier(operands ...compute.Value) ([]compute.Value, error) {
	if err := f.change(compute.OpTypeOptimizationBarrier, func() { each(operands, f.operand) }); err != nil {
		return nil, err
	}
	return slices.Clone(operands), nil
}

// SchedulingBarrier passes its operand on, since no operation here has an effect that order could change.
func (f *function) SchedulingBarrier(x compute.Value, dependencies ...compute.Value) (compute.Value, error) {
	if err := f.change(compute.OpTypeSchedulingBarrier, func() { each(dependencies, f.operand) }); err != nil {
		return nil, err
	}
	return f.Identity(x)
}

func (f *function) Iota(shape shapes.Shape, axis int) (compute.Value, error) {
	shape = shape.Clone()
	return f.build(compute.OpTypeIota, func(tr *translation) graph.Value {
		out := tr.resolve(shape)
		tr.yields(out)
		return tr.g.iota(must(toShape(out)), axis)
	})
}

func (g lowering) iota(shape executor.Shape, axis int) graph.Value {
	if shape.DType.IsComplex() {
		return g.convert(g.Iota(partTypes[shape.DType].Shape(shape.Dims...), axis), shape.DType)
	}
	return g.Iota(shape, axis)
}

func (f *function) Reshape(x compute.Value, dims ...int) (compute.Value, error) {
	detach(&dims)
	return f.build(compute.OpTypeReshape, func(tr *translation) graph.Value {
		if !tr.shape(x).IsDynamic() {
			tr.g.refit(tr.node(x), dims)
		}
		out := tr.infer(shapeinference.Reshape(tr.shape(x), dims))
		if out.DType.IsPacked() {
			return tr.fromStored(tr.inBuffer(x), out)
		}
		return tr.g.reshape(tr.node(x), dims)
	})
}

// refit is reshape for sizes that a caller has given.
func (g lowering) refit(x graph.Value, dims []int) graph.Value {
	out := g.typeOf(x).Shape(dims...)
	check(out.Validate())
	need(out.Len() == x.Shape().Len(), "the elements of %v do not fit %v", x.Shape(), dims)
	return g.reshape(x, dims)
}

func (f *function) Transpose(x compute.Value, perm ...int) (compute.Value, error) {
	detach(&perm)
	return f.build(compute.OpTypeTranspose, func(tr *translation) graph.Value {
		tr.infer(shapeinference.Transpose(tr.shape(x), perm))
		return tr.g.transpose(tr.node(x), perm)
	})
}

func (f *function) BroadcastInDim(x compute.Value, shape shapes.Shape, axes []int) (compute.Value, error) {
	detach(&axes)
	shape = shape.Clone()
	return f.build(compute.OpTypeBroadcastInDim, func(tr *translation) graph.Value {
		out := tr.resolve(shape)
		tr.infer(withType(out, tr.shape(x).DType), shapeinference.BroadcastInDim(tr.shape(x), out, axes, sets.MakeWith(out.AxisNames...)))
		return tr.g.broadcastInDim(tr.node(x), out.Dimensions, axes)
	})
}

// broadcastInDim lays the axes of x along some of the result's.
func (g lowering) broadcastInDim(x graph.Value, dims, axes []int) graph.Value {
	aligned := ones(len(dims))
	for i, size := range g.dims(x) {
		aligned[axes[i]] = size
	}
	order := each(slices.Sorted(slices.Values(axes)), func(a int) int { return slices.Index(axes, a) })
	if x = g.reshape(g.transpose(x, order), aligned); slices.Equal(aligned, dims) {
		return x
	}
	x = g.Broadcast(x, dims...)
	need(slices.Equal(g.dims(x), dims), "%v does not broadcast to %v", aligned, dims)
	return x
}

func (f *function) Concatenate(axis int, operands ...compute.Value) (compute.Value, error) {
	detach(&operands)
	return f.build(compute.OpTypeConcatenate, func(tr *translation) graph.Value {
		tr.infer(shapeinference.Concatenate(each(operands, tr.shape), axis))
		return tr.g.Concat(axis, each(operands, tr.node)...)
	})
}

// orWhole replaces each dynamic size in a list with that of its axis.
func orWhole(sizes []int, of shapes.Shape) []int {
	sizes = slices.Clone(sizes)
	for a := range min(len(sizes), of.Rank()) {
		if sizes[a] == shapes.DynamicDim {
			sizes[a] = of.Dimensions[a]
		}
	}
	return sizes
}

func (f *function) Slice(x compute.Value, starts, limits, strides []int) (compute.Value, error) {
	detach(&starts, &limits, &strides)
	return f.build(compute.OpTypeSlice, func(tr *translation) graph.Value {
		limits, strides := orWhole(limits, tr.shape(x)), orOnes(strides, len(starts))
		tr.infer(shapeinference.Slice(tr.shape(x), starts, limits, strides))
		return tr.g.Slice(tr.node(x), each(span(0, len(starts)), func(a int) graph.Range {
			return graph.Range{Axis: a, Start: starts[a], End: limits[a], Step: strides[a]}
		})...)
	})
}

func (f *function) Reverse(x compute.Value, axes ...int) (compute.Value, error) {
	detach(&axes)
	return f.build(compute.OpTypeReverse, func(tr *translation) graph.Value {
		axes := tr.g.axes(tr.node(x), axes)
		tr.yields(tr.shape(x))
		return tr.g.Slice(tr.node(x), each(axes, func(a int) graph.Range {
			return graph.Range{Axis: a, Start: math.MaxInt, End: math.MinInt, Step: -1}
		})...)
	})
}

func (f *function) Pad(x, fill compute.Value, axes ...compute.PadAxis) (compute.Value, error) {
	detach(&axes)
	return f.build(compute.OpTypePad, func(tr *translation) graph.Value {
		tr.uses(x, fill)
		tr.infer(shapeinference.Pad(tr.shape(x), axes...))
		return tr.g.pad(tr.node(x), tr.node(fill), axes)
	})
}

// pad lengthens before it crops, since a crop at one end may reach into the padding at the other.
func (g lowering) pad(x, fill graph.Value, axes []compute.PadAxis) graph.Value {
	before, after := make([]int, g.rank(x)), make([]int, g.rank(x))
	var crops []graph.Range
	for a, p := range axes {
		if size := g.dims(x)[a]; p.Interior > 0 && size > 1 {
			x = g.spread(x, fill, a, p.Interior)
			p.End -= p.Interior
		}
		before[a], after[a] = max(p.Start, 0), max(p.End, 0)
		if p.Start < 0 || p.End < 0 {
			crops = append(crops, graph.Range{Axis: a, Start: max(-p.Start, 0), End: before[a] + g.dims(x)[a] + p.End})
		}
	}
	if slices.ContainsFunc(slices.Concat(before, after), func(n int) bool { return n > 0 }) {
		x = g.Pad(x, graph.PadOptions{Before: before, After: after, Value: fill})
	}
	if len(crops) > 0 {
		x = g.Slice(x, crops...)
	}
	return x
}

// spread puts gap copies of fill after each element along an axis.
func (g lowering) spread(x, fill graph.Value, axis, gap int) graph.Value {
	dims := g.dims(x)
	rows := g.Reshape(x, product(dims[:axis+1]), 1, product(dims[axis+1:]))
	dims[axis] *= gap + 1
	return g.reshape(g.Pad(rows, graph.PadOptions{Before: []int{0, 0, 0}, After: []int{0, gap, 0}, Value: fill}), dims)
}
