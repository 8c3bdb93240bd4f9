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
func (p *pass) matchLayerNorm(anchor *ir.Node) *match {
	d, root := quotientByRoot(anchor)
	if root == nil {
		return nil
	}
	variance, epsilon, _ := withNumber(root.Args[0].Node, expr.Add)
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
	t := tail{newMatch(append(square.nodes, variance.Node, root.Args[0].Node, root, anchor)...), p}
	c := dnn.LayerNormConfig{Axes: len(axes), Epsilon: epsilon, RMS: true}
	t.Args = []ir.Value{d}
	if sub := d.Node; is(sub, expr.Sub) {
		if x, mean := sub.Args[0], sub.Args[1].Node; slices.Equal(axes, reducedAxes(mean, "ReduceMean")) && mean.Args[0] == x {
			t.take(mean, sub)
			t.Args[0], c.RMS = x, false
		}
	}
	parameter := func(op expr.Op) bool {
		return t.operand(func(n *ir.Node, v ir.Value) bool { return is(n, op) && slices.Equal(v.Shape().Dims, dims[axes[0]:]) })
	}
	c.Scale = parameter(expr.Mul)
	c.Offset = parameter(expr.Add)
	return t.as(ir.LayerNorm{LayerNormConfig: c}, t.Args...)
}

// quotientByRoot splits d / Sqrt(v) or d * Rsqrt(v) into d and the node that reads v, which is nil if n is neither.
func quotientByRoot(n *ir.Node) (d ir.Value, root *ir.Node) {
	switch {
	case is(n, expr.Div) && is(n.Args[1].Node, expr.Sqrt), is(n, expr.Mul) && is(n.Args[1].Node, expr.Rsqrt):
		return n.Args[0], n.Args[1].Node
	case is(n, expr.Mul) && is(n.Args[0].Node, expr.Rsqrt):
		return n.Args[1], n.Args[0].Node
	}
	return d, nil
}
