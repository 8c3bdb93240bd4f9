package ir

import "slices"

// Fusion records what a fused node stands for, so that it can be shown, and undone.
type Fusion struct {
	// Pattern is the key in reports, such as "cba".
	Pattern string
	// Body computes the same from the original nodes. Its outputs are the fused node's first results.
	// Any others are only for fused nodes to read.
	Body *Graph
	// Args feed Body's inputs. They need not be what the fused node itself reads.
	Args []Value
}

// Members returns the original nodes.
func (f *Fusion) Members() []*Node { return f.Body.nodes[len(f.Args):] }

// OnlyFused reports whether v is a fused node's result that its original nodes do not compute.
func (v Value) OnlyFused() bool {
	return v.Node.Fusion != nil && v.Index >= len(v.Node.Fusion.Body.outputs)
}

// Group is a set of nodes, and the one that is to replace them.
type Group struct {
	Pattern string
	// Members are in the graph's order.
	Members []*Node
	// Results are the members' values that the new node yields.
	Results []Value
	// Op reads Args. If it is nil, the members become a [Chain] or a [Reduction].
	Op   Op
	Args []Value
	// Prepare, if it is set, may add nodes that turn the new values of Args into what Op reads.
	Prepare func(add func(Op, ...Value) Value, args []Value) []Value
}

// Fuse adds the node that replaces a group. All that the group reads must have been carried over.
func (r *Rewriter) Fuse(group Group) *Node {
	body, free := extract(r.from, group)
	if group.Op == nil {
		group.Op, group.Args = Chain{body}, free
		if slices.ContainsFunc(group.Members, Is[Reduce]) {
			group.Op = Reduction{Chain{body}}
		}
	}
	last := group.Members[len(group.Members)-1]
	args := r.Moved(group.Args...)
	if group.Prepare != nil {
		args = group.Prepare(func(op Op, args ...Value) Value {
			return r.Add(Node{Name: last.Name + "/" + kindOf(op), Device: last.Device, Op: op, Args: args}).Result(0)
		}, args)
	}
	return r.Add(Node{
		Name: last.Name, Device: last.Device, Op: group.Op, Args: args,
		Fusion: &Fusion{group.Pattern, body, r.Moved(free...)},
	}, group.Results...)
}

// extract copies a group into a graph that starts with an input for each value that it reads from outside.
func extract(from *Graph, group Group) (body *Graph, free []Value) {
	r := &Rewriter{to: &Graph{dims: from.dims.detached()}}
	r.to.reserve(len(group.Members) + len(group.Args))
	for _, n := range group.Members {
		for _, arg := range n.Args {
			if r.moved(arg).Node == nil && !slices.Contains(group.Members, arg.Node) {
				r.Add(Node{Name: arg.Node.Name, Op: Input{Shape: arg.Shape()}}, arg)
				free = append(free, arg)
			}
		}
	}
	for _, n := range group.Members {
		r.Copy(n)
	}
	for _, v := range group.Results {
		r.to.AddOutput(v.Node.Name, r.moved(v))
	}
	return r.to, free
}

// Unfuse carries a fused node over as the nodes that it stands for.
func (r *Rewriter) Unfuse(old *Node) {
	f := old.Fusion
	for i, arg := range f.Args {
		r.Replace(f.Body.nodes[i].Result(0), r.moved(arg))
	}
	for _, n := range f.Members() {
		r.Copy(n)
	}
	for i, out := range f.Body.outputs {
		r.Replace(old.Result(i), r.moved(out.Value))
	}
}
