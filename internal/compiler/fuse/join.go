package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Join is a fused convolution with the neighbours that run in its kernel, as in joined.Problem. The others are nil.
type Join struct{ Shortcut, Main, Next, Pool, Interleave *ir.Node }

// Nodes lists those that it has.
func (j Join) Nodes() []*ir.Node {
	return slices.DeleteFunc([]*ir.Node{j.Shortcut, j.Main, j.Next, j.Pool, j.Interleave}, func(n *ir.Node) bool { return n == nil })
}

// Joins gives each fused convolution the most neighbours that a kernel is offered for. One that is not fused gets none,
// so the switches of its pattern keep it apart too. What a pass made of a convolution of doubled pixels always gets its
// interleaving.
func Joins(g *ir.Graph, offered func(Join) bool) (joins []Join) {
	readers, taken := g.Readers(), map[*ir.Node]bool{}
	free := func(n *ir.Node) bool { return n != nil && ir.Is[ir.Conv](n) && n.Varies && !taken[n] }
	plain := func(n *ir.Node) bool { return free(n) && n.Arg("Residual").Node == nil }
	for _, n := range g.LiveNodes() {
		if op, _ := n.Op.(ir.DepthToSpace); op.Staggered && free(n.Args[0].Node) && len(readers[n.Args[0].Node.ID]) == 1 {
			if j := (Join{Main: n.Args[0].Node, Interleave: n}); offered(j) {
				joins, taken[j.Main] = append(joins, j), true
			}
		}
		if n.Fusion == nil || !free(n) {
			continue
		}
		var shortcut, next, pool *ir.Node
		if source := n.Arg("Residual").Node; plain(source) && len(readers[source.ID]) == 1 {
			shortcut = source
		}
		for _, reader := range readers[n.ID] {
			// The reader moves up to n, so its other operands must be there already.
			if next == nil && plain(reader) && !slices.ContainsFunc(reader.Args[1:], ir.Value.Varies) {
				next = reader
			}
			if reader != nil && ir.Is[ir.Pool](reader) && len(readers[n.ID]) == 1 {
				pool = reader
			}
		}
		ways := []Join{{Shortcut: shortcut, Main: n, Next: next}, {Shortcut: shortcut, Main: n}, {Main: n, Next: next}, {Main: n, Pool: pool}}
		if i := slices.IndexFunc(ways, func(j Join) bool { return len(j.Nodes()) > 1 && offered(j) }); i >= 0 {
			joins = append(joins, ways[i])
			for _, member := range ways[i].Nodes() {
				taken[member] = true
			}
		}
	}
	return joins
}
