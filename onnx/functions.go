package onnx

import (
	"math"

	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// spelledOut makes an operator of a function that takes several steps, and rounds a half type only after the last.
func spelledOut(f func(*call, *value) *value) func(*call) *value {
	return func(c *call) *value { return c.cast(f(c, c.widened(c.inputs[0])), c.inputs[0].shape.DType) }
}

func tan(c *call, x *value) *value {
	return c.apply(expr.Div, c.apply(expr.Sin, x), c.apply(expr.Cos, x))
}

// angle returns the angle from -π/2 to π/2 that has the given sine and cosine.
// Adding the sine of the error cubes it, so three steps take an error of 1/3 below what a float64 holds.
func (c *call) angle(sine, cosine *value) *value {
	y := c.scale(sine, math.Pi/2)
	for range 3 {
		miss := c.apply(expr.Sub, c.apply(expr.Mul, sine, c.apply(expr.Cos, y)), c.apply(expr.Mul, cosine, c.apply(expr.Sin, y)))
		y = c.apply(expr.Add, y, miss)
	}
	return y
}

func (c *call) onePlus(x *value) *value  { return c.with(expr.Add, x, 1) }
func (c *call) oneMinus(x *value) *value { return c.apply(expr.Sub, c.full(x.shape.DType, 1), x) }
func (c *call) square(x *value) *value   { return c.apply(expr.Mul, x, x) }

func (c *call) clamp(x *value, low, high float64) *value {
	return c.with(expr.Min, c.with(expr.Max, x, low), high)
}

func asin(c *call, x *value) *value {
	return c.angle(x, c.apply(expr.Sqrt, c.apply(expr.Mul, c.oneMinus(x), c.onePlus(x))))
}

// acos finds half the angle, which keeps its precision near 1.
func acos(c *call, x *value) *value {
	sine, cosine := c.apply(expr.Sqrt, c.scale(c.oneMinus(x), 0.5)), c.apply(expr.Sqrt, c.scale(c.onePlus(x), 0.5))
	return c.scale(c.angle(sine, cosine), 2)
}

// vast is so large that adding 1 changes nothing, yet its square fits a float32.
const vast = 1e18

func atan(c *call, x *value) *value {
	x = c.clamp(x, -vast, vast)
	cosine := c.apply(expr.Rsqrt, c.onePlus(c.square(x)))
	return c.angle(c.apply(expr.Mul, x, cosine), cosine)
}

// cosh halves the exponent, since exp(x) overflows before the result does.
func cosh(c *call, x *value) *value {
	root := c.apply(expr.Exp, c.scale(c.apply(expr.Abs, x), 0.5))
	return c.apply(expr.Add, c.apply(expr.Mul, root, c.scale(root, 0.5)), c.scale(c.apply(expr.Reciprocal, c.square(root)), 0.5))
}

func sinh(c *call, x *value) *value { return c.apply(expr.Mul, c.apply(expr.Tanh, x), cosh(c, x)) }

// area returns log(1 + excess), or where x is vast and excess may have overflowed, log(2x).
func (c *call) area(x, excess *value) *value {
	return c.apply(expr.Select, c.with(expr.Greater, x, vast), c.with(expr.Add, c.apply(expr.Log, x), math.Ln2), c.apply(expr.Log1p, excess))
}

func asinh(c *call, x *value) *value {
	size, squared := c.apply(expr.Abs, x), c.square(x)
	excess := c.apply(expr.Add, size, c.apply(expr.Div, squared, c.onePlus(c.apply(expr.Sqrt, c.onePlus(squared)))))
	return c.apply(expr.Mul, c.apply(expr.Sign, x), c.area(size, excess))
}

func acosh(c *call, x *value) *value {
	above := c.with(expr.Sub, x, 1)
	return c.area(x, c.apply(expr.Add, above, c.apply(expr.Mul, c.apply(expr.Sqrt, above), c.apply(expr.Sqrt, c.onePlus(x)))))
}

func atanh(c *call, x *value) *value {
	return c.scale(c.apply(expr.Sub, c.apply(expr.Log1p, x), c.apply(expr.Log1p, c.apply(expr.Neg, x))), 0.5)
}

func softsign(c *call, x *value) *value { return c.apply(expr.Div, x, c.onePlus(c.apply(expr.Abs, x))) }

func mish(c *call, x *value) *value {
	return c.apply(expr.Mul, x, c.apply(expr.Tanh, c.apply(expr.Softplus, x)))
}

func swish(c *call) *value { return c.swish(c.inputs[0], c.float("alpha", 1)) }

func (c *call) swish(x *value, alpha float64) *value {
	if alpha == 1 {
		return c.apply(expr.Silu, x)
	}
	return c.apply(expr.Mul, x, c.apply(expr.Sigmoid, c.scale(x, alpha)))
}

func celu(c *call, x *value) *value {
	alpha := c.float("alpha", 1)
	return c.apply(expr.Select, c.with(expr.Greater, x, 0), x, c.scale(c.apply(expr.Expm1, c.with(expr.Div, x, alpha)), alpha))
}

func thresholdedRelu(c *call, x *value) *value { return c.keepAbove(x, c.float("alpha", 1)) }

func (c *call) keepAbove(x *value, threshold float64) *value {
	return c.apply(expr.Select, c.with(expr.Greater, x, threshold), x, c.full(x.shape.DType, 0))
}

func shrink(c *call) *value {
	x, bias, limit := c.floating(c.inputs[0]), c.float("bias", 0), c.float("lambd", 0.5)
	y := c.apply(expr.Select, c.with(expr.Greater, x, limit), c.with(expr.Sub, x, bias), c.full(x.shape.DType, 0))
	return c.cast(c.apply(expr.Select, c.with(expr.Less, x, -limit), c.with(expr.Add, x, bias), y), c.inputs[0].shape.DType)
}

// allOnes returns an integer of x's type with every bit set.
func (c *call) allOnes(x *value) *value { return c.cast(c.indices([]int{-1}), x.shape.DType) }

func bitwiseNot(c *call) *value { return c.apply(expr.Xor, c.inputs[0], c.allOnes(c.inputs[0])) }

// bitShift relies on a power of 2 that is negative or too large being 0, as is a quotient by it.
func bitShift(c *call) *value {
	x, zero := c.inputs[0], c.full(c.inputs[0].shape.DType, 0)
	power := c.apply(expr.Pow, c.full(x.shape.DType, 2), c.inputs[1])
	if choice(c, "direction", "", map[string]bool{"LEFT": true, "RIGHT": false}) {
		return c.apply(expr.Mul, x, power)
	}
	sign := c.apply(expr.Select, c.apply(expr.Less, x, zero), c.allOnes(x), zero)
	return c.apply(expr.Xor, c.apply(expr.Div, c.apply(expr.Xor, x, sign), power), sign)
}
