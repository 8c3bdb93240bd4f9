package passes

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Layout says which NCHW convolutions run in NHWC, together with the nodes that follow them.
type Layout uint8

// The choices.
const (
	KeepLayout Layout = iota
	// ChannelsLastIfFaster turns each region that then needs fewer transposes than a library would make by itself,
	// which is one before and one after each convolution.
	ChannelsLastIfFaster
	ChannelsLast
)

// apply wraps each chosen node in transposes. Those between two such nodes cancel in [simplify].
func (l Layout) apply(g *ir.Graph) (*ir.Graph, error) {
	if l == KeepLayout {
		return g, nil
	}
	r := findRegions(g)
	gains := r.gains(g)
	chosen := func(n *ir.Node) bool {
		region := r.find(n.ID)
		return r.turns[n.ID] != nil && r.convolutions[region] > 0 && (l == ChannelsLast || gains[region] > 0)
	}
	if !slices.ContainsFunc(g.Nodes(), chosen) {
		return g, nil
	}
	return walk(g, func(b *builder, n *ir.Node) {
		if chosen(n) {
			b.turn(r.turns[n.ID])
		} else {
			b.Copy(n)
		}
	}).Finish()
}

func (b *builder) turn(t *turn) {
	args := b.Moved(b.old.Args...)
	for i, arg := range args {
		shape := arg.Shape()
		if !t.moves(shape) {
			continue
		}
		if shape.Rank() < t.rank {
			arg = b.value("/padded", ir.Reshape{Dims: padded(shape.Dims, t.rank)}, arg)
		}
		args[i] = b.value("/nhwc", ir.Transpose{Perm: toLast(t.rank)}, arg)
	}
	n := b.node("", t.op, args...)
	for i, shape := range n.Shapes {
		result := n.Result(i)
		if shape.Rank() == t.rank {
			result = b.value("/nchw", ir.Transpose{Perm: toSecond(t.rank)}, result)
		}
		b.Replace(b.old.Result(i), result)
	}
}

// regions are the sets of nodes that could hand each other images with the channels last. Its lists are by node.
type regions struct {
	varies []bool
	// turns is nil for a node that is in no region.
	turns  []*turn
	parent []int
	// convolutions is counted at the node that stands for a region.
	convolutions []int
}

// findRegions starts at convolutions, and at broadcasts, which can write either layout, and follows their readers.
func findRegions(g *ir.Graph) *regions {
	count := len(g.Nodes())
	r := &regions{varying(g), make([]*turn, count), make([]int, count), make([]int, count)}
	for _, n := range g.Nodes() {
		r.parent[n.ID] = n.ID
		t := turnOf(n)
		if t == nil || !r.varies[n.ID] {
			continue
		}
		if t.convolves {
			r.convolutions[n.ID] = 1
		}
		joined := t.convolves || t.spreads && r.free(n.Args[0], t.rank)
		for i, arg := range n.Args {
			if r.carries(t, i, arg) {
				r.join(arg.Node.ID, n.ID)
				joined = true
			}
		}
		if joined {
			r.turns[n.ID] = t
		}
	}
	return r
}

// carries reports whether a reader's i'th argument is an image that a region has made.
func (r *regions) carries(reader *turn, i int, arg ir.Value) bool {
	maker := r.turns[arg.Node.ID]
	return reader != nil && !reader.isFilter(i) && maker != nil && !maker.makesFilter &&
		maker.rank == reader.rank && arg.Shape().Rank() == reader.rank
}

// free reports whether changing a value's layout adds no work to a run.
func (r *regions) free(v ir.Value, rank int) bool {
	return !r.varies[v.Node.ID] || is[ir.Transpose](v.Node) || keepsOrder(padded(v.Shape().Dims, rank), toLast(rank))
}

func (r *regions) find(id int) int {
	for r.parent[id] != id {
		r.parent[id] = r.parent[r.parent[id]]
		id = r.parent[id]
	}
	return id
}

func (r *regions) join(a, b int) {
	if a, b = r.find(a), r.find(b); a != b {
		a, b = min(a, b), max(a, b)
		r.parent[b] = a
		r.convolutions[a] += r.convolutions[b]
	}
}

// gains returns how many transposes of images each region saves. Filters need theirs either way.
func (r *regions) gains(g *ir.Graph) []int {
	type crossing struct {
		region int
		value  ir.Value
	}
	crossings := map[crossing]bool{}
	cross := func(at *ir.Node, v ir.Value) {
		if !r.free(v, r.turns[at.ID].rank) {
			crossings[crossing{r.find(at.ID), v}] = true
		}
	}
	leave := func(v ir.Value) {
		if t := r.turns[v.Node.ID]; t != nil && !t.makesFilter && v.Shape().Rank() == t.rank {
			cross(v.Node, v)
		}
	}
	for _, n := range g.Nodes() {
		t := r.turns[n.ID]
		for i, arg := range n.Args {
			if r.carries(t, i, arg) {
				continue
			}
			leave(arg)
			if t != nil && !t.isFilter(i) && t.moves(arg.Shape()) {
				cross(n, arg)
			}
		}
	}
	for _, out := range g.Outputs() {
		leave(out.Value)
	}
	gains := make([]int, len(r.turns))
	for region, count := range r.convolutions {
		gains[region] = 2 * count
	}
	for c := range crossings {
		gains[c.region]--
	}
	return gains
}
