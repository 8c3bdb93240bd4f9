package ir

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/tuning"
)

// Chain evaluates a graph of [Chainable] nodes in one pass. Its outputs all have the same number of elements.
type Chain struct{ Body *Graph }

func (c Chain) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	return c.Body.OutputShapes(), nil
}

func (c Chain) Lower(n *Node, _ Target) []Call {
	w, outer := c.work(n)
	call, ok := w.call(outer)
	if !ok {
		call.Plan = func(context.Context, *executor.Device, tuning.Options) (*Kernel, error) {
			return nil, errs.Unsupported("its movement needs more than %d pieces", maxBoxes)
		}
	}
	return []Call{call}
}

// work also returns the node's value for each input and output of the body.
func (c Chain) work(n *Node) (work, map[Value]Value) {
	outer, results := map[Value]Value{}, []Value{}
	for i, arg := range n.Args {
		outer[c.Body.nodes[i].Result(0)] = arg
	}
	for i, out := range c.Body.outputs {
		outer[out.Value], results = n.Result(i), append(results, out.Value)
	}
	return newWork(c.Body.nodes[len(n.Args):], results), outer
}

func newWork(members []*Node, results []Value) work {
	w := work{results: results, members: make(map[*Node]*expr.Program, len(members))}
	for _, n := range members {
		w.members[n] = n.picks()
	}
	if i := slices.IndexFunc(members, Is[Reduce]); i >= 0 {
		w.space, _ = members[i].Op.(Reduce).Start(members[i].Args[0].Shape())
	} else {
		w.space = expr.New(results[len(results)-1].Shape().Dims...)
	}
	return w
}

// Reduction is a [Chain] whose body also has [Reduce] nodes, all over the same axes of the same dimensions. Each output
// has as many elements as their arguments or as their results. If one drops its axes, it is the only one, and the nodes
// after it read none of those before it.
type Reduction struct{ Chain }

// Chainable reports whether a node can be in the body of a [Chain].
func Chainable(n *Node) bool {
	switch op := n.Op.(type) {
	case Pointwise, Broadcast:
		return true
	case BiasAdd:
		rank := n.Shapes[0].Rank()
		return ChannelAxis(op.Layout, rank) == rank-1
	}
	return false
}

// Moves reports whether a node only moves elements, in a way that a chain can follow if it passes [Trials.Try].
func Moves(n *Node) bool {
	switch op := n.Op.(type) {
	case Broadcast:
		return false
	case Reshape, Concat, Strided:
		return n.Shapes[0].Len() > 0
	case Pad:
		return op.Mode == PadConstant && n.Shapes[0].Len() > 0
	}
	return n.picks() != nil && n.Shapes[0].Len() > 0
}

// picks returns the expression of a node that fills its result through one view of its argument, or else nil.
func (n *Node) picks() *expr.Program {
	switch n.Op.(type) {
	case Strided, DepthToSpace, Resize, Tile:
		p, _ := PrimitiveOf(n.Op, n.ArgShapes(), n.Shapes)
		if e := p.(*expr.Program); len(e.Nodes) == 1 && e.Nodes[0].Op == expr.Load {
			return e
		}
	}
	return nil
}

func emit(e *expr.Program, n *Node, args []expr.Ref) expr.Ref {
	switch op := n.Op.(type) {
	case Pointwise:
		return op.Emit(e, args)
	case Reduce:
		return op.Fold(e, args[0])
	case BiasAdd:
		return e.Apply(expr.Add, args...)
	case LayerNorm:
		return op.normalise(e, args)
	}
	if len(args) == 0 {
		return e.Const(n.Shapes[0].DType, 0) // A Pad's border.
	}
	return args[0] // The positions have done the moving.
}
