package ir

import (
	"math"

	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// partial returns the gradient at one argument of an elementwise operation, with the dimensions of the result.
type partial func(b *backprop) Value

// partials has a function for each argument, or nil where the gradient is zero.
var partials = map[expr.Op][]partial{
	expr.Add: {passed, passed},
	expr.Sub: {passed, negated},
	expr.Mul: {times(second), times(func(b *backprop) Value { return b.x })},
	expr.Div: {over(second), times(func(b *backprop) Value { return b.apply(expr.Neg, b.apply(expr.Div, b.y, second(b))) })},
	expr.Rem: {passed, times(negatedQuotient)},
	expr.Mod: {passed, times(negatedQuotient)},
	expr.Pow: {times(powerByBase), times(powerByExponent)},
	expr.Max: {chosenIf(expr.GreaterEqual), chosenIf(expr.Less)},
	expr.Min: {chosenIf(expr.LessEqual), chosenIf(expr.Greater)},
	expr.Neg: {negated},
	expr.Abs: {times(ofInput(expr.Sign))},

	expr.Sign: {nil}, expr.Floor: {nil}, expr.Ceil: {nil}, expr.Round: {nil},

	expr.Reciprocal: {times(func(b *backprop) Value { return b.apply(expr.Neg, b.mul(b.y, b.y)) })},
	expr.Sqrt:       {over(func(b *backprop) Value { return b.with(expr.Mul, b.y, 2) })},
	expr.Rsqrt:      {times(func(b *backprop) Value { return b.with(expr.Mul, b.apply(expr.Div, b.y, b.x), -0.5) })},
	expr.Exp:        {times(func(b *backprop) Value { return b.y })},
	expr.Expm1:      {times(ofInput(expr.Exp))},
	expr.Log:        {over(func(b *backprop) Value { return b.x })},
	expr.Log1p:      {over(func(b *backprop) Value { return b.with(expr.Add, b.x, 1) })},
	expr.Sin:        {times(ofInput(expr.Cos))},
	expr.Cos:        {times(func(b *backprop) Value { return b.apply(expr.Neg, b.apply(expr.Sin, b.x)) })},
	expr.Erf: {times(func(b *backprop) Value {
		return b.with(expr.Mul, b.apply(expr.Exp, b.apply(expr.Neg, b.mul(b.x, b.x))), 2/math.SqrtPi)
	})},
	expr.Select: {
		nil,
		func(b *backprop) Value { return b.where(b.x, b.dy) },
		func(b *backprop) Value { return b.where(b.apply(expr.Not, b.x), b.dy) },
	},

	expr.Relu:      {gradAtOutput(expr.ReluGrad)},
	expr.Relu6:     {gradAtOutput(expr.Relu6Grad)},
	expr.Sigmoid:   {gradAtOutput(expr.SigmoidGrad)},
	expr.Tanh:      {gradAtOutput(expr.TanhGrad)},
	expr.Softplus:  {times(ofInput(expr.Sigmoid))},
	expr.Gelu:      {gradAtInput(expr.GeluGrad)},
	expr.GeluTanh:  {gradAtInput(expr.GeluTanhGrad)},
	expr.Silu:      {gradAtInput(expr.SiluGrad)},
	expr.HardSwish: {times(hardSwishSlope)},
	expr.LeakyRelu: {gradAtInput(expr.LeakyReluGrad), times(func(b *backprop) Value { return b.with(expr.Min, b.x, 0) })},
}

func passed(b *backprop) Value  { return b.dy }
func negated(b *backprop) Value { return b.apply(expr.Neg, b.dy) }
func second(b *backprop) Value  { return b.other }

func times(factor partial) partial {
	return func(b *backprop) Value { return b.mul(b.dy, factor(b)) }
}

func over(divisor partial) partial {
	return func(b *backprop) Value { return b.apply(expr.Div, b.dy, divisor(b)) }
}

func ofInput(op expr.Op) partial { return func(b *backprop) Value { return b.apply(op, b.x) } }

func gradAtOutput(op expr.Op) partial {
	return func(b *backprop) Value { return b.apply(op, b.dy, b.y) }
}

func gradAtInput(op expr.Op) partial {
	return func(b *backprop) Value { return b.apply(op, append([]Value{b.dy}, b.node.Args...)...) }
}

func chosenIf(comparison expr.Op) partial {
	return func(b *backprop) Value { return b.where(b.apply(comparison, b.node.Args...), b.dy) }
}

func negatedQuotient(b *backprop) Value {
	return b.apply(expr.Round, b.apply(expr.Div, b.apply(expr.Sub, b.y, b.x), second(b)))
}

// powerByBase and powerByExponent give 0 where the formula would multiply 0 by infinity.
func powerByBase(b *backprop) Value {
	n := second(b)
	return b.where(b.with(expr.NotEqual, n, 0), b.mul(n, b.apply(expr.Pow, b.x, b.with(expr.Sub, n, 1))))
}

func powerByExponent(b *backprop) Value {
	return b.where(b.with(expr.NotEqual, b.x, 0), b.mul(b.y, b.apply(expr.Log, b.x)))
}

func hardSwishSlope(b *backprop) Value {
	ramp := b.with(expr.Add, b.with(expr.Div, b.x, 3), 0.5)
	ends := b.cast(b.with(expr.Greater, b.x, 0), b.x.Shape().DType)
	return b.apply(expr.Select, b.with(expr.GreaterEqual, b.apply(expr.Abs, b.x), 3), ends, ramp)
}

// steep reports whether the slope at an argument can be too large for F16 where the result and the gradient are not.
func steep(op expr.Op, arg int) bool {
	return op == expr.Reciprocal || op == expr.Rsqrt || op == expr.Pow || arg == 1 && (op == expr.Div || op == expr.Rem || op == expr.Mod)
}

func (b *backprop) widenOperands() {
	for _, v := range []*Value{&b.x, &b.other, &b.y, &b.dy} {
		if v.Node != nil {
			*v = b.widen(*v)
		}
	}
}
