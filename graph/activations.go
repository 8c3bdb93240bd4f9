package graph

import (
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Softplus returns log(1 + exp(x)).
func (g *Graph) Softplus(x Value) Value { return g.apply(expr.Softplus, x) }

// Gelu returns x times the standard normal distribution function of x.
func (g *Graph) Gelu(x Value) Value { return g.apply(expr.Gelu, x) }

// GeluTanh is the approximation of [Graph.Gelu] that uses tanh.
func (g *Graph) GeluTanh(x Value) Value { return g.apply(expr.GeluTanh, x) }

// Silu returns x * sigmoid(x).
func (g *Graph) Silu(x Value) Value { return g.apply(expr.Silu, x) }

// HardSwish returns x * relu6(x + 3) / 6.
func (g *Graph) HardSwish(x Value) Value { return g.apply(expr.HardSwish, x) }

// GeluGrad returns the gradient at Gelu's input x, given the gradient dy at its output.
func (g *Graph) GeluGrad(dy, x Value) Value { return g.apply(expr.GeluGrad, dy, x) }

// GeluTanhGrad is [Graph.GeluGrad] for GeluTanh.
func (g *Graph) GeluTanhGrad(dy, x Value) Value { return g.apply(expr.GeluTanhGrad, dy, x) }

// SiluGrad is [Graph.GeluGrad] for Silu.
func (g *Graph) SiluGrad(dy, x Value) Value { return g.apply(expr.SiluGrad, dy, x) }

// PRelu returns x where it is positive, and slope * x elsewhere.
func (g *Graph) PRelu(x, slope Value) Value { return g.apply(expr.LeakyRelu, x, slope) }

// LeakyRelu is [Graph.PRelu] with one fixed slope.
func (g *Graph) LeakyRelu(x Value, slope float64) Value {
	return g.add(parametric(expr.LeakyRelu, slope), x)
}

// LeakyReluGrad is [Graph.GeluGrad] for LeakyRelu.
func (g *Graph) LeakyReluGrad(dy, x Value, slope float64) Value {
	return g.add(parametric(expr.LeakyReluGrad, slope), dy, x)
}

// Elu returns x where it is positive, and alpha * (exp(x) - 1) elsewhere.
func (g *Graph) Elu(x Value, alpha float64) Value { return g.add(parametric(expr.Elu, alpha), x) }

// EluGrad is [Graph.GeluGrad] for Elu.
func (g *Graph) EluGrad(dy, x Value, alpha float64) Value {
	return g.add(parametric(expr.EluGrad, alpha), dy, x)
}

// HardSigmoid clamps alpha * x + beta between 0 and 1.
func (g *Graph) HardSigmoid(x Value, alpha, beta float64) Value {
	return g.add(ir.Parametric{Op: expr.HardSigmoid, Numbers: [2]float64{alpha, beta}}, x)
}

func parametric(op expr.Op, number float64) ir.Op {
	return ir.Parametric{Op: op, Numbers: [2]float64{number}}
}
