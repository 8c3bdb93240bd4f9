package blas

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// GEMVConfig describes the product of a matrix and a vector, Y = Alpha * A * X + Beta * Y, in any of GEMM's types.
// The vectors' lengths follow from A.
type GEMVConfig struct {
	A                            executor.Shape
	StridesA, StridesX, StridesY []int
	// Transpose and Conjugate apply to A.
	Transpose, Conjugate bool
	Tuning               tuning.Options
}

// GEMVArgs holds the operands of a matrix-vector product.
type GEMVArgs struct {
	A, X, Y *executor.Tensor
	Scale   *Scale
}

// GEMV is a planned matrix-vector product.
type GEMV struct{ planned }

// NewGEMV plans a matrix-vector product.
func NewGEMV(ctx context.Context, dev *executor.Device, c GEMVConfig) (*GEMV, error) {
	const name = "blas: gemv"
	dtype := c.A.DType
	a, errA := newMatrix(plan.In("A", c.A), c.StridesA, c.Transpose, false)
	x, errX := newVector(plan.In("X", dtype.Shape(a.columns)), c.StridesX)
	y, errY := newVector(plan.Out("Y", dtype.Shape(a.rows)), c.StridesY)
	if err := cmp.Or(errA, errX, errY); err != nil {
		return nil, errs.In(name, err)
	}
	return as[GEMV](newPlanned(ctx, dev, product(dev, name, blasdriver.GEMM{
		DType: dtype, M: a.rows, N: 1, K: a.columns, TransposeA: a.transposed, ConjugateA: c.Conjugate && dtype.IsComplex(),
		LeadingA: a.leading, LeadingB: x.increment, LeadingC: y.increment,
	}, a.Operand, x.Operand, y.Operand), c.Tuning))
}

// Run enqueues the product.
func (g *GEMV) Run(s *executor.Stream, a GEMVArgs) error {
	alpha, beta := a.Scale.factors()
	return plan.OrZero(g).run(s, alpha, beta, a.A, a.X, a.Y, nil, nil)
}

// Close releases the plan, once the work that uses it has finished.
func (g *GEMV) Close() error { return plan.OrZero(g).plan.Close() }

// GERConfig describes the rank-one update A += Alpha * X * Yᵀ, in any of GEMM's types.
// X has an element for each row of A, and Y has one for each column.
type GERConfig struct {
	A                            executor.Shape
	StridesA, StridesX, StridesY []int
	// Conjugate applies to Y.
	Conjugate bool
	Tuning    tuning.Options
}

// GERArgs holds the operands of a rank-one update.
type GERArgs struct {
	Alpha   complex128
	X, Y, A *executor.Tensor
}

// GER is a planned rank-one update.
type GER struct{ planned }

// NewGER plans a rank-one update.
func NewGER(ctx context.Context, dev *executor.Device, c GERConfig) (*GER, error) {
	const name = "blas: ger"
	dtype := c.A.DType
	a, errA := newMatrix(plan.Out("A", c.A), c.StridesA, false, false)
	x, errX := newVector(plan.In("X", dtype.Shape(a.rows)), c.StridesX)
	y, errY := newVector(plan.In("Y", dtype.Shape(a.columns)), c.StridesY)
	if err := cmp.Or(errA, errX, errY); err != nil {
		return nil, errs.In(name, err)
	}
	return as[GER](newPlanned(ctx, dev, product(dev, name, blasdriver.GEMM{
		DType: dtype, M: a.rows, N: a.columns, K: 1, TransposeB: true, ConjugateB: c.Conjugate && dtype.IsComplex(),
		LeadingA: x.increment, LeadingB: y.increment, LeadingC: a.leading,
	}, x.Operand, y.Operand, a.Operand), c.Tuning))
}

// Run enqueues the update.
func (g *GER) Run(s *executor.Stream, a GERArgs) error {
	return plan.OrZero(g).run(s, a.Alpha, 1, a.X, a.Y, a.A, nil, nil)
}

// Close releases the plan, once the work that uses it has finished.
func (g *GER) Close() error { return plan.OrZero(g).plan.Close() }
