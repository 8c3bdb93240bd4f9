package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// movable reports whether a chain may do a node's moving. What is constant is better moved once, ahead of the runs.
func (p *pass) movable(n *ir.Node) bool {
	return n.Varies && p.free(n) && ir.Moves(n) && !showsCache(n)
}

// showsCache reports whether a node only shows a cache in another way, which attention may yet read in place.
func showsCache(n *ir.Node) bool {
	for ir.Is[ir.Strided](n) || ir.Is[ir.Reshape](n) {
		n = n.Args[0].Node
	}
	return n.Traits().Overwrites
}

// costless reports whether a node's result is its argument's memory, or a part of that.
func costless(n *ir.Node) bool {
	_, part := n.PartOfArgument()
	return part || ir.Is[ir.Reshape](n)
}

// turns reports whether a node may take neighbouring elements far apart. Only a kernel with no reduction copes with that.
func turns(n *ir.Node) bool {
	op, ok := n.Op.(ir.Transpose)
	return ok && op.Perm[len(op.Perm)-1] != len(op.Perm)-1 || ir.Is[ir.DepthToSpace](n)
}

// trim leaves out the costless members that come before all the others, and counts only the parts that cost.
func (c *cluster) trim() {
	slices.SortFunc(c.members, byPlace)
	var kept []*ir.Node
	for _, n := range c.members {
		if costless(n) {
			c.parts--
		}
		if !costless(n) || slices.Contains(kept, n.Args[0].Node) {
			kept = append(kept, n)
		}
	}
	c.members = kept
}

// borrow returns nodes that only show a cluster its arguments in another way, and that it can see through though others
// read them too. They stay in the graph, where they cost nothing once all their readers have done the same.
func (g grower) borrow(c *cluster, m *match) (borrowed []*ir.Node) {
	for _, member := range m.Members {
		for _, arg := range member.Args {
			var path []*ir.Node
			for n := arg.Node; !m.has(n) && !slices.Contains(borrowed, n) && g.lends(n) && alike(n, c.last); n = n.Args[0].Node {
				path = append(path, n)
			}
			for len(path) > 0 && costless(path[len(path)-1]) {
				path = path[:len(path)-1]
			}
			if path = slices.Concat(borrowed, path); len(path) > len(borrowed) {
				if g.trials.Try(inOrder(path, m.Members), m.Results) != nil {
					borrowed = path
				}
			}
		}
	}
	return borrowed
}

// lends reports whether a node is a view of an argument that is in memory, and keeps neighbours together.
func (g grower) lends(n *ir.Node) bool {
	c := g.of[n.ID]
	alone := c == nil && g.free(n) || c != nil && (c.last == n && c.parts == 1 || costless(n) && g.of[n.Args[0].Node.ID] != c)
	return alone && (ir.Is[ir.Strided](n) || ir.Is[ir.Reshape](n)) && n.Varies && ir.Moves(n) && !turns(n) && !showsCache(n)
}

func inOrder(a, b []*ir.Node) []*ir.Node {
	all := slices.Concat(a, b)
	slices.SortFunc(all, byPlace)
	return all
}

// try reports whether two clusters can run as one, and how many elements of the second's last node that would compute.
func (g grower) try(a, b *cluster) (computed int, ok bool) {
	members := inOrder(a.members, b.members)
	if (a.reduces() || b.reduces()) && slices.ContainsFunc(members, turns) {
		return 0, false
	}
	if counts := g.trials.Try(members, g.needed(members)); counts != nil {
		return counts[slices.Index(members, b.last)], true
	}
	return 0, false
}

// fit reports whether two siblings can run as one.
func (g grower) fit(a, b *cluster) bool {
	if !a.moves && !b.moves {
		return true
	}
	_, ok := g.try(a, b)
	return ok
}

// acceptsMoved is [grower.accepts] where either side moves elements.
func (g grower) acceptsMoved(c, part *cluster, stored bool) bool {
	n := part.last
	switch {
	case c.reduces() && part.reduces() && (c.norm || part.norm || !c.reducesLike(part)):
		return false
	case part.reduce != nil && !keeps(n) && c.last.Shapes[0].Len() != n.Shapes[0].Len():
		return false
	case g.offers == nil && part.streams() > 1 && g.turnsLater(c, n):
		return false // The host gathers a turned operand element by element, which is better done once.
	case stored && slices.ContainsFunc(g.usesOf(n.Result(0)).readers, func(r *ir.Node) bool { return g.storesAgain(c, r) }):
		return false
	}
	computed, ok := g.try(c, part)
	once := computed <= n.Shapes[0].Len() || n == part.reduce || g.perRow[n.ID] && (c.reduce != nil || !stored)
	return ok && (once || !stored && !slices.ContainsFunc(part.members, costly))
}

// streams counts the values as long as its own that a part reads.
func (c *cluster) streams() (count int) {
	for _, n := range c.members {
		for _, arg := range n.Args {
			if arg.Shape().Len() == c.last.Shapes[0].Len() && !slices.Contains(c.members, arg.Node) {
				count++
			}
		}
	}
	return count
}

// turnsLater reports whether a member of a cluster turns what it makes of a node's result.
func (g grower) turnsLater(c *cluster, n *ir.Node) bool {
	follow := []*ir.Node{n}
	for _, member := range inOrder(c.members, nil) {
		if slices.ContainsFunc(member.Args, func(v ir.Value) bool { return slices.Contains(follow, v.Node) }) {
			follow = append(follow, member)
		}
	}
	return slices.ContainsFunc(follow[1:], turns)
}

// storesAgain reports whether a cluster would store a copy of the memory that a reader shares with its argument.
func (g grower) storesAgain(c *cluster, reader *ir.Node) bool {
	return g.of[reader.ID] == c && costless(reader) && slices.Contains(g.needed(c.members), reader.Result(0))
}

// normBesideMovement reports whether a node is a layer norm that an accelerator had better generate than take from its
// library, since it can then do the moving before or after it, or add a residual that has other dimensions. The generated
// reductions for any size are too slow for that.
func (p *pass) normBesideMovement(n *ir.Node) bool {
	op, ok := n.Op.(ir.LayerNorm)
	if !ok || p.offers == nil || p.hasty || p.disabled[reduction] != "" || op.Statistics || op.Residual || !n.Varies || !p.free(n) || n.Shapes[0].Len() == 0 {
		return false
	}
	feeds := func(v ir.Value) bool { return p.movesRows(v.Storage().Node) && p.next(v.Storage()) != nil }
	if sum := n.Args[0].Storage().Node; is(sum, expr.Add) && p.free(sum) {
		return p.onlyMoved(n) || sum != n.Args[0].Node || slices.ContainsFunc(sum.Args, feeds)
	}
	return p.onlyMoved(n) || feeds(n.Args[0])
}

func (p *pass) movesRows(n *ir.Node) bool { return p.movable(n) && !ir.Is[ir.Reshape](n) && !turns(n) }

// onlyMoved reports whether a node's result is needed only to have its rows moved.
func (p *pass) onlyMoved(n *ir.Node) bool {
	u := p.usesOf(n.Result(0))
	return u.output == "" && !slices.ContainsFunc(u.readers, func(r *ir.Node) bool {
		return !p.movesRows(r) && (!ir.Is[ir.Reshape](r) || !p.onlyMoved(r))
	})
}
