package gomlx

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/graph"
)

// matrices views x as [batch, free, inner], or as [batch, inner, free] where that saves moving it.
// With no batch axes there is no batch dimension.
func (g lowering) matrices(x graph.Value, inner, batch []int) (m graph.Value, free []int, innerFirst bool) {
	dims := g.dims(x)
	rows, columns := others(len(dims), inner, batch), inner
	free = pick(dims, rows)
	if innerFirst = !slices.IsSorted(slices.Concat(batch, rows, columns)); innerFirst {
		rows, columns = columns, rows
	}
	shape := []int{product(pick(dims, batch)), product(pick(dims, rows)), product(pick(dims, columns))}
	if len(batch) == 0 {
		shape = shape[1:]
	}
	return g.reshape(g.transpose(x, batch, rows, columns), shape), free, innerFirst
}

// dot sums products over the inner axes, and gives [batch..., a's other axes..., b's other axes...].
func (g lowering) dot(a graph.Value, innerA, batchA []int, b graph.Value, innerB, batchB []int) graph.Value {
	batch := pick(g.dims(a), batchA)
	if !g.typeOf(a).IsFloat() {
		// The libraries multiply only floats.
		freeA, freeB := others(g.rank(a), innerA, batchA), others(g.rank(b), innerB, batchB)
		rows, columns, k := pick(g.dims(a), freeA), pick(g.dims(b), freeB), product(pick(g.dims(a), innerA))
		a = g.Reshape(g.transpose(a, batchA, freeA, innerA), product(batch), product(rows), 1, k)
		b = g.Reshape(g.transpose(b, batchB, freeB, innerB), product(batch), 1, product(columns), k)
		return g.reshape(g.sum(g.Mul(a, b), []int{-1}), batch, rows, columns)
	}
	a, rows, flippedA := g.matrices(a, innerA, batchA)
	b, columns, uprightB := g.matrices(b, innerB, batchB)
	return g.reshape(g.MatMul(a, b, graph.MatMulOptions{TransposeA: flippedA, TransposeB: !uprightB}), batch, rows, columns)
}

func (f *function) DotGeneral(lhs compute.Value, innerA, batchA []int, rhs compute.Value, innerB, batchB []int,
	c compute.DotGeneralConfig,
) (compute.Value, error) {
	detach(&innerA, &batchA, &innerB, &batchB)
	return f.build(compute.OpTypeDotGeneral, func(tr *translation) graph.Value {
		g, a, b := tr.g, tr.node(lhs), tr.node(rhs)
		axesA, axesB := g.axes(a, slices.Concat(innerA, batchA)), g.axes(b, slices.Concat(innerB, batchB))
		innerA, batchA, innerB, batchB := axesA[:len(innerA)], axesA[len(innerA):], axesB[:len(innerB)], axesB[len(innerB):]
		out := tr.infer(shapeinference.DotGeneral(tr.shape(lhs), innerA, batchA, tr.shape(rhs), innerB, batchB, c)).DType
		in := tr.shape(lhs).DType
		if g.isComplex(a) {
			dot := func(x, y graph.Value) graph.Value { return g.dot(x, innerA, batchA, y, innerB, batchB) }
			return g.convert(g.whole(g.bilinear(g.parts(a), g.parts(b), dot)), must(toType(out)))
		}
		work := must(toType(workingType(in, c.AccumulatorDType, out)))
		return g.cast(g.dot(g.cast(a, work), innerA, batchA, g.cast(b, work), innerB, batchB), must(toType(out)))
	})
}

// workingType is the type in which a product is at least as exact as was asked for.
func workingType(in, accumulator, out dtypes.DType) dtypes.DType {
	switch {
	case in.IsHalfPrecision() && accumulator != dtypes.Float64:
		// The libraries accumulate these in float32 anyway, but round the result to the operands' type.
		if out == in {
			return in
		}
		return dtypes.Float32
	case accumulator == dtypes.InvalidDType && !in.IsFloat() && out.Size() > in.Size():
		return out
	case accumulator == dtypes.InvalidDType || in.IsFloat() && accumulator.Size() < in.Size():
		return in
	}
	return accumulator
}

func (f *function) ConvGeneral(input, kernel compute.Value, axes compute.ConvolveAxesConfig, strides []int, paddings [][2]int,
	inputDilations, dilations []int, channelGroups, batchGroups int,
) (compute.Value, error) {
	detach(&strides, &inputDilations, &dilations)
	detach(&paddings)
	axes = axes.Clone()
	return f.build(compute.OpTypeConvGeneral, func(tr *translation) graph.Value {
		g, x, w, n := tr.g, tr.node(input), tr.node(kernel), len(axes.InputSpatial)
		channelGroups, batchGroups := max(channelGroups, 1), max(batchGroups, 1)
		tr.infer(shapeinference.ConvGeneral(tr.shape(input), tr.shape(kernel), axes, orNil(strides), orNil(paddings),
			orNil(inputDilations), orNil(dilations), channelGroups, batchGroups))
		x = g.transpose(x, []int{axes.InputBatch}, axes.InputSpatial, []int{axes.InputChannels})
		w = g.transpose(w, []int{axes.KernelOutputChannels}, axes.KernelSpatial, []int{axes.KernelInputChannels})
		if batchGroups > 1 {
			x = g.batchToChannels(x, batchGroups)
		}
		opts := graph.ConvOptions{Stride: orOnes(strides, n), Dilation: orOnes(dilations, n), Groups: channelGroups * batchGroups}
		y := g.convolve(x, w, padding(n, paddings, inputDilations), opts)
		return g.untranspose(y, []int{axes.OutputBatch}, axes.OutputSpatial, []int{axes.OutputChannels})
	})
}

// batchToChannels turns groups of a batch into groups of channels.
func (g lowering) batchToChannels(x graph.Value, groups int) graph.Value {
	dims := g.dims(x)
	last := len(dims) - 1
	dims[0] /= groups
	x = g.transpose(g.reshape(x, []int{groups}, dims), span(1, last+1), []int{0, last + 1})
	dims[last] *= groups
	return g.reshape(x, dims)
}

// convolve works in NHWC. It leaves to the library as much of the padding as that can do.
func (g lowering) convolve(x, w graph.Value, pads []compute.PadAxis, opts graph.ConvOptions) graph.Value {
	native := g.suitsDNN(x) && 1 <= len(pads) && len(pads) <= 3
	if native {
		for a, p := range pads {
			opts.Padding, opts.PaddingAfter = append(opts.Padding, max(p.Start, 0)), append(opts.PaddingAfter, max(p.End, 0))
			pads[a].Start, pads[a].End = min(p.Start, 0), min(p.End, 0)
		}
	}
	x = g.pad(x, absent, slices.Concat([]compute.PadAxis{{}}, pads))
	if native {
		return g.Conv(x, w, opts)
	}
	around := func(spatial []int) []int { return slices.Concat(ones(1), spatial, ones(1)) }
	filter, n := g.dims(w), len(pads)
	sizes := filter[1 : n+1]
	x = g.patches(x, window{around(sizes), around(opts.Stride), around(opts.Dilation)})
	places := g.dims(x)[:n+1]
	x = g.Reshape(x, product(places), opts.Groups, filter[n+1], product(sizes))
	w = g.Reshape(w, opts.Groups, filter[0]/opts.Groups, product(sizes), filter[n+1])
	y := g.dot(x, []int{2, 3}, []int{1}, w, []int{3, 2}, []int{0})
	return g.reshape(g.Transpose(y, 1, 0, 2), places, filter[:1])
}
