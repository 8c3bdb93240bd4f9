package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Bitcast reads its argument's bytes as another element type.
type Bitcast struct{ To executor.DType }

func (op Bitcast) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	out := op.To.Shape(slices.Clone(x.Dims)...)
	if err := out.Validate(); err != nil {
		return nil, err
	}
	switch from, to, last := x.DType.Size(), op.To.Size(), x.Rank()-1; {
	case op.To == executor.Bool && x.DType != executor.Bool:
		return nil, errs.Invalid("not every byte is a bool: use Cast")
	case from > to:
		out.Dims = append(out.Dims, from/to)
	case from < to:
		if last < 0 || x.Dims[last] != to/from {
			return nil, errs.Invalid("%v needs a last axis of %d to make %v", x, to/from, op.To)
		}
		out.Dims = out.Dims[:last]
	}
	return one(out, out.Validate())
}

// primitive copies integers, since a copy of floats need not keep a NaN's bits.
func (op Bitcast) primitive(args, _ []executor.Shape) expr.Primitive {
	size := min(args[0].DType.Size(), op.To.Size(), 8)
	word := map[int]executor.DType{1: executor.U8, 2: executor.U16, 4: executor.U32, 8: executor.U64}[size]
	words := word.Shape(args[0].Size() / size)
	e := expr.New(words.Dims...)
	e.Store(e.Load(e.Broadcast(words)))
	return e
}
