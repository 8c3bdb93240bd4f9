package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// linearAttention scans the tokens. Its state is [batch, heads, key size, value size].
func linearAttention(c *call) *value {
	type rule struct{ gated, delta bool }
	r := choice(c, "update_rule", "gated_delta", map[string]rule{"linear": {}, "gated": {gated: true}, "delta": {delta: true}, "gated_delta": {true, true}})
	past, decay, rate := c.input(3), c.input(4), c.input(5)
	if r.gated != (decay != nil) || r.delta != (rate != nil) {
		return c.invalid("a gated update_rule and only such a one takes a decay, and likewise a delta rule and beta")
	}
	q, k, v := c.linearOperands()
	if c.err != nil {
		return nil
	}
	batch, tokens, heads, keySize, valueSize := k.shape.Dims[0], k.shape.Dims[1], k.shape.Dims[2], k.shape.Dims[3], v.shape.Dims[3]
	state := c.cast(cmp.Or(past, c.full(executor.F32, 0, batch, heads, keySize, valueSize)), executor.F32)
	if !slices.Equal(state.shape.Dims, []int{batch, heads, keySize, valueSize}) {
		return c.invalid("the past state %v must have the dimensions %v", state.shape, []int{batch, heads, keySize, valueSize})
	}
	if r.gated {
		decay = c.apply(expr.Exp, c.perHead(decay, k, [2]int{heads, 1}, [2]int{heads, keySize}))
	}
	if r.delta {
		rate = c.perHead(rate, k, [2]int{heads, 1}, [2]int{1, 1})
	}
	readers := q.shape.Dims[2] / heads
	q = c.reshape(q, batch, tokens, heads, readers, keySize)
	k, v = c.reshape(k, batch, tokens, heads, keySize, 1), c.reshape(v, batch, tokens, heads, 1, valueSize)
	inputs := slices.DeleteFunc([]*value{q, k, v, decay, rate}, func(x *value) bool { return x == nil })
	for i, x := range inputs {
		inputs[i] = c.moveAxis(x, 1, 0)
	}
	results := c.scan([]*value{state}, inputs, false, func(states, token []*value) []*value {
		state, query, key, update := states[0], token[0], token[1], token[2]
		if r.gated {
			state = c.apply(expr.Mul, state, token[3])
		}
		if r.delta {
			recalled := c.along(expr.ReduceSum, c.apply(expr.Mul, state, key), 2)
			update = c.apply(expr.Mul, token[len(token)-1], c.apply(expr.Sub, update, recalled))
		}
		state = c.apply(expr.Add, state, c.apply(expr.Mul, key, update))
		return []*value{state, c.add(ir.MatMul{}, query, state), state}
	})
	if c.err != nil {
		return nil
	}
	dtype, stateType := c.inputs[0].shape.DType, cmp.Or(past, c.inputs[0]).shape.DType
	c.more = []*value{c.cast(results[0], stateType), c.cast(c.moveAxis(results[2], 0, 1), stateType)}
	y := c.scale(c.moveAxis(results[1], 0, 1), cmp.Or(c.float("scale", 0), 1/math.Sqrt(float64(keySize))))
	return c.cast(c.reshape(y, batch, tokens, heads*readers*valueSize), dtype)
}

// linearOperands returns F32 operands as [batch, tokens, heads, size], with a key head for each value head.
func (c *call) linearOperands() (q, k, v *value) {
	q, k = c.splitHeads(c.inputs[0], "q_num_heads"), c.splitHeads(c.inputs[1], "kv_num_heads")
	ownHeads := c.int("v_num_heads", 0) != 0
	if ownHeads {
		v = c.splitHeads(c.inputs[2], "v_num_heads")
	} else {
		v = c.splitHeads(c.inputs[2], "kv_num_heads")
	}
	if c.err != nil {
		return nil, nil, nil
	}
	qd, kd, vd := q.shape.Dims, k.shape.Dims, v.shape.Dims
	if !slices.Equal(qd[:2], kd[:2]) || !slices.Equal(kd[:2], vd[:2]) || qd[3] != kd[3] || qd[2]%kd[2] != 0 || vd[2]%kd[2] != 0 || ownHeads && qd[2] != kd[2] {
		c.invalid("queries %v, keys %v and values %v do not fit together", q.shape, k.shape, v.shape)
	}
	repeat := func(x *value, dims []int) *value {
		times := vd[2] / kd[2]
		x = c.broadcast(c.reshape(c.cast(x, executor.F32), dims[0], dims[1], dims[2], 1, dims[3]), dims[0], dims[1], dims[2], times, dims[3])
		return c.reshape(x, dims[0], dims[1], dims[2]*times, dims[3])
	}
	return repeat(q, qd), repeat(k, kd), c.cast(v, executor.F32)
}

// perHead gives a factor for each of the tokens of k the first of some forms that fits, so that it broadcasts to the state.
func (c *call) perHead(x, k *value, forms ...[2]int) *value {
	batch, tokens := k.shape.Dims[0], k.shape.Dims[1]
	for _, form := range forms {
		if slices.Equal(x.shape.Dims, []int{batch, tokens, form[0] * form[1]}) {
			return c.reshape(c.cast(x, executor.F32), batch, tokens, form[0], form[1], 1)
		}
	}
	return c.invalid("%q is %v, which does not suit the keys %v", x.name, x.shape, k.shape)
}
