package dnn

import (
	"context"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const dropoutName = "dnn: dropout"

// DropoutConfig describes setting each element to 0 with probability Rate, and dividing the others by 1 - Rate.
// It serves the forward and the backward pass.
type DropoutConfig struct {
	X    executor.Shape
	Rate float64
	// Mask makes the forward pass write that operand, which the backward pass needs.
	Mask   bool
	Tuning tuning.Options
}

// DropoutArgs holds the operands of the forward pass. Y may be X.
type DropoutArgs struct {
	X, Y *executor.Tensor
	// State is that of a Philox generator of package rand. Each run advances it, also in a replayed command buffer,
	// and equal states drop the same elements on every platform.
	State *executor.Tensor
	// Mask receives a Bool for each element, which is true if it was kept.
	Mask *executor.Tensor
}

// DropoutGradArgs holds the operands of the backward pass. DX may be DY.
type DropoutGradArgs struct {
	DY, Mask, DX *executor.Tensor
}

type (
	// Dropout is planned dropout.
	Dropout struct{ planned }
	// DropoutGrad is its planned backward pass.
	DropoutGrad struct{ planned }
)

func (c DropoutConfig) problem() (p dnndriver.Dropout, err error) {
	if err := checkFloat("input", c.X); err != nil {
		return p, err
	}
	if !(c.Rate >= 0 && c.Rate <= 1) {
		return p, errs.Invalid("rate %v must be from 0 to 1", c.Rate)
	}
	p = dnndriver.Dropout{DType: c.X.DType, Count: c.X.Len(), Threshold: int64(math.Round(c.Rate * 0x1p32)), Mask: c.Mask}
	if c.Rate < 1 {
		p.Factor = float32(1 / (1 - c.Rate))
	}
	return p, nil
}

// NewDropout plans the forward pass.
func NewDropout(ctx context.Context, dev *executor.Device, c DropoutConfig) (*Dropout, error) {
	problem, err := c.problem()
	if err != nil {
		return nil, errs.In(dropoutName, err)
	}
	candidates := plan.Offers(dev, problem, dnndriver.DropoutProvider.Dropout, gpu.Dropout)
	if problem.Count == 0 {
		candidates = plan.Nothing
	}
	return as[Dropout](plan.New(ctx, dev, plan.Problem{
		Name: dropoutName, Key: problem, Candidates: candidates,
		Operands: []plan.Operand{
			plan.Out("State", executor.U64.Shape(3)), plan.In("X", c.X), plan.Out("Y", c.X, "X"),
			plan.Out("Mask", executor.Bool.Shape(c.X.Dims...)).If(c.Mask),
		},
	}, c.Tuning))
}

// NewDropoutGrad plans the backward pass.
func NewDropoutGrad(ctx context.Context, dev *executor.Device, c DropoutConfig) (*DropoutGrad, error) {
	problem, err := c.problem()
	if err != nil {
		return nil, errs.In(dropoutName, err)
	}
	e, t := expr.New(c.X.Dims...), c.X.DType
	dy, kept := e.Load(e.Broadcast(c.X)), e.Load(e.Broadcast(executor.Bool.Shape(c.X.Dims...)))
	e.Store(e.Apply(expr.Select, kept, e.Apply(expr.Mul, dy, e.Const(t, float64(problem.Factor))), e.Const(t, 0)))
	return as[DropoutGrad](ops.NewMap(ctx, dev, dropoutName, e, c.Tuning, "DY", "Mask", "DX"))
}

// Forward enqueues the dropout.
func (p *Dropout) Forward(s *executor.Stream, a DropoutArgs) error {
	return plan.OrZero(p).run(s, a.State, a.X, a.Y, a.Mask)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Dropout) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *DropoutGrad) Backward(s *executor.Stream, a DropoutGradArgs) error {
	return plan.OrZero(p).run(s, a.DY, a.Mask, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (p *DropoutGrad) Close() error { return plan.OrZero(p).plan.Close() }
