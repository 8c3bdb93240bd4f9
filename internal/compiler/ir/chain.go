package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Chain evaluates a graph of [Chainable] nodes in one pass. Its outputs all have the same dimensions.
type Chain struct{ Body *Graph }

func (c Chain) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	return c.Body.OutputShapes(), nil
}

// expression returns the body as one expression, and for each of its inputs, which argument that reads.
func (c Chain) expression() (e *expr.Program, reads []int) {
	nodes := c.Body.nodes
	e = expr.New(c.Body.outputs[0].Value.Shape().Dims...)
	if i := slices.IndexFunc(nodes, Is[Reduce]); i >= 0 {
		e, _ = nodes[i].Op.(Reduce).Start(nodes[i].Args[0].Shape())
	}
	refs, view := map[*Node]expr.Ref{}, e.Broadcast
	for _, n := range nodes {
		if Is[Input](n) {
			continue
		}
		args := make([]expr.Ref, len(n.Args))
		for i, arg := range n.Args {
			if _, ok := refs[arg.Node]; !ok {
				refs[arg.Node], reads = e.Load(view(arg.Shape())), append(reads, arg.Node.ID)
			}
			args[i] = refs[arg.Node]
		}
		refs[n] = emit(e, n.Op, args)
		if op, ok := n.Op.(Reduce); ok && !op.KeepDims {
			// Later nodes line their arguments up with other axes, so they load them again.
			view = func(shape executor.Shape) expr.View { return overRows(e, n.Shapes[0].Dims, shape) }
			for _, input := range c.Body.Inputs() {
				delete(refs, input)
			}
		}
	}
	for _, out := range c.Body.outputs {
		if shape := out.Value.Shape(); slices.Equal(shape.Dims, e.Dims) {
			e.Store(refs[out.Value.Node])
		} else {
			e.StoreAt(e.PerRow(shape), refs[out.Value.Node])
		}
	}
	return e, reads
}

func (c Chain) Lower(n *Node, _ Target) []Call {
	e, reads := c.expression()
	all, operands := n.Operands(), []Operand{}
	for _, i := range reads {
		operands = append(operands, all[i])
	}
	return []Call{primitiveCall(e, append(operands, all[len(n.Args):]...))}
}

// Reduction is a [Chain] whose body also has [Reduce] nodes, all over the same axes of the same dimensions. Each output
// has the dimensions of their arguments or of their results. If one drops its axes, it is the only one, and the nodes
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

func emit(e *expr.Program, op Op, args []expr.Ref) expr.Ref {
	switch op := op.(type) {
	case Pointwise:
		return op.Emit(e, args)
	case Reduce:
		return op.Fold(e, args[0])
	case BiasAdd:
		return e.Apply(expr.Add, args...)
	}
	return args[0] // The views have done a Broadcast's work.
}

// overRows views an operand that broadcasts to rows, the dimensions that a reduction leaves.
func overRows(e *expr.Program, rows []int, shape executor.Shape) expr.View {
	view := expr.New(rows...).Broadcast(shape)
	for d, reduced := range e.Reduced {
		if reduced {
			view.Strides = slices.Insert(view.Strides, d, 0)
		}
	}
	return view
}
