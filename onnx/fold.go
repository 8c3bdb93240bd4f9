package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Folding is for shapes and per-channel parameters. Past these bounds, an operation is left to the device.
const (
	maxFoldedElements = 1 << 14
	maxFoldedBytes    = 1 << 28
)

// fold computes an operation on constants. It returns nil if it leaves the operation to the device.
func (b *builder) fold(op ir.Op, args []*value, argShapes, shapes []executor.Shape) ([][]byte, error) {
	if slices.ContainsFunc(args, func(v *value) bool { return !v.constant }) {
		return nil, nil
	}
	out := shapes[0]
	if _, free := op.(ir.Reshape); free {
		return [][]byte{args[0].data}, nil
	}
	if out.Len() > maxFoldedElements || len(args) >= expr.MaxOperands {
		return nil, nil
	}
	// A reduction costs as much as it reads.
	work := out.Size()
	switch op.(type) {
	case ir.Reduce, ir.TopK, ir.Scatter:
		for _, arg := range args {
			work += len(arg.data)
		}
	}
	if b.foldedBytes+work > maxFoldedBytes {
		return nil, nil
	}
	if concat, ok := op.(ir.Concat); ok {
		b.foldedBytes += work
		return [][]byte{join(args, out, concat.Axis)}, nil
	}
	if p, ok := ir.PrimitiveOf(op, argShapes, shapes); ok {
		b.foldedBytes += work
		return evaluate(p, args, shapes)
	}
	return nil, nil
}

func evaluate(p expr.Primitive, args []*value, shapes []executor.Shape) ([][]byte, error) {
	evaluator, err := expr.NewEvaluator(p)
	if err != nil {
		return nil, err
	}
	var operands [][]byte
	for _, arg := range args {
		operands = append(operands, arg.data)
	}
	for _, shape := range shapes {
		operands = append(operands, make([]byte, shape.Size()))
	}
	return operands[len(args):], evaluator.Run(operands...)
}

func join(args []*value, out executor.Shape, axis int) []byte {
	data := make([]byte, 0, out.Size())
	if out.Len() == 0 {
		return data
	}
	rows := product(out.Dims[:(axis+out.Rank())%out.Rank()])
	for row := range rows {
		for _, arg := range args {
			width := len(arg.data) / rows
			data = append(data, arg.data[row*width:][:width]...)
		}
	}
	return data
}

func product(dims []int) int { return executor.Shape{Dims: dims}.Len() }
