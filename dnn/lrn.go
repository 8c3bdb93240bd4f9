package dnn

import (
	"context"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const lrnName = "dnn: lrn"

// LRNConfig describes local response normalisation as ONNX defines it: Y = X / (Bias + Alpha/Size * Σ X²)^Beta,
// where channel c sums those from c - (Size-1)/2 to c + Size/2 that exist. It also serves the gradient.
type LRNConfig struct {
	X      executor.Shape
	Layout Layout
	Size   int
	// Alpha, Beta and Bias have no defaults. Typical values are 1e-4, 0.75 and 1.
	Alpha, Beta, Bias float64
	Tuning            tuning.Options
}

// LRNArgs holds the operands of the forward pass.
type LRNArgs struct {
	X, Y *executor.Tensor
}

// LRNGradArgs holds the operands of the backward pass.
type LRNGradArgs struct {
	DY, X, DX *executor.Tensor
}

type (
	// LRN is planned local response normalisation.
	LRN struct{ planned }
	// LRNGrad is its planned backward pass.
	LRNGrad struct{ planned }
)

// Output checks the config and returns the shape of Y, which is that of X.
func (c LRNConfig) Output() (executor.Shape, error) {
	_, err := c.problem(false)
	return c.X, errs.In(lrnName, err)
}

func (c LRNConfig) problem(backward bool) (p dnndriver.LRN, err error) {
	axis, err := channelAxis(c.X, c.Layout)
	switch {
	case err != nil:
		return p, err
	case c.Size < 1 || c.Size > math.MaxInt32:
		return p, errs.Invalid("size %d must be from 1 to %d", c.Size, math.MaxInt32)
	case !(max(math.Abs(c.Alpha), math.Abs(c.Beta), math.Abs(c.Bias)) <= math.MaxFloat32):
		return p, errs.Invalid("alpha %v, beta %v and bias %v must be finite", c.Alpha, c.Beta, c.Bias)
	}
	return dnndriver.LRN{
		Backward: backward, DType: c.X.DType, Channels: around(c.X, axis), Size: c.Size, Alpha: c.Alpha, Beta: c.Beta, Bias: c.Bias,
	}, nil
}

func (c LRNConfig) plan(ctx context.Context, dev *executor.Device, backward bool, operands ...plan.Operand) (*plan.Plan, error) {
	p, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(lrnName, err)
	}
	return plan.New(ctx, dev, plan.Problem{
		Name: lrnName, Key: p, Operands: operands, Candidates: plan.Offers(dev, p, dnndriver.LRNProvider.LRN, gpu.LRN),
	}, c.Tuning)
}

// NewLRN plans the forward pass.
func NewLRN(ctx context.Context, dev *executor.Device, c LRNConfig) (*LRN, error) {
	return as[LRN](c.plan(ctx, dev, false, plan.In("X", c.X), plan.Out("Y", c.X)))
}

// NewLRNGrad plans the backward pass.
func NewLRNGrad(ctx context.Context, dev *executor.Device, c LRNConfig) (*LRNGrad, error) {
	return as[LRNGrad](c.plan(ctx, dev, true, plan.In("DY", c.X), plan.In("X", c.X), plan.Out("DX", c.X)))
}

// Forward enqueues the forward pass.
func (l *LRN) Forward(s *executor.Stream, a LRNArgs) error {
	return plan.OrZero(l).run(s, a.X, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (l *LRN) Close() error { return plan.OrZero(l).plan.Close() }

// Backward enqueues the backward pass.
func (l *LRNGrad) Backward(s *executor.Stream, a LRNGradArgs) error {
	return plan.OrZero(l).run(s, a.DY, a.X, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (l *LRNGrad) Close() error { return plan.OrZero(l).plan.Close() }
