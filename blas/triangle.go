package blas

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// TRSMConfig describes a triangular solve, in F32, F64, C64 or C128. It replaces B with the X for which
// A * X = Alpha * B. A singular A is not detected: it gives infinities or NaN.
type TRSMConfig struct {
	A, B               executor.Shape
	StridesA, StridesB []int
	// Right solves X * A = Alpha * B instead.
	Right bool
	// Upper says that A is upper triangular, before any transposing, and not lower. The other triangle is not read.
	Upper bool
	// Transpose and Conjugate apply to A.
	Transpose, Conjugate bool
	// UnitDiagonal says that A's diagonal is all ones. It is not read.
	UnitDiagonal bool
	Tuning       tuning.Options
}

// TRSMArgs holds the operands of a triangular solve.
type TRSMArgs struct {
	Alpha complex128
	A, B  *executor.Tensor
}

// TRSM is a planned triangular solve.
type TRSM struct{ planned }

func notHalf(m matrix) error {
	if t := m.Shape.DType; t == executor.F16 || t == executor.BF16 {
		return errs.Unsupported("%s is %v: want f32, f64, c64 or c128", m.Name, m.Shape)
	}
	return nil
}

// NewTRSM plans a triangular solve.
func NewTRSM(ctx context.Context, dev *executor.Device, c TRSMConfig) (*TRSM, error) {
	const name = "blas: trsm"
	a, errA := newMatrix(plan.In("A", c.A), c.StridesA, c.Transpose, false)
	b, errB := newMatrix(plan.Out("B", c.B), c.StridesB, false, false)
	if err := cmp.Or(errA, errB, sameType(a.view, b.view), notHalf(a)); err != nil {
		return nil, errs.In(name, err)
	}
	storedByColumns := a.transposed != c.Transpose
	problem := blasdriver.TRSM{
		DType: c.A.DType, M: b.rows, N: b.columns, Right: c.Right, Upper: c.Upper != storedByColumns,
		Transpose: a.transposed, Conjugate: c.Conjugate && c.A.DType.IsComplex(), UnitDiagonal: c.UnitDiagonal,
		LeadingA: a.leading, LeadingB: b.leading,
	}
	if order := problem.Order(); a.rows != order || a.columns != order {
		return nil, errs.Invalid("%s: A is %v, but B %v needs it to be [%d %d]", name, c.A.Dims, c.B.Dims, order, order)
	}
	return as[TRSM](newPlanned(ctx, dev, plan.Problem{
		Name: name, Key: problem, Operands: []plan.Operand{a.Operand, b.Operand},
		Candidates: plan.Offers(dev, problem, blasdriver.TRSMProvider.TRSM, gpu.TRSM),
	}, c.Tuning))
}

// Run enqueues the solve.
func (t *TRSM) Run(s *executor.Stream, a TRSMArgs) error {
	return plan.OrZero(t).run(s, a.Alpha, 0, a.A, a.B)
}

// Close releases the plan, once the work that uses it has finished.
func (t *TRSM) Close() error { return plan.OrZero(t).plan.Close() }

// SYRKConfig describes the symmetric update C = Alpha * A * Aᵀ + Beta * C, in F32, F64, C64 or C128.
// C has a row and a column for each row of A.
type SYRKConfig struct {
	A                  executor.Shape
	StridesA, StridesC []int
	// Upper updates C's upper triangle, and not its lower. The other is left alone.
	Upper bool
	// Transpose applies to A, and so gives Aᵀ * A.
	Transpose bool
	Tuning    tuning.Options
}

// SYRKArgs holds the operands of a symmetric update.
type SYRKArgs struct {
	A, C  *executor.Tensor
	Scale *Scale
}

// SYRK is a planned symmetric update.
type SYRK struct{ planned }

// NewSYRK plans a symmetric update.
func NewSYRK(ctx context.Context, dev *executor.Device, c SYRKConfig) (*SYRK, error) {
	const name = "blas: syrk"
	a, errA := newMatrix(plan.In("A", c.A), c.StridesA, c.Transpose, false)
	out, errC := newMatrix(plan.Out("C", c.A.DType.Shape(a.rows, a.rows)), c.StridesC, false, false)
	if err := cmp.Or(errA, errC, notHalf(a)); err != nil {
		return nil, errs.In(name, err)
	}
	problem := blasdriver.SYRK{
		DType: c.A.DType, N: a.rows, K: a.columns, Upper: c.Upper, Transpose: a.transposed, LeadingA: a.leading, LeadingC: out.leading,
	}
	return as[SYRK](newPlanned(ctx, dev, plan.Problem{
		Name: name, Key: problem, Operands: []plan.Operand{a.Operand, out.Operand},
		Candidates: plan.Offers(dev, problem, blasdriver.SYRKProvider.SYRK, gpu.SYRK),
	}, c.Tuning))
}

// Run enqueues the update.
func (k *SYRK) Run(s *executor.Stream, a SYRKArgs) error {
	alpha, beta := a.Scale.factors()
	return plan.OrZero(k).run(s, alpha, beta, a.A, a.C)
}

// Close releases the plan, once the work that uses it has finished.
func (k *SYRK) Close() error { return plan.OrZero(k).plan.Close() }
