package dnn

import (
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	softmaxName     = "dnn: softmax"
	softmaxGradName = "dnn: softmax gradient"
)

// SoftmaxConfig describes Y = exp(X) / Σ exp(X) along one axis. It serves the forward and the backward pass.
type SoftmaxConfig struct {
	X executor.Shape
	// Axis counts from the end if it is negative.
	Axis int
	// Log gives the logarithm of the softmax.
	Log    bool
	Tuning tuning.Options
}

// SoftmaxArgs holds a softmax's operands. Y may be X.
type SoftmaxArgs struct {
	X, Y *executor.Tensor
}

// SoftmaxGradArgs holds the operands of the backward pass. DY is the gradient at the output Y. DX may be either.
type SoftmaxGradArgs struct {
	DY, Y, DX *executor.Tensor
}

type (
	// Softmax is a planned softmax.
	Softmax struct{ planned }
	// SoftmaxGrad is its planned backward pass.
	SoftmaxGrad struct{ planned }
)

// Output checks the config and returns the shape of Y.
func (c SoftmaxConfig) Output() (executor.Shape, error) {
	_, err := c.problem()
	return c.X, errs.In(softmaxName, err)
}

func (c SoftmaxConfig) problem() (p dnndriver.Softmax, err error) {
	if err := checkFloat("input", c.X); err != nil {
		return p, err
	}
	rank := c.X.Rank()
	if c.Axis < -rank || c.Axis >= rank {
		return p, errs.Invalid("input %v has no axis %d", c.X.Dims, c.Axis)
	}
	return dnndriver.Softmax{DType: c.X.DType, Channels: around(c.X, (c.Axis+rank)%rank), Log: c.Log}, nil
}

// NewSoftmax plans a softmax.
func NewSoftmax(ctx context.Context, dev *executor.Device, c SoftmaxConfig) (*Softmax, error) {
	problem, err := c.problem()
	if err != nil {
		return nil, errs.In(softmaxName, err)
	}
	return as[Softmax](plan.New(ctx, dev, plan.Problem{
		Name:       softmaxName,
		Key:        problem,
		Operands:   []plan.Operand{plan.In("X", c.X), plan.Out("Y", c.X, "X")},
		Candidates: plan.Offers(dev, problem, dnndriver.SoftmaxProvider.Softmax, gpu.Softmax),
	}, c.Tuning))
}

// NewSoftmaxGrad plans the backward pass.
func NewSoftmaxGrad(ctx context.Context, dev *executor.Device, c SoftmaxConfig) (*SoftmaxGrad, error) {
	problem, err := c.problem()
	if err != nil {
		return nil, errs.In(softmaxGradName, err)
	}
	return as[SoftmaxGrad](plan.New(ctx, dev, plan.Problem{
		Name:       softmaxGradName,
		Key:        problem,
		Operands:   []plan.Operand{plan.In("DY", c.X), plan.In("Y", c.X), plan.Out("DX", c.X, "DY", "Y")},
		Candidates: plan.Offers(dev, dnndriver.SoftmaxGrad(problem), dnndriver.SoftmaxGradProvider.SoftmaxGrad, gpu.SoftmaxGrad),
	}, c.Tuning))
}

// Forward enqueues the softmax.
func (p *Softmax) Forward(s *executor.Stream, a SoftmaxArgs) error {
	return plan.OrZero(p).run(s, a.X, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Softmax) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *SoftmaxGrad) Backward(s *executor.Stream, a SoftmaxGradArgs) error {
	return plan.OrZero(p).run(s, a.DY, a.Y, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (p *SoftmaxGrad) Close() error { return plan.OrZero(p).plan.Close() }
