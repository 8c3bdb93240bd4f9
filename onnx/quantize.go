package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// The division is always in float32, and only eight-bit floats can fail to saturate.
var quantizeOptions = []string{"precision", "saturate"}

var quantizedOperators = map[string]operator{
	"ConvInteger":           {build: convInteger, inputs: 2, optional: 2},
	"DequantizeLinear":      {build: dequantizeLinear, inputs: 2, optional: 1},
	"DynamicQuantizeLinear": {build: dynamicQuantizeLinear, inputs: 1},
	"MatMulInteger":         {build: matMulInteger, inputs: 2, optional: 2},
	"QLinearConv":           {build: qLinearConv, inputs: 8, optional: 1},
	"QLinearMatMul":         {build: qLinearMatMul, inputs: 8},
	"QuantizeLinear":        {build: quantizeLinear, inputs: 2, optional: 1, harmless: quantizeOptions},
}

func init() { maps.Copy(operators, quantizedOperators) }

// coded is a tensor of codes with its scale and its zero point. Any of them may be nil.
type coded struct{ codes, scale, zero *value }

// codedAt takes three successive inputs.
func (c *call) codedAt(first int) coded {
	return coded{c.input(first), c.input(first + 1), c.input(first + 2)}
}

// nonzero returns nil for a zero point that changes nothing.
func nonzero(zero *value) *value {
	if zero != nil && zero.constant && !slices.ContainsFunc(zero.data, func(b byte) bool { return b != 0 }) {
		return nil
	}
	return zero
}

// checkZero fails unless a zero point, which may be nil, has the type of its codes.
func (c *call) checkZero(zero *value, codes elementType) {
	if zero != nil && zero.elementType() != codes {
		c.invalid("the zero point %q is %v, which is not the type of its codes, %v", zero.name, zero.shape, codes.held)
	}
}

// scaled applies a Quantize or a Dequantize with one scale, with one for each place along an axis, or with one for
// each block along it.
func (c *call) scaled(op ir.Pointwise, x coded, axis, block int) *value {
	scale, zero, rank := x.scale.shape, x.zero, x.codes.shape.Rank()
	if zero != nil && !slices.Equal(zero.shape.Dims, scale.Dims) && (scale.Len() != 1 || zero.shape.Len() != 1) {
		return c.invalid("the zero point %q is %v, but the scale %q is %v", zero.name, zero.shape, x.scale.name, scale)
	}
	var applied ir.Op = op
	var dims []int
	switch {
	case c.err != nil:
		return new(value)
	case scale.Len() == 1 && (block == 0 || scale.Rank() != rank):
	case c.axes(rank, axis) == nil:
		return new(value)
	case block != 0:
		applied, dims = ir.Blocked{Op: op, Axis: axis, Block: block}, scale.Dims
	case !slices.Equal(scale.Dims, x.codes.shape.Dims[(axis+rank)%rank:][:1]):
		return c.invalid("the scale %q is %v, but must have one number, or one for each place along axis %d of %q, which is %v",
			x.scale.name, scale, axis, x.codes.name, x.codes.shape)
	default:
		dims = alongAxis(rank, (axis+rank)%rank, scale.Len())
	}
	args := []*value{x.codes}
	for _, parameter := range present(x.scale, nonzero(zero)) {
		args = append(args, c.reshape(parameter, dims...))
	}
	result := c.add(applied, args...)
	if c.err != nil {
		c.err = fmt.Errorf("%q with the scale %q: %w", x.codes.name, x.scale.name, c.err)
	}
	return result
}

func quantizeLinear(c *call) *value {
	x, to := c.codedAt(0), elementType{held: executor.U8}
	if number := c.int("output_dtype", 0); number != 0 {
		to = c.elementType(number)
	} else if x.zero != nil {
		to = x.zero.elementType()
	}
	c.checkZero(x.zero, to)
	if !x.codes.shape.DType.IsFloat() {
		x.codes = c.cast(x.codes, executor.F32)
	}
	if !x.scale.shape.DType.IsFloat() {
		x.scale = c.cast(x.scale, executor.F32)
	}
	axis, block := c.int("axis", 1), c.int("block_size", 0)
	if to.narrow == onnxpb.Float4E2M1 {
		return c.convert(c.scaled(ir.Quotient{}, x, axis, block), to)
	}
	op := ir.Quantize{To: to.held, Bits: to.narrow.IntegerBits(), Unsaturated: c.int("saturate", 1) == 0}
	return c.scaled(op, x, axis, block).as(to.narrow)
}

func dequantizeLinear(c *call) *value {
	x := c.codedAt(0)
	to := x.scale.shape.DType
	if number := c.int("output_dtype", 0); number != 0 {
		to = c.elementType(number).held
	}
	c.checkZero(x.zero, x.codes.elementType())
	return c.scaled(ir.Dequantize{To: to, Bits: x.codes.narrow.IntegerBits()}, x, c.int("axis", 1), c.int("block_size", 0))
}

// dequantized returns F32 numbers. The scale is one number, or has one for each place along the last axis.
func (c *call) dequantized(x coded) *value {
	c.checkZero(x.zero, x.codes.elementType())
	return c.scaled(ir.Dequantize{To: executor.F32}, x, -1, 0)
}

// quantized returns codes of the type of the zero point, or if there is none of the given type.
func (c *call) quantized(x coded, absent executor.DType) *value {
	if x.zero != nil {
		absent = x.zero.shape.DType
	}
	return c.scaled(ir.Quantize{To: absent}, x, -1, 0)
}

func dynamicQuantizeLinear(c *call) *value {
	x := c.quantizedByRange(c.inputs[0])
	return c.yield([]*value{x.codes, x.scale, x.zero})
}

// quantizedByRange spreads the range of x, widened to include 0, over all of U8.
func (c *call) quantizedByRange(x *value) coded {
	extreme := func(reduce, bound expr.Op) *value {
		return c.with(bound, c.add(ir.Reduce{Op: reduce}, c.reshape(x, x.shape.Len())), 0)
	}
	low, high := extreme(expr.ReduceMin, expr.Min), extreme(expr.ReduceMax, expr.Max)
	scale := c.unless(c.apply(expr.Equal, low, high), 1, c.with(expr.Div, c.apply(expr.Sub, high, low), 255))
	op := ir.Quantize{To: executor.U8}
	zero := c.add(op, c.apply(expr.Neg, low), scale)
	return coded{c.add(op, x, scale, zero), scale, zero}
}

// hidesCodes reports whether folding an operation would lose the codes that a fusion looks for.
func hidesCodes(op ir.Op) bool {
	blocked, _ := op.(ir.Blocked)
	_, dequantizes := cmp.Or[ir.Op](blocked.Op, op).(ir.Dequantize)
	return dequantizes
}
