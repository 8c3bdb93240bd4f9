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

const groupNormName = "dnn: group norm"

// GroupNormConfig describes Y = (X - Mean) * InvStdDev * Scale + Offset, where the statistics are those of one group
// of adjacent channels in one image, and InvStdDev is 1 / sqrt(biased variance + Epsilon).
// It serves the forward and the backward pass.
type GroupNormConfig struct {
	X      executor.Shape
	Layout Layout
	// Groups divides the number of channels. With a group for each channel, this is instance normalisation.
	Groups int
	// Epsilon is 1e-5 if it is 0.
	Epsilon float64
	// Scale and Offset say whether that operand is given. Each has one value for each channel.
	Scale, Offset bool
	// Parameters is their type: F32, or that of X, as it is by default.
	Parameters executor.DType
	// Statistics makes the forward pass write Mean and InvStdDev, which the backward pass needs.
	// They are F32 and [batch, Groups].
	Statistics bool
	Tuning     tuning.Options
}

// GroupNormArgs holds the operands of the forward pass. Y may be X.
type GroupNormArgs struct {
	X, Scale, Offset   *executor.Tensor
	Y, Mean, InvStdDev *executor.Tensor
}

// GroupNorm is planned group or instance normalisation.
type GroupNorm struct{ planned }

// Shapes checks the config and returns the shapes of the parameters and the statistics.
func (c GroupNormConfig) Shapes() (NormShapes, error) {
	_, shapes, err := c.problem(false)
	return shapes, errs.In(groupNormName, err)
}

func (c GroupNormConfig) problem(backward bool) (p dnndriver.GroupNorm, s NormShapes, err error) {
	axis, err := channelAxis(c.X, c.Layout)
	if err != nil {
		return p, s, err
	}
	p = dnndriver.GroupNorm{Layout: c.Layout, Batch: c.X.Dims[0], Channels: c.X.Dims[axis], Groups: c.Groups}
	if p.Groups < 1 || p.Channels%p.Groups != 0 {
		return p, s, errs.Invalid("the %d channels of input %v do not make %d equal groups", p.Channels, c.X.Dims, p.Groups)
	}
	p.Positions = c.X.Len() / max(p.Batch*p.Channels, 1)
	p.Norm, err = checkNorm(dnndriver.Norm{
		Backward: backward, DType: c.X.DType, Parameters: c.Parameters, Epsilon: c.Epsilon,
		Scale: c.Scale, Offset: c.Offset, Statistics: c.Statistics,
	})
	if err != nil {
		return p, s, err
	}
	return p, NormShapes{Parameters: p.Parameters.Shape(p.Channels), Statistics: executor.F32.Shape(p.Batch, p.Groups)}, nil
}

func (c GroupNormConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*plan.Plan, error) {
	p, shapes, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(groupNormName, err)
	}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(c.X, plan.Problem{
		Name: groupNormName, Key: p, Operands: shapes.operands(p.Norm, c.X, true),
		Candidates: plan.Offers(dev, p, dnndriver.GroupNormProvider.GroupNorm, gpu.GroupNorm),
	}), c.Tuning)
}

// NewGroupNorm plans the forward pass.
func NewGroupNorm(ctx context.Context, dev *executor.Device, c GroupNormConfig) (*GroupNorm, error) {
	return as[GroupNorm](c.plan(ctx, dev, false))
}

// NewGroupNormGrad plans the backward pass.
func NewGroupNormGrad(ctx context.Context, dev *executor.Device, c GroupNormConfig) (*NormGrad, error) {
	return as[NormGrad](c.plan(ctx, dev, true))
}

// Forward enqueues the normalisation.
func (p *GroupNorm) Forward(s *executor.Stream, a GroupNormArgs) error {
	return plan.OrZero(p).run(s, a.X, a.Scale, a.Offset, a.Y, a.Mean, a.InvStdDev)
}

// Close releases the plan, once the work that uses it has finished.
func (p *GroupNorm) Close() error { return plan.OrZero(p).plan.Close() }
