package fuse

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// maxSpelling bounds how far a matcher looks for the parts of one term, which keeps the pass linear.
const maxSpelling = 8

// number returns the value of a finite floating-point constant of one element.
func number(v ir.Value) (x float64, ok bool) {
	for i := 0; i < maxSpelling && v.Shape().Len() == 1 && v.Shape().DType.IsFloat(); i++ {
		n := v.Node
		if !ir.Is[ir.Reshape](n) && !ir.Is[ir.Broadcast](n) && !ir.Is[ir.Cast](n) {
			x, ok = n.Number()
			break
		}
		v = n.Args[0]
	}
	return x, ok && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// near reports whether x is want, give or take the rounding of two constants to v's type.
func near(v ir.Value, x, want float64) bool {
	tolerance := 1e-15
	switch v.Shape().DType {
	case executor.BF16:
		tolerance = 0x1p-7
	case executor.F16:
		tolerance = 0x1p-10
	case executor.F32:
		tolerance = 0x1p-22
	}
	return math.Abs(x-want) <= tolerance*want
}

// withNumber splits a commutative operation on a value and a number.
func withNumber(n *ir.Node, op expr.Op) (v ir.Value, x float64, ok bool) {
	if is(n, op) {
		for i, arg := range n.Args {
			if x, ok = number(arg); ok {
				return n.Args[1-i], x, true
			}
		}
	}
	return v, 0, false
}

// scaling splits a value that is another times a number, or over one.
func scaling(n *ir.Node) (v ir.Value, factor float64, ok bool) {
	if is(n, expr.Div) {
		divisor, ok := number(n.Args[1])
		return n.Args[0], 1 / divisor, ok && divisor != 0
	}
	return withNumber(n, expr.Mul)
}

// term is a product, however it was bracketed.
type term struct {
	coefficient float64
	factors     []ir.Value
	nodes       []*ir.Node
}

// termOf takes apart the product that n computes.
func (p *pass) termOf(n *ir.Node) term {
	t := term{coefficient: 1}
	var split func(v ir.Value)
	split = func(v ir.Value) {
		n := v.Node
		if len(t.nodes) >= maxSpelling || len(t.nodes) > 0 && !p.private(v) {
			t.factors = append(t.factors, v)
		} else if x, factor, ok := scaling(n); ok {
			t.coefficient, t.nodes = t.coefficient*factor, append(t.nodes, n)
			split(x)
		} else if is(n, expr.Mul) {
			t.nodes = append(t.nodes, n)
			split(n.Args[0])
			split(n.Args[1])
		} else if power := smallPower(n); power > 0 {
			t.nodes, t.factors = append(t.nodes, n), append(t.factors, slices.Repeat(n.Args[:1], power)...)
		} else {
			t.factors = append(t.factors, v)
		}
	}
	split(n.Result(0))
	return t
}

// smallPower returns 2 for a square, 3 for a cube, and otherwise 0.
func smallPower(n *ir.Node) int {
	if is(n, expr.Pow) {
		if x, _ := number(n.Args[1]); x == 2 || x == 3 {
			return int(x)
		}
	}
	return 0
}

// is reports whether the term is coefficient times a power of x.
func (t term) is(coefficient float64, x ir.Value, power int) bool {
	return near(x, t.coefficient, coefficient) && slices.Equal(t.factors, slices.Repeat([]ir.Value{x}, power))
}
