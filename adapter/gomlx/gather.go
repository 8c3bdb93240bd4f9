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
	detach(&offsetAxes, &collapsed, &axes, &sizes)
	return f.build(compute.OpTypeGather, func(tr *translation) graph.Value {
		g, v, at, sizes := tr.g, tr.node(x), tr.node(indices), orWhole(sizes, tr.shape(x))
		out := tr.infer(shapeinference.Gather(tr.shape(x), tr.shape(indices), vectorAxis, offsetAxes, collapsed, axes, sizes, sorted))
		if out.Size() == 0 {
			return g.Fill(g.typeOf(v).Shape(out.Dimensions...), 0)
		}
		order := slices.Concat(others(out.Rank(), offsetAxes), slices.Sorted(slices.Values(offsetAxes)))
		picked := g.read(v, g.locate(v, at, vectorAxis, axes, sizes))
		return g.untranspose(g.reshape(picked, pick(out.Dimensions, order)), order)
	})
}

// scatter skips each box that does not lie wholly within the operand, as XLA does.
func (f *function) scatter(op compute.OpType, c graph.Combiner, x, indices, updates compute.Value, vectorAxis int,
	windowAxes, inserted, axes []int,
) (compute.Value, error) {
	detach(&windowAxes, &inserted, &axes)
	return f.build(op, func(tr *translation) graph.Value {
		g, v, at, u := tr.g, tr.node(x), tr.node(indices), tr.node(updates)
		tr.infer(shapeinference.Scatter(tr.shape(x), tr.shape(indices), tr.shape(updates), vectorAxis, windowAxes, inserted, axes))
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

// corner returns the start of a box within x on each axis that it does not span. The starts are given as a scalar for each
// axis, or as one vector.
func (tr *translation) corner(x graph.Value, starts []compute.Value, sizes []int) (axes []int, corner []graph.Value) {
	g := tr.g
	var all []graph.Value
	for _, given := range starts {
		s := g.Reshape(g.positions(tr.node(given)), -1)
		for i := range g.dims(s)[0] {
			all = append(all, g.columns(s, i, i+1))
		}
	}
	need(len(all) == len(sizes), "there are %d start indices for %v", len(all), x.Shape())
	for a, size := range sizes {
		room := g.dims(x)[a] - size
		need(room >= 0, "the part, of %v, is larger than the operand, %v", sizes, x.Shape())
		if room > 0 {
			axes, corner = append(axes, a), append(corner, g.Max(g.Min(all[a], g.number(all[a], float64(room))), g.number(all[a], 0)))
		}
	}
	return axes, corner
}

func (f *function) DynamicSlice(x compute.Value, starts []compute.Value, sizes []int) (compute.Value, error) {
	detach(&starts)
	detach(&sizes)
	return f.build(compute.OpTypeDynamicSlice, func(tr *translation) graph.Value {
		g, v, sizes := tr.g, tr.node(x), orWhole(sizes, tr.shape(x))
		tr.uses(starts...)
		tr.infer(shapeinference.DynamicSlice(tr.shape(x), sizes))
		axes, corner := tr.corner(v, starts, sizes)
		for i, a := range axes {
			v = g.Gather(v, g.Add(corner[i], g.count(sizes[a])), a)
		}
		return v
	})
}

// DynamicUpdateSlice is one scatter into the operand as it lies, so that a donated one can be updated in place.
func (f *function) DynamicUpdateSlice(x, update compute.Value, starts []compute.Value) (compute.Value, error) {
	detach(&starts)
	return f.build(compute.OpTypeDynamicUpdateSlice, func(tr *translation) graph.Value {
		g, v, u := tr.g, tr.node(x), tr.node(update)
		tr.uses(starts...)
		tr.infer(shapeinference.DynamicUpdateSlice(tr.shape(x), tr.shape(update)))
		dims, sizes := g.dims(v), g.dims(u)
		axes, corner := tr.corner(v, starts, sizes)
		if len(axes) == 0 {
			return u
		}
		// The axes from the first that the update does not span to the last are taken as one.
		first, end := axes[0], axes[len(axes)-1]+1
		places := g.Fill(executor.I64.Shape(), 0)
		for a := first; a < end; a++ {
			at := g.Iota(executor.I64.Shape(sizes[first:end]...), a-first)
			if i := slices.Index(axes, a); i >= 0 {
				at = g.Add(at, corner[i])
			}
			places = g.Add(g.times(places, float64(dims[a])), at)
		}
		lines := g.reshape(v, dims[:first], []int{product(dims[first:end])}, dims[end:])
		return g.reshape(g.Scatter(lines, places, u, first, graph.ScatterReplace), dims)
	})
}
