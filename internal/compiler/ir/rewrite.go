package ir

import (
	"context"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// Rewriter makes a new graph from an old one. A pass walks the old nodes in order, and copies or replaces each.
type Rewriter struct {
	from, to *Graph
	moved    map[Value]Value
}

// NewRewriter starts an empty graph with the named dimensions of from.
func NewRewriter(from *Graph) *Rewriter {
	to := &Graph{dims: from.dims.detached(), ports: maps.Clone(from.ports), state: from.state.clone()}
	to.rigid = from.rigid || len(from.derivations) > 0 || slices.ContainsFunc(from.dims, func(s symbol) bool { return s.of.Node != nil })
	return &Rewriter{from, to, make(map[Value]Value, len(from.nodes))}
}

// Stopped reports whether the new graph has failed, as it does once ctx ends. Finish then returns the error.
func (r *Rewriter) Stopped(ctx context.Context) bool {
	r.to.Fail(nil, ctx.Err())
	return r.to.err != nil
}

// Walk visits the old nodes in order, until the rewriter has stopped.
func (r *Rewriter) Walk(ctx context.Context, visit func(*Node)) {
	for i := 0; i < len(r.from.nodes) && !r.Stopped(ctx); i++ {
		visit(r.from.nodes[i])
	}
}

// Moved returns the new values that stand for old ones.
func (r *Rewriter) Moved(old ...Value) []Value {
	values := make([]Value, len(old))
	for i, v := range old {
		values[i] = r.moved[v]
	}
	return values
}

// Add appends a node whose arguments are new values. Its results stand for the old values in replaces.
func (r *Rewriter) Add(node Node, replaces ...Value) *Node {
	n := r.to.Add(node)
	for i, old := range replaces {
		r.moved[old] = n.Result(i)
	}
	return n
}

// Replace makes a new value stand for an old one.
func (r *Rewriter) Replace(old, with Value) { r.moved[old] = with }

// Copy carries an old node over.
func (r *Rewriter) Copy(old *Node) *Node { return r.copyAs(old, *old, true) }

// CopyWith carries an old node over with another operation, on new values, that yields the same.
func (r *Rewriter) CopyWith(old *Node, op Op, args ...Value) {
	node := *old
	node.Op, node.Args = op, args
	if old.Fusion != nil {
		node.Fusion = &Fusion{old.Fusion.Pattern, old.Fusion.Body, r.Moved(old.Fusion.Args...)}
	}
	n := r.to.Add(node)
	for i := range old.Shapes {
		r.moved[old.Result(i)] = n.Result(i)
	}
}

// copyAs is Copy with changes. alike says that the operation and the named dimensions are as they were, so that the
// results keep their shapes if the arguments have.
func (r *Rewriter) copyAs(old *Node, node Node, alike bool) *Node {
	node.Args = r.Moved(old.Args...)
	if old.Fusion != nil {
		node.Fusion = &Fusion{old.Fusion.Pattern, old.Fusion.Body, r.Moved(old.Fusion.Args...)}
	}
	var known []executor.Shape
	if alike && slices.EqualFunc(node.Args, old.Args, func(v, was Value) bool { return r.to.check(v) == nil && v.Shape().Equal(was.Shape()) }) {
		known = old.Shapes
	}
	n := r.to.addShaped(node, known)
	for i := range old.Shapes {
		r.moved[old.Result(i)] = n.Result(i)
	}
	return n
}

// Finish carries the outputs over and returns the new graph.
func (r *Rewriter) Finish() (*Graph, error) {
	for _, out := range r.from.outputs {
		r.to.AddOutput(out.Name, r.moved[out.Value])
	}
	return r.to, r.to.Err()
}
