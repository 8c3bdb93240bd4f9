package graph

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// ReduceOptions shapes a reduction. The zero value reduces everything to a scalar.
type ReduceOptions struct {
	// Axes are those to reduce: all, if it is empty.
	Axes []int
	// KeepDims leaves them in the result with size 1, so that it broadcasts against the operand.
	KeepDims bool
}

func (o ReduceOptions) op(op expr.Op) ir.Reduce {
	return ir.Reduce{Op: op, Axes: slices.Clone(o.Axes), KeepDims: o.KeepDims}
}

// ReduceSum adds the elements of x along some axes. In all reductions and scans, half types accumulate in float32,
// integers wrap, NaN spreads, and a program gives the same bits on every run.
func (g *Graph) ReduceSum(x Value, opts ReduceOptions) Value {
	return g.add(opts.op(expr.ReduceSum), x)
}

// ReduceMean averages. The mean of integers is truncated, and that of no floats is NaN.
func (g *Graph) ReduceMean(x Value, opts ReduceOptions) Value {
	op := opts.op(expr.ReduceSum)
	op.Mean = true
	return g.add(op, x)
}

// ReduceProd multiplies.
func (g *Graph) ReduceProd(x Value, opts ReduceOptions) Value {
	return g.add(opts.op(expr.ReduceProd), x)
}

// ReduceMax takes the largest element, or with none the least value of the type. For Bools it is "any".
func (g *Graph) ReduceMax(x Value, opts ReduceOptions) Value {
	return g.add(opts.op(expr.ReduceMax), x)
}

// ReduceMin takes the smallest element, or with none the greatest value of the type. For Bools it is "all".
func (g *Graph) ReduceMin(x Value, opts ReduceOptions) Value {
	return g.add(opts.op(expr.ReduceMin), x)
}

// ArgOptions shapes a search along an axis.
type ArgOptions struct {
	// KeepDims leaves the axis in the result, with size 1.
	KeepDims bool
	// Last prefers the last of equal elements to the first.
	Last bool
}

// ArgMax returns the I64 position of the largest element along an axis, or that of a NaN if there is one.
func (g *Graph) ArgMax(x Value, axis int, opts ArgOptions) Value {
	return g.add(ir.Reduce{Op: expr.ArgMax, Axes: []int{axis}, KeepDims: opts.KeepDims, Last: opts.Last}, x)
}

// ArgMin is [Graph.ArgMax] for the smallest element. It too prefers a NaN.
func (g *Graph) ArgMin(x Value, axis int, opts ArgOptions) Value {
	return g.add(ir.Reduce{Op: expr.ArgMin, Axes: []int{axis}, KeepDims: opts.KeepDims, Last: opts.Last}, x)
}

// ScanOptions shapes a running total.
type ScanOptions struct {
	// Exclusive leaves each element out of its own total, and Reverse starts from the end of the axis.
	Exclusive, Reverse bool
}

// CumSum returns the running sums along an axis.
func (g *Graph) CumSum(x Value, axis int, opts ScanOptions) Value {
	return g.scan(expr.ReduceSum, x, axis, opts)
}

// CumProd returns the running products.
func (g *Graph) CumProd(x Value, axis int, opts ScanOptions) Value {
	return g.scan(expr.ReduceProd, x, axis, opts)
}

// CumMax returns the running maxima.
func (g *Graph) CumMax(x Value, axis int, opts ScanOptions) Value {
	return g.scan(expr.ReduceMax, x, axis, opts)
}

// CumMin returns the running minima.
func (g *Graph) CumMin(x Value, axis int, opts ScanOptions) Value {
	return g.scan(expr.ReduceMin, x, axis, opts)
}

func (g *Graph) scan(op expr.Op, x Value, axis int, opts ScanOptions) Value {
	return g.add(ir.Scan{Op: op, Axis: axis, Exclusive: opts.Exclusive, Reverse: opts.Reverse}, x)
}

// TopK returns the k largest elements along an axis, largest first, and their I64 positions.
// Equal elements keep their order, and NaN is larger than any number. With k the size of the axis, it sorts.
func (g *Graph) TopK(x Value, k, axis int) (values, positions Value) {
	values = g.add(ir.TopK{K: k, Axis: axis}, x)
	return values, values.sibling(1)
}

// BottomK is [Graph.TopK] for the smallest elements, smallest first.
func (g *Graph) BottomK(x Value, k, axis int) (values, positions Value) {
	values = g.add(ir.TopK{K: k, Axis: axis, Smallest: true}, x)
	return values, values.sibling(1)
}
