package onnx

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// These apply to rotation and to normalisation, which a GroupQueryAttention need not do, or to a quantised cache.
var groupQueryOptions = []string{"rotary_interleaved", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "kv_cache_bit_width"}

// cutLast splits the last axis of x into parts of the given sizes.
func (c *call) cutLast(x *value, sizes ...int) []*value {
	axis, start := max(x.shape.Rank()-1, 0), 0
	parts := make([]*value, len(sizes))
	for i, size := range sizes {
		parts[i] = c.slice(x, axis, start, start+size)
		start += size
	}
	if x.shape.Rank() == 0 || start != x.shape.Dims[axis] || slices.Min(sizes) < 0 {
		c.invalid("the last axis of %v does not split into the sizes %v", x.shape, sizes)
	}
	return parts
}

// projectedAttention is ONNX Runtime's Attention, which includes the product that gives the queries, keys and values.
func projectedAttention(c *call) *value {
	const input, weights, bias, mask, cache, scoreBias = 0, 1, 2, 3, 4, 5
	packed := c.plus(c.add(ir.MatMul{}, c.inputs[input], c.inputs[weights]), c.input(bias))
	return c.attendPacked(packed, c.input(mask), c.input(cache), c.input(scoreBias))
}

// attendPacked takes queries, keys and values that lie side by side. The other operands may be nil.
func (c *call) attendPacked(packed, mask, past, scoreBias *value) *value {
	if c.flag("do_rotary") || c.flag("past_present_share_buffer") {
		return c.unsupported("do_rotary and past_present_share_buffer are not supported: export the model with GroupQueryAttention")
	}
	sizes := c.ints("qkv_hidden_sizes")
	if packed.shape.Rank() != 3 || sizes != nil && len(sizes) != 3 {
		return c.invalid("%v must have 3 axes, and qkv_hidden_sizes 3 numbers", c.inputs[0].shape)
	}
	if sizes == nil {
		sizes = slices.Repeat([]int{packed.shape.Dims[2] / 3}, 3)
	}
	parts := c.cutLast(packed, sizes...)
	a := c.newAttender(c.splitHeads(parts[0], "num_heads"), c.splitHeads(parts[1], "num_heads"), c.splitHeads(parts[2], "num_heads"), dnn.SequenceFirst)
	if a == nil {
		return nil
	}
	if past != nil {
		if past.shape.Rank() != 5 || past.shape.Dims[0] != 2 {
			return c.invalid("the past %v must be [2, batch, heads, sequence, size]", past.shape)
		}
		a.config.Diagonal = a.follow(c.pick(past, 0, 0), c.pick(past, 0, 1))
	}
	if c.more = []*value{nil}; c.wanted(1) {
		a.headsFirst()
		c.more[0] = c.stack(0, a.k, a.v)
	}
	return a.attendAsORT(mask, scoreBias)
}

func multiHeadAttention(c *call) *value {
	const mask, scoreBias, pastKeys, pastValues, pastLength, beams = 4, 5, 6, 7, 8, 9
	if c.input(pastLength) != nil || c.input(beams) != nil || c.wanted(3) {
		return c.unsupported("a shared cache, beams and the output of scores are not supported")
	}
	a := c.multiHeadOperands()
	if a == nil {
		return nil
	}
	if c.input(pastKeys) != nil || c.input(pastValues) != nil || c.wanted(1) || c.wanted(2) {
		a.config.Diagonal = a.follow(c.input(pastKeys), c.input(pastValues))
	}
	c.more = []*value{a.k, a.v}
	return a.attendAsORT(c.input(mask), c.input(scoreBias))
}

// multiHeadOperands unpacks the queries, keys and values, and adds their biases. It returns nil after an error.
func (c *call) multiHeadOperands() *attender {
	heads, operands := c.int("num_heads", 0), []*value{c.inputs[0], c.input(1), c.input(2)}
	// An operand with 5 axes holds those after it too.
	for i, packed := range operands[:2] {
		if packed != nil && packed.shape.Rank() == 5 && packed.shape.Dims[3] == 3-i {
			for j := i; j < 3; j++ {
				operands[j] = c.pick(packed, 3, j-i)
			}
			return c.biasedHeads(operands, heads, false)
		}
	}
	if !c.needs(1, 2) {
		return nil
	}
	return c.biasedHeads(operands, heads, operands[1].shape.Rank() == 4)
}

// biasedHeads gives each operand an axis for the heads. Keys and values that are cached have had their biases.
func (c *call) biasedHeads(operands []*value, heads int, cached bool) *attender {
	for i, x := range operands {
		if x.shape.Rank() != 4 {
			operands[i] = c.splitHeads(x, "num_heads")
		}
	}
	a := c.newAttender(operands[0], operands[1], operands[2], dnn.SequenceFirst)
	if a == nil {
		return nil
	}
	if bias := c.input(3); bias != nil {
		size, valueSize := a.q.shape.Dims[3], a.v.shape.Dims[3]
		biases := c.cutLast(bias, heads*size, heads*size, heads*valueSize)
		a.q = c.plus(a.q, c.reshape(biases[0], heads, size))
		if !cached {
			a.k = c.plus(a.k, c.reshape(biases[1], heads, size))
			a.v = c.plus(a.v, c.reshape(biases[2], heads, valueSize))
		}
	}
	if cached {
		a.q, a.config.Layout = c.swapHeads(a.q), dnn.HeadsFirst
	}
	return a
}

// attendAsORT applies what Attention and MultiHeadAttention share. Their mask adds a finite number to a hidden key's score.
func (a *attender) attendAsORT(mask, bias *value) *value {
	if a.err != nil {
		return nil
	}
	a.config.Scale, a.added = cmp.Or(a.float("scale", 0), a.config.Scale), bias
	queries, keys := a.sequences()
	switch a.config.Causal = a.flag("unidirectional") && queries > 1; {
	case !a.config.Causal:
		a.config.Diagonal = 0
	case keys != a.config.Diagonal+queries: // ONNX Runtime's own providers disagree about this.
		return a.unsupported("unidirectional needs a new key for each of the %d queries, but has %d", queries, keys-a.config.Diagonal)
	}
	if dtype := a.q.shape.DType; mask != nil {
		filter := a.float("mask_filter_value", -10000)
		if dtype == executor.F16 || dtype == executor.BF16 {
			filter = max(filter, -ir.Largest(dtype))
		}
		a.added = a.plus(a.apply(expr.Select, a.unmasked(mask), a.full(dtype, 0), a.full(dtype, filter)), bias)
	}
	return a.attendAndJoin()
}

// unmasked returns Bools that broadcast to the scores.
func (a *attender) unmasked(mask *value) *value {
	queries, keys := a.sequences()
	batch, dims := a.q.shape.Dims[0], mask.shape.Dims
	bound := func(i int) *value {
		return a.reshape(a.cast(a.slice(mask, 0, i*batch, (i+1)*batch), executor.I64), batch, 1, 1, 1)
	}
	switch {
	case slices.Equal(dims, []int{batch}), slices.Equal(dims, []int{3*batch + 2}): // The lengths, and perhaps their running sums.
		return a.apply(expr.Less, a.iota(keys), bound(0))
	case slices.Equal(dims, []int{2 * batch}): // The ends, and then the starts.
		return a.apply(expr.And, a.apply(expr.Less, a.iota(keys), bound(0)), a.apply(expr.GreaterEqual, a.iota(keys), bound(1)))
	case len(dims) == 2:
		mask = a.reshape(mask, dims[0], 1, 1, dims[1])
	case len(dims) == 3:
		mask = a.reshape(mask, dims[0], 1, dims[1], dims[2])
	case len(dims) == 4: // A square for the longest sequence.
		mask = a.slice(a.slice(mask, 2, keys-queries, keys), 3, 0, keys)
	default:
		return a.invalid("the mask %v does not suit a batch of %d", mask.shape, batch)
	}
	return a.with(expr.Greater, mask, 0)
}

// The inputs of GroupQueryAttention after Q, K and V.
const (
	groupPastKeys = iota + 3
	groupPastValues
	groupLastPositions
	groupTotalLength
	groupCosines
	groupSines
	groupPositions
	groupScoreBias
	groupSink
	groupKeyScale
	groupValueScale
	groupQueryNorm
	groupKeyNorm
	groupQueryLengths
)

// groupQueryAttention has a cache in which each sequence has its own length.
func groupQueryAttention(c *call) *value {
	for _, name := range []string{"k_quant_type", "v_quant_type"} {
		choice(c, name, "NONE", map[string]bool{"NONE": true})
	}
	if cmp.Or(c.input(groupKeyScale), c.input(groupValueScale), c.input(groupQueryLengths)) != nil || c.flag("sliding_window_cache") || c.flag("qk_output") {
		return c.unsupported("a quantised or sliding cache, query_seqlens and the output of scores are not supported")
	}
	a := c.groupOperands()
	if a == nil || !c.needs(groupLastPositions, groupTotalLength) {
		return nil
	}
	queries, fresh := a.sequences()
	total := c.knownInt(c.inputs[groupTotalLength])
	if fresh != queries || total < queries {
		return c.invalid("%d queries need as many new keys, and a total length of no less, but have %d and %d", queries, fresh, total)
	}
	lengths := c.onePlus(c.reshape(c.cast(c.inputs[groupLastPositions], executor.I64), a.q.shape.Dims[0], 1, 1, 1))
	// A prompt starts the cache, and its shorter sequences are padded at the end.
	prompt, start := total == queries, c.indices([]int{0}, 1, 1, 1, 1)
	if !prompt {
		start = c.with(expr.Sub, lengths, float64(queries))
	}
	a.prepareGroups(start, prompt)
	a.headsFirst()
	c.more = []*value{c.cached(c.input(groupPastKeys), a.k, start, total), c.cached(c.input(groupPastValues), a.v, start, total)}
	if !prompt {
		a.k, a.v = c.more[0], c.more[1]
		// The lengths, or a mask, hide the rest of a room.
		if k, v := a.k.lodging, a.v.lodging; k != nil && v != nil && k.shape.Dims[2] == v.shape.Dims[2] {
			a.k, a.v = k.whole, v.whole
		}
	}
	if c.err != nil {
		return nil
	}
	a.config.Scale, a.softcap = cmp.Or(c.float("scale", 0), a.config.Scale), c.float("softcap", 0)
	if a.sink = c.input(groupSink); c.int("smooth_softmax", 0) == 1 && a.sink == nil {
		a.sink = c.full(executor.F32, 0)
	}
	a.maskGroups(start, lengths, prompt)
	return a.attendAndJoin()
}

// groupOperands returns nil after an error.
func (c *call) groupOperands() *attender {
	operands := []*value{c.inputs[0], c.input(1), c.input(2)}
	if packed := c.inputs[0].shape; operands[1] == nil && operands[2] == nil && packed.Rank() == 3 {
		heads, shared := c.int("num_heads", 0), c.int("kv_num_heads", 0)
		size := packed.Dims[2] / max(heads+2*shared, 1)
		operands = c.cutLast(c.inputs[0], heads*size, shared*size, shared*size)
	} else if !c.needs(1, 2) {
		return nil
	}
	q, k, v := c.splitHeads(operands[0], "num_heads"), c.splitHeads(operands[1], "kv_num_heads"), c.splitHeads(operands[2], "kv_num_heads")
	return c.newAttender(q, k, v, dnn.SequenceFirst)
}

// prepareGroups normalises and turns the queries and keys, of which the first are at start.
func (a *attender) prepareGroups(start *value, prompt bool) {
	queries, _ := a.sequences()
	if cmp.Or(a.input(groupQueryNorm), a.input(groupKeyNorm)) != nil && a.needs(groupQueryNorm, groupKeyNorm) {
		epsilon := a.float("qk_norm_epsilon", 1e-6)
		a.q = a.normalizeRows(a.q, dnn.LayerNormConfig{RMS: true, Epsilon: a.float("q_norm_epsilon", epsilon)}, a.inputs[groupQueryNorm])
		a.k = a.normalizeRows(a.k, dnn.LayerNormConfig{RMS: true, Epsilon: a.float("k_norm_epsilon", epsilon)}, a.inputs[groupKeyNorm])
	}
	if !a.flag("do_rotary") || !a.needs(groupCosines, groupSines) {
		return
	}
	r := rotation{a.call, a.inputs[groupCosines], a.inputs[groupSines], a.input(groupPositions), a.flag("rotary_interleaved")}
	if r.cos.shape.Rank() != 2 {
		a.invalid("the cosines %v must have a row for each position", r.cos.shape)
		return
	}
	// Of a prompt's positions, ONNX Runtime reads only the first.
	if r.positions != nil && prompt {
		start, r.positions = a.cast(a.slice(a.reshape(r.positions, -1), 0, 0, 1), executor.I64), nil
	}
	if r.positions == nil {
		r.positions = a.apply(expr.Add, a.reshape(start, start.shape.Len(), 1), a.iota(queries))
	}
	turned := 2 * r.cos.shape.Dims[1]
	a.q, a.k = r.turn(a.q, 2, turned), r.turn(a.k, 2, turned)
}

// cached writes fresh into a cache from start on. A cache with no room for the total length grows to it.
func (c *call) cached(cache, fresh, start *value, total int) *value {
	if c.err != nil {
		return fresh
	}
	dims := fresh.shape.Dims
	if cache == nil {
		cache = &value{shape: fresh.shape.DType.Shape(dims[0], dims[1], 0, dims[3])}
	}
	if cache.shape.Rank() != 4 || !cache.shape.Equal(fresh.shape.DType.Shape(dims[0], dims[1], cache.shape.Dims[2], dims[3])) {
		return c.invalid("the cache %v may differ from the new %v only in its length", cache.shape, fresh.shape)
	}
	switch have := cache.shape.Dims[2]; {
	case have == 0 && total == dims[2] && c.canGrow(cache, 2, total):
		return c.add(ir.Concat{Axis: 2}, cache, fresh)
	case have > 0 && total > dims[2] && c.canGrow(cache, 2, total):
		places := c.reshape(c.apply(expr.Add, start, c.iota(dims[2], 1)), -1, 1, dims[2])
		scatter := ir.ScatterInPlace{Scatter: ir.Scatter{Addressing: ir.Addressing{Span: 3}, Op: expr.Replace}}
		return c.grow(cache, max(have, total), scatter, c.add(ir.RowOffsets{}, cache.lodging.whole, places), fresh)
	case have <= total && total == dims[2]:
		return fresh
	case have == 0:
		return c.invalid("the cache is empty, but only %d of the %d tokens are new", dims[2], total)
	case have < total:
		cache = c.add(ir.Pad{Before: make([]int, 4), After: []int{0, 0, total - have, 0}}, cache)
	}
	return c.scatterAlong(cache, c.apply(expr.Add, start, c.iota(dims[2], 1)), fresh, 2)
}

func (a *attender) maskGroups(start, lengths *value, prompt bool) {
	_, keys := a.sequences()
	left, right := max(a.int("local_window_size", -1), 0)-1, -1
	causal := a.int("causal", 1) != 0
	switch {
	case !prompt && a.inOneStep():
		a.lengths = a.reshape(lengths, -1)
	case !causal || prompt && lengths.shape.Len() > 1: // In a prompt, this keeps the padding of a shorter sequence from seeing itself.
		a.visible = append(a.visible, a.apply(expr.Less, a.iota(keys), lengths))
	}
	if a.config.Causal = causal && (prompt || a.lengths != nil); causal && !a.config.Causal {
		right = 0
	}
	a.window(start, left, right)
	if a.added = a.input(groupScoreBias); a.added != nil && a.added.shape.Rank() == 4 {
		a.added = a.add(ir.Pad{Before: make([]int, 4), After: []int{0, 0, 0, keys - a.added.shape.Dims[3]}}, a.added)
	}
}
