package compiler

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

func (p *planner) expression(n *ir.Node, e expr.Primitive, operands []operand) *task {
	return &task{node: n, operands: operands, key: fmt.Sprintf("%#v", e), build: func(ctx context.Context) (*kernel, error) {
		m, err := ops.New(ctx, p.dev, planName(e), e, p.opts.Tuning)
		if err != nil {
			return nil, err
		}
		return &kernel{m, func(s *executor.Stream, t tensors) error { return m.Run(s, t) }}, nil
	}}
}

// planName begins a plan's errors, and its key among the tuning results.
func planName(e expr.Primitive) string {
	switch e := e.(type) {
	case expr.Scan:
		return "scan"
	case expr.TopK:
		return "top-k"
	case expr.Scatter:
		return "scatter"
	case *expr.Program:
		if e.Reduced != nil {
			return "reduction"
		}
	}
	return "elementwise"
}

// evaluate makes the one task of a primitive that reads a node's arguments and writes its results.
func (p *planner) evaluate(n *ir.Node, e expr.Primitive) []*task {
	operands := operandsOf(n)
	for i, shape := range slices.Concat(e.Shapes()) {
		operands[i].shape = shape
	}
	return []*task{p.expression(n, e, operands)}
}

func (p *planner) biasAdd(n *ir.Node, op ir.BiasAdd) []*task {
	x, bias := n.Args[0].Shape(), n.Args[1].Shape()
	e := expr.New(x.Dims...)
	e.Store(e.Apply(expr.Add, e.Load(e.Broadcast(x)), e.Load(e.Along(bias, ir.ChannelAxis(op.Layout, x.Rank())))))
	return p.evaluate(n, e)
}

// concat copies each piece with a task of its own, since an expression has one index space.
func (p *planner) concat(n *ir.Node, op ir.Concat) (tasks []*task) {
	out := n.Shapes[0]
	axis, place := (op.Axis+out.Rank())%out.Rank(), expr.View{Shape: out, Strides: out.Strides()}
	for _, arg := range n.Args {
		piece := arg.Shape()
		e := expr.New(piece.Dims...)
		e.StoreAt(place, e.Load(e.Broadcast(piece)))
		place.Offset += piece.Dims[axis] * place.Strides[axis]

		tasks = append(tasks, p.expression(n, e, []operand{{arg, piece}, {n.Result(0), out}}))
	}
	return tasks
}
