package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// indexer adds arithmetic on positions to an expression.
type indexer struct {
	*expr.Program
	dtype executor.DType
}

// newIndexer works in I32, which GPUs prefer, if that leaves room to spare for the index space and the given sizes.
func newIndexer(e *expr.Program, sizes ...int) indexer {
	const small = 1 << 29
	if slices.ContainsFunc(slices.Concat(sizes, e.Dims), func(n int) bool { return n >= small || n <= -small }) {
		return indexer{e, executor.I64}
	}
	return indexer{e, executor.I32}
}

func (x indexer) number(n int) expr.Ref  { return x.Const(x.dtype, float64(n)) }
func (x indexer) iota(axis int) expr.Ref { return x.Iota(x.dtype, axis) }

// with applies an operation to a position and a number.
func (x indexer) with(op expr.Op, i expr.Ref, n int) expr.Ref { return x.Apply(op, i, x.number(n)) }

func (x indexer) inside(i expr.Ref, size int) expr.Ref {
	return x.Apply(expr.And, x.with(expr.GreaterEqual, i, 0), x.with(expr.Less, i, size))
}

func (x indexer) clamp(i expr.Ref, size int) expr.Ref {
	return x.with(expr.Min, x.with(expr.Max, i, 0), size-1)
}

// userIndex makes an I64 of an integer of any type, and counts it from the end of an axis if it is negative.
func userIndex(e *expr.Program, i expr.Ref, size int) expr.Ref {
	x, signed := indexer{e, executor.I64}, e.Type(i).IsSigned()
	if i = e.Cast(executor.I64, i); !signed {
		return i
	}
	return e.Apply(expr.Select, x.with(expr.Less, i, 0), x.with(expr.Add, i, size), i)
}

// picker reads an operand of the index space's rank, at computed coordinates along some axes.
type picker struct {
	indexer
	table expr.Table
	// weights take those coordinates to a place in the table.
	weights []int
}

func (x indexer) picker(operand executor.Shape, axes []int) picker {
	p, view := picker{indexer: x}, expr.View{Shape: operand, Strides: operand.Strides()}
	size, step := 1, 1
	if len(axes) > 0 {
		step = max(view.Strides[slices.Max(axes)], 1)
	}
	for _, d := range axes {
		p.weights = append(p.weights, view.Strides[d]/step)
		size += (operand.Dims[d] - 1) * (view.Strides[d] / step)
		view.Strides[d] = 0
	}
	p.table = x.Table(view, size, step)
	return p
}

// at never reads outside the operand, but gives an arbitrary value if a coordinate is outside its axis.
func (p picker) at(coordinates []expr.Ref) expr.Ref {
	place := p.number(0)
	for i, c := range coordinates {
		place = p.Apply(expr.Add, place, p.with(expr.Mul, c, p.weights[i]))
	}
	return p.Fetch(p.table, place)
}
