package onnx

import (
	"maps"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// ortQuantizedOperators are those that ONNX Runtime's quantisers write.
var ortQuantizedOperators = map[string]operator{
	"com.microsoft.DequantizeLinear":         {build: dequantizeLinear, inputs: 2, optional: 1},
	"com.microsoft.DynamicQuantizeMatMul":    {build: dynamicQuantizeMatMul, inputs: 3, optional: 2},
	"com.microsoft.GatherBlockQuantized":     {build: gatherBlockQuantized, inputs: 3, optional: 1},
	"com.microsoft.MatMulBnb4":               {build: matMulBnb4, inputs: 3, harmless: []string{"training_mode"}},
	"com.microsoft.MatMulIntegerToFloat":     {build: matMulIntegerToFloat, inputs: 4, optional: 3},
	"com.microsoft.MatMulNBits":              {build: matMulNBits, inputs: 3, optional: 3, harmless: []string{"accuracy_level"}},
	"com.microsoft.NhwcMaxPool":              {build: inChannelsLast(maxPool), inputs: 1},
	"com.microsoft.QAttention":               {build: qAttention, inputs: 5, optional: 4, harmless: []string{"mask_filter_value"}},
	"com.microsoft.QEmbedLayerNormalization": {build: qEmbedLayerNorm, inputs: 1, optional: 17, outputs: 2},
	"com.microsoft.QGemm":                    {build: qGemm, inputs: 6, optional: 3},
	"com.microsoft.QLinearAdd":               {build: qLinear(elementwise(expr.Add), 2), inputs: 2, optional: 6},
	"com.microsoft.QLinearAveragePool":       {build: inEitherLayout(qLinear(averagePool, 1)), inputs: 2, optional: 3},
	"com.microsoft.QLinearConcat":            {build: qLinearConcat, inputs: 5, optional: variadic},
	"com.microsoft.QLinearConv":              {build: inEitherLayout(qLinearConv), inputs: 8, optional: 1},
	"com.microsoft.QLinearGlobalAveragePool": {build: inEitherLayout(qLinear(globalPool(dnn.AveragePool), 1)), inputs: 5},
	"com.microsoft.QLinearLeakyRelu":         {build: qLinear(leakyRelu, 1), inputs: 2, optional: 3},
	"com.microsoft.QLinearMul":               {build: qLinear(elementwise(expr.Mul), 2), inputs: 2, optional: 6},
	"com.microsoft.QLinearReduceMean":        {build: qLinear(reduction(ir.Reduce{Op: expr.ReduceSum, Mean: true}), 1), inputs: 2, optional: 3},
	"com.microsoft.QLinearSigmoid":           {build: qLinear(elementwise(expr.Sigmoid), 1), inputs: 2, optional: 3},
	"com.microsoft.QLinearSoftmax":           {build: qLinear(softmaxOfOpset, 1), inputs: 2, optional: 3},
	"com.microsoft.QLinearWhere":             {build: qLinearWhere, inputs: 9},
	"com.microsoft.QuantizeLinear":           {build: quantizeLinear, inputs: 2, optional: 1},
}

func init() { maps.Copy(operators, ortQuantizedOperators) }

// qLinear applies an operator to the numbers that its first operands stand for. Each is three inputs, and the scale
// and the zero point of the result follow them.
func qLinear(build func(*call) *value, operands int) func(*call) *value {
	return func(c *call) *value {
		var numbers []*value
		for i := 0; i < operands && c.needs(3*i, 3*i+1, 3*operands); i++ {
			numbers = append(numbers, c.dequantized(c.codedAt(3*i)))
		}
		if c.err != nil {
			return nil
		}
		y, dtype := coded{scale: c.input(3 * operands), zero: c.input(3*operands + 1)}, c.inputs[0].shape.DType
		c.inputs = numbers
		if y.codes = build(c); c.err != nil {
			return nil
		}
		return c.quantized(y, dtype)
	}
}

func qLinearConcat(c *call) *value {
	if len(c.inputs)%3 != 2 {
		return c.invalid("it has %d inputs, but needs two, and then three for each tensor", len(c.inputs))
	}
	c.inputs = slices.Concat(c.inputs[2:], c.inputs[:2])
	return qLinear(concat, len(c.inputs)/3)(c)
}

func qLinearWhere(c *call) *value {
	condition := c.inputs[0]
	c.inputs = c.inputs[1:]
	return qLinear(func(c *call) *value { return c.apply(expr.Select, condition, c.inputs[0], c.inputs[1]) }, 2)(c)
}

func softmaxOfOpset(c *call) *value {
	x := c.inputs[0]
	if c.int("opset", 0) >= 13 {
		return c.softmax(x, c.int("axis", -1), false)
	}
	axis, _ := c.axis(x, -1)
	return c.reshape(c.softmax(c.matrix(x, axis), 1, false), x.shape.Dims...)
}

func inEitherLayout(build func(*call) *value) func(*call) *value {
	return func(c *call) *value {
		if c.flag("channels_last") {
			return inChannelsLast(build)(c)
		}
		return build(c)
	}
}

// inChannelsLast wraps an operator on NCHW in transposes, which compiling can cancel.
func inChannelsLast(build func(*call) *value) func(*call) *value {
	return func(c *call) *value {
		r := ir.Relayout{Rank: c.inputs[0].shape.Rank()}
		if r.Rank < 3 {
			return c.invalid("%v has no spatial axes", c.inputs[0].shape)
		}
		c.inputs[0] = c.transpose(c.inputs[0], r.ToSecond()...)
		if y := build(c); c.err == nil {
			return c.transpose(y, r.ToLast()...)
		}
		return nil
	}
}

func qGemm(c *call) *value {
	l := integerLayer{x: c.codedAt(0), w: c.codedAt(3), y: coded{scale: c.input(7), zero: c.input(8)}}
	if l.x.codes.shape.Rank() != 2 || l.w.codes.shape.Rank() != 2 {
		return c.invalid("%v and %v must both be matrices", l.x.codes.shape, l.w.codes.shape)
	}
	if c.flag("transA") {
		l.x.codes = c.transpose(l.x.codes, 1, 0)
	}
	if c.flag("transB") {
		l.w.codes = c.transpose(l.w.codes, 1, 0)
	}
	l.x.scale = c.scale(c.single(l.x.scale), c.float("alpha", 1))
	l.x.zero, l.y.scale = c.single(l.x.zero), c.single(l.y.scale)
	addend := c.input(6)
	if addend == nil || addend.shape.Rank() < 2 {
		l.bias = addend
		return c.multiplyCodes(l)
	}
	// A matrix of addends is no bias, so it is scaled by itself.
	y := l.y
	l.y = coded{}
	product := c.multiplyCodes(l)
	addend = c.spread(addend, product.shape.Dims...)
	y.codes = c.plus(product, c.apply(expr.Mul, c.cast(addend, executor.F32), c.apply(expr.Mul, l.x.scale, l.w.scale)))
	if y.scale == nil {
		return y.codes
	}
	return c.quantized(y, l.x.codes.shape.DType)
}

// floatsOfCodes multiplies into the type of the weights' scale.
func (c *call) floatsOfCodes(x, w coded, bias *value) *value {
	if bias != nil {
		bias = c.cast(bias, executor.F32)
	}
	return c.cast(c.multiplyCodes(integerLayer{x: x, w: w, bias: bias}), w.scale.shape.DType)
}

func matMulIntegerToFloat(c *call) *value {
	x, w := coded{c.inputs[0], c.inputs[2], c.input(4)}, coded{c.inputs[1], c.inputs[3], c.input(5)}
	// ONNX Runtime's optimiser takes the scales from a Mul in either order, so only their shapes tell them apart.
	if variesAlong(x.scale, 1) || x.scale.shape.Len() == 1 && variesAlong(w.scale, 2) {
		x.scale, w.scale = w.scale, x.scale
	}
	return c.floatsOfCodes(x, w, c.input(6))
}

// variesAlong counts axes from the end, where the last is 1.
func variesAlong(v *value, axis int) bool {
	return v.shape.Rank() >= axis && v.shape.Dims[v.shape.Rank()-axis] != 1
}

func dynamicQuantizeMatMul(c *call) *value {
	return c.floatsOfCodes(c.quantizedByRange(c.inputs[0]), c.codedAt(1), c.input(4))
}

func qAttention(c *call) *value {
	packed := c.floatsOfCodes(coded{c.inputs[0], c.inputs[3], c.input(6)}, coded{c.inputs[1], c.inputs[4], c.input(7)}, c.inputs[2])
	return c.attendPacked(packed, c.input(5), c.input(8), nil)
}

// qEmbedLayerNorm keeps the tables as codes, and decodes the rows that it picks.
func qEmbedLayerNorm(c *call) *value {
	const tables, scales, zeros = 2, 8, 13
	parts := make([]coded, 5)
	for i := range parts {
		if parts[i] = (coded{c.input(tables + i), c.input(scales + i), c.input(zeros + i)}); parts[i].codes != nil {
			c.needs(scales + i)
		}
	}
	if !c.needs(tables+3, tables+4) {
		return nil
	}
	c.inputs = slices.Concat(c.inputs[:tables+3], []*value{c.dequantized(parts[3]), c.dequantized(parts[4]), c.input(tables + 5)})
	return c.embedAndNormalize(func(rows *value, input int) *value {
		part := parts[input-tables]
		return c.dequantized(coded{rows, part.scale, part.zero})
	})
}
