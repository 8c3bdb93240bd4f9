package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// attender is what the attention operators have in common. Its operands have an axis for the heads.
type attender struct {
	*call
	q, k, v *value
	config  dnn.AttentionConfig
	softcap float64
	// added, unless it is nil, is added to the scores. A query sees only the keys that all of visible show it.
	added   *value
	visible []*value
	// lengths, unless it is nil, counts the keys of each sequence. It may be set only if [attender.inOneStep].
	lengths *value
	// sink, unless it is nil, holds for each head the score of one more key, whose value is 0.
	sink *value
	// wantsScores asks for stages: the scores once scaled, capped, masked and normalised.
	wantsScores bool
	stages      []*value
	// weighing, unless it is nil, takes the scores to the weights in place of a softmax.
	weighing func(scores *value) *value
}

// newAttender takes operands in one layout, and returns nil after an error.
func (c *call) newAttender(q, k, v *value, layout dnn.AttentionLayout) *attender {
	if q.shape.Rank() != 4 || k.shape.Rank() != 4 || v.shape.Rank() != 4 {
		c.invalid("Q, K and V must all have 3 axes or all have 4")
	}
	if c.err != nil {
		return nil
	}
	return &attender{call: c, q: q, k: k, v: v, config: dnn.AttentionConfig{Layout: layout, Scale: 1 / math.Sqrt(float64(q.shape.Dims[3]))}}
}

func (c *call) splitHeads(x *value, attribute string) *value {
	heads := c.int(attribute, 0)
	if x.shape.Rank() != 3 || heads < 1 || x.shape.Dims[2]%heads != 0 {
		return c.invalid("%v does not split into the %d heads of %s", x.shape, heads, attribute)
	}
	return c.reshape(x, x.shape.Dims[0], x.shape.Dims[1], heads, x.shape.Dims[2]/heads)
}

func (c *call) swapHeads(x *value) *value { return c.transpose(x, 0, 2, 1, 3) }

// headsFirst puts the operands in the layout of a cache.
func (a *attender) headsFirst() {
	if a.config.Layout == dnn.SequenceFirst {
		a.config.Layout = dnn.HeadsFirst
		a.q, a.k, a.v = a.swapHeads(a.q), a.swapHeads(a.k), a.swapHeads(a.v)
	}
}

// follow puts the keys and values after those of a cache, either of which may be nil. It returns the cache's length.
func (a *attender) follow(keys, values *value) (past int) {
	a.headsFirst()
	if values != nil {
		a.v = a.add(ir.Concat{Axis: 2}, values, a.v)
	}
	if keys != nil {
		if a.k = a.add(ir.Concat{Axis: 2}, keys, a.k); a.err == nil {
			past = keys.shape.Dims[2]
		}
	}
	return past
}

// sequences returns the numbers of queries and keys.
func (a *attender) sequences() (queries, keys int) {
	if a.config.Layout == dnn.SequenceFirst {
		return a.q.shape.Dims[1], a.k.shape.Dims[1]
	}
	return a.q.shape.Dims[2], a.k.shape.Dims[2]
}

// window hides the keys more than left before each query, or more than right after it. A negative bound hides none.
// diagonal is the position of the first query among the keys.
func (a *attender) window(diagonal *value, left, right int) {
	if max(left, right) < 0 {
		return
	}
	ahead := a.apply(expr.Sub, a.diagonals(a.sequences()), diagonal)
	if left >= 0 {
		a.visible = append(a.visible, a.apply(expr.GreaterEqual, ahead, a.indices([]int{-left})))
	}
	if right >= 0 {
		a.visible = append(a.visible, a.apply(expr.LessEqual, ahead, a.indices([]int{right})))
	}
}

// bias returns what to add to the scores, or nil.
func (a *attender) bias(dtype executor.DType) *value {
	if a.added == nil && a.visible == nil {
		return nil
	}
	bias := a.cast(cmp.Or(a.added, a.full(dtype, 0)), dtype)
	for _, visible := range a.visible {
		bias = a.apply(expr.Select, visible, bias, a.full(dtype, math.Inf(-1)))
	}
	return bias
}

// inOneStep reports whether package dnn computes this attention.
func (a *attender) inOneStep() bool {
	return a.softcap <= 0 && !a.wantsScores && a.sink == nil && a.weighing == nil && a.config.Scale != 0 && a.q.shape.DType != executor.F64
}

// attend returns a result in the layout that the operands then have.
func (a *attender) attend() *value {
	if a.keysMissing != nil && a.err == nil {
		a.hidePadding()
	}
	switch {
	case a.err != nil:
		return new(value)
	case !a.inOneStep():
		return a.bySteps()
	}
	args := []*value{a.q, a.k, a.v}
	if a.lengths != nil {
		a.config.Lengths, args = a.lengths.shape.DType, append(args, a.lengths)
	}
	if bias := a.bias(a.q.shape.DType); bias != nil {
		args = append(args, bias)
	}
	return a.add(ir.Attention{AttentionConfig: a.config}, args...)
}

// attendAndJoin returns [batch, queries, heads*size].
func (a *attender) attendAndJoin() *value {
	y := a.attend()
	if a.config.Layout == dnn.HeadsFirst {
		y = a.swapHeads(y)
	}
	if a.err != nil {
		return y
	}
	return a.reshape(y, y.shape.Dims[0], y.shape.Dims[1], product(y.shape.Dims[2:]))
}

// bySteps stores the scores, which lets it cap them and hand them out.
func (a *attender) bySteps() *value {
	if a.headsFirst(); a.err != nil {
		return new(value)
	}
	dtype, q, k := a.q.shape.DType, a.q.shape.Dims, a.k.shape.Dims
	if k[0] != q[0] || k[1] < 1 || q[1]%k[1] != 0 || !slices.Equal(k[:3], a.v.shape.Dims[:3]) {
		return a.invalid("queries %v, keys %v and values %v do not fit together", a.q.shape, a.k.shape, a.v.shape)
	}
	if a.config.Causal {
		a.window(a.indices([]int{a.config.Diagonal}), -1, 0)
	}
	// The query heads that share a key head make the rows of one matrix.
	rows := q[1] / k[1] * q[2]
	scaled := a.add(ir.MatMul{TransposeB: true}, a.reshape(a.widened(a.q), q[0], k[1], rows, q[3]), a.widened(a.k))
	scaled = a.scale(a.reshape(scaled, q[0], q[1], q[2], k[2]), a.config.Scale)
	capped := scaled
	if a.softcap > 0 {
		capped = a.scale(a.apply(expr.Tanh, a.scale(scaled, 1/a.softcap)), a.softcap)
	}
	masked, bias := capped, a.bias(capped.shape.DType)
	if bias != nil {
		masked = a.apply(expr.Add, capped, bias)
	}
	weights := a.weigh(masked, bias != nil)
	a.stages = []*value{scaled, capped, masked, weights}
	y := a.add(ir.MatMul{}, a.reshape(weights, q[0], k[1], rows, k[2]), a.widened(a.v))
	return a.cast(a.reshape(y, q[0], q[1], q[2], a.v.shape.Dims[3]), dtype)
}

// weigh takes the softmax of the scores. A query that sees no key gets zeros, as it does from package dnn.
func (a *attender) weigh(scores *value, masked bool) *value {
	if a.weighing != nil {
		return a.weighing(scores)
	}
	if dims := scores.shape.Dims; a.sink != nil && a.err == nil {
		sink := a.broadcast(a.reshape(a.cast(a.sink, scores.shape.DType), a.sink.shape.Len(), 1, 1), dims[0], dims[1], dims[2], 1)
		return a.slice(a.softmax(a.add(ir.Concat{Axis: 3}, scores, sink), -1, false), 3, 0, dims[3])
	}
	weights := a.softmax(scores, -1, false)
	if !masked {
		return weights
	}
	blind := a.with(expr.Equal, a.along(expr.ReduceMax, scores, -1), math.Inf(-1))
	return a.apply(expr.Select, blind, a.full(scores.shape.DType, 0), weights)
}
