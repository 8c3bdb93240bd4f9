package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// matchGroupNorm gives a group norm the elementwise work after it.
func (p *pass) matchGroupNorm(n *ir.Node) *match {
	norm, ok := n.Op.(ir.GroupNorm)
	if !ok || p.offers == nil || !n.Varies || p.groupOf(n) == nil {
		return nil
	}
	head := p.groupOf(n)
	after := p.endingOf(head, expr.Load)
	m := join(append([]*match{head}, after.groups...)...)
	config := joinplan.GroupNormConfig{GroupNormConfig: norm.Config(n.ArgShapes()), Epilogue: after.Epilogue}
	m.Op, m.Args = ir.JoinedGroupNorm{GroupNormConfig: config, Result: m.Results[0].Shape()}, slices.Concat(n.Args, after.args)
	if len(after.groups) == 0 || !p.offers(m.preview()) {
		return nil
	}
	return m
}
