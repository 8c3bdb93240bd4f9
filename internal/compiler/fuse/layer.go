package fuse

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// fewRows is the most that a product has if it is to normalise them itself, which each of its blocks then does again.
const fewRows = 32

// matchLayer gives a product, or the group that has it, the norm before it and the elementwise work after it.
func (p *pass) matchLayer(n *ir.Node) *match {
	if p.offers == nil || !n.Varies || !ir.Is[ir.MatMul](n) && !ir.Is[ir.QuantizedMatMul](n) && !ir.Is[ir.Conv](n) {
		return nil
	}
	head := p.groupOf(n)
	if head == nil || !head.Results[0].Shape().DType.IsFloat() || head.Results[0].Shape().Rank() == 0 {
		return nil
	}
	product, activation := withoutActivation(head.Op)
	if product == nil {
		return nil
	}
	after := p.endingOf(head, activation)
	var m *match
	if norm, between := p.normBefore(head); norm != nil {
		if m = p.newLayer(head, product, after, norm, between); m.flaw == "" && p.obstacle(m) == "" {
			return m
		}
	}
	switch {
	case len(after.groups) > 0:
		m = p.newLayer(head, product, after, nil, nil)
	case after.blocked != nil:
		m = join(append(after.blocked.parts, head)...)
		m.flaw = after.blocked.flaw
	}
	return m
}

// groupOf returns the group of one result that n is fused into, or one of n alone if that is free, or nil.
func (p *pass) groupOf(n *ir.Node) *match {
	m := p.nodes[n.ID].fused
	if p.free(n) {
		m = newMatch(n)
		m.Op, m.Args = n.Op, n.Args
	}
	if m == nil || len(m.Results) != 1 {
		return nil
	}
	return m
}

// join starts a group that takes others over.
func join(parts ...*match) *match {
	m := &match{parts: parts}
	for _, part := range parts {
		m.take(part.Members...)
	}
	return m
}

// withoutActivation parts a layer's product from its activation, which may be Load for none. It is nil for other operations.
func withoutActivation(op ir.Op) (ir.Op, expr.Op) {
	find := func(is func(expr.Op) bool) expr.Op {
		for op := range joinplan.Activations {
			if is(op) {
				return op
			}
		}
		return expr.Load
	}
	switch op := op.(type) {
	case ir.MatMul:
		return ir.Dense{Product: op}, expr.Load
	case ir.QuantizedMatMul:
		return op, expr.Load
	case ir.Dense:
		activation := find(func(a expr.Op) bool { return joinplan.Activations[a] == op.Activation })
		op.Activation = blas.Identity
		return op, activation
	case ir.Conv:
		activation := find(func(a expr.Op) bool {
			return op.Activation != dnn.Identity && ir.Elementwise(a).Activation() == op.Activation
		})
		op.Activation = dnn.Identity
		return op, activation
	}
	return nil, expr.Load
}

// normBefore returns the normalisation of few rows that only a product reads, and the reshapes between the two.
func (p *pass) normBefore(head *match) (norm *match, between []*match) {
	a := head.Args[0]
	if _, convolves := head.Op.(ir.Conv); convolves || !hasFewRows(a) {
		return nil, nil
	}
	for range maxSpelling {
		m := p.groupOf(a.Node)
		if m == nil || !alike(a.Node, head.at) || !p.onlyFor(a, append(between, head)) {
			break
		}
		if op, ok := m.Op.(ir.LayerNorm); ok && op.Axes <= 1 && !op.Residual {
			return m, between
		}
		if !keepsColumns(a.Node) {
			break
		}
		a, between = a.Node.Args[0], append(between, m)
	}
	return nil, nil
}

// onlyFor reports whether nothing but some groups needs v.
func (p *pass) onlyFor(v ir.Value, groups []*match) bool {
	u := p.usesOf(v)
	return u.output == "" && !slices.ContainsFunc(u.readers, func(r *ir.Node) bool { return !anyHas(groups, r) })
}

func anyHas(groups []*match, n *ir.Node) bool {
	return slices.ContainsFunc(groups, func(m *match) bool { return m.has(n) })
}

func columnsOf(v ir.Value) int {
	if dims := v.Shape().Dims; len(dims) > 0 {
		return dims[len(dims)-1]
	}
	return 1
}

func hasFewRows(v ir.Value) bool { return v.Shape().Len() <= fewRows*columnsOf(v) }

// keepsColumns reports whether n, which may be nil, is a reshape that only divides the rows anew.
func keepsColumns(n *ir.Node) bool {
	return n != nil && ir.Is[ir.Reshape](n) && n.Shapes[0].Rank() > 0 && columnsOf(n.Result(0)) == columnsOf(n.Args[0])
}

// newLayer makes the group, with a flaw if it cannot be one. norm may be nil.
func (p *pass) newLayer(head *match, product ir.Op, after ending, norm *match, between []*match) *match {
	m := join(slices.Concat([]*match{head}, after.groups, between)...)
	dense, multiplies := product.(ir.Dense)
	transposes := multiplies && worthTransposing(dense.Product, head)
	if transposes {
		dense.Product.TransposeB = true
		product = dense
	}
	op := ir.Layer{Product: product, Epilogue: after.Epilogue, Result: m.Results[0].Shape()}
	m.Args = slices.Concat(head.Args, after.args)
	rows, products, own := head.Args[0].Shape().Dims, len(head.Args), len(m.Args)
	if norm != nil {
		m.parts = append(m.parts, norm)
		m.take(norm.Members...)
		m.Args = append(m.Args, norm.Args...)
		m.Args[0], op.Norm = norm.Args[0], normOf(norm)
	}
	m.Op = op
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		var vectors []ir.Value
		if norm != nil {
			vectors = norm.prepared(add, args[own:])[1:]
		}
		if args[0] = adder(add).reshape(args[0], rows...); transposes {
			args[1] = add(ir.Transpose{Perm: []int{1, 0}}, args[1])
		}
		return slices.Concat(head.prepared(add, args[:products]), vectors, args[products:own])
	}
	node := m.preview()
	if _, err := op.Config(node, ir.Target{}).Operands(); err != nil {
		m.flaw = err.Error()
	} else if m.flaw = p.disabled[layer]; m.flaw == "" && !p.offers(node) {
		m.flaw = fmt.Sprintf("the device has no kernel that does this work with a %s of these types and sizes", (&ir.Node{Op: head.Op}).Kind())
	}
	return m
}

// worthTransposing reports whether each run should lay a product's second factor out as a layer wants it. That is so for
// the weights in a backward pass, which are far smaller than the result that the layer need not store.
func worthTransposing(op ir.MatMul, head *match) bool {
	const smaller = 8
	b := head.Args[1]
	return !op.TransposeA && !op.TransposeB && head.Prepare == nil && b.Varies() && b.Shape().Rank() == 2 &&
		smaller*b.Shape().Len() <= head.Results[0].Shape().Len()
}

func normOf(m *match) joined.Norm {
	op := m.Op.(ir.LayerNorm)
	norm, parameters := joined.Norm{Centred: !op.RMS, Epsilon: cmp.Or(op.Epsilon, 1e-5)}, m.preview().ArgShapes()[1:]
	if op.Scale {
		norm.Scale, parameters = parameters[0].DType, parameters[1:]
	}
	if len(parameters) > 0 {
		norm.Offset = parameters[0].DType
	}
	return norm
}

// prepared returns what the group's operation reads, given the values of its Args.
func (m *match) prepared(add adder, args []ir.Value) []ir.Value {
	if m.Prepare == nil {
		return args
	}
	return m.Prepare(add, slices.Clone(args))
}

// preview returns the node that the group would become, outside any graph.
func (m *match) preview() *ir.Node {
	node := func(op ir.Op, args ...ir.Value) ir.Value {
		n := &ir.Node{Op: op, Args: args, Varies: slices.ContainsFunc(args, ir.Value.Varies)}
		if n.Shapes, _ = op.Infer(n.ArgShapes(), nil); n.Shapes == nil {
			n.Shapes = make([]executor.Shape, 1) // Its reader's check then fails.
		}
		return n.Result(0)
	}
	return node(m.Op, m.prepared(node, m.Args)...).Node
}
