package ir

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Wrap and Unwrap convert to and from a graph.Value. Package graph sets them.
var (
	Wrap   func(Value) any
	Unwrap func(any) Value
)

// Evaluator computes on the host small values that depend on no input, such as sizes. Its zero value is ready.
type Evaluator struct{ done map[*Node][][]byte }

// Evaluate returns the elements of a value.
func (e *Evaluator) Evaluate(v Value) ([]byte, error) {
	n := v.Node
	if results, ok := e.done[n]; ok {
		return results[v.Index], nil
	}
	args := make([][]byte, len(n.Args))
	for i, arg := range n.Args {
		var err error
		if args[i], err = e.Evaluate(arg); err != nil {
			return nil, err
		}
	}
	results, err := Compute(n.Op, args, n.ArgShapes(), n.Shapes)
	if err == nil && results == nil {
		err = errs.Unsupported("only a device can compute it, so it cannot decide a size")
	}
	if err != nil {
		return nil, errs.In(n.String(), err)
	}
	if e.done == nil {
		e.done = map[*Node][][]byte{}
	}
	e.done[n] = results
	return results[v.Index], nil
}

// Compute applies an operation to elements on the host. It returns nil for one that needs a library.
func Compute(op Op, args [][]byte, argShapes, shapes []executor.Shape) ([][]byte, error) {
	switch op := op.(type) {
	case Constant:
		return [][]byte{op.Data}, nil
	case Reshape:
		return args, nil
	case Concat:
		return [][]byte{op.join(args, shapes[0])}, nil
	}
	p, ok := PrimitiveOf(op, argShapes, shapes)
	if !ok {
		return nil, nil
	}
	evaluator, err := expr.NewEvaluator(p)
	if err != nil {
		return nil, err
	}
	operands := args[:len(args):len(args)]
	for _, shape := range shapes {
		operands = append(operands, make([]byte, shape.Size()))
	}
	return operands[len(args):], evaluator.Run(operands...)
}

func (op Concat) join(args [][]byte, out executor.Shape) []byte {
	data := make([]byte, 0, out.Size())
	if out.Len() == 0 {
		return data
	}
	rows := executor.Shape{Dims: out.Dims[:fromStart(op.Axis, out.Rank())]}.Len()
	for row := range rows {
		for _, arg := range args {
			width := len(arg) / rows
			data = append(data, arg[row*width:][:width]...)
		}
	}
	return data
}
