package fuse

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// order is that of a Transpose of four axes.
type order [4]int

var (
	unchanged  = order{0, 1, 2, 3}
	swapMiddle = order{0, 2, 1, 3}
	swapLast   = order{0, 1, 3, 2}
)

// source is a value that, scaled and with its axes in some order, is an operand of attention.
type source struct {
	ir.Value
	order order
	scale float64
	nodes []*ir.Node
}

// sourceOf looks back through the scalings, and if it is asked to the transposes, that only lead to v.
func (p *pass) sourceOf(v ir.Value, wanted order, scalings, transposes bool) source {
	s := source{Value: v, order: wanted, scale: 1}
	for len(s.nodes) < maxSpelling && p.private(s.Value) {
		n := s.Node
		if perm, nodes := p.transposition(n); nodes != nil && transposes {
			for i, axis := range s.order {
				s.order[i] = perm[axis]
			}
			s.Value, s.nodes = nodes[0].Args[0], append(s.nodes, nodes...)
		} else if x, factor, ok := scaling(n); ok && scalings && x.Shape().Equal(n.Shapes[0]) {
			s.Value, s.scale, s.nodes = x, s.scale*factor, append(s.nodes, n)
		} else {
			break
		}
	}
	return s
}

// transposition returns the nodes, ending at n, that reorder four axes: a Transpose, or one of the last two axes
// that is done with the first two merged.
func (p *pass) transposition(n *ir.Node) (order, []*ir.Node) {
	if op, ok := n.Op.(ir.Transpose); ok {
		return order(op.Perm), []*ir.Node{n}
	}
	if nodes, before := p.mergedTranspose(n); nodes != nil && slices.Equal(nodes[0].Args[0].Shape().Dims, before) {
		return swapLast, nodes
	}
	return unchanged, nil
}

// mergedTranspose returns the reshape, transpose and reshape, ending at n, that swap the last two of four axes, and
// the dimensions that they take their argument to have.
func (p *pass) mergedTranspose(n *ir.Node) (nodes []*ir.Node, before []int) {
	if !ir.Is[ir.Reshape](n) || n.Shapes[0].Rank() != 4 || !p.private(n.Args[0]) {
		return nil, nil
	}
	swap := n.Args[0].Node
	if op, _ := swap.Op.(ir.Transpose); !slices.Equal(op.Perm, []int{0, 2, 1}) || !p.private(swap.Args[0]) {
		return nil, nil
	}
	merge, d := swap.Args[0].Node, n.Shapes[0].Dims
	if !ir.Is[ir.Reshape](merge) || !slices.Equal(swap.Shapes[0].Dims[1:], d[2:]) {
		return nil, nil
	}
	return []*ir.Node{merge, swap, n}, []int{d[0], d[1], d[3], d[2]}
}

// attention is a group's parts, before it is given a layout.
type attention struct {
	config  dnn.AttentionConfig
	q, k, v source
	mask    []ir.Value
	nodes   []*ir.Node
}

// matchAttention finds attention that is spelled out, or that is one node between transposes or after its projections.
func (p *pass) matchAttention(n *ir.Node) *match {
	var a *attention
	op, whole := n.Op.(ir.Attention)
	if whole && op.Layout != dnn.PackedQKV && len(n.Shapes) == 1 && p.free(n) {
		a = &attention{config: op.AttentionConfig, mask: n.Args[3:]}
		if op.Layout == dnn.SequenceFirst {
			a.q, a.k, a.v = source{Value: n.Args[0], order: swapMiddle}, source{Value: n.Args[1], order: swapMiddle}, source{Value: n.Args[2], order: swapMiddle}
			return p.packed(newMatch(n), a)
		}
		for i, s := range []*source{&a.q, &a.k, &a.v} {
			*s = p.sourceOf(n.Args[i], unchanged, false, true)
		}
	} else if a = p.spelledAttention(n); a == nil {
		return nil
	}
	m, sources := newMatch(slices.Concat(a.nodes, a.q.nodes, a.k.nodes, a.v.nodes, []*ir.Node{n})...), []source{a.q, a.k, a.v}
	args := append([]ir.Value{a.q.Value, a.k.Value, a.v.Value}, a.mask...)
	if last := p.next(n.Result(0)); swapsMiddle(last) {
		transposed := newMatch(slices.Concat(m.Members, []*ir.Node{last})...)
		if packed := p.packed(transposed, a); packed != nil {
			return packed
		}
		if !slices.ContainsFunc(sources, func(s source) bool { return s.order != swapMiddle }) {
			a.config.Layout = dnn.SequenceFirst
			return transposed.as(ir.Attention{AttentionConfig: a.config}, args...)
		}
	}
	if whole {
		return nil
	}
	return m.headsFirst(ir.Attention{AttentionConfig: a.config}, sources, args)
}

// headsFirst completes a group with attention, and the transposes that put its sources in order.
func (m *match) headsFirst(op ir.Attention, sources []source, args []ir.Value) *match {
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		for i, s := range sources {
			if s.order != unchanged {
				args[i] = add(ir.Transpose{Perm: s.order[:]}, args[i])
			}
		}
		return args
	}
	trial := func(op ir.Op, args ...ir.Value) ir.Value {
		n := &ir.Node{Args: args}
		n.Shapes, _ = op.Infer(n.ArgShapes(), nil)
		return n.Result(0)
	}
	if m.as(op, m.Prepare(trial, slices.Clone(args))...) == nil {
		return nil
	}
	m.Args = args
	return m
}

func swapsMiddle(n *ir.Node) bool {
	if n == nil {
		return false
	}
	op, ok := n.Op.(ir.Transpose)
	return ok && slices.Equal(op.Perm, swapMiddle[:])
}

// product4 returns the orders in which a MatMul of four axes takes those of its operands as A and as Bᵀ.
func product4(n *ir.Node) (a, b order, ok bool) {
	op, ok := n.Op.(ir.MatMul)
	if !ok || n.Args[0].Shape().Rank() != 4 || n.Args[1].Shape().Rank() != 4 {
		return a, b, false
	}
	if a, b = unchanged, swapLast; op.TransposeA {
		a = swapLast
	}
	if op.TransposeB {
		b = unchanged
	}
	return a, b, true
}

// spelledAttention finds softmax(scale * q kᵀ + mask) v, of which n is the last product.
func (p *pass) spelledAttention(n *ir.Node) *attention {
	if left, right, ok := product4(n); !ok || left != unchanged || right != swapLast || n.Op.(ir.MatMul).Scale != 0 || !p.free(n) {
		return nil
	}
	last, guard := withoutNaNGuard(n.Args[0].Node)
	weights := p.lastAxisSoftmax(last)
	if weights == nil {
		return nil
	}
	a, scores := &attention{nodes: append(guard, weights.Members...), v: p.sourceOf(n.Args[1], unchanged, false, true)}, weights.Args[0]
	if p.findScores(a, scores) {
		return a
	}
	if add := scores.Node; is(add, expr.Add) || add.Op == (ir.MaskAdd{}) {
		for i, arg := range add.Args {
			if p.findScores(a, arg) {
				a.mask, a.nodes = []ir.Value{add.Args[1-i]}, append(a.nodes, add)
				return a
			}
		}
	}
	return nil
}

// withoutNaNGuard looks through Select(IsNaN(w), 0, w), by which exporters give zeros to a query that sees no key.
func withoutNaNGuard(n *ir.Node) (w *ir.Node, guard []*ir.Node) {
	if !is(n, expr.Select) {
		return n, nil
	}
	test := n.Args[0].Node
	if zero, ok := number(n.Args[1]); !ok || zero != 0 || !is(test, expr.IsNaN) || test.Args[0] != n.Args[2] {
		return n, nil
	}
	return n.Args[2].Node, []*ir.Node{test, n}
}

// lastAxisSoftmax returns the softmax along the last of four axes, in one node or spelled out, that ends at n.
func (p *pass) lastAxisSoftmax(n *ir.Node) *match {
	m := p.usable(softmax, matchSoftmax(n))
	if op, ok := n.Op.(ir.Softmax); ok {
		m = newMatch(n).as(op, n.Args...)
	}
	if m == nil || m.Op != (ir.Softmax{Axis: 3}) && m.Op != (ir.Softmax{Axis: -1}) {
		return nil
	}
	return m
}

// findScores fills in the queries, keys and scale, if v is their product.
func (p *pass) findScores(a *attention, v ir.Value) bool {
	scores := p.sourceOf(v, unchanged, true, false)
	if x, factor, ok := scaling(scores.Node); ok {
		// A softmax that is spelled out reads its argument twice.
		scores.Value, scores.scale, scores.nodes = x, scores.scale*factor, append(scores.nodes, scores.Node)
	}
	left, right, ok := product4(scores.Node)
	if !ok {
		return false
	}
	a.q, a.k = p.sourceOf(scores.Node.Args[0], left, true, true), p.sourceOf(scores.Node.Args[1], right, true, true)
	scores.scale *= cmp.Or(scores.Node.Op.(ir.MatMul).Scale, 1)
	// A Scale of 0 would ask for the default.
	if a.config.Scale = scores.scale * a.q.scale * a.k.scale; a.config.Scale == 0 {
		return false
	}
	a.nodes = slices.Concat(a.nodes, scores.nodes, []*ir.Node{scores.Node})
	return true
}
