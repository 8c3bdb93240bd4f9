package onnx

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// determinant eliminates a column at a time, with the largest element of the column as its pivot.
func determinant(c *call, x *value) *value {
	rank := x.shape.Rank()
	if rank < 2 || x.shape.Dims[rank-1] != x.shape.Dims[rank-2] || !x.shape.DType.IsFloat() {
		return c.invalid("%v does not hold square matrices of floats", x.shape)
	}
	outer, size := x.shape.Dims[:rank-2], x.shape.Dims[rank-1]
	batch := product(outer)
	x = c.reshape(x, batch, size, size)
	y := c.full(x.shape.DType, 1, batch, 1, 1)
	for n := size; n > 0 && c.err == nil; n-- {
		best := c.along(expr.ArgMax, c.apply(expr.Abs, c.slice(x, 2, 0, 1)), 1)
		row := c.add(ir.GatherElements{Axis: 1}, x, c.broadcast(best, batch, 1, n))
		pivot := c.slice(row, 2, 0, 1)
		// Exchanging two rows changes the sign.
		y = c.apply(expr.Mul, y, c.apply(expr.Select, c.with(expr.Equal, best, 0), pivot, c.apply(expr.Neg, pivot)))
		rest := c.slice(c.apply(expr.Select, c.apply(expr.Equal, c.iota(n, 1), best), c.slice(x, 1, 0, 1), x), 1, 1, n)
		// A pivot of 0 has only zeros below it.
		divisor := c.apply(expr.Select, c.with(expr.Equal, pivot, 0), c.full(x.shape.DType, 1), pivot)
		factors := c.apply(expr.Div, c.slice(rest, 2, 0, 1), divisor)
		x = c.apply(expr.Sub, c.slice(rest, 2, 1, n), c.apply(expr.Mul, factors, c.slice(row, 2, 1, n)))
	}
	return c.reshape(y, outer...)
}

// groupedMatMul multiplies each token by the matrices of its groups. It copies those out if that makes fewer than there
// are, as in decoding. Otherwise it multiplies by all and picks among the results.
func groupedMatMul(c *call) *value {
	x, weights, groups := c.inputs[0], c.inputs[1], c.inputs[2]
	if x.shape.Rank() != 2 || weights.shape.Rank() != 3 || groups.shape.Rank() != 2 || groups.shape.Dims[0] != x.shape.Dims[0] {
		return c.invalid("%v must be tokens, %v a stack of matrices, and %v a row of groups for each token", x.shape, weights.shape, groups.shape)
	}
	op, tokens := ir.MatMul{TransposeB: c.flag("transB")}, x.shape.Dims[0]
	var y *value
	if groups.shape.Len() < weights.shape.Dims[0] {
		y = c.pick(c.add(op, c.reshape(x, tokens, 1, 1, x.shape.Dims[1]), c.gather(weights, groups, 0)), 2, 0)
	} else if all := c.add(op, x, weights); c.err == nil {
		rows := c.apply(expr.Add, c.with(expr.Mul, c.cast(groups, executor.I64), float64(tokens)), c.iota(tokens, 1))
		y = c.gather(c.matrix(all, 2), rows, 0)
	}
	if bias := c.input(3); bias != nil {
		y = c.apply(expr.Add, y, c.gather(bias, groups, 0))
	}
	return y
}

// logCumSumExp doubles the span that each element covers, since no one origin suits all prefixes.
func logCumSumExp(c *call, x *value) *value {
	axis, ok := c.axis(x, 0)
	if !ok {
		return x
	}
	rank, size := x.shape.Rank(), x.shape.Dims[axis]
	for span := 1; span < size && c.err == nil; span *= 2 {
		shift := ir.Pad{Before: make([]int, rank), After: make([]int, rank)}
		shift.Before[axis], shift.After[axis] = span, -span
		earlier := c.add(shift, x, c.full(x.shape.DType, math.Inf(-1)))
		high, low := c.apply(expr.Max, x, earlier), c.apply(expr.Min, x, earlier)
		total := c.apply(expr.Add, high, c.apply(expr.Log1p, c.apply(expr.Exp, c.apply(expr.Sub, low, high))))
		x = c.apply(expr.Select, c.apply(expr.IsInf, high), high, total)
	}
	return x
}
