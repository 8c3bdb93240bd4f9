package onnx

import (
	"maps"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// ortOperators are those that ONNX Runtime's optimisers and exporters write. Each becomes the nodes that it stands for,
// which package fusion then joins in its own way.
var ortOperators = map[string]operator{
	// ONNX Runtime has this one in the default domain.
	"SimplifiedLayerNormalization": {build: simplifiedLayerNorm, inputs: 2, outputs: 2, harmless: stashType, timeless: true},

	"com.microsoft.Attention":                        {build: projectedAttention, inputs: 2, optional: 4, harmless: []string{"mask_filter_value", "rotary_embedding_dim"}},
	"com.microsoft.BiasAdd":                          {build: biasAndSkip, inputs: 3},
	"com.microsoft.BiasGelu":                         {build: biased(expr.Gelu), inputs: 2},
	"com.microsoft.BiasSplitGelu":                    {build: biasSplitGelu, inputs: 2},
	"com.microsoft.EmbedLayerNormalization":          {build: embedLayerNorm, inputs: 1, optional: 8, outputs: 3, harmless: []string{"mask_index_type"}},
	"com.microsoft.FastGelu":                         {build: biased(expr.GeluTanh), inputs: 1, optional: 1},
	"com.microsoft.FusedConv":                        {build: fusedConv, inputs: 2, optional: 2},
	"com.microsoft.FusedGemm":                        {build: fusedGemm, inputs: 2, optional: 1},
	"com.microsoft.FusedMatMul":                      {build: fusedMatMul, inputs: 2},
	"com.microsoft.Gelu":                             {build: elementwise(expr.Gelu), inputs: 1},
	"com.microsoft.GroupNorm":                        {build: activatedGroupNorm, inputs: 3},
	"com.microsoft.GroupQueryAttention":              {build: groupQueryAttention, inputs: 1, optional: 16, static: []int{6}, harmless: groupQueryOptions},
	"com.microsoft.MultiHeadAttention":               {build: multiHeadAttention, inputs: 1, optional: 9, outputs: 4, harmless: []string{"mask_filter_value"}},
	"com.microsoft.NhwcConv":                         {build: nhwcConv, inputs: 2, optional: 1},
	"com.microsoft.QuickGelu":                        {build: quickGelu, inputs: 1},
	"com.microsoft.RotaryEmbedding":                  {build: ortRotaryEmbedding, inputs: 4, harmless: []string{"num_heads"}},
	"com.microsoft.SkipGroupNorm":                    {build: activatedGroupNorm, inputs: 4, optional: 1},
	"com.microsoft.SkipLayerNormalization":           {build: skipLayerNorm(false), inputs: 3, optional: 2, outputs: 4},
	"com.microsoft.SkipSimplifiedLayerNormalization": {build: skipLayerNorm(true), inputs: 3, optional: 1, outputs: 4},
}

func init() { maps.Copy(operators, ortOperators) }

// ortEpsilon is the default of ONNX Runtime's Skip and Embed normalisations.
const ortEpsilon = 1e-12

// plus adds those of the terms that are present.
func (c *call) plus(x *value, terms ...*value) *value {
	for _, term := range present(terms...) {
		x = c.apply(expr.Add, x, term)
	}
	return x
}

func present(values ...*value) []*value {
	return slices.DeleteFunc(slices.Clone(values), func(v *value) bool { return v == nil })
}

// needs reports whether the given inputs are all there, and fails if not.
func (c *call) needs(inputs ...int) bool {
	for _, i := range inputs {
		if c.input(i) == nil {
			c.invalid("input %d is required, but has no name", i+1)
		}
	}
	return c.err == nil
}

func biased(op expr.Op) func(*call) *value {
	return func(c *call) *value { return c.apply(op, c.plus(c.inputs[0], c.input(1))) }
}

func biasAndSkip(c *call) *value { return c.plus(c.inputs[0], c.inputs[1:]...) }

func quickGelu(c *call) *value { return c.swish(c.inputs[0], c.float("alpha", 1.702)) }

func biasSplitGelu(c *call) *value {
	x := c.plus(c.inputs[0], c.inputs[1])
	if x.shape.Rank() != 3 || x.shape.Dims[2]%2 != 0 {
		return c.invalid("%v must have 3 axes, the last of an even size", x.shape)
	}
	half := x.shape.Dims[2] / 2
	return c.apply(expr.Mul, c.slice(x, 2, 0, half), c.apply(expr.Gelu, c.slice(x, 2, half, 2*half)))
}

func fusedMatMul(c *call) *value {
	operand := func(x *value, batchAttribute string) *value {
		rank := x.shape.Rank()
		if !c.flag(batchAttribute) || rank < 3 {
			return x
		}
		// The rows come before the batch.
		return c.transpose(x, slices.Concat(count(rank)[1:rank-1], []int{0, rank - 1})...)
	}
	return c.scaledProduct(operand(c.inputs[0], "transBatchA"), operand(c.inputs[1], "transBatchB"))
}

func fusedConv(c *call) *value {
	parameters, _ := c.attribute("activation_params", ofFloats)
	var numbers []float64
	for _, number := range parameters.Floats {
		numbers = append(numbers, float64(number))
	}
	return c.activate(c.plus(conv(c), c.input(3)), numbers)
}

func fusedGemm(c *call) *value {
	var numbers []float64
	for _, name := range []string{"activation_alpha", "activation_beta", "activation_gamma"} {
		if _, ok := c.attribute(name, ofFloats); ok {
			numbers = append(numbers, c.float(name, 0))
		}
	}
	return c.activate(gemm(c), numbers)
}

// activate applies the operator that the attribute "activation" names, with the given parameters.
func (c *call) activate(x *value, numbers []float64) *value {
	type activation struct {
		parameters int
		apply      func() *value
	}
	plain := func(op expr.Op) activation { return activation{0, func() *value { return c.apply(op, x) }} }
	parametric := func(op expr.Op, parameters int) activation {
		return activation{parameters, func() *value {
			return c.add(ir.Parametric{Op: op, Numbers: [2]float64(append(numbers, 0))}, x)
		}}
	}
	chosen := choice(c, "activation", "", map[string]activation{
		"":     {0, func() *value { return x }},
		"Relu": plain(expr.Relu), "Sigmoid": plain(expr.Sigmoid), "Tanh": plain(expr.Tanh),
		"Softplus": plain(expr.Softplus), "HardSwish": plain(expr.HardSwish),
		"LeakyRelu": parametric(expr.LeakyRelu, 1), "Elu": parametric(expr.Elu, 1), "HardSigmoid": parametric(expr.HardSigmoid, 2),
		"Softsign":        {0, func() *value { return softsign(c, x) }},
		"ThresholdedRelu": {1, func() *value { return c.keepAbove(x, numbers[0]) }},
		"Selu": {2, func() *value {
			return c.scale(c.add(ir.Parametric{Op: expr.Elu, Numbers: [2]float64{numbers[0]}}, x), numbers[1])
		}},
		"Clip": {2, func() *value { return c.clip(x, c.full(x.shape.DType, numbers[0]), c.full(x.shape.DType, numbers[1])) }},
	})
	// ONNX Runtime writes HardSwish with the two numbers of its HardSigmoid.
	if name, _ := c.attribute("activation", ofText); name.Text == "HardSwish" && slices.Equal(numbers, []float64{float64(float32(1.0 / 6)), 0.5}) {
		numbers = nil
	}
	if c.err != nil || len(numbers) != chosen.parameters {
		return c.invalid("its activation takes %d parameters, but is given %d", chosen.parameters, len(numbers))
	}
	return chosen.apply()
}

func nhwcConv(c *call) *value { return c.convolve(dnn.NHWC, false) }

// simplifiedLayerNorm is RMSNormalization with a second output.
func simplifiedLayerNorm(c *call) *value {
	x := c.inputs[0]
	axis, ok := c.axis(x, -1)
	switch {
	case !ok:
		return nil
	case c.wanted(1):
		return c.yield(c.normalizeBySteps(x, axis, dnn.LayerNormConfig{RMS: true, Epsilon: c.epsilon()}, c.inputs[1:]))
	}
	return c.yield(c.normalize(x, axis, dnn.LayerNormConfig{RMS: true, Epsilon: c.epsilon()}, c.inputs[1:]))
}

// normalizeRows normalises the last axis of x, and returns the result.
func (c *call) normalizeRows(x *value, config dnn.LayerNormConfig, parameters ...*value) *value {
	if x.shape.Rank() == 0 {
		return c.invalid("%v has no axis to normalise", x.shape)
	}
	if results := c.normalize(x, x.shape.Rank()-1, config, present(parameters...)); results != nil {
		return results[0]
	}
	return new(value)
}

func skipLayerNorm(rms bool) func(*call) *value {
	return func(c *call) *value {
		offset, bias := c.input(3), c.input(4)
		if rms {
			offset, bias = nil, c.input(3)
		}
		if c.wanted(1) || c.wanted(2) {
			return c.unsupported("its mean and deviation, which are for ONNX Runtime's own training, are not supported")
		}
		// In this order the bias can join the product that comes before.
		total := c.plus(c.inputs[0], bias, c.inputs[1])
		c.more = []*value{nil, nil, total}
		return c.normalizeRows(total, dnn.LayerNormConfig{RMS: rms, Epsilon: c.epsilonOr(ortEpsilon)}, c.inputs[2], offset)
	}
}

func embedLayerNorm(c *call) *value {
	return c.embedAndNormalize(func(rows *value, _ int) *value { return rows })
}

// embedAndNormalize passes the rows that it picks from each table, and that table's place among the inputs, through decode.
func (c *call) embedAndNormalize(decode func(rows *value, input int) *value) *value {
	const tokens, segments, wordTable, positionTable, segmentTable, scale, offset, mask, positions = 0, 1, 2, 3, 4, 5, 6, 7, 8
	if !c.needs(wordTable, positionTable, scale, offset) || c.input(segments) != nil && !c.needs(segmentTable) {
		return nil
	}
	ids, table := c.inputs[tokens].shape, c.inputs[positionTable].shape
	if ids.Rank() != 2 || table.Rank() != 2 || c.input(positions) == nil && ids.Dims[1] > table.Dims[0] {
		return c.invalid("the tokens %v must be a batch of sequences, with a row of %v for each position", ids, table)
	}
	lookUp := func(table, indices int) *value { return decode(c.gather(c.inputs[table], c.inputs[indices], 0), table) }
	total := lookUp(wordTable, tokens)
	if c.input(positions) != nil {
		total = c.plus(total, lookUp(positionTable, positions))
	} else {
		total = c.plus(total, decode(c.slice(c.inputs[positionTable], 0, 0, ids.Dims[1]), positionTable))
	}
	if c.input(segments) != nil {
		total = c.plus(total, lookUp(segmentTable, segments))
	}
	c.more = []*value{c.full(executor.I32, 0, ids.Dims[0]), total}
	if c.input(mask) != nil {
		c.more[0] = c.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{1}}, c.cast(c.with(expr.Equal, c.inputs[mask], 1), executor.I32))
	}
	return c.normalizeRows(total, dnn.LayerNormConfig{Epsilon: c.epsilonOr(ortEpsilon)}, c.inputs[scale], c.inputs[offset])
}

// activatedGroupNorm serves GroupNorm, and SkipGroupNorm, which first adds two more inputs.
func activatedGroupNorm(c *call) *value {
	x, layout, channels := c.inputs[0], dnn.NHWC, 3
	if c.int("channels_last", 1) == 0 {
		layout, channels = dnn.NCHW, 1
	}
	if x.shape.Rank() != 4 {
		return c.invalid("%v must be a batch of images", x.shape)
	}
	perChannel := alongAxis(4, channels, x.shape.Dims[channels])
	if bias := c.input(4); bias != nil {
		x = c.plus(x, c.reshape(bias, perChannel...))
	}
	if skip := c.input(3); skip != nil {
		if skip.shape.Rank() == 2 {
			skip = c.reshape(skip, append(skip.shape.Dims[:1:1], perChannel[1:]...)...)
		}
		x = c.plus(x, skip)
		c.more = []*value{x}
	}
	config := dnn.GroupNormConfig{Layout: layout, Groups: c.int("groups", 0), Epsilon: c.epsilon(), Scale: true, Offset: true}
	y := c.add(ir.GroupNorm{GroupNormConfig: config}, x, c.inputs[1], c.inputs[2])
	switch activation := c.int("activation", 0); activation {
	case 0:
		return y
	case 1:
		return c.apply(expr.Silu, y)
	default:
		return c.invalid("activation is %d: want 0 or 1", activation)
	}
}

func ortRotaryEmbedding(c *call) *value {
	x, heads := c.inputs[0], 1
	r := rotation{c, c.inputs[2], c.inputs[3], c.inputs[1], c.flag("interleaved")}
	if c.flag("is_packed_batching") || c.float("scale", 1) != 1 {
		return c.unsupported("packed batches and a scale other than 1 are not supported")
	}
	if r.cos.shape.Rank() != 2 || r.cos.shape.Dims[1] < 1 || x.shape.Rank() < 3 {
		return c.invalid("%v must have 3 or 4 axes, and the cosines %v a row for each position", x.shape, r.cos.shape)
	}
	tokens := x.shape.Dims[x.shape.Rank()-2]
	switch {
	case x.shape.Rank() > 3:
	case c.int("num_heads", 0) > 0:
		x, heads = c.splitHeads(x, "num_heads"), 2
	default:
		size := 2 * r.cos.shape.Dims[1]
		x, heads = c.reshape(x, x.shape.Dims[0], tokens, x.shape.Dims[2]/size, size), 2
	}
	// A single number is the first token's position.
	if r.positions.shape.Rank() < 2 {
		r.positions = c.apply(expr.Add, c.reshape(c.cast(r.positions, executor.I64)), c.reshape(c.iota(tokens), 1, tokens))
	}
	return c.reshape(r.turn(x, heads, c.int("rotary_embedding_dim", 0)), c.inputs[0].shape.Dims...)
}
