package gorgonia

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia/internal/spell"
	"github.com/streamexec/streamexec/graph"
)

func (o operations) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("add", (*graph.Graph).Add, a, b, opts)
}

func (o operations) AddScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("add", (*graph.Graph).Add, a, b, tensorFirst, opts)
}

func (o operations) Sub(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("sub", (*graph.Graph).Sub, a, b, opts)
}

func (o operations) SubScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("sub", (*graph.Graph).Sub, a, b, tensorFirst, opts)
}

func (o operations) Mul(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("mul", (*graph.Graph).Mul, a, b, opts)
}

func (o operations) MulScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("mul", (*graph.Graph).Mul, a, b, tensorFirst, opts)
}

func (o operations) Div(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("div", (*graph.Graph).Div, a, b, opts)
}

func (o operations) DivScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("div", (*graph.Graph).Div, a, b, tensorFirst, opts)
}

func (o operations) Pow(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("pow", (*graph.Graph).Pow, a, b, opts)
}

func (o operations) PowScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("pow", (*graph.Graph).Pow, a, b, tensorFirst, opts)
}

func (o operations) Mod(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("mod", (*graph.Graph).Rem, a, b, opts)
}

func (o operations) ModScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("mod", (*graph.Graph).Rem, a, b, tensorFirst, opts)
}

func (o operations) MinBetween(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("minbetween", (*graph.Graph).Min, a, b, opts)
}

func (o operations) MinBetweenScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("minbetween", (*graph.Graph).Min, a, b, tensorFirst, opts)
}

func (o operations) MaxBetween(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("maxbetween", (*graph.Graph).Max, a, b, opts)
}

func (o operations) MaxBetweenScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("maxbetween", (*graph.Graph).Max, a, b, tensorFirst, opts)
}

func (o operations) Lt(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("lt", (*graph.Graph).Less, a, b, opts)
}

func (o operations) LtScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("lt", (*graph.Graph).Less, a, b, tensorFirst, opts)
}

func (o operations) Lte(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("lte", (*graph.Graph).LessEqual, a, b, opts)
}

func (o operations) LteScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("lte", (*graph.Graph).LessEqual, a, b, tensorFirst, opts)
}

func (o operations) Gt(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("gt", (*graph.Graph).Greater, a, b, opts)
}

func (o operations) GtScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("gt", (*graph.Graph).Greater, a, b, tensorFirst, opts)
}

func (o operations) Gte(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("gte", (*graph.Graph).GreaterEqual, a, b, opts)
}

func (o operations) GteScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("gte", (*graph.Graph).GreaterEqual, a, b, tensorFirst, opts)
}

func (o operations) ElEq(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("eq", (*graph.Graph).Equal, a, b, opts)
}

func (o operations) EqScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("eq", (*graph.Graph).Equal, a, b, tensorFirst, opts)
}

func (o operations) ElNe(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.binary("ne", (*graph.Graph).NotEqual, a, b, opts)
}

func (o operations) NeScalar(a tensor.Tensor, b any, tensorFirst bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.mixed("ne", (*graph.Graph).NotEqual, a, b, tensorFirst, opts)
}

func (o operations) Neg(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("neg", (*graph.Graph).Neg, a, opts)
}

func (o operations) Inv(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("inv", (*graph.Graph).Reciprocal, a, opts)
}

func (o operations) Square(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("square", square, a, opts)
}

func (o operations) Cube(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("cube", spell.Cube, a, opts)
}

func (o operations) Exp(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("exp", (*graph.Graph).Exp, a, opts)
}

func (o operations) Tanh(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("tanh", (*graph.Graph).Tanh, a, opts)
}

func (o operations) Log(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("log", (*graph.Graph).Log, a, opts)
}

func (o operations) Log2(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("log2", logarithm(math.Log2E), a, opts)
}

func (o operations) Log10(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("log10", logarithm(math.Log10E), a, opts)
}

func (o operations) Sqrt(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("sqrt", (*graph.Graph).Sqrt, a, opts)
}

func (o operations) Cbrt(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("cbrt", cubeRoot, a, opts)
}

func (o operations) InvSqrt(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("invsqrt", (*graph.Graph).Rsqrt, a, opts)
}

func (o operations) Sign(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("sign", (*graph.Graph).Sign, a, opts)
}

func (o operations) Abs(a tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.unary("abs", (*graph.Graph).Abs, a, opts)
}

func (o operations) Clamp(a tensor.Tensor, low, high any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.withScalars("clamp", func(g *graph.Graph, x []graph.Value) graph.Value {
		return g.Min(g.Max(x[0], x[1]), x[2])
	}, a, []any{low, high}, opts)
}

func (o operations) FMA(a, x, y tensor.Tensor) (tensor.Tensor, error) {
	return o.Mul(a, x, tensor.WithIncr(y))
}

func (o operations) FMAScalar(a tensor.Tensor, x any, y tensor.Tensor) (tensor.Tensor, error) {
	return o.MulScalar(a, x, true, tensor.WithIncr(y))
}

func square(g *graph.Graph, x graph.Value) graph.Value { return g.Mul(x, x) }

func logarithm(ofE float64) unaryOp {
	return func(g *graph.Graph, x graph.Value) graph.Value {
		return g.Mul(g.Log(x), g.Fill(x.Shape().DType.Shape(), ofE))
	}
}

func cubeRoot(g *graph.Graph, x graph.Value) graph.Value {
	return g.Mul(g.Sign(x), g.Pow(g.Abs(x), g.Fill(x.Shape().DType.Shape(), 1.0/3)))
}
