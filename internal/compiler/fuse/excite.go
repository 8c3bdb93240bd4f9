package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// stage is a product with its ending.
type stage struct {
	head    *match
	product ir.Op
	ending
}

// stageAt returns the one that begins at n, which may be nil. Its ending has no operands.
func (p *pass) stageAt(n *ir.Node) (s stage, ok bool) {
	if n == nil || !ir.Is[ir.Conv](n) && !ir.Is[ir.MatMul](n) {
		return s, false
	}
	if s.head = p.groupOf(n); s.head == nil || slices.ContainsFunc(s.head.Args[1:], ir.Value.Varies) {
		return s, false
	}
	product, activation := withoutActivation(s.head.Op)
	if product == nil {
		return s, false
	}
	s.product, s.ending = product, p.endingOf(s.head, activation)
	return s, len(s.Operands) == 0 && !s.Gated
}

func (s stage) parts() []*match { return append([]*match{s.head}, s.groups...) }

func (s stage) result() ir.Value { return s.parts()[len(s.groups)].Results[0] }

// dense describes a stage that has a row of weights for each of its results.
func (s stage) dense() (joined.Dense, bool) {
	x := s.head.Args[0].Shape()
	switch op := s.product.(type) {
	case ir.Dense:
		return joined.Dense{Bias: op.Bias, Epilogue: s.Epilogue}, op.Product == ir.MatMul{TransposeB: true} && !op.Residual && s.head.Args[1].Shape().Rank() == 2
	case ir.Conv:
		padded := slices.ContainsFunc(slices.Concat(op.Padding, op.PaddingAfter), func(n int) bool { return n != 0 })
		return joined.Dense{Bias: op.Bias, Epilogue: s.Epilogue}, op.Layout == dnn.NHWC && op.Groups <= 1 && !op.Residual && !padded && x.Len() == x.Dims[0]*columnsOf(s.head.Args[0])
	}
	return joined.Dense{}, false
}

// matchExcite finds squeeze-and-excite, from the mean of each channel of some NHWC images.
func (p *pass) matchExcite(mean *ir.Node) *match {
	if p.offers == nil || !mean.Varies || !p.free(mean) || !averagesPixels(mean) {
		return nil
	}
	x, v, parts := mean.Args[0], mean.Result(0), []*match{p.groupOf(mean)}
	images, channels := x.Shape().Dims[0], columnsOf(x)
	skipReshapes := func() *ir.Node {
		for n := p.next(v); keepsColumns(n); n = p.next(v) {
			v, parts = n.Result(0), append(parts, p.groupOf(n))
		}
		if u := p.usesOf(v); len(u.readers) == 1 {
			return u.readers[0]
		}
		return nil
	}
	var stages [2]stage
	var layers [2]joined.Dense
	for i := range stages {
		s, ok := p.stageAt(skipReshapes())
		if !ok || s.head.Args[0] != v {
			return nil
		}
		if layers[i], ok = s.dense(); !ok {
			return nil
		}
		stages[i], v, parts = s, s.result(), append(parts, s.parts()...)
	}
	scaled := skipReshapes()
	factors := x.Shape().DType.Shape(slices.Concat([]int{images}, slices.Repeat([]int{1}, x.Shape().Rank()-2), []int{channels})...)
	if !is(scaled, expr.Mul) || !p.free(scaled) || beside(scaled, v) != x || !v.Shape().Equal(factors) {
		return nil
	}
	op := ir.Excite{Excite: joined.Excite{
		DType: factors.DType, Images: images, Pixels: x.Shape().Len() / factors.Len(), Channels: channels,
		Hidden: columnsOf(stages[0].result()), Reduce: layers[0], Expand: layers[1],
	}}
	after := p.endingOf(p.groupOf(scaled), expr.Load)
	if after.Gated {
		after = ending{Epilogue: expr.Plain()}
	}
	parts = slices.Concat(parts, []*match{p.groupOf(scaled)}, after.groups)
	if source, ok := p.sourceOf(x); ok {
		if m := newExcite(op, &source, x, stages, after, parts); p.obstacle(m) == "" && p.offers(m.preview()) {
			return m
		}
	}
	if m := newExcite(op, nil, x, stages, after, parts); p.offers(m.preview()) {
		return m
	}
	return nil
}

func averagesPixels(n *ir.Node) bool {
	if len(n.Args) == 0 {
		return false
	}
	x := n.Args[0].Shape()
	if x.Rank() < 3 || x.Len() == 0 || !slices.Contains([]executor.DType{executor.F16, executor.BF16, executor.F32}, x.DType) {
		return false
	}
	switch op := n.Op.(type) {
	case ir.Pool:
		return op.Global && op.Layout == dnn.NHWC && op.Mode != dnn.MaxPool
	case ir.Reduce:
		e, _ := op.Start(x)
		return op.Mean && slices.Equal(e.Reduced, slices.Concat([]bool{false}, slices.Repeat([]bool{true}, x.Rank()-2), []bool{false}))
	}
	return false
}

// sourceOf returns the convolution whose ending yields x.
func (p *pass) sourceOf(x ir.Value) (stage, bool) {
	n := x.Node
	for range maxSpelling {
		if m := p.nodes[n.ID].fused; m != nil && ir.Is[ir.Conv](m.Members[0]) {
			n = m.Members[0]
		}
		i := slices.IndexFunc(n.Args, ir.Value.Varies)
		if i < 0 || !ir.Is[ir.Pointwise](n) {
			break
		}
		n = n.Args[i].Node
	}
	s, ok := p.stageAt(n)
	return s, ok && ir.Is[ir.Conv](n) && s.result() == x
}

// newExcite makes the group. source may be nil.
func newExcite(op ir.Excite, source *stage, x ir.Value, stages [2]stage, after ending, parts []*match) *match {
	first := &match{Group: ir.Group{Args: []ir.Value{x}}}
	if source != nil {
		first, parts = source.head, slices.Concat(source.parts(), parts)
		op.From = ir.Layer{Product: source.product, Epilogue: source.Epilogue}
	}
	m, reduce, expand := join(parts...), stages[0].head, stages[1].head
	op.Epilogue, op.Result = after.Epilogue, m.Results[0].Shape()
	m.Op, m.Args = op, slices.Concat(first.Args, reduce.Args[1:], expand.Args[1:], after.args)
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		prepared := first.prepared(add, args[:len(first.Args)])
		args = args[len(first.Args):]
		for _, layer := range []*match{reduce, expand} {
			// What prepares weights only hands the layer's input on.
			own := len(layer.Args) - 1
			prepared = slices.Concat(prepared, layer.prepared(add, slices.Concat(prepared[:1], args[:own]))[1:])
			args = args[own:]
		}
		return append(prepared, args...)
	}
	return m
}
