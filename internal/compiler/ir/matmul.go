package ir

import (
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// MatMul multiplies batches of matrices as NumPy does.
type MatMul struct {
	TransposeA, TransposeB bool
	// Scale, unless it is 0, multiplies the sums before they are rounded.
	Scale float64
}

// Kind implements [Op].
func (MatMul) Kind() string { return "MatMul" }

// Config returns the product to run. A vector has become a matrix in it.
func (op MatMul) Config(args []executor.Shape) (blas.GEMMConfig, error) {
	c := blas.GEMMConfig{A: args[0], B: args[1], TransposeA: op.TransposeA, TransposeB: op.TransposeB}
	if c.A.Rank() == 1 {
		c.A, c.TransposeA = c.A.DType.Shape(1, c.A.Len()), false
	}
	if c.B.Rank() == 1 {
		c.B, c.TransposeB = c.B.DType.Shape(c.B.Len(), 1), false
	}
	if c.A.Rank() <= 2 || c.B.Rank() <= 2 {
		return c, nil
	}
	batchOf := func(s executor.Shape) []int { return s.Dims[:s.Rank()-2] }
	if _, ok := broadcast(batchOf(c.A), batchOf(c.B)); !ok {
		return c, errs.Invalid("the batches of %v and %v do not broadcast together", c.A.Dims, c.B.Dims)
	}
	return c, nil
}

// Infer implements [Op].
func (op MatMul) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c, err := op.Config(args)
	if err != nil {
		return nil, err
	}
	out, err := c.Output()
	if err != nil {
		return nil, err
	}
	if rows := out.Rank() - 2; args[0].Rank() == 1 {
		out.Dims = slices.Delete(out.Dims, rows, rows+1)
	}
	if args[1].Rank() == 1 {
		out.Dims = out.Dims[:out.Rank()-1]
	}
	return one(out, nil)
}
