package onnx

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func elementwise(op expr.Op) func(*call) *value {
	return func(c *call) *value { return c.apply(op, c.inputs...) }
}

// pairwise combines any number of inputs, from left to right.
func pairwise(op expr.Op) func(*call) *value {
	return func(c *call) *value {
		result := c.inputs[0]
		for _, next := range c.inputs[1:] {
			result = c.apply(op, result, next)
		}
		return result
	}
}

func sum(c *call) *value {
	if len(c.inputs) > 2 {
		return c.add(ir.AddN{}, c.inputs...)
	}
	return pairwise(expr.Add)(c)
}

func mean(c *call) *value {
	dtype, addends := c.inputs[0].shape.DType, make([]*value, len(c.inputs))
	for i, x := range c.inputs {
		if x.shape.DType != dtype {
			return c.invalid("%v and %v differ in type", c.inputs[0].shape, x.shape)
		}
		addends[i] = c.widened(x)
	}
	return c.cast(c.with(expr.Div, c.add(ir.AddN{}, addends...), float64(len(addends))), dtype)
}

func mod(c *call) *value {
	if c.flag("fmod") {
		return c.apply(expr.Rem, c.inputs...)
	}
	return c.apply(expr.Mod, c.inputs...)
}

// pow takes operands of two types to one that holds both, and gives the result that of the base.
func pow(c *call) *value {
	base, exponent := c.inputs[0].shape.DType, c.inputs[1].shape.DType
	common := executor.F32
	switch {
	case base == exponent:
		common = base
	case !base.IsFloat() && !exponent.IsFloat():
		common = executor.I64
	case !base.IsFloat() || base == executor.F64 || exponent == executor.F64:
		common = executor.F64
	}
	x, y := c.cast(c.inputs[0], common), c.cast(c.inputs[1], common)
	power := c.apply(expr.Pow, x, y)
	if common.IsFloat() && !base.IsFloat() {
		// A whole power that came out one unit too small would lose 1 to the truncation.
		whole := c.apply(expr.Equal, y, c.apply(expr.Abs, c.apply(expr.Floor, y)))
		power = c.apply(expr.Select, whole, c.apply(expr.Round, power), power)
	}
	return c.cast(power, base)
}

func isInf(c *call) *value {
	switch x, positive, negative := c.inputs[0], c.int("detect_positive", 1) != 0, c.int("detect_negative", 1) != 0; {
	case positive && negative:
		return c.apply(expr.IsInf, x)
	case positive:
		return c.with(expr.Equal, x, math.Inf(1))
	case negative:
		return c.with(expr.Equal, x, math.Inf(-1))
	default:
		return c.full(executor.Bool, 0, x.shape.Dims...)
	}
}

func (c *call) parametric(op expr.Op, alpha, beta float64) *value {
	return c.add(ir.Parametric{Op: op, Numbers: [2]float64{c.float("alpha", alpha), beta}}, c.inputs[0])
}

func leakyRelu(c *call) *value   { return c.parametric(expr.LeakyRelu, 0.01, 0) }
func elu(c *call) *value         { return c.parametric(expr.Elu, 1, 0) }
func hardSigmoid(c *call) *value { return c.parametric(expr.HardSigmoid, 0.2, c.float("beta", 0.5)) }

func selu(c *call) *value {
	return c.scale(c.parametric(expr.Elu, 1.6732632423543772, 0), c.float("gamma", 1.0507009873554805))
}

func gelu(c *call) *value {
	return c.apply(choice(c, "approximate", "none", map[string]expr.Op{"none": expr.Gelu, "tanh": expr.GeluTanh}), c.inputs[0])
}

// gated multiplies an activation of the first input by the second.
func gated(activation func(*call) *value) func(*call) *value {
	return func(c *call) *value {
		if gate, x := c.inputs[0].shape, c.inputs[1].shape; !gate.Equal(x) {
			return c.invalid("the gate %v and the values %v must have one shape", gate, x)
		}
		return c.apply(expr.Mul, activation(c), c.inputs[1])
	}
}

func bitCast(c *call) *value {
	x, to := c.inputs[0], c.dtype("to", 0)
	if x.narrow != 0 {
		_, err := x.narrow.DType()
		return c.fail(err)
	}
	if c.err != nil || to.Size() != x.shape.DType.Size() {
		return c.invalid("%v and the type %v differ in width", x.shape, to)
	}
	if to == executor.Bool {
		return c.cast(x, to)
	}
	return c.add(ir.Bitcast{To: to}, x)
}

func identity(c *call) *value { return c.inputs[0] }

func clip(c *call) *value {
	x := c.inputs[0]
	bound := func(name string, input int) *value {
		if v := c.input(input); v != nil {
			return c.reshape(v)
		}
		if _, ok := c.attribute(name, ofFloats); ok {
			return c.full(x.shape.DType, c.float(name, 0))
		}
		return nil
	}
	return c.clip(x, bound("min", 1), bound("max", 2))
}

// clip takes nil for no bound.
func (c *call) clip(x, low, high *value) *value {
	if c.number(low) == 0 {
		switch limit := c.number(high); {
		case limit == 6:
			return c.apply(expr.Relu6, x)
		case high == nil || math.IsInf(limit, 1):
			return c.apply(expr.Relu, x)
		}
	}
	if low != nil {
		x = c.apply(expr.Max, x, low)
	}
	if high != nil {
		x = c.apply(expr.Min, x, high)
	}
	return x
}
