package graph

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Add returns a + b. Like all arithmetic here, it broadcasts its operands by NumPy's rule.
func (g *Graph) Add(a, b Value) Value { return g.apply(expr.Add, a, b) }

// Sub returns a - b.
func (g *Graph) Sub(a, b Value) Value { return g.apply(expr.Sub, a, b) }

// Mul returns a * b, element by element.
func (g *Graph) Mul(a, b Value) Value { return g.apply(expr.Mul, a, b) }

// Div returns a / b.
func (g *Graph) Div(a, b Value) Value { return g.apply(expr.Div, a, b) }

// Max returns the larger of a and b, or NaN if either is.
func (g *Graph) Max(a, b Value) Value { return g.apply(expr.Max, a, b) }

// Min returns the smaller of a and b, or NaN if either is.
func (g *Graph) Min(a, b Value) Value { return g.apply(expr.Min, a, b) }

// Sqrt returns the square root of x.
func (g *Graph) Sqrt(x Value) Value { return g.apply(expr.Sqrt, x) }

// Relu returns max(x, 0).
func (g *Graph) Relu(x Value) Value { return g.apply(expr.Relu, x) }

// Relu6 returns min(max(x, 0), 6).
func (g *Graph) Relu6(x Value) Value { return g.apply(expr.Relu6, x) }

// Sigmoid returns 1 / (1 + exp(-x)).
func (g *Graph) Sigmoid(x Value) Value { return g.apply(expr.Sigmoid, x) }

// Tanh returns the hyperbolic tangent of x.
func (g *Graph) Tanh(x Value) Value { return g.apply(expr.Tanh, x) }

// ReluGrad returns the gradient at Relu's input, given the gradient dy at its output y: 0 where y <= 0, else dy.
func (g *Graph) ReluGrad(dy, y Value) Value { return g.apply(expr.ReluGrad, dy, y) }

// Relu6Grad is [Graph.ReluGrad] for Relu6: 0 where y <= 0 or y >= 6, else dy.
func (g *Graph) Relu6Grad(dy, y Value) Value { return g.apply(expr.Relu6Grad, dy, y) }

// SigmoidGrad is [Graph.ReluGrad] for Sigmoid: dy * y * (1 - y).
func (g *Graph) SigmoidGrad(dy, y Value) Value { return g.apply(expr.SigmoidGrad, dy, y) }

// TanhGrad is [Graph.ReluGrad] for Tanh: dy * (1 - y * y).
func (g *Graph) TanhGrad(dy, y Value) Value { return g.apply(expr.TanhGrad, dy, y) }

// AddN returns the sum of one or more addends.
func (g *Graph) AddN(addends ...Value) Value { return g.add(ir.AddN{}, addends...) }

// Cast converts x to another element type.
func (g *Graph) Cast(x Value, to executor.DType) Value { return g.add(ir.Cast{To: to}, x) }

func (g *Graph) apply(op expr.Op, args ...Value) Value { return g.add(ir.Elementwise(op), args...) }
