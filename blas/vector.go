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

// VectorConfig describes the operands of a routine on vectors, in any of GEMM's types.
type VectorConfig struct {
	// X has one axis. Y, for the routines that have one, has the same shape.
	X                  executor.Shape
	StridesX, StridesY []int
	Tuning             tuning.Options
}

func (c VectorConfig) plan(ctx context.Context, dev *executor.Device, routine blasdriver.Routine) (planned, error) {
	name := "blas: " + string(routine)
	x, errX := newVector(plan.Operand{Name: "X", Shape: c.X, Output: routine == blasdriver.Scal}, c.StridesX)
	y, errY := newVector(plan.Operand{Name: "Y", Shape: c.X, Output: routine == blasdriver.Axpy}, c.StridesY)
	if err := cmp.Or(errX, errY); err != nil {
		return planned{}, errs.In(name, err)
	}
	if routine == blasdriver.Dotc && !c.X.DType.IsComplex() {
		routine = blasdriver.Dot
	}
	hasY := routine == blasdriver.Axpy || routine == blasdriver.Dot || routine == blasdriver.Dotc
	if !hasY && len(c.StridesY) > 0 {
		return planned{}, errs.Invalid("%s: StridesY is set, but it has no Y", name)
	}
	p := blasdriver.Vector{Routine: routine, DType: c.X.DType, N: x.length, IncX: x.increment, IncY: y.increment}
	return newPlanned(ctx, dev, plan.Problem{
		Name: name, Key: p, Operands: []plan.Operand{x.Operand, y.If(hasY), plan.Out("Result", p.Result().Shape())},
		Candidates: plan.Offers(dev, p, blasdriver.VectorProvider.Vector, gpu.Vector),
	}, c.Tuning)
}

// newRoutine plans a routine as the type P.
// Axpy is a planned Y += Alpha * X.
type Axpy struct{ planned }

// AxpyArgs holds the operands of an [Axpy].
type AxpyArgs struct {
	Alpha complex128
	X, Y  *executor.Tensor
}

// NewAxpy plans adding a multiple of one vector to another.
func NewAxpy(ctx context.Context, dev *executor.Device, c VectorConfig) (*Axpy, error) {
	return as[Axpy](c.plan(ctx, dev, blasdriver.Axpy))
}

// Run enqueues the update.
func (p *Axpy) Run(s *executor.Stream, a AxpyArgs) error {
	return plan.OrZero(p).run(s, a.Alpha, 0, a.X, a.Y, nil)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Axpy) Close() error { return plan.OrZero(p).plan.Close() }

// Scal is a planned X *= Alpha.
type Scal struct{ planned }

// ScalArgs holds the operands of a [Scal]. An Alpha of 0 clears X, even of NaN.
type ScalArgs struct {
	Alpha complex128
	X     *executor.Tensor
}

// NewScal plans scaling a vector.
func NewScal(ctx context.Context, dev *executor.Device, c VectorConfig) (*Scal, error) {
	return as[Scal](c.plan(ctx, dev, blasdriver.Scal))
}

// Run enqueues the update.
func (p *Scal) Run(s *executor.Stream, a ScalArgs) error {
	return plan.OrZero(p).run(s, a.Alpha, 0, a.X, nil, nil)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Scal) Close() error { return plan.OrZero(p).plan.Close() }

// Reduction is a planned routine that makes one number from vectors, and leaves it on the device.
// Equal operands give equal results, bit for bit.
type Reduction struct{ planned }

// ReductionArgs holds the operands of a [Reduction].
type ReductionArgs struct {
	// Y is nil except for a dot product.
	X, Y *executor.Tensor
	// Result has no axes. Its type is X's, unless the routine says otherwise.
	Result *executor.Tensor
}

// NewDot plans the sum of X * Y.
func NewDot(ctx context.Context, dev *executor.Device, c VectorConfig) (*Reduction, error) {
	return as[Reduction](c.plan(ctx, dev, blasdriver.Dot))
}

// NewDotc plans the sum of X's conjugate times Y.
func NewDotc(ctx context.Context, dev *executor.Device, c VectorConfig) (*Reduction, error) {
	return as[Reduction](c.plan(ctx, dev, blasdriver.Dotc))
}

// NewNrm2 plans the Euclidean norm of X, in which no square overflows or underflows.
// The result is F32 for C64, and F64 for C128.
func NewNrm2(ctx context.Context, dev *executor.Device, c VectorConfig) (*Reduction, error) {
	return as[Reduction](c.plan(ctx, dev, blasdriver.Nrm2))
}

// NewAsum plans the sum of the absolute values of X's real and imaginary parts.
// The result is F32 for C64, and F64 for C128.
func NewAsum(ctx context.Context, dev *executor.Device, c VectorConfig) (*Reduction, error) {
	return as[Reduction](c.plan(ctx, dev, blasdriver.Asum))
}

// NewIamax plans finding the first element of X whose parts have the largest sum of absolute values, or its first NaN.
// The result is an I64 that counts from 0, and is -1 for an empty X.
func NewIamax(ctx context.Context, dev *executor.Device, c VectorConfig) (*Reduction, error) {
	return as[Reduction](c.plan(ctx, dev, blasdriver.Iamax))
}

// Run enqueues the routine.
func (p *Reduction) Run(s *executor.Stream, a ReductionArgs) error {
	return plan.OrZero(p).plan.Run(s, []*executor.Tensor{a.X, a.Y, a.Result})
}

// Close releases the plan, once the work that uses it has finished.
func (p *Reduction) Close() error { return plan.OrZero(p).plan.Close() }
