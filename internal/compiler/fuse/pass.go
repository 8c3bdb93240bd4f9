package fuse

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// match is a group that a pattern recognised.
type match struct {
	ir.Group
	// at is the member whose place the fused node takes: after all that the group reads, and before all that reads it.
	at *ir.Node
	// flaw says why a group that looks like the pattern is not one.
	flaw string
	// parts are earlier groups that it takes over.
	parts []*match
	// drafted says that it reads drafts which would cost each run a step.
	drafted bool
}

// newMatch starts a group that yields the results of its last member, in that member's place.
func newMatch(members ...*ir.Node) *match {
	m := &match{}
	m.take(members...)
	return m
}

// take adds members, in any order. The group then yields the results of its last member, in that member's place.
func (m *match) take(members ...*ir.Node) {
	m.Members = append(m.Members, members...)
	slices.SortFunc(m.Members, byPlace)
	m.Members = slices.Compact(m.Members)
	m.at, m.Results = m.Members[len(m.Members)-1], nil
	for i := range m.at.Shapes {
		m.Results = append(m.Results, m.at.Result(i))
	}
}

func byPlace(a, b *ir.Node) int { return cmp.Compare(a.ID, b.ID) }

func (m *match) has(n *ir.Node) bool { return slices.Contains(m.Members, n) }

// pass chooses groups on the original graph, and then rewrites it once.
//
// A group's place is after that of all it reads, and before that of each result's first reader.
// So the graph's order stays valid, and no cycle can arise.
type pass struct {
	graph *ir.Graph
	// disabled says, by pattern, why it is off.
	disabled map[string]string
	offers   func(*ir.Node) bool
	hasty    bool
	// Of the nodes that are live, those that are not running are needed only if a group is undone.
	live, running []bool
	nodes         []state
	skipped       []Skip
	drafts        drafts
	// drafted says that a fused group is.
	drafted bool
}

// state is what the pass knows of a node.
type state struct {
	// uses has an entry for each result.
	uses []uses
	// owner is the pattern that has it, even if that pattern is disabled.
	owner string
	// fused is the group that it is fused into.
	fused *match
	// barred keeps chains from taking it.
	barred bool
}

func newPass(ctx context.Context, g *ir.Graph, disabled map[string]string) *pass {
	p := &pass{graph: g, disabled: disabled, live: g.Live(true), running: g.Live(false), nodes: make([]state, len(g.Nodes()))}
	p.survey(ctx)
	return p
}

// choose returns the pass that holds the groups, which may be on another graph than p's.
func (p *pass) choose(ctx context.Context) (*pass, error) {
	for _, pattern := range patterns {
		if pattern.match == nil {
			continue
		}
		if p.sweep(ctx, pattern); p.drafted && p.disabled[chain] == "" {
			return p.chooseWithDrafts(ctx)
		}
	}
	p.growChains(ctx)
	p.shareMasks()
	return p, nil
}

// chooseWithDrafts fuses only the groups that read drafts, and starts again, so that the drafts can join groups too.
func (p *pass) chooseWithDrafts(ctx context.Context) (*pass, error) {
	for id, s := range p.nodes {
		if s.fused != nil && !s.fused.drafted {
			p.nodes[id].fused = nil
		}
	}
	g, err := p.rewrite(ctx)
	if err != nil {
		return nil, err
	}
	next := newPass(ctx, g, p.disabled)
	next.offers, next.hasty = p.offers, p.hasty
	return next.choose(ctx)
}

// sweep gives a pattern every group that it can have.
func (p *pass) sweep(ctx context.Context, pattern pattern) {
	disabled := p.disabled[pattern.name]
	for _, anchor := range p.graph.Nodes() {
		if !p.running[anchor.ID] || ctx.Err() != nil {
			continue
		}
		m := pattern.match(p, anchor)
		if m == nil {
			continue
		}
		m.Pattern = pattern.name
		taken := 0
		for _, n := range m.Members {
			s := &p.nodes[n.ID]
			if s.barred = s.barred || disabled != "" && pattern.elementwise; s.owner != "" && !anyHas(m.parts, n) {
				taken++
			}
		}
		// The user gains nothing from hearing that a multiply-add, or a near miss, is part of something else.
		if taken == 0 || taken < len(m.Members) && m.flaw == "" && pattern.name != fma {
			p.claim(m, cmp.Or(m.flaw, p.obstacle(m)))
		}
	}
}

// claim gives a group its nodes unless there is an obstacle, and fuses them unless its pattern is disabled.
func (p *pass) claim(m *match, obstacle string) {
	disabled := p.disabled[m.Pattern]
	if reason := cmp.Or(obstacle, disabled); reason != "" {
		p.skipped = append(p.skipped, Skip{newGroup(m.Pattern, m.Members), reason})
	}
	if obstacle != "" {
		return
	}
	for _, n := range m.Members {
		p.nodes[n.ID].owner = m.Pattern
		if disabled == "" {
			p.nodes[n.ID].fused, p.drafted = m, p.drafted || m.drafted
		}
	}
	// A group may read a value in place of what other nodes make of it, which later groups must then keep.
	for _, arg := range m.Args {
		if u := p.usesOf(arg); disabled == "" && !slices.ContainsFunc(u.readers, m.has) {
			at, _ := slices.BinarySearchFunc(u.readers, m.at, byPlace)
			u.readers = slices.Insert(u.readers, at, m.at)
		}
	}
}

// obstacle says why a group cannot become one node, or is empty.
func (p *pass) obstacle(m *match) string {
	first := m.Members[0]
	for _, n := range m.Members {
		if owner := p.nodes[n.ID].owner; owner != "" && !anyHas(m.parts, n) {
			return fmt.Sprintf("%v belongs to a %s group", n, owner)
		}
		if n.Device != first.Device {
			return fmt.Sprintf("%v and %v are placed on different devices", first, n)
		}
		for i := range n.Shapes {
			v := n.Result(i)
			switch u, inner := p.usesOf(v), !slices.Contains(m.Results, v); {
			case inner && u.output != "":
				return fmt.Sprintf("the result of %v is the output %q", n, u.output)
			case slices.Contains(m.Args, v), inner && slices.ContainsFunc(u.readers, func(r *ir.Node) bool { return !m.has(r) }):
				return fmt.Sprintf("the result of %v has another reader", n)
			}
		}
	}
	return ""
}

func (p *pass) rewrite(ctx context.Context) (*ir.Graph, error) {
	r := ir.NewRewriter(p.graph)
	r.Walk(ctx, func(n *ir.Node) {
		switch m := p.nodes[n.ID].fused; {
		case m != nil && m.at == n:
			r.Fuse(m.Group)
		case m == nil && (ir.Is[ir.Input](n) || p.live[n.ID]):
			r.Copy(n)
		}
	})
	return r.Finish()
}
