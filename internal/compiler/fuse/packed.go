package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// packing is attention whose queries, keys and values, in the order [batch, sequence, heads, size], may be read from
// one tensor.
type packing struct {
	op    ir.Attention
	views [3]view
	mask  []ir.Value
	// qkv is the shape of that tensor.
	qkv executor.Shape
}

// packed returns a larger group than m, which ends in SequenceFirst, if that saves copies or products.
func (p *pass) packed(m *match, a *attention) *match {
	// A disabled group keeps its nodes from other patterns, and should not keep the projections.
	if p.disabled[attentionName] != "" {
		return nil
	}
	k, members := packing{op: ir.Attention{AttentionConfig: a.config}, mask: a.mask}, slices.Clone(m.Members)
	shapes := []*executor.Shape{&k.op.Q, &k.op.K, &k.op.V}
	for i, s := range []source{a.q, a.k, a.v} {
		k.views[i] = p.viewOf(s.Value, maxSpelling).transposed(s.order[:]).transposed(swapMiddle[:])
		*shapes[i], members = s.Shape().DType.Shape(k.views[i].dims...), append(members, k.views[i].nodes...)
	}
	k.op.Layout = dnn.PackedQKV
	all, err := k.op.Shapes()
	if k.qkv = all.QKV; err != nil || k.qkv.Len() == 0 {
		return nil
	}
	m = newMatch(members...)
	if !k.readSlices(m) && !p.mergeProjections(m, k) || p.obstacle(m) != "" {
		return nil
	}
	// The mask may not suit attention, nor the batches of a product that broadcasts.
	args := append([]executor.Shape{k.qkv}, (&ir.Node{Args: k.mask}).ArgShapes()...)
	if results, err := k.op.Infer(args, nil); err != nil || !slices.EqualFunc(results, m.at.Shapes, executor.Shape.Equal) {
		return nil
	}
	m.Op = k.op
	return m
}

// columns is how many elements a view has for each place in a sequence.
func columns(v view) int { return v.dims[2] * v.dims[3] }

// inRows reports whether a view is the columns, from first on, of a base that has a row for each place in a sequence.
func inRows(v view, first, width int) bool {
	return v.base.Shape().Len() == v.dims[0]*v.dims[1]*width && v.is(first, v.dims[1]*width, width, v.dims[3], 1)
}

// readSlices completes a group if the three are cut from one tensor that is packed already.
func (k packing) readSlices(m *match) bool {
	base, first := k.views[0].base, 0
	for _, v := range k.views {
		if v.base != base || !inRows(v, first, k.qkv.Dims[2]) {
			return false
		}
		first += columns(v)
	}
	m.Args = append([]ir.Value{base}, k.mask...)
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		args[0] = add(ir.Reshape{Dims: k.qkv.Dims}, args[0])
		return args
	}
	return true
}

// mergeProjections completes a group if the three are products of one value with constants, which it joins.
func (p *pass) mergeProjections(m *match, k packing) bool {
	var projections [3]*match
	for i, v := range k.views {
		next := p.projection(v.base)
		if next == nil || !inRows(v, 0, columns(v)) {
			return false
		}
		dims := v.base.Shape().Dims
		if projections[i] = next; dims[len(dims)-1] != columns(v) || next.Op != projections[0].Op || next.Args[0] != projections[0].Args[0] {
			return false
		}
	}
	op := projections[0].Op.(ir.Dense)
	m.Args = []ir.Value{projections[0].Args[0]}
	for _, projection := range projections {
		m.take(projection.Members...)
		m.Args = append(m.Args, projection.Args[1])
	}
	if op.Bias {
		m.Args = append(m.Args, projections[0].Args[2], projections[1].Args[2], projections[2].Args[2])
	}
	m.Args = append(m.Args, k.mask...)
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		across := ir.Concat{Axis: 1}
		if op.Product.TransposeB {
			across.Axis = 0
		}
		operands := []ir.Value{args[0], add(across, args[1:4]...)}
		if op.Bias {
			operands = append(operands, add(ir.Concat{Axis: -1}, args[4:7]...))
		}
		return append([]ir.Value{add(ir.Reshape{Dims: k.qkv.Dims}, add(op, operands...))}, args[len(args)-len(k.mask):]...)
	}
	return true
}

// projection returns the product with a constant matrix, and any constant vector added to it, that yields v.
func (p *pass) projection(v ir.Value) *match {
	for _, head := range append([]ir.Value{v}, v.Node.Args...) {
		product, ok := head.Node.Op.(ir.MatMul)
		if !ok || !head.Node.Varies || p.disabled[matMul] != "" {
			continue
		}
		t, op := p.tailOf(head.Node), ir.Dense{Product: product}
		if t.Args[1].Shape().Rank() != 2 {
			continue
		}
		op.Bias = t.bias(head.Shape().Rank() - 1)
		if t.Op = op; t.value() == v && (!op.Bias || t.Args[2].Shape().Rank() == 1) &&
			!slices.ContainsFunc(t.Args[1:], ir.Value.Varies) {
			return t.match
		}
	}
	return nil
}
