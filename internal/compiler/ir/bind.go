package ir

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Bind returns a copy of the graph in which the named dimensions have the given sizes.
func (g *Graph) Bind(ctx context.Context, sizes map[string]int) (*Graph, error) {
	b := binder{Rewriter: NewRewriter(g)}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		switch i, size := g.dims.find(name), sizes[name]; {
		case i < 0:
			return nil, errs.Invalid("the graph has no dimension named %q", name)
		case size < 0:
			return nil, errs.Invalid("dimension %q cannot have the negative size %d", name, size)
		case size != g.dims[i].size:
			if err := g.CheckResizable(name); err != nil {
				return nil, err
			}
			b.to.dims[i].size, b.resized = size, true
		}
	}
	for _, d := range g.derivations {
		b.copyUpTo(ctx, d.first)
		b.deriveAgain(ctx, d)
	}
	b.copyUpTo(ctx, len(g.nodes))
	b.to.rigid = true
	return b.Finish()
}

// CheckResizable fails if one of the graph's named dimensions can have no size but its present one.
func (g *Graph) CheckResizable(name string) error {
	size, _ := g.DeclaredSize(name)
	switch {
	case g.Fused():
		// Whether a pattern matches depends on shapes.
		return errs.Invalid("the graph was fused with %q at %d: to change that, use the unfused graph", name, size)
	case g.rigid:
		return errs.Invalid("the gradients were taken with %q at %d, or DimOf was: to change that, use the graph as it was built, "+
			"and take no gradients inside a branch or a loop", name, size)
	case slices.ContainsFunc(g.dims, func(s symbol) bool { return s.of.Node != nil && !g.Holds(s.of) }):
		return errs.Unsupported("DimOf cannot follow a value inside a branch or a loop: use it on one outside")
	}
	return nil
}

// binder carries a graph's nodes and symbols over in the order in which they were made.
type binder struct {
	*Rewriter
	resized bool
	// nodes and symbols count those that are done.
	nodes, symbols int
	// stale holds the nodes whose shapes have changed since their builder read them.
	stale []*Node
}

func (b *binder) copyUpTo(ctx context.Context, end int) {
	for ; b.nodes < end && !b.Stopped(ctx); b.nodes++ {
		old := *b.from.nodes[b.nodes]
		if b.resized {
			old = old.asDeclared()
		}
		b.evaluateSymbols()
		b.to.Fail(b.from.nodes[b.nodes], b.checkNumbers(&old))
		n := b.copyAs(b.from.nodes[b.nodes], old, !b.resized)
		n.declared, n.reading = nil, nil
		if old.reading != nil && old.reading.after.Load() > 0 && n.Shapes != nil && !slices.Equal(n.Shapes[0].Dims, old.Shapes[0].Dims) {
			b.stale = append(b.stale, b.from.nodes[b.nodes])
		}
	}
}

func (b *binder) evaluateSymbols() {
	for ; b.resized && b.symbols < len(b.from.dims) && b.from.dims[b.symbols].after <= b.nodes; b.symbols++ {
		s := b.to.dims[b.symbols]
		s.of = b.moved(b.from.dims[b.symbols].of)
		size, err := b.to.dims.evaluate(s)
		b.to.Fail(nil, err)
		b.to.dims[b.symbols].size = size
	}
}

// deriveAgain takes gradients afresh, since their nodes suit only the sizes that they were made for.
func (b *binder) deriveAgain(ctx context.Context, d derivation) {
	for i, v := range b.to.Gradients(ctx, b.moved(d.loss), b.Moved(d.sources...)) {
		if b.Replace(d.results[i], v); v.Node != nil {
			v.Node.Name, v.Node.Device = d.results[i].Node.Name, d.results[i].Node.Device
		}
	}
	b.nodes = d.end
}

// reading records when a graph's builder first read a node's shape as numbers.
type reading struct {
	graph *Graph
	// after counts the nodes that the graph had then, or is 0.
	after atomic.Int64
}

// Watch makes a node heed [Node.NoteReading], if its shape may change.
func (g *Graph) Watch(n *Node) {
	if len(g.dims) > 0 && g.err == nil {
		n.reading = &reading{graph: g}
	}
}

// NoteReading says that the node's sizes may from now on be written into other nodes. Any goroutine may call it.
func (n *Node) NoteReading() {
	if r := n.reading; r != nil {
		r.after.CompareAndSwap(0, int64(len(r.graph.nodes)))
	}
}

// checkNumbers fails if a node has a number for a size, which was read from a shape that has changed since.
func (b *binder) checkNumbers(n *Node) error {
	op, ok := n.Op.(sized)
	if !ok || len(b.stale) == 0 {
		return nil
	}
	var err error
	for _, read := range b.stale {
		if int64(n.ID) < read.reading.after.Load() {
			continue
		}
		was, is := read.Shapes[0], b.moved(read.Result(0)).Shape()
		op.withSizes(func(sizes []int) []int {
			for i, size := range sizes {
				// A 1 is so common that only one in the place of the changed axis, in a shape, tells anything.
				telling := size > 1 || size == 1 && Is[Reshape](n) && i < was.Rank() && was.Dims[i] == 1 && is.Dims[i] != 1
				if telling && onlyFromChanged(size, was.Dims, is.Dims) {
					err = errs.Invalid("its size %d seems to come from the Shape of %v, which was %v and is now %v: "+
						"use DimOf, or if the number is meant, declare the dimension with another size", size, read, was, is)
				}
			}
			return sizes
		})
	}
	return err
}

// onlyFromChanged reports whether a number is the product of some adjacent axes, and all such products have changed.
func onlyFromChanged(number int, was, is []int) (found bool) {
	for first := range was {
		before, after := 1, 1
		for i := first; i < len(was); i++ {
			if before, after = before*was[i], after*is[i]; before == number && after == number {
				return false
			}
			found = found || before == number
		}
	}
	return found
}

// Clone returns a copy that can be bound as the graph can, whatever its builder goes on to do.
func (g *Graph) Clone(ctx context.Context) (*Graph, error) {
	r := NewRewriter(g)
	r.Walk(ctx, func(old *Node) {
		if n := r.Copy(old); old.reading != nil {
			n.reading = &reading{graph: r.to}
			n.reading.after.Store(old.reading.after.Load())
		}
	})
	for i, s := range g.dims {
		r.to.dims[i].of = cmp.Or(r.moved(s.of), s.of)
	}
	for _, d := range g.derivations {
		r.to.derivations = append(r.to.derivations, derivation{d.first, d.end, r.moved(d.loss), r.Moved(d.sources...), r.Moved(d.results...)})
	}
	r.to.rigid = g.rigid
	return r.Finish()
}
