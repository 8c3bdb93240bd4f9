package fuse

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// MaxChainReads bounds the arguments of a chain's members, in all, so that its kernel fits in a GPU's registers.
const MaxChainReads = 48

// cluster is a chain or a reduction that is growing backwards from its last node.
type cluster struct {
	members []*ir.Node
	// parts counts the nodes and the elementwise groups that it has taken, and reads their arguments.
	parts, reads int
	last         *ir.Node
	// limit is the earliest place at which a result is read.
	limit int
	// dims is the index space, and reduce is one of the reductions over it, or nil.
	dims   []int
	reduce *ir.Node
	// moves says that a member moves elements or is a norm, so that only a trial can tell what else may join.
	moves, norm bool
}

// grower shares out the nodes that compute or move single elements among clusters, in one walk from the graph's end.
type grower struct {
	*pass
	// of is, by node, its cluster.
	of []*cluster
	// perRow marks the reductions that keep their axes, and the work that follows them at the same size.
	perRow []bool
	trials *ir.Trials
}

func (p *pass) growChains(ctx context.Context) {
	nodes := p.graph.Nodes()
	g := grower{p, make([]*cluster, len(nodes)), make([]bool, len(nodes)), new(ir.Trials)}
	for _, n := range nodes {
		op, _ := n.Op.(ir.Reduce)
		g.perRow[n.ID] = op.KeepDims || ir.Chainable(n) && slices.ContainsFunc(n.Args, func(v ir.Value) bool {
			return g.perRow[v.Node.ID] && v.Shape().Len() == n.Shapes[0].Len()
		})
	}
	for _, n := range slices.Backward(nodes) {
		if part := g.partAt(n); part != nil && ctx.Err() == nil {
			g.place(part)
		}
		// Work that is free alone would gain nothing from ending a chain.
		if c := g.of[n.ID]; c != nil && c.last == n && costless(n) {
			g.of[n.ID] = nil
		}
	}
	for _, n := range nodes {
		if c := g.of[n.ID]; c != nil && c.last == n && ctx.Err() == nil {
			c.trim()
			m := g.finish(c)
			if borrowed := g.borrow(c, m); c.parts > 1 || borrowed != nil {
				p.claim(m, "")
				m.Members = inOrder(borrowed, m.Members)
			}
		}
	}
}

// partAt returns a cluster of n alone, or of the elementwise group that ends at n. It is nil if no chain may have them.
func (g grower) partAt(n *ir.Node) *cluster {
	s := g.nodes[n.ID]
	// A sum of codes stays as it is, for the kernel of its convolution.
	if !g.running[n.ID] || s.owner != "" && (s.fused == nil || s.fused.at != n || s.owner == quantized) {
		return nil
	}
	c := &cluster{members: []*ir.Node{n}, parts: 1, last: n, limit: math.MaxInt, dims: n.Shapes[0].Dims}
	if s.fused != nil {
		c.members = slices.Clone(s.fused.Members)
	}
	if ir.Is[ir.Reduce](n) {
		x := n.Args[0].Shape()
		if c.dims, c.reduce = x.Dims, n; x.Len() <= n.Shapes[0].Len() || x.Len() == 0 {
			return nil
		}
	}
	if c.norm = g.normBesideMovement(n); s.fused == nil && (c.norm || g.movable(n)) {
		if c.moves = true; !costless(n) {
			c.reads = len(n.Args)
		}
		return c
	}
	for _, member := range c.members {
		if c.reads += len(member.Args); g.nodes[member.ID].barred || member != c.reduce && !ir.Chainable(member) {
			return nil
		}
	}
	return c
}

// placeOf returns where a node's work is done, at the earliest. A costless node may yet be trimmed from its cluster,
// and a cluster may turn out to be of a disabled pattern.
func (g grower) placeOf(n *ir.Node) int {
	if c := g.of[n.ID]; c != nil && !costless(n) && g.disabled[chain] == "" && g.disabled[reduction] == "" {
		return c.last.ID
	}
	return g.earliest(n)
}

// place adds a part to the cluster of its first reader if it can: only that cluster is done before any other needs it.
func (g grower) place(part *cluster) {
	for _, n := range part.members {
		g.of[n.ID] = part
	}
	u := g.usesOf(part.last.Result(0))
	if len(u.readers) == 0 {
		return
	}
	first := slices.MinFunc(u.readers, func(a, b *ir.Node) int { return g.placeOf(a) - g.placeOf(b) })
	part.limit = g.placeOf(first)
	c := g.of[first.ID]
	if c == nil {
		return
	}
	for _, r := range u.readers {
		if other := g.of[r.ID]; other != nil && other != c && c.canJoinSibling(other) && alike(c.last, other.last) && g.fit(other, c) {
			c = g.merge(other, c)
		}
	}
	stored, limit := u.output != "", math.MaxInt
	part.limit = math.MaxInt
	for _, r := range u.readers {
		if part.limit = min(part.limit, g.placeOf(r)); g.of[r.ID] != c {
			stored, limit = true, min(limit, g.placeOf(r))
		}
	}
	if limit > c.last.ID && g.accepts(c, part, stored) {
		part.limit = limit
		g.merge(c, part)
	}
}

// canJoinSibling reports whether c can wait for a later cluster that shares an argument, and run as one with it.
func (c *cluster) canJoinSibling(later *cluster) bool {
	return !c.reduces() && !later.reduces() && slices.Equal(c.dims, later.dims) &&
		c.last.ID < later.last.ID && later.last.ID < c.limit && c.reads+later.reads <= MaxChainReads
}

func (g grower) merge(into, from *cluster) *cluster {
	for _, n := range from.members {
		g.of[n.ID] = into
	}
	into.members, into.limit = append(into.members, from.members...), min(into.limit, from.limit)
	into.parts, into.reads = into.parts+from.parts, into.reads+from.reads
	into.moves, into.norm = into.moves || from.moves, into.norm || from.norm
	if from.reduce != nil {
		into.dims, into.reduce = from.dims, from.reduce
	}
	return into
}

// accepts reports whether a cluster can compute a part that it reads. stored says that others need the result too.
func (g grower) accepts(c, part *cluster, stored bool) bool {
	n := part.last
	if c.reads+part.reads > MaxChainReads || n.Device != c.last.Device || !ir.Is[ir.Broadcast](n) && !alike(n, c.last) {
		return false
	}
	dims := n.Shapes[0].Dims
	switch {
	case c.moves || part.moves:
		return g.acceptsMoved(c, part, stored)
	case part.reduce != nil && c.reduce == nil && keeps(n):
		return slices.Equal(c.dims, dims) || slices.Equal(c.dims, part.dims)
	case part.reduce != nil && c.reduce == nil:
		return slices.Equal(c.dims, dims) && slices.MinFunc(c.members, byPlace).ID > n.ID
	case part.reduce != nil:
		return c.reducesLike(part)
	case c.reduce != nil && !keeps(c.reduce) && g.readAfter(n, c):
		return false
	case slices.Equal(dims, c.dims), c.reduce != nil && keeps(c.reduce) && slices.Equal(dims, c.reduce.Shapes[0].Dims):
		return true
	}
	// A smaller value is computed again at each point that it is broadcast to.
	return !stored && (g.perRow[n.ID] || !slices.ContainsFunc(part.members, costly))
}

func costly(n *ir.Node) bool { return !n.Traits().Cheap && !ir.Moves(n) }

func (c *cluster) reduces() bool { return c.reduce != nil || c.norm }

func (c *cluster) reducesLike(other *cluster) bool {
	return keeps(c.reduce) && keeps(other.reduce) && slices.Equal(c.dims, other.dims) && slices.Equal(maskOf(c.reduce), maskOf(other.reduce))
}

func keeps(reduce *ir.Node) bool { return reduce.Op.(ir.Reduce).KeepDims }

// readAfter reports whether a member that follows the cluster's reduction reads n.
func (g grower) readAfter(n *ir.Node, c *cluster) bool {
	return slices.ContainsFunc(g.usesOf(n.Result(0)).readers, func(r *ir.Node) bool { return g.of[r.ID] == c && r.ID > c.reduce.ID })
}

// finish makes the group that yields each of a cluster's values that is needed outside it.
func (g grower) finish(c *cluster) *match {
	m := newMatch(c.members...)
	if m.Pattern, m.Results = chain, g.needed(m.Members); c.reduces() {
		m.Pattern = reduction
	}
	return m
}

// needed returns those results of some nodes that are outputs, or that other nodes read.
func (g grower) needed(members []*ir.Node) (results []ir.Value) {
	for _, n := range members {
		u := g.usesOf(n.Result(0))
		if u.output != "" || slices.ContainsFunc(u.readers, func(r *ir.Node) bool { return !slices.Contains(members, r) }) {
			results = append(results, n.Result(0))
		}
	}
	return results
}
