package graph

import "github.com/streamexec/streamexec/internal/kernel/expr"

// Rem returns the remainder of a / b, with the sign of a. An integer b of 0 gives 0.
func (g *Graph) Rem(a, b Value) Value { return g.apply(expr.Rem, a, b) }

// Mod is [Graph.Rem] with the sign of b.
func (g *Graph) Mod(a, b Value) Value { return g.apply(expr.Mod, a, b) }

// Pow returns a to the power b. For integers it truncates.
func (g *Graph) Pow(a, b Value) Value { return g.apply(expr.Pow, a, b) }

// Neg returns -x.
func (g *Graph) Neg(x Value) Value { return g.apply(expr.Neg, x) }

// Abs returns the magnitude of x.
func (g *Graph) Abs(x Value) Value { return g.apply(expr.Abs, x) }

// Sign returns -1, 0 or 1, or NaN for NaN.
func (g *Graph) Sign(x Value) Value { return g.apply(expr.Sign, x) }

// Floor rounds x down.
func (g *Graph) Floor(x Value) Value { return g.apply(expr.Floor, x) }

// Ceil rounds x up.
func (g *Graph) Ceil(x Value) Value { return g.apply(expr.Ceil, x) }

// Round rounds x to the nearest whole number, with ties to even.
func (g *Graph) Round(x Value) Value { return g.apply(expr.Round, x) }

// Reciprocal returns 1 / x.
func (g *Graph) Reciprocal(x Value) Value { return g.apply(expr.Reciprocal, x) }

// Rsqrt returns 1 / sqrt(x).
func (g *Graph) Rsqrt(x Value) Value { return g.apply(expr.Rsqrt, x) }

// Exp returns e to the power x.
func (g *Graph) Exp(x Value) Value { return g.apply(expr.Exp, x) }

// Expm1 returns exp(x) - 1, accurately even near 0.
func (g *Graph) Expm1(x Value) Value { return g.apply(expr.Expm1, x) }

// Log returns the natural logarithm of x.
func (g *Graph) Log(x Value) Value { return g.apply(expr.Log, x) }

// Log1p returns log(1 + x), accurately even near 0.
func (g *Graph) Log1p(x Value) Value { return g.apply(expr.Log1p, x) }

// Sin returns the sine of x radians.
func (g *Graph) Sin(x Value) Value { return g.apply(expr.Sin, x) }

// Cos returns the cosine of x radians.
func (g *Graph) Cos(x Value) Value { return g.apply(expr.Cos, x) }

// Erf returns the error function of x.
func (g *Graph) Erf(x Value) Value { return g.apply(expr.Erf, x) }

// Equal returns a == b. Like all comparisons it gives a Bool, and NaN equals nothing.
func (g *Graph) Equal(a, b Value) Value { return g.apply(expr.Equal, a, b) }

// NotEqual returns a != b.
func (g *Graph) NotEqual(a, b Value) Value { return g.apply(expr.NotEqual, a, b) }

// Less returns a < b.
func (g *Graph) Less(a, b Value) Value { return g.apply(expr.Less, a, b) }

// LessEqual returns a <= b.
func (g *Graph) LessEqual(a, b Value) Value { return g.apply(expr.LessEqual, a, b) }

// Greater returns a > b.
func (g *Graph) Greater(a, b Value) Value { return g.apply(expr.Greater, a, b) }

// GreaterEqual returns a >= b.
func (g *Graph) GreaterEqual(a, b Value) Value { return g.apply(expr.GreaterEqual, a, b) }

// IsNaN reports where x is NaN.
func (g *Graph) IsNaN(x Value) Value { return g.apply(expr.IsNaN, x) }

// IsInf reports where x is an infinity of either sign.
func (g *Graph) IsInf(x Value) Value { return g.apply(expr.IsInf, x) }

// And returns the conjunction of Bools, or of each bit of integers.
func (g *Graph) And(a, b Value) Value { return g.apply(expr.And, a, b) }

// Or is [Graph.And] for disjunction.
func (g *Graph) Or(a, b Value) Value { return g.apply(expr.Or, a, b) }

// Xor is [Graph.And] for exclusive disjunction.
func (g *Graph) Xor(a, b Value) Value { return g.apply(expr.Xor, a, b) }

// Not negates a Bool.
func (g *Graph) Not(x Value) Value { return g.apply(expr.Not, x) }

// Select returns yes where the Bool condition is true, and no elsewhere. All three broadcast.
func (g *Graph) Select(condition, yes, no Value) Value {
	return g.apply(expr.Select, condition, yes, no)
}
