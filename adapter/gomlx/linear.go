package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/graph"
)

// FusedLinearAttention is a scan over the sequence, whose state is [batch, heads, key size, value size].
func (f *function) FusedLinearAttention(query, key, val compute.Value, layout compute.AttentionAxesLayout,
	config *compute.FusedLinearAttentionConfig,
) (output, final compute.Value, err error) {
	var c compute.FusedLinearAttentionConfig
	if config != nil {
		c = *config
	}
	output, final, _, err = f.build3(compute.OpTypeFusedLinearAttention, func(tr *translation) (_, _, _ graph.Value) {
		outShape, finalShape, err := shapeinference.FusedLinearAttention(tr.shape(query), tr.shape(key), tr.shape(val), layout,
			tr.shape(c.LogDecay), tr.shape(c.Beta), tr.shape(c.InitialState), c.ReturnFinalState)
		check(invalid(err))
		tr.yields(outShape, finalShape)
		g, order := tr.g, []int{layout.SeqAxis(), 0, layout.HeadsAxis(), 3}
		t := g.typeOf(g.wide(tr.node(query)))
		// Each operand becomes [steps, batch, heads, size], with a size of 1 for a number that a whole head shares.
		bySteps := func(given compute.Value) graph.Value {
			x := g.cast(tr.node(given), t)
			return g.transpose(g.reshape(x, g.dims(x), ones(4-g.rank(x))), order)
		}
		v := bySteps(val)
		dims := g.dims(v)
		q, k := g.linearKeys(bySteps(query), dims[2], c), g.linearKeys(bySteps(key), dims[2], c)
		size := g.dims(k)[3]
		switch {
		case c.QueryScale == 0:
			q = g.times(q, 1/math.Sqrt(float64(size)))
		case c.QueryScale > 0:
			q = g.times(q, c.QueryScale)
		}
		state, inputs := g.Fill(t.Shape(dims[1], dims[2], size, dims[3]), 0), []graph.Value{q, k, v}
		if c.InitialState != nil {
			state = g.cast(tr.node(c.InitialState), t)
		}
		if c.LogDecay != nil {
			inputs = append(inputs, g.Exp(bySteps(c.LogDecay)))
		}
		if c.Beta != nil {
			inputs = append(inputs, bySteps(c.Beta))
		}
		y := v
		if dims[0] > 0 {
			last, outputs := g.Scan([]graph.Value{state}, inputs, func(state, in []graph.Value) (_, _ []graph.Value) {
				next, y := g.linearStep(state[0], in, c)
				return []graph.Value{next}, []graph.Value{y}
			})
			state, y = last[0], outputs[0]
		}
		return g.cast(g.untranspose(y, order), g.typeOf(tr.node(val))), state, absent
	})
	return output, final, err
}

// linearKeys normalises queries or keys, if that is asked for, and repeats their heads.
func (g lowering) linearKeys(x graph.Value, heads int, c compute.FusedLinearAttentionConfig) graph.Value {
	if c.UseQKL2Norm {
		x = g.Mul(x, g.Rsqrt(g.plus(g.ReduceSum(g.Mul(x, x), graph.ReduceOptions{Axes: []int{3}, KeepDims: true}), 1e-6)))
	}
	own := g.dims(x)[2]
	if own == heads {
		return x
	}
	return g.Gather(x, g.integers(each(span(0, heads), func(head int) int {
		if c.TiledKVHeads {
			return head % own
		}
		return head / (heads / own)
	})), 2)
}

// linearStep takes a query, a key, a value, and then the decay and the gate if there are any.
func (g lowering) linearStep(state graph.Value, in []graph.Value, c compute.FusedLinearAttentionConfig) (next, y graph.Value) {
	column := func(x graph.Value) graph.Value { return g.reshape(x, g.dims(x), ones(1)) }
	recall := func(key graph.Value) graph.Value { return g.sum(g.Mul(column(key), state), []int{2}) }
	q, k, v := in[0], in[1], in[2]
	if c.LogDecay != nil {
		state = g.Mul(state, column(in[3]))
	}
	if c.Beta != nil {
		v = g.Mul(g.Sub(v, recall(k)), in[len(in)-1])
	}
	state = g.Add(state, g.Mul(column(k), g.reshape(v, slices.Insert(g.dims(v), 2, 1))))
	return state, recall(q)
}
