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
	// firsts, unless it is nil, has what stands for the first result of each old node. others has the rest.
	firsts []Value
	others map[Value]Value
}

// NewRewriter starts an empty graph with the named dimensions of from.
func NewRewriter(from *Graph) *Rewriter {
	to := &Graph{dims: from.dims.detached(), ports: maps.Clone(from.ports), state: from.state.clone()}
	to.rigid = from.rigid || len(from.derivations) > 0 || slices.ContainsFunc(from.dims, func(s symbol) bool { return s.of.Node != nil })
	to.reserve(len(from.nodes))
	return &Rewriter{from: from, to: to, firsts: make([]Value, len(from.nodes))}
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
	values := r.to.newValues(len(old))
	for i, v := range old {
		values[i] = r.moved(v)
	}
	return values
}

// Add appends a node whose arguments are new values. Its results stand for the old values in replaces.
func (r *Rewriter) Add(node Node, replaces ...Value) *Node {
	n := r.to.Add(node)
	for i, old := range replaces {
		r.Replace(old, n.Result(i))
	}
	return n
}

// AddLike appends a node whose results are known to have the shapes of an old one's.
func (r *Rewriter) AddLike(old *Node, node Node) *Node { return r.to.addShaped(node, old.Shapes) }

// Replace makes a new value stand for an old one.
func (r *Rewriter) Replace(old, with Value) {
	switch {
	case r.lists(old):
		r.firsts[old.Node.ID] = with
	case r.others == nil:
		r.others = map[Value]Value{old: with}
	default:
		r.others[old] = with
	}
}

func (r *Rewriter) lists(old Value) bool {
	return r.firsts != nil && old.Index == 0 && r.from.Holds(old) && old.Node.ID < len(r.firsts)
}

// moved returns the zero Value if nothing stands for an old one.
func (r *Rewriter) moved(old Value) Value {
	if r.lists(old) {
		return r.firsts[old.Node.ID]
	}
	return r.others[old]
}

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
		r.Replace(old.Result(i), n.Result(i))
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
		r.Replace(old.Result(i), n.Result(i))
	}
	return n
}

// Finish carries the outputs over and returns the new graph.
func (r *Rewriter) Finish() (*Graph, error) {
	for _, out := range r.from.outputs {
		r.to.AddOutput(out.Name, r.moved(out.Value))
	}
	return r.to, r.to.Err()
}
