package fuse

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// tail grows a group forwards from its first node. Each method takes the next node if it is of one kind, so the
// group is the longest that nothing blocks.
type tail struct {
	*match
	p *pass
}

func (p *pass) tailOf(head *ir.Node) tail {
	t := tail{newMatch(head), p}
	t.Args = slices.Clone(head.Args)
	return t
}

func (t tail) value() ir.Value { return t.Results[0] }

func (t tail) next() *ir.Node { return t.p.next(t.value()) }

// operand takes a binary node, and makes its other argument one of the group's, if they are wanted.
func (t tail) operand(wanted func(n *ir.Node, other ir.Value) bool) bool {
	n := t.next()
	if n == nil || len(n.Args) != 2 || !wanted(n, beside(n, t.value())) {
		return false
	}
	t.Args = append(t.Args, beside(n, t.value()))
	t.take(n)
	return true
}

func (t tail) bias(axis int) bool {
	return t.operand(func(n *ir.Node, bias ir.Value) bool { return addsAlong(n, t.value().Shape(), axis, bias) })
}

func (t tail) residual() bool {
	return t.operand(func(n *ir.Node, _ ir.Value) bool { return addsTwo(n) })
}

// addsTwo reports whether n is the sum of two tensors of one shape.
func addsTwo(n *ir.Node) bool {
	return (ir.Is[ir.AddN](n) || is(n, expr.Add)) && len(n.Args) == 2 && sameShapes(n)
}

func sameShapes(binary *ir.Node) bool { return binary.Args[0].Shape().Equal(binary.Args[1].Shape()) }

func (t tail) activation() dnn.Activation {
	n := t.next()
	if n == nil || elementwise(n).Activation() == dnn.Identity {
		return dnn.Identity
	}
	t.take(n)
	return elementwise(n).Activation()
}

// productBias leaves the residual of a lone row, which would pass for a bias. A kernel fetches its weights early only if
// they and the bias are all constant.
func (t tail) productBias(axis int) bool {
	return t.operand(func(n *ir.Node, bias ir.Value) bool {
		sums := t.value().Shape()
		return addsAlong(n, sums, axis, bias) && (!bias.Varies() || !bias.Shape().Equal(sums))
	})
}

// biasedConv starts a tail at a convolution, and takes its bias if it has none yet.
func (p *pass) biasedConv(n *ir.Node) (tail, ir.Conv, bool) {
	op, ok := n.Op.(ir.Conv)
	if !ok || !p.free(n) {
		return tail{}, op, false
	}
	t := p.tailOf(n)
	op.Bias = op.Bias || t.bias(channelAxis(n))
	return t, op, true
}

func (p *pass) matchBareConvBias(n *ir.Node) *match {
	t, op, ok := p.biasedConv(n)
	if !ok || len(t.Members) == 1 {
		return nil
	}
	t.Op = op
	return t.match
}

// matchConvAct serves models whose exporter has dropped a bias of zeros.
func (p *pass) matchConvAct(n *ir.Node) *match {
	op, ok := n.Op.(ir.Conv)
	if !ok || op.Bias || !p.free(n) {
		return nil
	}
	t := p.tailOf(n)
	if op.Activation = t.activation(); op.Activation == dnn.Identity {
		return nil
	}
	t.Op = op
	return t.match
}

func (p *pass) matchConvAdd(n *ir.Node) *match {
	t, op, ok := p.biasedConv(n)
	if !ok || !t.residual() {
		return nil
	}
	op.Residual, op.Activation = true, t.activation()
	t.Op = op
	return t.match
}

func (p *pass) matchCBNA(n *ir.Node) *match {
	t, op, ok := p.biasedConv(n)
	if !ok || t.next() == nil {
		return nil
	}
	node := t.next()
	norm, ok := node.Op.(ir.BatchNorm)
	if !ok || ir.ChannelAxis(norm.Layout, n.Shapes[0].Rank()) != channelAxis(n) {
		return nil
	}
	t.take(node)
	t.Args = append(t.Args, normVectors(node)...)
	end, w := len(t.Args), n.Args[1]
	if w.Shape().Len() > n.Shapes[0].Len() && slices.ContainsFunc(t.Args[1:], ir.Value.Varies) {
		t.flaw = fmt.Sprintf("each run would scale the filters of %v, which are larger than its result", n)
	}
	op.Bias, op.Residual = true, t.residual()
	op.Activation = t.activation()
	t.Op = op
	t.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		filter := add(ir.NormedFilter(norm), args[1], args[end-4], args[end-3])
		bias := add(ir.NormedBias{Norm: norm.Norm, DType: w.Shape().DType}, args[2:end]...)
		return append([]ir.Value{args[0], filter, bias}, args[end:]...)
	}
	return t.match
}

func normVectors(n *ir.Node) []ir.Value {
	return []ir.Value{n.Arg("Scale"), n.Arg("Variance"), n.Arg("Mean"), n.Arg("Offset")}
}

func (p *pass) matchMatMul(n *ir.Node) *match {
	product, ok := n.Op.(ir.MatMul)
	if !ok || !p.free(n) {
		return nil
	}
	t, op := p.tailOf(n), ir.Dense{Product: product}
	// With a matrix on the right, the left factor's rows can be divided in any way, and so pass for a reshape of the result.
	reshapes := n.Args[1].Shape().Rank() == 2 && !product.TransposeA
	step := func(take func(tail) bool) bool { return take(t) || reshapes && t.beyondReshape(take) }
	// A vector on the right leaves the result no axis of columns.
	op.Bias = n.Args[1].Shape().Rank() > 1 && step(func(t tail) bool { return t.productBias(t.value().Shape().Rank() - 1) })
	op.Residual = step(tail.residual)
	step(func(t tail) bool {
		op.Activation = t.productActivation()
		return op.Activation != blas.Identity
	})
	if t.Op = op; len(t.Members) == 1 {
		return nil
	}
	if dims := t.value().Shape().Dims; slices.ContainsFunc(t.Members, keepsColumns) {
		t.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
			args[0] = adder(add).reshape(args[0], append(slices.Clone(dims[:len(dims)-1]), columnsOf(args[0]))...)
			if last := len(args) - 1; op.Residual {
				args[last] = adder(add).reshape(args[last], dims...)
			}
			return args
		}
	}
	return t.match
}

// beyondReshape takes a reshape that keeps the columns, if the step after it is taken too.
func (t tail) beyondReshape(take func(tail) bool) bool {
	return keepsColumns(t.next()) && t.attempt(func(t tail) bool {
		t.take(t.next())
		return take(t)
	})
}

// attempt leaves the group as it was unless grow succeeds.
func (t tail) attempt(grow func(tail) bool) bool {
	longer := *t.match
	longer.Members, longer.Args = slices.Clone(t.Members), slices.Clone(t.Args)
	if !grow(tail{&longer, t.p}) {
		return false
	}
	*t.match = longer
	return true
}

func (t tail) productActivation() blas.Activation {
	m := t.p.geluOf(t.value())
	if next := t.next(); next != nil {
		m = newMatch(next)
		m.Op = elementwise(next)
	}
	if m == nil {
		return blas.Identity
	}
	activation := joinplan.Activations[expr.Op(m.Op.(ir.Elementwise))]
	if activation != blas.Identity {
		t.take(m.Members...)
	}
	return activation
}

// addsInProduct reports whether the product that yields v does better to add a residual than the norm after it. That saves
// a pass over memory if the sum must be stored, and lets the next product take over the norm of few rows.
func (p *pass) addsInProduct(v ir.Value, stored bool) bool {
	for range maxSpelling {
		n := v.Node
		switch {
		case p.offers == nil || p.next(v) == nil:
			return false
		case ir.Is[ir.MatMul](n):
			return n.Args[1].Shape().Rank() == 2 && (hasFewRows(v) || stored)
		case ir.Is[ir.QuantizedMatMul](n):
			return hasFewRows(v)
		case keepsColumns(n), is(n, expr.Add) && !n.Args[1].Varies():
			v = n.Args[0]
		case is(n, expr.Add) && !n.Args[0].Varies():
			v = n.Args[1]
		default:
			return false
		}
	}
	return false
}

func (p *pass) matchAddNorm(n *ir.Node) *match {
	if m := p.matchResidualNorm(n); m != nil {
		return m
	}
	m := p.layerNormAt(n)
	if m == nil || p.normBesideMovement(n) {
		return nil
	}
	sum := m.Args[0]
	add := sum.Node
	if !is(add, expr.Add) || !p.free(add) || !add.Args[0].Shape().Equal(add.Args[1].Shape()) || !alike(add, n) {
		return nil
	}
	stored := !p.onlyFor(sum, []*match{m})
	if p.addsInProduct(add.Args[0], stored) || p.addsInProduct(add.Args[1], stored) {
		return nil
	}
	op := m.Op.(ir.LayerNorm)
	m.take(add)
	if p.readBefore(sum, m.at, m) {
		m.flaw = fmt.Sprintf("the result of %v has an earlier reader", add)
	}
	if op.Residual, op.Sum = true, stored; op.Sum {
		m.Results = append(m.Results, sum)
	}
	m.Op, m.Args = op, slices.Concat(add.Args, m.Args[1:])
	return m
}

// layerNormAt returns the layer normalisation, in one node or spelled out, that n is the anchor of.
func (p *pass) layerNormAt(n *ir.Node) *match {
	if op, ok := n.Op.(ir.LayerNorm); ok && p.free(n) {
		m := newMatch(n)
		m.Op, m.Args = op, n.Args
		return m
	}
	return p.usable(layerNorm, p.matchLayerNorm(n))
}

// usable returns a pattern's group, which may be nil, if a larger pattern can include it.
func (p *pass) usable(pattern string, m *match) *match {
	if m == nil || p.disabled[pattern] != "" || p.obstacle(m) != "" {
		return nil
	}
	return m
}
