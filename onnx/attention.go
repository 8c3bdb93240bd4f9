package onnx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// The inputs of Attention after Q, K and V, and its last output.
const (
	maskInput, pastKeyInput, pastValueInput, lengthsInput = 3, 4, 5, 6
	scoresOutput                                          = 3
)

// attender is an Attention node. Its operands have an axis for the heads.
type attender struct {
	*call
	q, k, v *value
	config  dnn.AttentionConfig
	softcap float64
}

func attention(c *call) *value {
	a := attender{call: c, q: c.inputs[0], k: c.inputs[1], v: c.inputs[2], softcap: c.float("softcap", 0)}
	flat := a.q.shape.Rank() == 3
	if flat {
		a.config.Layout = dnn.SequenceFirst
		a.q, a.k, a.v = c.splitHeads(a.q, "q_num_heads"), c.splitHeads(a.k, "kv_num_heads"), c.splitHeads(a.v, "kv_num_heads")
	}
	if a.q.shape.Rank() != 4 || a.k.shape.Rank() != 4 || a.v.shape.Rank() != 4 {
		return c.invalid("Q, K and V must all have 3 axes or all have 4")
	}
	a.config.Scale, a.config.Causal = c.float("scale", 1/math.Sqrt(float64(a.q.shape.Dims[3]))), c.flag("is_causal")
	bySteps := a.softcap > 0 || c.wanted(scoresOutput) || a.config.Scale == 0 || a.q.shape.DType == executor.F64
	cached := c.input(pastKeyInput) != nil || c.input(pastValueInput) != nil || c.wanted(1) || c.wanted(2)
	turned := flat && (bySteps || cached)
	if turned {
		a.config.Layout = dnn.HeadsFirst
		a.q, a.k, a.v = c.swapHeads(a.q), c.swapHeads(a.k), c.swapHeads(a.v)
	}
	a.k, a.v = a.withPast(pastKeyInput, a.k), a.withPast(pastValueInput, a.v)
	if c.more = []*value{a.k, a.v, nil}; c.err != nil {
		return nil
	}
	attend := a.fused
	if bySteps {
		attend = a.bySteps
	}
	y := attend()
	if turned {
		y = c.swapHeads(y)
	}
	if !flat || c.err != nil {
		return y
	}
	return c.reshape(y, y.shape.Dims[0], y.shape.Dims[1], product(y.shape.Dims[2:]))
}

func (c *call) splitHeads(x *value, attribute string) *value {
	heads := c.int(attribute, 0)
	if x.shape.Rank() != 3 || heads < 1 || x.shape.Dims[2]%heads != 0 {
		return c.invalid("%v does not split into the %d heads of %s", x.shape, heads, attribute)
	}
	return c.reshape(x, x.shape.Dims[0], x.shape.Dims[1], heads, x.shape.Dims[2]/heads)
}

func (c *call) swapHeads(x *value) *value { return c.transpose(x, 0, 2, 1, 3) }

func (a *attender) withPast(input int, x *value) *value {
	past := a.input(input)
	if past == nil {
		return x
	}
	if x = a.add(ir.Concat{Axis: 2}, past, x); a.err == nil {
		a.config.Diagonal = past.shape.Dims[2]
	}
	return x
}

// sequences returns the numbers of queries and keys.
func (a *attender) sequences() (queries, keys int) {
	if a.config.Layout == dnn.SequenceFirst {
		return a.q.shape.Dims[1], a.k.shape.Dims[1]
	}
	return a.q.shape.Dims[2], a.k.shape.Dims[2]
}

// bias returns what to add to the scores, or nil. It includes the causal mask if causal is set.
func (a *attender) bias(dtype executor.DType, causal bool) (bias *value) {
	queries, keys := a.sequences()
	hidden := a.full(dtype, math.Inf(-1))
	show := func(visible *value) {
		if bias == nil {
			bias = a.full(dtype, 0)
		}
		bias = a.apply(expr.Select, visible, bias, hidden)
	}
	if mask := a.input(maskInput); mask != nil {
		if mask.shape.DType == executor.Bool {
			show(mask)
		} else {
			bias = a.cast(mask, dtype)
		}
		// From opset 24, a mask may stop short of the last keys.
		if last := mask.shape.Rank() - 1; a.opset >= 24 && last >= 0 && mask.shape.Dims[last] < keys {
			after := append(make([]int, last), keys-mask.shape.Dims[last])
			bias = a.add(ir.Pad{Before: make([]int, last+1), After: after}, bias, hidden)
		}
	}
	diagonal := a.indices([]int{a.config.Diagonal})
	if lengths := a.input(lengthsInput); lengths != nil {
		lengths = a.reshape(lengths, a.q.shape.Dims[0], 1, 1, 1)
		show(a.apply(expr.Less, a.iota(keys), lengths))
		if a.input(pastKeyInput) == nil {
			diagonal = a.with(expr.Sub, lengths, float64(queries))
		}
	}
	for _, visible := range a.slidingWindow(diagonal) {
		show(visible)
	}
	if causal {
		show(a.apply(expr.LessEqual, a.diagonals(queries, keys), diagonal))
	}
	return bias
}

// slidingWindow returns which keys each query may see, once for each side of the window that has a bound.
// diagonal is the position of the first query among the keys.
func (a *attender) slidingWindow(diagonal *value) (visible []*value) {
	left, right := a.int("left_window_size", -1), a.int("right_window_size", -1)
	if min(left, right) < -1 {
		a.invalid("left_window_size is %d and right_window_size %d: want -1 or more", left, right)
	}
	if max(left, right) < 0 {
		return nil
	}
	ahead := a.apply(expr.Sub, a.diagonals(a.sequences()), diagonal)
	if left >= 0 {
		visible = append(visible, a.apply(expr.GreaterEqual, ahead, a.indices([]int{-left})))
	}
	if right >= 0 {
		visible = append(visible, a.apply(expr.LessEqual, ahead, a.indices([]int{right})))
	}
	return visible
}

func (a *attender) fused() *value {
	// The library's diagonal is the same for the whole batch.
	masksCausally := a.config.Causal && a.input(lengthsInput) != nil
	op, args := ir.Attention{AttentionConfig: a.config}, []*value{a.q, a.k, a.v}
	if op.Causal = op.Causal && !masksCausally; !op.Causal {
		op.Diagonal = 0
	}
	if bias := a.bias(a.q.shape.DType, masksCausally); bias != nil {
		args = append(args, bias)
	}
	return a.add(op, args...)
}

// bySteps stores the scores, which lets it cap them and hand them out.
func (a *attender) bySteps() *value {
	dtype, q, k := a.q.shape.DType, a.q.shape.Dims, a.k.shape.Dims
	if k[0] != q[0] || k[1] < 1 || q[1]%k[1] != 0 || !slices.Equal(k[:3], a.v.shape.Dims[:3]) {
		return a.invalid("queries %v, keys %v and values %v do not fit together", a.q.shape, a.k.shape, a.v.shape)
	}
	// The query heads that share a key head make the rows of one matrix.
	rows := q[1] / k[1] * q[2]
	scores := a.add(ir.MatMul{TransposeB: true}, a.reshape(a.widened(a.q), q[0], k[1], rows, q[3]), a.widened(a.k))
	scores = a.scale(a.reshape(scores, q[0], q[1], q[2], k[2]), a.config.Scale)
	stages := []*value{scores}
	if a.softcap > 0 {
		scores = a.scale(a.apply(expr.Tanh, a.scale(scores, 1/a.softcap)), a.softcap)
	}
	stages = append(stages, scores)
	bias := a.bias(scores.shape.DType, a.config.Causal)
	if bias != nil {
		scores = a.apply(expr.Add, scores, bias)
	}
	weights := a.softmax(scores, -1, false)
	if bias != nil { // A query that sees no key gets zeros, as it does from package dnn.
		most := a.add(ir.Reduce{Op: expr.ReduceMax, Axes: []int{-1}, KeepDims: true}, scores)
		weights = a.apply(expr.Select, a.with(expr.Equal, most, math.Inf(-1)), a.full(scores.shape.DType, 0), weights)
	}
	stages = append(stages, scores, weights)
	stage := a.int("qk_matmul_output_mode", 0)
	if stage < 0 || stage >= len(stages) {
		return a.invalid("qk_matmul_output_mode is %d: want 0 to 3", stage)
	}
	a.more[scoresOutput-1] = a.cast(stages[stage], dtype)
	y := a.add(ir.MatMul{}, a.reshape(weights, q[0], k[1], rows, k[2]), a.widened(a.v))
	return a.cast(a.reshape(y, q[0], q[1], q[2], a.v.shape.Dims[3]), dtype)
}
