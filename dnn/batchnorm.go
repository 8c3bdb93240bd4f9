package dnn

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const batchNormName = "dnn: batch norm"

// BatchNormConfig describes Y = Activation((X - Mean) / sqrt(Variance + Epsilon) * Scale + Offset + Residual) for each
// channel. It serves inference, the forward pass of training and the backward pass.
//
// Whatever the type of X, the per-channel operands are F32 vectors. A variance is always the biased one, divided by
// the count, as in ONNX.
type BatchNormConfig struct {
	X      executor.Shape
	Layout Layout
	// Epsilon is 1e-5 if it is 0.
	Epsilon    float64
	Activation Activation
	// Running makes the forward pass update running statistics.
	Running bool
	// SavedOutput makes the backward pass take the activation's gradient at the saved Y. Otherwise it computes Y again
	// from X and Offset, which is faster, but is right only if nothing was added to Y before the activation.
	SavedOutput bool
	// Residual adds a tensor of X's shape before the activation, and makes the backward pass write the gradient at that
	// tensor too. It implies SavedOutput, unless Mask is set.
	Residual bool
	// Mask makes the forward pass record in bits where Y is zero, and the backward pass read those in place of Y.
	// It needs Residual and Relu.
	Mask bool
	// DY2 makes the backward pass take the gradient at Y as the sum of two tensors, as when Y is the next Residual too.
	// It needs Residual.
	DY2    bool
	Tuning tuning.Options
}

// BatchNormArgs holds the operands of inference, which normalises with the given Mean and Variance. Y may be X.
type BatchNormArgs struct {
	X, Scale, Offset, Mean, Variance, Y *executor.Tensor
	// Residual is given if the config has it.
	Residual *executor.Tensor
}

// BatchNormTrainingArgs holds the operands of the forward pass, which normalises with the batch's own statistics.
type BatchNormTrainingArgs struct {
	X, Scale, Offset, Y *executor.Tensor
	// Mean and Variance receive the batch's statistics, for the backward pass. Those of an empty batch are 0.
	Mean, Variance *executor.Tensor
	// With Running, each of these becomes Momentum * itself + (1 - Momentum) * the batch's,
	// unless the batch is empty. Momentum is typically 0.9, which PyTorch would call 0.1.
	RunningMean, RunningVariance *executor.Tensor
	Momentum                     float64
	// Each of these is given if the config has it. Mask is written, and has the config's MaskShape.
	Residual, Mask *executor.Tensor
}

// BatchNormGradArgs holds the operands of the backward pass. DY is the gradient at Y.
type BatchNormGradArgs struct {
	// Mean and Variance are what the forward pass wrote.
	DY, X, Scale, Mean, Variance *executor.Tensor
	// With an Activation, Y is given under SavedOutput, and Offset otherwise. With none, or with Mask, neither is.
	Offset, Y           *executor.Tensor
	DX, DScale, DOffset *executor.Tensor
	// Each of these is given if the config has it. DResidual is written, and the other results follow from its
	// rounded values.
	DY2, Mask, DResidual *executor.Tensor
}

type (
	// BatchNorm is planned batch normalisation for inference.
	BatchNorm struct{ planned }
	// BatchNormTraining is the planned forward pass of training.
	BatchNormTraining struct{ planned }
	// BatchNormGrad is the planned backward pass.
	BatchNormGrad struct{ planned }
)

// PerChannel checks the config and returns the shape of Scale and of the other per-channel operands.
func (c BatchNormConfig) PerChannel() (executor.Shape, error) {
	p, err := c.problem(dnndriver.BatchNormInference)
	return executor.F32.Shape(p.Channels.Count), errs.In(batchNormName, err)
}

// MaskShape checks the config and returns the shape of Mask, a U8 vector. For a half type whose channels are last and
// a multiple of 8, it has a byte for every 8 elements.
func (c BatchNormConfig) MaskShape() (executor.Shape, error) {
	p, err := c.problem(dnndriver.BatchNormForward)
	if err != nil {
		return executor.Shape{}, errs.In(batchNormName, err)
	}
	return c.maskShape(p), nil
}

func (c BatchNormConfig) maskShape(p dnndriver.BatchNorm) executor.Shape {
	return executor.U8.Shape(c.X.Len() / p.MaskBits())
}

func (c BatchNormConfig) problem(mode dnndriver.BatchNormMode) (p dnndriver.BatchNorm, err error) {
	axis, err := channelAxis(c.X, c.Layout)
	if err != nil {
		return p, err
	}
	switch {
	case !(c.Epsilon >= 0 && c.Epsilon <= math.MaxFloat32):
		return p, errs.Invalid("epsilon %v must be finite and not negative", c.Epsilon)
	case (c.Mask || c.DY2) && !c.Residual:
		return p, errs.Invalid("Mask and DY2 need Residual")
	case c.Mask && c.Activation != Relu:
		return p, errs.Invalid("Mask needs Relu, but the activation is %v", c.Activation)
	}
	backward := mode == dnndriver.BatchNormBackward
	return dnndriver.BatchNorm{
		Mode: mode, DType: c.X.DType, Channels: around(c.X, axis), Epsilon: cmp.Or(c.Epsilon, 1e-5), Activation: c.Activation,
		Running:     c.Running && mode == dnndriver.BatchNormForward,
		SavedOutput: (c.SavedOutput || c.Residual) && !c.Mask && backward && c.Activation != Identity,
		Residual:    c.Residual, Mask: c.Mask && mode != dnndriver.BatchNormInference, DY2: c.DY2 && backward,
	}, checkActivation(c.Activation)
}

// NewBatchNorm plans inference.
func NewBatchNorm(ctx context.Context, dev *executor.Device, c BatchNormConfig) (*BatchNorm, error) {
	return as[BatchNorm](c.plan(ctx, dev, dnndriver.BatchNormInference))
}

// NewBatchNormTraining plans the forward pass of training.
func NewBatchNormTraining(ctx context.Context, dev *executor.Device, c BatchNormConfig) (*BatchNormTraining, error) {
	return as[BatchNormTraining](c.plan(ctx, dev, dnndriver.BatchNormForward))
}

// NewBatchNormGrad plans the backward pass.
func NewBatchNormGrad(ctx context.Context, dev *executor.Device, c BatchNormConfig) (*BatchNormGrad, error) {
	return as[BatchNormGrad](c.plan(ctx, dev, dnndriver.BatchNormBackward))
}

func (c BatchNormConfig) plan(ctx context.Context, dev *executor.Device, mode dnndriver.BatchNormMode) (*plan.Plan, error) {
	p, err := c.problem(mode)
	if err != nil {
		return nil, errs.In(batchNormName, err)
	}
	problem := plan.Problem{
		Name:       batchNormName,
		Key:        p,
		Candidates: plan.Offers(dev, p, dnndriver.BatchNormProvider.BatchNorm, gpu.BatchNorm),
	}
	in, out, vector := plan.In, plan.Out, executor.F32.Shape(p.Channels.Count)
	var sums []int // the operands that sum over the batch
	switch mode {
	case dnndriver.BatchNormInference:
		problem.Operands = []plan.Operand{
			in("X", c.X), in("Scale", vector), in("Offset", vector), in("Mean", vector), in("Variance", vector), out("Y", c.X, "X"),
			in("Residual", c.X).If(p.Residual),
		}
	case dnndriver.BatchNormForward:
		problem.Operands = []plan.Operand{
			in("X", c.X), in("Scale", vector), in("Offset", vector), out("Mean", vector), out("Variance", vector), out("Y", c.X),
			in("Residual", c.X).If(p.Residual), out("RunningMean", vector).If(p.Running), out("RunningVariance", vector).If(p.Running),
			out("Mask", c.maskShape(p)).If(p.Mask),
		}
		problem.Scalars, sums = []float64{0.9}, []int{3, 4}
	case dnndriver.BatchNormBackward:
		problem.Operands = []plan.Operand{
			in("DY", c.X), in("X", c.X), in("Scale", vector), in("Offset", vector).If(p.Activation != Identity && !p.SavedOutput && !p.Mask),
			in("Mean", vector), in("Variance", vector), in("Y", c.X).If(p.SavedOutput),
			out("DX", c.X), out("DScale", vector), out("DOffset", vector),
			in("DY2", c.X).If(p.DY2), in("Mask", c.maskShape(p)).If(p.Mask), out("DResidual", c.X).If(p.Residual),
		}
		sums = []int{8, 9}
	}
	if c.X.Len() == 0 {
		problem.Candidates = func() []driver.Candidate { return zeroing(sums, p.Channels.Count) }
	}
	return plan.New(ctx, dev, problem, c.Tuning)
}

// zeroing offers the candidate for an empty batch, which clears some F32 operands.
func zeroing(operands []int, count int) []driver.Candidate {
	return plan.Only("empty", func(call *driver.Call) (err error) {
		for _, i := range operands {
			err = errors.Join(err, call.Stream.Fill(call.Operands[i], 0, 4, count))
		}
		return err
	})
}

// Forward enqueues the normalisation.
func (b *BatchNorm) Forward(s *executor.Stream, a BatchNormArgs) error {
	return plan.OrZero(b).run(s, a.X, a.Scale, a.Offset, a.Mean, a.Variance, a.Y, a.Residual)
}

// Close releases the plan, once the work that uses it has finished.
func (b *BatchNorm) Close() error { return plan.OrZero(b).plan.Close() }

// Forward enqueues the forward pass.
func (b *BatchNormTraining) Forward(s *executor.Stream, a BatchNormTrainingArgs) error {
	if !(a.Momentum >= 0 && a.Momentum <= 1) {
		return errs.Invalid("%s: momentum %v must be from 0 to 1", batchNormName, a.Momentum)
	}
	operands := []*executor.Tensor{a.X, a.Scale, a.Offset, a.Mean, a.Variance, a.Y, a.Residual, a.RunningMean, a.RunningVariance, a.Mask}
	return plan.OrZero(b).plan.Run(s, operands, a.Momentum)
}

// Close releases the plan, once the work that uses it has finished.
func (b *BatchNormTraining) Close() error { return plan.OrZero(b).plan.Close() }

// Backward enqueues the backward pass.
func (b *BatchNormGrad) Backward(s *executor.Stream, a BatchNormGradArgs) error {
	return plan.OrZero(b).run(s, a.DY, a.X, a.Scale, a.Offset, a.Mean, a.Variance, a.Y, a.DX, a.DScale, a.DOffset, a.DY2, a.Mask, a.DResidual)
}

// Close releases the plan, once the work that uses it has finished.
func (b *BatchNormGrad) Close() error { return plan.OrZero(b).plan.Close() }
