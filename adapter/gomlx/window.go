package gomlx

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// window slides over each axis of a tensor.
type window struct{ sizes, strides, dilations []int }

// newWindow applies GoMLX's defaults, under which windows abut.
func newWindow(rank int, sizes, strides, dilations []int) window {
	if sizes = orOnes(sizes, rank); len(strides) == 0 {
		strides = sizes
	}
	return window{sizes, strides, orOnes(dilations, rank)}
}

// still reports whether the window leaves an axis as it is.
func (w window) still(axis int) bool { return w.sizes[axis] == 1 && w.strides[axis] == 1 }

// padding combines the optional paddings and input dilations of n axes.
func padding(n int, ends [][2]int, dilations []int) []compute.PadAxis {
	out := each(orOnes(dilations, n), func(d int) compute.PadAxis { return compute.PadAxis{Interior: d - 1} })
	for a, p := range ends {
		out[a].Start, out[a].End = p[0], p[1]
	}
	return out
}

// unfold replaces an axis with two: the window's place, and the place within the window.
func (g lowering) unfold(x graph.Value, w window, axis int) graph.Value {
	places := (g.dims(x)[axis]-(w.sizes[axis]-1)*w.dilations[axis]-1)/w.strides[axis] + 1
	starts := g.times(g.Iota(executor.I64.Shape(places, 1), 0), float64(w.strides[axis]))
	return g.Gather(x, g.Add(starts, g.times(g.count(w.sizes[axis]), float64(w.dilations[axis]))), axis)
}

// patches returns [places..., elements of a window].
func (g lowering) patches(x graph.Value, w window) graph.Value {
	rank := g.rank(x)
	for a := range slices.Backward(w.sizes) {
		if !w.still(a) {
			x = g.unfold(x, w, a)
		}
	}
	var within []int
	for a := range rank {
		if !w.still(a) {
			within = append(within, a+len(within)+1)
		}
	}
	x = g.transpose(x, others(g.rank(x), within), within)
	return g.reshape(x, g.dims(x)[:rank], []int{product(w.sizes)})
}

// reducer returns a reduction and its identity.
func (g lowering) reducer(kind compute.ReduceOpType, x graph.Value) (reduction, graph.Value) {
	switch kind {
	case compute.ReduceOpSum:
		return lowering.ReduceSum, g.number(x, 0)
	case compute.ReduceOpProduct:
		return lowering.ReduceProd, g.number(x, 1)
	case compute.ReduceOpMax:
		return lowering.ReduceMax, g.bound(x, -1)
	}
	need(kind == compute.ReduceOpMin, "there is no reduction %v", kind)
	return lowering.ReduceMin, g.bound(x, 1)
}

// maxPool slides over all but the outer axes. It leaves padding to the library wherever each window has an element.
func (g lowering) maxPool(x graph.Value, w window, pads []compute.PadAxis) graph.Value {
	last := len(pads) - 1
	opts := graph.PoolOptions{Window: w.sizes[1:last], Stride: w.strides[1:last], Dilation: w.dilations[1:last]}
	for a := 1; a < last; a++ {
		var left compute.PadAxis
		if p := pads[a]; p.Interior == 0 && w.dilations[a] == 1 && min(p.Start, p.End) >= 0 && max(p.Start, p.End) < w.sizes[a] && g.dims(x)[a] > 0 {
			left, pads[a] = p, left
		}
		opts.Padding, opts.PaddingAfter = append(opts.Padding, left.Start), append(opts.PaddingAfter, left.End)
	}
	return g.MaxPool(g.pad(x, g.bound(x, -1), pads), opts)
}

func (f *function) ReduceWindow(x compute.Value, kind compute.ReduceOpType, sizes, strides, inputDilations, dilations []int,
	paddings [][2]int,
) (compute.Value, error) {
	detach(&sizes, &strides, &inputDilations, &dilations)
	detach(&paddings)
	return f.build(compute.OpTypeReduceWindow, func(tr *translation) graph.Value {
		g, v := tr.g, tr.node(x)
		tr.infer(shapeinference.ReduceWindow(tr.shape(x), sizes, strides, inputDilations, dilations, paddings))
		rank, t := g.rank(v), g.typeOf(v)
		w := newWindow(rank, sizes, strides, dilations)
		reduce, identity := g.reducer(kind, v)
		pads := padding(rank, paddings, inputDilations)
		if kind == compute.ReduceOpMax && g.suitsDNN(v) && 3 <= rank && rank <= 5 && w.still(0) && w.still(rank-1) {
			return g.maxPool(v, w, pads)
		}
		// One axis at a time takes the sum of the sizes, not their product, in work for each result.
		v = g.wide(g.pad(v, identity, pads))
		for a := range rank {
			if !w.still(a) {
				v = reduce(g, g.unfold(v, w, a), graph.ReduceOptions{Axes: []int{a + 1}})
			}
		}
		return g.cast(v, t)
	})
}

// selectAndScatter adds each element of source at the place of its window's greatest element, or least for a sign of -1.
func (f *function) selectAndScatter(op compute.OpType, sign int, x, source compute.Value, sizes, strides []int,
	paddings [][2]int,
) (compute.Value, error) {
	detach(&sizes, &strides)
	detach(&paddings)
	return f.build(op, func(tr *translation) graph.Value {
		g, v, updates := tr.g, tr.node(x), tr.node(source)
		tr.infer(shapeinference.SelectAndScatter(tr.shape(x), tr.shape(source), sizes, strides, paddings))
		shape := v.Shape()
		w, pads := newWindow(shape.Rank(), sizes, strides, nil), padding(shape.Rank(), paddings, nil)
		// Padding has a place beyond the end, and is never a candidate.
		places := g.reshape(g.count(shape.Len()), shape.Dims)
		beyond := g.number(places, float64(shape.Len()))
		reduce := g.ReduceMax
		if sign < 0 {
			reduce = g.ReduceMin
		}
		values := g.patches(g.pad(v, g.bound(v, -sign), pads), w)
		best := g.Equal(values, reduce(values, graph.ReduceOptions{Axes: []int{-1}, KeepDims: true}))
		if shape.DType.IsFloat() {
			best = g.Or(best, g.IsNaN(values))
		}
		first := g.ReduceMin(g.Select(best, g.patches(g.pad(places, beyond, pads), w), beyond), graph.ReduceOptions{Axes: []int{-1}})
		return g.reshape(g.Scatter(g.Fill(shape.DType.Shape(shape.Len()), 0), first, updates, 0, graph.ScatterAdd), shape.Dims)
	})
}

func (f *function) SelectAndScatterMax(x, source compute.Value, sizes, strides []int, paddings [][2]int) (compute.Value, error) {
	return f.selectAndScatter(compute.OpTypeSelectAndScatterMax, 1, x, source, sizes, strides, paddings)
}

func (f *function) SelectAndScatterMin(x, source compute.Value, sizes, strides []int, paddings [][2]int) (compute.Value, error) {
	return f.selectAndScatter(compute.OpTypeSelectAndScatterMin, -1, x, source, sizes, strides, paddings)
}
