package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Layout says which NCHW convolutions run in NHWC, together with the nodes that follow them.
type Layout uint8

// The choices.
const (
	KeepLayout Layout = iota
	// ChannelsLastIfFaster changes each region that then needs fewer transposes than a library would make by itself,
	// which is one before and one after each convolution.
	ChannelsLastIfFaster
	ChannelsLast
)

// relayout wraps each chosen node in transposes. Those between two such nodes cancel in [simplify].
func (o Options) relayout(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if o.Layout == KeepLayout {
		return g, nil
	}
	r := findRegions(g)
	gains := r.gains(g)
	chosen := func(n *ir.Node) bool {
		region := r.find(n.ID)
		return r.relayouts[n.ID] != nil && r.convolutions[region] > 0 && (o.Layout == ChannelsLast || gains[region] > 0)
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) { b.relayout(r.relayouts[n.ID]) })
}

func (b *builder) relayout(t *ir.Relayout) {
	args := b.Moved(b.old.Args...)
	for i, arg := range args {
		shape := arg.Shape()
		if !t.Moves(shape) {
			continue
		}
		if shape.Rank() < t.Rank {
			arg = b.value("/padded", ir.Reshape{Dims: padded(shape.Dims, t.Rank)}, arg)
		}
		args[i] = b.value("/nhwc", ir.Transpose{Perm: t.ToLast()}, arg)
	}
	n := b.node("", t.Op, args...)
	for i, shape := range n.Shapes {
		result := n.Result(i)
		if shape.Rank() == t.Rank {
			result = b.value("/nchw", ir.Transpose{Perm: t.ToSecond()}, result)
		}
		b.Replace(b.old.Result(i), result)
	}
}

// regions are the sets of nodes that could hand each other images with the channels last. Its lists are by node.
type regions struct {
	// relayouts is nil for a node that is in no region.
	relayouts []*ir.Relayout
	parent    []int
	// convolutions is counted at the node that stands for a region.
	convolutions []int
}

// findRegions starts at convolutions, at broadcasts, which can write either layout, and at the readers of images that
// have just had their channels last. It follows their readers.
func findRegions(g *ir.Graph) *regions {
	count := len(g.Nodes())
	r := &regions{make([]*ir.Relayout, count), make([]int, count), make([]int, count)}
	for _, n := range g.Nodes() {
		r.parent[n.ID] = n.ID
		t := n.ChannelsLast()
		if t == nil || !n.Varies {
			continue
		}
		if t.Convolves {
			r.convolutions[n.ID] = 1
		}
		joined := t.Convolves || t.Spreads && free(n.Args[0], t)
		for i, arg := range n.Args {
			if r.carries(t, i, arg) {
				r.join(arg.Node.ID, n.ID)
				joined = true
			}
			joined = joined || arg.Varies() && (transposes(arg.Node, t.ToSecond()) || fromTokens(arg.Node))
		}
		if joined {
			r.relayouts[n.ID] = t
		}
	}
	return r
}

// carries reports whether a reader's i'th argument is an image that a region has made.
func (r *regions) carries(reader *ir.Relayout, i int, arg ir.Value) bool {
	maker := r.relayouts[arg.Node.ID]
	return reader != nil && !reader.IsFilter(i) && maker != nil && !maker.MakesFilter &&
		maker.Rank == reader.Rank && arg.Shape().Rank() == reader.Rank
}

func transposes(n *ir.Node, perm []int) bool {
	op, ok := n.Op.(ir.Transpose)
	return ok && slices.Equal(op.Perm, perm)
}

// A transformer's tokens are the pixels of images, flattened and with their channels last.
var swapTokens = []int{0, 2, 1}

// fromTokens reports whether a node makes images of tokens.
func fromTokens(n *ir.Node) bool { return regroupsPixels(n) && transposes(n.Args[0].Node, swapTokens) }

// toTokens reports whether a node flattens images only to make tokens of them.
func toTokens(n *ir.Node, readers []*ir.Node) bool {
	return regroupsPixels(n) && !slices.ContainsFunc(readers, func(r *ir.Node) bool { return r == nil || !transposes(r, swapTokens) })
}

func regroupsPixels(n *ir.Node) bool {
	if !ir.Is[ir.Reshape](n) {
		return false
	}
	from, to := n.Args[0].Shape().Dims, n.Shapes[0].Dims
	return min(len(from), len(to)) > 2 && slices.Equal(from[:2], to[:2])
}

// free reports whether changing a value's layout adds no work to a run.
func free(v ir.Value, t *ir.Relayout) bool {
	return !v.Varies() || ir.Is[ir.Transpose](v.Node) || fromTokens(v.Node) || keepsOrder(padded(v.Shape().Dims, t.Rank), t.ToLast())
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
		if !free(v, r.relayouts[at.ID]) {
			crossings[crossing{r.find(at.ID), v}] = true
		}
	}
	leave := func(v ir.Value) {
		if t := r.relayouts[v.Node.ID]; t != nil && !t.MakesFilter && v.Shape().Rank() == t.Rank {
			cross(v.Node, v)
		}
	}
	readers := g.Readers()
	for _, n := range g.Nodes() {
		t := r.relayouts[n.ID]
		for i, arg := range n.Args {
			if maker := r.relayouts[arg.Node.ID]; r.carries(t, i, arg) || maker != nil && (transposes(n, maker.ToLast()) || toTokens(n, readers[n.ID])) {
				continue
			}
			leave(arg)
			if t != nil && !t.IsFilter(i) && t.Moves(arg.Shape()) {
				cross(n, arg)
			}
		}
	}
	for _, out := range g.Outputs() {
		leave(out.Value)
	}
	gains := make([]int, len(r.relayouts))
	for region, count := range r.convolutions {
		gains[region] = 2 * count
	}
	for c := range crossings {
		gains[c.region]--
	}
	return gains
}
