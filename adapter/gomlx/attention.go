package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// attention returns the operation and its arguments. It declines what GoMLX should spell out instead.
func (tr *translation) attention(query, key, val compute.Value, layout compute.AttentionAxesLayout, c *compute.ScaledDotProductAttentionConfig,
	results func(q, k, v shapes.Shape) []shapes.Shape,
) (op ir.Attention, args []graph.Value) {
	g, q, k, v := tr.g, tr.node(query), tr.node(key), tr.node(val)
	need(g.rank(q) == 4 && g.rank(k) == 4 && g.rank(v) == 4, "the operands are %v, %v and %v, but each must have 4 axes", q.Shape(), k.Shape(), v.Shape())
	g.needDNN(q)
	if c == nil {
		c = new(compute.ScaledDotProductAttentionConfig)
	}
	tr.uses(c.Mask, c.Bias, c.QuerySeqLen, c.KeyValueSeqLen)
	tr.yields(results(tr.shape(query), tr.shape(key), tr.shape(val))...)
	op.Scale, op.Causal, args = c.Scale, c.Causal, []graph.Value{q, k, v}
	if layout == compute.AttentionAxesLayoutBSHD {
		op.Layout = dnn.SequenceFirst
	}
	if mask := tr.attentionMask(q, k, layout, c); mask != absent {
		args = append(args, mask)
	}
	return op, args
}

// FusedScaledDotProductAttention has one state for its gradient, the logarithm of each query's sum of weights, which it
// computes only if that is used.
func (f *function) FusedScaledDotProductAttention(query, key, val compute.Value, layout compute.AttentionAxesLayout,
	c *compute.ScaledDotProductAttentionConfig,
) (compute.Value, []compute.Value, error) {
	c = copyOf(c)
	out, err := f.record(compute.OpTypeFusedScaledDotProductAttention, func(tr *translation) []graph.Value {
		op, args := tr.attention(query, key, val, layout, c, func(q, _, v shapes.Shape) []shapes.Shape {
			sums := inferred(shapeinference.Reduce(inferred(shapeinference.Transpose(q, []int{0, layout.HeadsAxis(), layout.SeqAxis(), 3})), []int{3}))
			return []shapes.Shape{withLast(q, v.Dimensions[3], v.AxisName(3)), withType(sums, dtypes.Float32)}
		})
		op.Statistics = tr.op.results[1].used
		return append(tr.g.apply(op, args...), absent)
	})
	if err != nil {
		return nil, nil, err
	}
	return out[0], out[1:], nil
}

func (f *function) FusedScaledDotProductAttentionVJP(query, key, val compute.Value, layout compute.AttentionAxesLayout,
	c *compute.ScaledDotProductAttentionConfig, output compute.Value, states []compute.Value, dy compute.Value,
) (_, _, _ compute.Value, _ error) {
	c = copyOf(c)
	detach(&states)
	return f.build3(compute.OpTypeFusedScaledDotProductAttentionVJP, func(tr *translation) (dq, dk, dv graph.Value) {
		need(len(states) == 1, "there are %d states, but the forward pass gave one", len(states))
		before := each([]compute.Value{dy, output, states[0]}, tr.node)
		op, args := tr.attention(query, key, val, layout, c, func(q, k, v shapes.Shape) []shapes.Shape { return []shapes.Shape{q, k, v} })
		op.Statistics = true
		gradients := tr.g.apply(ir.AttentionGrad{Of: op}, slices.Concat(before, args)...)
		return gradients[0], gradients[1], gradients[2]
	})
}

// attentionMask folds the mask, the bias and the lengths into one addend for the scores, which is absent if they all are.
func (tr *translation) attentionMask(q, k graph.Value, layout compute.AttentionAxesLayout, c *compute.ScaledDotProductAttentionConfig,
) graph.Value {
	g := tr.g
	var terms []graph.Value
	if c.Mask != nil {
		terms = append(terms, g.scoreAxes(tr.node(c.Mask), layout))
	}
	if c.Bias != nil { // Unlike a mask, a bias has its heads first in every layout.
		terms = append(terms, g.scoreAxes(tr.node(c.Bias), compute.AttentionAxesLayoutBHSD))
	}
	within := func(lengths compute.Value, places executor.Shape) {
		if lengths != nil {
			terms = append(terms, g.Less(g.Iota(places, 0), g.Reshape(g.positions(tr.node(lengths)), -1, 1, 1, 1)))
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
	return f.build(compute.OpTypeFusedRoPE, func(tr *translation) graph.Value {
		g, x := tr.g, tr.node(operand)
		tr.infer(shapeinference.FusedRoPE(tr.shape(operand), tr.shape(cosines), tr.shape(sines), c))
		dims, table := g.dims(x), g.dims(tr.node(cosines))
		last, half := len(dims)-1, table[len(table)-1]
		// A table's leading axes end at the sequence, unless it has them all.
		aligned := slices.Concat(table[:len(table)-1], ones(max(0, min(len(dims)-len(table), last-1-g.axis(x, c.SeqAxis)))))
		pair, pairAxis, angles := []int{2, half}, -2, []int{1, half}
		if c.Interleaved {
			pair, pairAxis, angles = []int{half, 2}, -1, []int{half, 1}
		}
		cos, sin := g.reshape(g.wide(tr.node(cosines)), aligned, angles), g.reshape(g.wide(tr.node(sines)), aligned, angles)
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
