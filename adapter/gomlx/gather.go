package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// boxes are equal boxes within an operand, each at its own place. Gathers read them, and scatters write them.
type boxes struct {
	// corners is I64 [boxes, len(indexed)].
	corners graph.Value
	// indexed lists the axes on which a box needs a coordinate, and whole those that it spans.
	indexed, whole []int
	// sizes are a box's, and dims the operand's.
	sizes, dims []int
}

// positions converts indices to I64.
func (g lowering) positions(indices graph.Value) graph.Value {
	t := g.typeOf(indices)
	need(t.IsSigned() || t.IsUnsigned(), "the indices are %v, but must be integers", t)
	if t == executor.U64 {
		indices = g.Min(indices, g.word(indices, math.MaxInt64))
	}
	return g.cast(indices, executor.I64)
}

// locate reads XLA's description of boxes: indices holds, along vectorAxis, a coordinate for each of axes.
func (g lowering) locate(x, indices graph.Value, vectorAxis int, axes, sizes []int) boxes {
	b := boxes{indexed: g.axes(x, axes), sizes: sizes, dims: g.dims(x)}
	for _, a := range others(len(sizes), b.indexed) {
		if sizes[a] != b.dims[a] || len(b.indexed) == 0 {
			b.indexed = append(b.indexed, a)
		} else {
			b.whole = append(b.whole, a)
		}
	}
	batch := others(g.rank(indices), []int{vectorAxis})
	count := product(pick(g.dims(indices), batch))
	if vectorAxis < g.rank(indices) {
		indices = g.transpose(indices, batch, []int{vectorAxis})
	}
	given := g.Reshape(g.positions(indices), count, len(axes))
	b.corners = g.pad(given, absent, []compute.PadAxis{{}, {End: len(b.indexed) - len(axes)}})
	return b
}

// clamped returns the nearest corners at which the boxes lie within the operand.
func (g lowering) clamped(b boxes) graph.Value {
	last := g.integers(each(b.indexed, func(a int) int { return b.dims[a] - b.sizes[a] }))
	return g.Max(g.Min(b.corners, last), g.number(last, 0))
}

// coordinates lists, for boxes at the given corners, each point on the indexed axes: [boxes, sizes..., len(indexed)].
func (g lowering) coordinates(b boxes, corners graph.Value) graph.Value {
	sizes := pick(b.sizes, b.indexed)
	corners = g.reshape(corners, g.dims(corners)[:1], ones(len(sizes)), []int{len(sizes)})
	if product(sizes) == 1 {
		return corners
	}
	shape := executor.I64.Shape(slices.Concat(sizes, ones(1))...)
	return g.Add(corners, g.Concat(-1, each(span(0, len(sizes)), func(a int) graph.Value { return g.Iota(shape, a) })...))
}

// order is the transposition from [boxes, sizes...] to what GatherND gives and ScatterND takes.
func (b boxes) order() []int {
	return append([]int{0}, each(slices.Concat(b.indexed, b.whole), func(a int) int { return a + 1 })...)
}

// read returns [boxes, sizes...], having moved each box within the operand.
func (g lowering) read(x graph.Value, b boxes) graph.Value {
	return g.untranspose(g.GatherND(g.transpose(x, b.indexed, b.whole), g.coordinates(b, g.clamped(b))), b.order())
}

// write combines updates, in the order [boxes, sizes...], into boxes at the given corners.
func (g lowering) write(x, updates graph.Value, b boxes, corners graph.Value, c graph.Combiner) graph.Value {
	updates = g.transpose(g.reshape(updates, g.dims(corners)[:1], b.sizes), b.order())
	out := g.ScatterND(g.transpose(x, b.indexed, b.whole), g.coordinates(b, corners), updates, c)
	return g.untranspose(out, b.indexed, b.whole)
}

func (f *function) Gather(x, indices compute.Value, vectorAxis int, offsetAxes, collapsed, axes, sizes []int, sorted bool,
) (compute.Value, error) {
	return f.build(compute.OpTypeGather, func() graph.Value {
		g, v, at := f.g, f.node(x), f.node(indices)
		out := inferred(shapeinference.Gather(f.shape(x), f.shape(indices), vectorAxis, offsetAxes, collapsed, axes, sizes, sorted))
		order := slices.Concat(others(out.Rank(), offsetAxes), slices.Sorted(slices.Values(offsetAxes)))
		picked := g.read(v, g.locate(v, at, vectorAxis, axes, sizes))
		return g.untranspose(g.reshape(picked, pick(out.Dimensions, order)), order)
	})
}

// scatter skips each box that does not lie wholly within the operand, as XLA does.
func (f *function) scatter(op compute.OpType, c graph.Combiner, x, indices, updates compute.Value, vectorAxis int,
	windowAxes, inserted, axes []int,
) (compute.Value, error) {
	return f.build(op, func() graph.Value {
		g, v, at, u := f.g, f.node(x), f.node(indices), f.node(updates)
		inferred(shapeinference.Scatter(f.shape(x), f.shape(indices), f.shape(updates), vectorAxis, windowAxes, inserted, axes))
		sizes := ones(g.rank(v))
		for i, a := range others(len(sizes), g.axes(v, inserted)) {
			sizes[a] = g.dims(u)[windowAxes[i]]
		}
		b := g.locate(v, at, vectorAxis, axes, sizes)
		corners := g.Select(g.Equal(b.corners, g.clamped(b)), b.corners, g.integers(pick(b.dims, b.indexed)))
		return g.write(v, g.transpose(u, others(g.rank(u), windowAxes), windowAxes), b, corners, c)
	})
}

func (f *function) ScatterSum(x, indices, updates compute.Value, vectorAxis int, windowAxes, inserted, axes []int, _, _ bool,
) (compute.Value, error) {
	return f.scatter(compute.OpTypeScatterSum, graph.ScatterAdd, x, indices, updates, vectorAxis, windowAxes, inserted, axes)
}

func (f *function) ScatterMax(x, indices, updates compute.Value, vectorAxis int, windowAxes, inserted, axes []int, _, _ bool,
) (compute.Value, error) {
	return f.scatter(compute.OpTypeScatterMax, graph.ScatterMax, x, indices, updates, vectorAxis, windowAxes, inserted, axes)
}

func (f *function) ScatterMin(x, indices, updates compute.Value, vectorAxis int, windowAxes, inserted, axes []int, _, _ bool,
) (compute.Value, error) {
	return f.scatter(compute.OpTypeScatterMin, graph.ScatterMin, x, indices, updates, vectorAxis, windowAxes, inserted, axes)
}

// box locates one box, whose corner is given as a scalar for each axis or as one vector.
func (f *function) box(x graph.Value, starts []compute.Value, sizes []int) boxes {
	g := f.g
	corner := g.Concat(0, each(starts, func(s compute.Value) graph.Value { return g.Reshape(g.positions(f.node(s)), -1) })...)
	need(g.dims(corner)[0] == len(sizes), "there are %d start indices for %v", g.dims(corner)[0], x.Shape())
	// Where the box spans an axis, its start can only be clamped to 0.
	partial := slices.DeleteFunc(span(0, len(sizes)), func(a int) bool { return a > 0 && sizes[a] == g.dims(x)[a] })
	return g.locate(x, g.Gather(corner, g.integers(partial), 0), 0, partial, sizes)
}

func (f *function) DynamicSlice(x compute.Value, starts []compute.Value, sizes []int) (compute.Value, error) {
	return f.build(compute.OpTypeDynamicSlice, func() graph.Value {
		v := f.node(x)
		inferred(shapeinference.DynamicSlice(f.shape(x), sizes))
		if len(sizes) == 0 {
			return v
		}
		return f.g.reshape(f.g.read(v, f.box(v, starts, sizes)), sizes)
	})
}

func (f *function) DynamicUpdateSlice(x, update compute.Value, starts []compute.Value) (compute.Value, error) {
	return f.build(compute.OpTypeDynamicUpdateSlice, func() graph.Value {
		v, u := f.node(x), f.node(update)
		inferred(shapeinference.DynamicUpdateSlice(f.shape(x), f.shape(update)))
		for a, size := range f.g.dims(u) {
			need(size <= f.g.dims(v)[a], "the update, %v, is larger than the operand, %v", u.Shape(), v.Shape())
		}
		if f.g.rank(v) == 0 {
			return u
		}
		b := f.box(v, starts, f.g.dims(u))
		return f.g.write(v, u, b, f.g.clamped(b), graph.ScatterReplace)
	})
}
