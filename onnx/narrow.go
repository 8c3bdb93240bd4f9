package onnx

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// elementType is a type of the model's: the one that holds its values, and its own number if that is narrower.
type elementType struct {
	held   executor.DType
	narrow onnxpb.DataType
}

func (v *value) elementType() elementType { return elementType{v.shape.DType, v.narrow} }

func (c *call) elementType(number int) elementType {
	held, err := onnxpb.DataType(number).Held()
	if err != nil {
		c.fail(err)
	}
	return elementType{held, onnxpb.DataType(number).Narrow()}
}

// as returns the same elements, known to be of a narrow type, or with 0 of none.
func (v *value) as(narrow onnxpb.DataType) *value {
	if v.narrow == narrow {
		return v
	}
	other := *v
	other.narrow = narrow
	return &other
}

// keepsType reports whether an operation's result has the narrow type of its first argument.
func keepsType(op ir.Op) bool {
	switch op.(type) {
	case ir.Reshape, ir.Strided, ir.Pad, ir.Gather, ir.Concat:
		return true
	}
	return false
}

func cast(c *call) *value { return c.convert(c.inputs[0], c.elementType(c.int("to", 0))) }

func castLike(c *call) *value { return c.convert(c.inputs[0], c.inputs[1].elementType()) }

// convert casts by ONNX's rules, and heeds the attributes saturate and round_mode.
func (c *call) convert(x *value, to elementType) *value {
	switch bits := to.narrow.IntegerBits(); {
	case c.err != nil || x.elementType() == to:
		return x
	case bits != 0:
		x = c.with(expr.And, c.cast(x, executor.I64), float64(int(1)<<bits-1))
		if sign := float64(int(1) << (bits - 1)); to.held.IsSigned() {
			x = c.with(expr.Sub, c.with(expr.Xor, x, sign), sign)
		}
	case to.narrow == onnxpb.Float4E2M1:
		x = c.nearestFloat4(c.cast(x, executor.F32))
	case to.narrow == onnxpb.Float8E8M0:
		x = c.powerOfTwo(c.apply(expr.Abs, c.cast(x, executor.F32)))
	case to.held.IsFloat8() && c.int("saturate", 1) != 0:
		low, high := ir.CodeRange(to.held, 0)
		x = c.between(c.cast(x, executor.F32), low, high)
	}
	return c.cast(x, to.held).as(to.narrow)
}

func (c *call) between(x *value, low, high float64) *value {
	return c.with(expr.Min, c.with(expr.Max, x, low), high)
}

// unless returns x, or a number where a condition holds.
func (c *call) unless(condition *value, number float64, x *value) *value {
	return c.apply(expr.Select, condition, c.full(x.shape.DType, number), x)
}

// nearestFloat4 rounds to 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. The type has no NaN, which becomes 0.
func (c *call) nearestFloat4(x *value) *value {
	x = c.between(c.unless(c.apply(expr.IsNaN, x), 0, x), -6, 6)
	size := c.apply(expr.Abs, x)
	step := c.unless(c.with(expr.Less, size, 2), 0.5, c.unless(c.with(expr.Less, size, 4), 1, c.full(executor.F32, 2)))
	return c.apply(expr.Mul, c.apply(expr.Round, c.apply(expr.Div, x, step)), step)
}

// powerOfTwo rounds F32 magnitudes to powers of two, from 2⁻¹²⁷ to 2¹²⁷.
func (c *call) powerOfTwo(x *value) *value {
	const least, greatest, fraction = 0x1p-127, 0x1p127, 1<<23 - 1
	carry := choice(c, "round_mode", "up", map[string]float64{"up": fraction, "nearest": (fraction + 1) / 2, "down": 0})
	// Doubling is exact, and gives the least power an exponent.
	tiny := c.with(expr.Less, x, 2*least)
	factor := c.unless(tiny, 2, c.full(executor.F32, 1))
	bits := c.add(ir.Bitcast{To: executor.U32}, c.apply(expr.Mul, c.with(expr.Max, x, least), factor))
	power := c.add(ir.Bitcast{To: executor.F32}, c.with(expr.And, c.with(expr.Add, bits, carry), math.MaxInt32-fraction))
	power = c.apply(expr.Div, power, factor)
	lost := c.apply(expr.IsNaN, x)
	if c.int("saturate", 1) == 0 {
		lost = c.apply(expr.Or, lost, c.apply(expr.Or, c.with(expr.Less, x, least), c.apply(expr.IsInf, power)))
	}
	return c.unless(lost, math.NaN(), c.with(expr.Min, power, greatest))
}
