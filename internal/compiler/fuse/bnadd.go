package fuse

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

func (p *pass) matchBNAdd(n *ir.Node) *match {
	if !p.free(n) {
		return nil
	}
	switch op := n.Op.(type) {
	case ir.BatchNorm:
		return p.matchBNAddInference(n, op.Norm)
	case ir.BatchNormTraining:
		return p.matchBNAddForward(n, op.Norm)
	case ir.BatchNormGrad:
		return p.matchBNAddBackward(n, op.Norm)
	}
	return nil
}

func (p *pass) matchBNAddInference(n *ir.Node, norm ir.Norm) *match {
	t := p.tailOf(n)
	if t.Args = append(t.Args[:1], normVectors(n)...); !t.residual() {
		return nil
	}
	norm.Activation = t.activation()
	t.Op = ir.NormAdd{Norm: norm}
	return t.match
}

func (p *pass) matchBNAddForward(n *ir.Node, norm ir.Norm) *match {
	t := p.tailOf(n)
	if !t.residual() {
		return nil
	}
	// Of two normalisations that are added, the later never has to wait for its residual.
	residual := t.Args[3]
	if _, rival := residual.Node.Op.(ir.BatchNormTraining); rival && residual.Index == 0 && residual.Node.ID > n.ID && p.private(residual) {
		return nil
	}
	norm.Activation = t.activation()
	t.Op, t.Results = ir.NormAddTraining{Norm: norm}, append(t.Results, n.Result(1), n.Result(2))
	p.findPlace(t.match)
	return t.match
}

// matchBNAddBackward wants a gradient before the activation that goes elsewhere too. One that does not is never stored by bna.
func (p *pass) matchBNAddBackward(n *ir.Node, norm ir.Norm) *match {
	g := n.Args[0]
	if !p.free(g.Node) || !alike(g.Node, n) || p.private(g) {
		return nil
	}
	m, dys, y := newMatch(n), []ir.Value{g}, []ir.Value(nil)
	if norm.Activation = elementwise(g.Node).GradientOf(); norm.Activation != dnn.Identity && sameShapes(g.Node) {
		dys, y = g.Node.Args[:1], g.Node.Args[1:]
		m.take(g.Node)
	}
	if sum := dys[0]; addsTwo(sum.Node) && (sum == g || p.private(sum)) {
		dys = sum.Node.Args
		m.take(sum.Node)
	}
	if len(m.Members) == 1 {
		return nil
	}
	m.Op = ir.NormAddGrad{Of: ir.NormAddTraining{Norm: norm}, DY2: len(dys) == 2}
	m.Args, m.Results = slices.Concat(n.Args[1:5], dys, y), append(m.Results, g)
	p.findPlace(m)
	return m
}

// findPlace puts a group whose results come from several members at the last member that precedes all their readers.
func (p *pass) findPlace(m *match) {
	for _, at := range slices.Backward(m.Members) {
		if !slices.ContainsFunc(m.Results, func(v ir.Value) bool { return p.readBefore(v, at, m) }) {
			m.at = at
			break
		}
	}
	if i := slices.IndexFunc(m.Args, func(v ir.Value) bool { return p.doneAt(v.Node) >= m.at.ID }); i >= 0 {
		m.flaw = fmt.Sprintf("the result of %v has a reader that comes before %v", m.at, m.Args[i].Node)
	}
}

// shareMasks has each fused Relu that a fused gradient reads hand it bits, in place of its whole result.
func (p *pass) shareMasks() {
	for _, n := range p.graph.Nodes() {
		backward := p.nodes[n.ID].fused
		if backward == nil || backward.at != n {
			continue
		}
		grad, ok := backward.Op.(ir.NormAddGrad)
		if !ok || grad.Of.Activation != dnn.Relu {
			continue
		}
		last := len(backward.Args) - 1
		y := backward.Args[last]
		forward := p.nodes[y.Node.ID].fused
		if forward == nil || y.Node.Device != n.Device {
			continue
		}
		if op, ok := forward.Op.(ir.NormAddTraining); ok && op.Activation == dnn.Relu && op.Layout == grad.Of.Layout && forward.Results[0] == y {
			op.Mask, grad.Of.Mask = true, true
			forward.Op, backward.Op = op, grad
			backward.Prepare = func(_ func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
				args[last] = args[last].Node.Result(len(forward.Results))
				return args
			}
		}
	}
}
