package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// FusedScaledDotProductAttention keeps no state for a gradient, so GoMLX differentiates its own decomposition.
func (f *function) FusedScaledDotProductAttention(query, key, val compute.Value, layout compute.AttentionAxesLayout,
	c *compute.ScaledDotProductAttentionConfig,
) (compute.Value, []compute.Value, error) {
	out, err := f.build(compute.OpTypeFusedScaledDotProductAttention, func() graph.Value {
		q, k, v := f.node(query), f.node(key), f.node(val)
		need(f.g.rank(q) == 4 && f.g.rank(k) == 4, "the query is %v and the key %v, but each must have 4 axes", q.Shape(), k.Shape())
		f.g.needDNN(q)
		opts := graph.AttentionOptions{SequenceFirst: layout == compute.AttentionAxesLayoutBSHD}
		if c != nil {
			opts.Scale, opts.Causal, opts.Mask = c.Scale, c.Causal, f.attentionMask(q, k, layout, c)
		}
		return f.g.Attention(q, k, v, opts)
	})
	return out, nil, err
}

// attentionMask folds the mask, the bias and the lengths into one addend for the scores, which is absent if they all are.
func (f *function) attentionMask(q, k graph.Value, layout compute.AttentionAxesLayout, c *compute.ScaledDotProductAttentionConfig,
) graph.Value {
	g := f.g
	var terms []graph.Value
	if c.Mask != nil {
		terms = append(terms, g.scoreAxes(f.node(c.Mask), layout))
	}
	if c.Bias != nil { // Unlike a mask, a bias has its heads first in every layout.
		terms = append(terms, g.scoreAxes(f.node(c.Bias), compute.AttentionAxesLayoutBHSD))
	}
	within := func(lengths compute.Value, places executor.Shape) {
		if lengths != nil {
			terms = append(terms, g.Less(g.Iota(places, 0), g.Reshape(g.positions(f.node(lengths)), -1, 1, 1, 1)))
		}
	}
	within(c.QuerySeqLen, executor.I64.Shape(g.dims(q)[layout.SeqAxis()], 1))
	within(c.KeyValueSeqLen, executor.I64.Shape(g.dims(k)[layout.SeqAxis()]))
	if len(terms) == 0 {
		return absent
	}
	zero := g.number(g.wide(q), 0)
	return g.AddN(each(terms, func(term graph.Value) graph.Value {
		if g.typeOf(term) == executor.Bool {
			return g.Select(term, zero, g.number(zero, math.Inf(-1)))
		}
		return g.cast(term, g.typeOf(zero))
	})...)
}

// scoreAxes makes a mask broadcast to [batch, heads, queries, keys]. One with three axes has none for heads,
// and one with four follows the layout.
func (g lowering) scoreAxes(mask graph.Value, layout compute.AttentionAxesLayout) graph.Value {
	switch dims := g.dims(mask); {
	case len(dims) == 3:
		return g.reshape(mask, slices.Insert(dims, 1, 1))
	case len(dims) == 4 && layout == compute.AttentionAxesLayoutBSHD:
		return g.Transpose(mask, 0, 2, 1, 3)
	}
	return mask
}

func (f *function) FusedRoPE(operand, cosines, sines compute.Value, c compute.FusedRoPEConfig) (compute.Value, error) {
	return f.build(compute.OpTypeFusedRoPE, func() graph.Value {
		g, x := f.g, f.node(operand)
		inferred(shapeinference.FusedRoPE(f.shape(operand), f.shape(cosines), f.shape(sines), c))
		dims, table := g.dims(x), g.dims(f.node(cosines))
		last, half := len(dims)-1, table[len(table)-1]
		// A table's leading axes end at the sequence, unless it has them all.
		aligned := slices.Concat(table[:len(table)-1], ones(max(0, min(len(dims)-len(table), last-1-g.axis(x, c.SeqAxis)))))
		pair, pairAxis, angles := []int{2, half}, -2, []int{1, half}
		if c.Interleaved {
			pair, pairAxis, angles = []int{half, 2}, -1, []int{half, 1}
		}
		cos, sin := g.reshape(g.wide(f.node(cosines)), aligned, angles), g.reshape(g.wide(f.node(sines)), aligned, angles)
		if c.Inverse {
			sin = g.Neg(sin)
		}
		start, end := c.DimStart, c.DimStart+2*half
		pairs := g.reshape(g.wide(g.columns(x, start, end)), dims[:last], pair)
		a, b := g.Slice(pairs, graph.Range{Axis: pairAxis, End: 1}), g.Slice(pairs, graph.Range{Axis: pairAxis, Start: 1, End: 2})
		y := g.Concat(pairAxis, g.Sub(g.Mul(a, cos), g.Mul(b, sin)), g.Add(g.Mul(a, sin), g.Mul(b, cos)))
		if y = g.reshape(g.cast(y, g.typeOf(x)), dims[:last], []int{2 * half}); 2*half == dims[last] {
			return y
		}
		return g.Concat(-1, g.columns(x, 0, start), y, g.columns(x, end, dims[last]))
	})
}
