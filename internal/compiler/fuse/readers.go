package fuse

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// uses says who needs a value.
type uses struct {
	// readers is in the graph's order, with an entry for each read.
	readers []*ir.Node
	// output is a name under which the value is an output, or empty.
	output string
}

// survey finds the uses of each value by live nodes. Like each later sweep, it skips the rest once ctx ends.
func (p *pass) survey(ctx context.Context) {
	// Most nodes have one result with one reader, for which these have room.
	results, readers := make([]uses, len(p.nodes)), make([]*ir.Node, len(p.nodes))
	for id, n := range p.graph.Nodes() {
		results[id].readers = readers[id : id : id+1]
		p.nodes[id].uses = append(results[id:id+1:id+1], make([]uses, len(n.Shapes)-1)...)
		if !p.live[n.ID] || ctx.Err() != nil {
			continue
		}
		if n.Fusion != nil {
			p.nodes[n.ID].owner = n.Fusion.Pattern
		}
		for _, arg := range n.Reads() {
			u := p.usesOf(arg)
			u.readers = append(u.readers, n)
		}
	}
	for _, out := range p.graph.Outputs() {
		p.usesOf(out.Value).output = out.Name
	}
}

func (p *pass) usesOf(v ir.Value) *uses { return &p.nodes[v.Node.ID].uses[v.Index] }

func (p *pass) free(n *ir.Node) bool { return p.nodes[n.ID].owner == "" }

// doneAt returns where a node's work is done, as far as the groups chosen until now say.
func (p *pass) doneAt(n *ir.Node) int {
	if m := p.nodes[n.ID].fused; m != nil {
		return m.at.ID
	}
	return n.ID
}

// earliest returns the place by which a node's arguments must be ready.
func (p *pass) earliest(n *ir.Node) int { return min(n.ID, p.doneAt(n)) }

// readBefore reports whether a node outside a group needs v before the place of another.
func (p *pass) readBefore(v ir.Value, at *ir.Node, m *match) bool {
	return slices.ContainsFunc(p.usesOf(v).readers, func(r *ir.Node) bool { return !m.has(r) && p.earliest(r) < at.ID })
}

// alike reports whether two nodes run on one device, and either both in each run or both only once.
func alike(a, b *ir.Node) bool { return a.Device == b.Device && a.Varies == b.Varies }

// next returns the one node that reads v, if that can be fused with v's own and nothing else needs v.
func (p *pass) next(v ir.Value) *ir.Node {
	if u := p.usesOf(v); u.output == "" && len(u.readers) == 1 && p.free(u.readers[0]) && alike(u.readers[0], v.Node) {
		return u.readers[0]
	}
	return nil
}

// private reports whether v's node can be fused into its reader.
func (p *pass) private(v ir.Value) bool { return p.free(v.Node) && p.next(v) != nil }

// beside returns the argument of a binary node that is not v.
func beside(n *ir.Node, v ir.Value) ir.Value {
	if n.Args[0] == v {
		return n.Args[1]
	}
	return n.Args[0]
}
