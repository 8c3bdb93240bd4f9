package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Folding is for shapes and per-channel parameters. Past these bounds, an operation is left to the device.
const (
	maxFoldedElements = 1 << 14
	maxFoldedBytes    = 1 << 28
	// maxRememberedBytes bounds the operands and the result of a fold that is remembered.
	maxRememberedBytes = 256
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
	data, bytes := make([][]byte, len(args)), out.Size()
	for i, arg := range args {
		data[i], bytes = arg.data, bytes+len(arg.data)
	}
	// Each layer of an export does the same sums on the same sizes.
	var key string
	if bytes <= maxRememberedBytes {
		key = string(ident.Append(make([]byte, 0, maxRememberedBytes), []any{op, argShapes, data}))
	}
	if results := b.folded[key]; results != nil {
		return results, nil
	}
	results, err := ir.Compute(op, data, argShapes, shapes)
	if results != nil {
		b.foldedBytes += work
	}
	if key != "" && err == nil {
		b.folded[key] = results
	}
	return results, err
}

func product(dims []int) int { return executor.Shape{Dims: dims}.Len() }
