package fuse

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// as completes a group with an operation, or returns nil if that does not take its arguments or yields another shape.
func (m *match) as(op ir.Op, args ...ir.Value) *match {
	m.Op, m.Args = op, args
	shapes, err := op.Infer((&ir.Node{Args: args}).ArgShapes(), nil)
	if err != nil || !slices.EqualFunc(shapes, m.at.Shapes, executor.Shape.Equal) {
		return nil
	}
	return m
}

// matchGELU finds x/2 * (1 + erf(x/√2)), or the approximation by tanh.
func (p *pass) matchGELU(root *ir.Node) *match {
	if !is(root, expr.Mul) && !is(root, expr.Div) {
		return nil
	}
	outer := p.termOf(root)
	if len(outer.factors) != 2 || outer.coefficient != 0.5 {
		return nil
	}
	for i, gate := range outer.factors {
		x := outer.factors[1-i]
		if curve, one, _ := withNumber(gate.Node, expr.Add); one == 1 {
			if op, nodes := p.geluCurve(curve.Node, x); nodes != nil {
				return newMatch(slices.Concat(nodes, outer.nodes, []*ir.Node{curve.Node, gate.Node})...).as(ir.Elementwise(op), x)
			}
		}
	}
	return nil
}

// geluCurve returns the nodes that compute the argument of a GELU's Erf or Tanh from x, if n is one.
func (p *pass) geluCurve(n *ir.Node, x ir.Value) (expr.Op, []*ir.Node) {
	if !is(n, expr.Erf) && !is(n, expr.Tanh) {
		return 0, nil
	}
	t := p.termOf(n.Args[0].Node)
	if is(n, expr.Erf) && t.is(1/math.Sqrt2, x, 1) {
		return expr.Gelu, t.nodes
	}
	if !is(n, expr.Tanh) || len(t.factors) != 1 || !near(x, t.coefficient, math.Sqrt(2/math.Pi)) {
		return 0, nil
	}
	if sum := t.factors[0].Node; is(sum, expr.Add) && slices.Contains(sum.Args, x) {
		if cube := p.termOf(beside(sum, x).Node); cube.is(0.044715, x, 3) {
			return expr.GeluTanh, slices.Concat(t.nodes, cube.nodes, []*ir.Node{sum})
		}
	}
	return 0, nil
}

// geluOf returns the spelled-out GELU that alone reads x, or nil.
func (p *pass) geluOf(x ir.Value) *match {
	u := p.usesOf(x)
	if u.output != "" || len(u.readers) == 0 {
		return nil
	}
	for n, steps := u.readers[0], 0; n != nil && steps < 2*maxSpelling; n, steps = p.next(n.Result(0)), steps+1 {
		m := p.usable(gelu, p.matchGELU(n))
		if m != nil && m.Args[0] == x && alike(n, x.Node) && !slices.ContainsFunc(u.readers, func(r *ir.Node) bool { return !m.has(r) }) {
			return m
		}
	}
	return nil
}

// reducedAxes returns the axes of a reduction that keeps them, sorted and counted from the start. It is nil for other nodes.
func reducedAxes(n *ir.Node, kind string) (axes []int) {
	op, ok := n.Op.(ir.Reduce)
	if !ok || !op.KeepDims || op.Kind() != kind {
		return nil
	}
	for d, reduced := range maskOf(n) {
		if reduced {
			axes = append(axes, d)
		}
	}
	return axes
}

// maskOf marks the axes that a Reduce node runs over.
func maskOf(n *ir.Node) []bool {
	e, _ := n.Op.(ir.Reduce).Start(n.Args[0].Shape())
	return e.Reduced
}

// matchSoftmax finds e / sum(e), where e is exp(x - max(x)).
func matchSoftmax(root *ir.Node) *match {
	if !is(root, expr.Div) || !is(root.Args[0].Node, expr.Exp) {
		return nil
	}
	exp, sum := root.Args[0].Node, root.Args[1].Node
	shift, axes := exp.Args[0].Node, reducedAxes(sum, "ReduceSum")
	if len(axes) != 1 || sum.Args[0].Node != exp || !is(shift, expr.Sub) {
		return nil
	}
	x, peak := shift.Args[0], shift.Args[1].Node
	if !slices.Equal(axes, reducedAxes(peak, "ReduceMax")) || peak.Args[0] != x {
		return nil
	}
	return newMatch(peak, shift, exp, sum, root).as(ir.Softmax{Axis: axes[0]}, x)
}

// matchLayerNorm finds d / sqrt(mean(d²) + epsilon), where d is x - mean(x) or else x, and the scale and offset after it.
// Casts of a half type to F32 before it and back among those are part of it.
func (p *pass) matchLayerNorm(anchor *ir.Node) *match {
	d, root := quotientByRoot(anchor)
	if root == nil {
		return nil
	}
	sum := root[0].Args[0].Node
	variance, epsilon, _ := withNumber(sum, expr.Add)
	if float32(epsilon) <= 0 {
		return nil
	}
	axes, dims := reducedAxes(variance.Node, "ReduceMean"), d.Shape().Dims
	if axes == nil || axes[0] != len(dims)-len(axes) {
		return nil
	}
	square := p.termOf(variance.Node.Args[0].Node)
	if square.coefficient != 1 || !square.is(1, d, 2) || variance.Shape().Rank() != len(dims) {
		return nil
	}
	t := tail{newMatch(slices.Concat(square.nodes, root, []*ir.Node{variance.Node, sum, anchor})...), p}
	c := dnn.LayerNormConfig{Axes: len(axes), Epsilon: epsilon, RMS: true}
	t.Args = []ir.Value{d}
	if sub := d.Node; is(sub, expr.Sub) {
		if x, mean := sub.Args[0], sub.Args[1].Node; slices.Equal(axes, reducedAxes(mean, "ReduceMean")) && mean.Args[0] == x {
			t.take(mean, sub)
			t.Args[0], c.RMS = x, false
		}
	}
	if !t.attempt(func(t tail) bool { return t.inHalves(&c, dims[axes[0]:]) }) {
		c.Scale, c.Offset = false, false
		t.parameters(&c, dims[axes[0]:])
	}
	if p.becomesCodes(t.at.Result(0)) {
		return nil // One reduction does both.
	}
	return t.as(ir.LayerNorm{LayerNormConfig: c}, t.Args...)
}

// becomesCodes reports whether v, after any casts, is scaled and rounded to eight-bit floats.
func (p *pass) becomesCodes(v ir.Value) bool {
	return slices.ContainsFunc(p.usesOf(v).readers, func(r *ir.Node) bool {
		next := p.next(r.Result(0))
		return ir.Is[ir.Cast](r) && p.becomesCodes(r.Result(0)) || is(r, expr.Mul) && next != nil && ir.Is[ir.Cast](next) && next.Shapes[0].DType.IsFloat8()
	})
}

// parameters takes a norm's scale and then its offset.
func (t tail) parameters(c *dnn.LayerNormConfig, dims []int) {
	parameter := func(op expr.Op) bool {
		return t.operand(func(n *ir.Node, v ir.Value) bool { return is(n, op) && slices.Equal(v.Shape().Dims, dims) })
	}
	c.Scale = parameter(expr.Mul)
	c.Offset = parameter(expr.Add)
}

// inHalves takes the casts around a norm, and its parameters, which come before the second cast or after it.
func (t tail) inHalves(c *dnn.LayerNormConfig, dims []int) bool {
	wide := t.Args[0]
	if wide.Node.Op != (ir.Cast{To: executor.F32}) || !t.p.free(wide.Node) || !t.p.onlyFor(wide, []*match{t.match}) {
		return false
	}
	t.Args[0] = wide.Node.Args[0]
	half := t.Args[0].Shape().DType
	t.parameters(c, dims)
	back := t.next()
	if !half.IsFloat() || half.Size() != 2 || back == nil || back.Op != (ir.Cast{To: half}) {
		return false
	}
	if t.take(wide.Node, back); len(t.Args) == 1 {
		t.parameters(c, dims)
	}
	return true
}

// quotientByRoot splits d over the square root of v, however that is spelled, into d and the nodes from v to the divisor
// or the factor. Those are nil if n is no such quotient.
func quotientByRoot(n *ir.Node) (d ir.Value, root []*ir.Node) {
	if is(n, expr.Div) && isPower(n.Args[1].Node, expr.Sqrt, 0.5) {
		return n.Args[0], []*ir.Node{n.Args[1].Node}
	}
	if !is(n, expr.Mul) {
		return d, nil
	}
	for i, factor := range slices.Backward(n.Args) {
		f := factor.Node
		if isPower(f, expr.Rsqrt, -0.5) {
			return n.Args[1-i], []*ir.Node{f}
		}
		if divisor := reciprocalOf(f); divisor != nil && isPower(divisor, expr.Sqrt, 0.5) {
			return n.Args[1-i], []*ir.Node{divisor, f}
		}
	}
	return d, nil
}

// isPower reports whether n is an operation, or the power that equals it.
func isPower(n *ir.Node, op expr.Op, exponent float64) bool {
	if !is(n, expr.Pow) {
		return is(n, op)
	}
	x, _ := number(n.Args[1])
	return x == exponent
}

// reciprocalOf returns the node that n is one over, or nil.
func reciprocalOf(n *ir.Node) *ir.Node {
	if is(n, expr.Reciprocal) {
		return n.Args[0].Node
	}
	if is(n, expr.Div) {
		if one, _ := number(n.Args[0]); one == 1 {
			return n.Args[1].Node
		}
	}
	return nil
}
