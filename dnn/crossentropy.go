package dnn

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const crossEntropyName = "dnn: cross-entropy"

// Reduction says how the losses of a batch are combined.
type Reduction = dnndriver.Reduction

// The reductions.
const (
	MeanLoss = dnndriver.MeanLoss // the sum over TotalWeight, or 0 if that is 0
	SumLoss  = dnndriver.SumLoss
	EachLoss = dnndriver.EachLoss // no reduction: one loss for each label
)

// CrossEntropyConfig describes the loss -log softmax(Logits)[label]. It serves the forward and the backward pass.
// A label that is neither a class nor ignored makes its loss and its gradients NaN.
type CrossEntropyConfig struct {
	Logits executor.Shape
	// Layout says which axis of Logits holds the classes: by default the last.
	Layout Layout
	// Labels is their type: I32, or I64 as it is by default. Their shape is that of Logits without the classes.
	Labels executor.DType
	// Weights says whether that operand is given: an F32 factor for the loss of each class. Otherwise each is 1.
	Weights bool
	// With Ignore, a label equal to IgnoredLabel has a loss and a gradient of 0.
	Ignore       bool
	IgnoredLabel int
	Reduction    Reduction
	Tuning       tuning.Options
}

// CrossEntropyShapes are the shapes of a cross-entropy's operands. One that the config leaves out is the zero Shape.
type CrossEntropyShapes struct {
	Labels, Weights, Loss, LogSumExp, TotalWeight executor.Shape
}

// CrossEntropyArgs holds the operands of the forward pass. The outputs are F32.
type CrossEntropyArgs struct {
	Logits, Labels, Weights *executor.Tensor
	// Loss is a scalar, or under EachLoss has the shape of Labels.
	Loss *executor.Tensor
	// These are for the backward pass. LogSumExp has the shape of Labels. TotalWeight, a scalar that is given only
	// under MeanLoss, receives the sum of the weights of the labels that are not ignored.
	LogSumExp, TotalWeight *executor.Tensor
}

// CrossEntropyGradArgs holds the operands of the backward pass. DLoss is the gradient at Loss, such as 1 or a loss
// scale. DLogits may be Logits.
type CrossEntropyGradArgs struct {
	DLoss, Logits, Labels, Weights, LogSumExp, TotalWeight, DLogits *executor.Tensor
}

type (
	// CrossEntropy is a planned softmax cross-entropy.
	CrossEntropy struct{ planned }
	// CrossEntropyGrad is its planned backward pass.
	CrossEntropyGrad struct{ planned }
)

// Shapes checks the config and returns the shapes of the other operands.
func (c CrossEntropyConfig) Shapes() (CrossEntropyShapes, error) {
	_, shapes, err := c.problem(false)
	return shapes, errs.In(crossEntropyName, err)
}

func (c CrossEntropyConfig) problem(backward bool) (p dnndriver.CrossEntropy, s CrossEntropyShapes, err error) {
	axis, err := channelAxis(c.Logits, c.Layout)
	if err != nil {
		return p, s, err
	}
	p = dnndriver.CrossEntropy{
		Backward: backward, DType: c.Logits.DType, Labels: cmp.Or(c.Labels, executor.I64), Channels: around(c.Logits, axis),
		Reduction: c.Reduction, Weights: c.Weights, Ignore: c.Ignore, IgnoredLabel: c.IgnoredLabel,
	}
	switch {
	case p.Channels.Count == 0:
		return p, s, errs.Invalid("logits %v have no classes", c.Logits.Dims)
	case c.Reduction > EachLoss:
		return p, s, errs.Invalid("%v is not a reduction", c.Reduction)
	case c.IgnoredLabel != 0 && !c.Ignore:
		return p, s, errs.Invalid("IgnoredLabel is %d, but Ignore is not set", c.IgnoredLabel)
	}
	dims, scalar := slices.Delete(slices.Clone(c.Logits.Dims), axis, axis+1), executor.F32.Shape()
	s = CrossEntropyShapes{Labels: p.Labels.Shape(dims...), Loss: scalar, LogSumExp: executor.F32.Shape(dims...)}
	if c.Weights {
		s.Weights = executor.F32.Shape(p.Channels.Count)
	}
	switch c.Reduction {
	case EachLoss:
		s.Loss = s.LogSumExp
	case MeanLoss:
		s.TotalWeight = scalar
	case SumLoss:
	}
	return p, s, checkIndices("labels", s.Labels)
}

func checkIndices(name string, shape executor.Shape) error {
	if shape.DType != executor.I32 && shape.DType != executor.I64 {
		return errs.Unsupported("%s are %v: want i32 or i64", name, shape.DType)
	}
	return errs.In(name, shape.Validate())
}

func (c CrossEntropyConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*plan.Plan, error) {
	p, s, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(crossEntropyName, err)
	}
	in, out := plan.In, plan.Out
	operands := []plan.Operand{
		in("Logits", c.Logits), in("Labels", s.Labels), in("Weights", s.Weights),
		out("Loss", s.Loss), out("LogSumExp", s.LogSumExp), out("TotalWeight", s.TotalWeight),
	}
	if backward {
		operands = []plan.Operand{
			in("DLoss", s.Loss), in("Logits", c.Logits), in("Labels", s.Labels), in("Weights", s.Weights),
			in("LogSumExp", s.LogSumExp), in("TotalWeight", s.TotalWeight), out("DLogits", c.Logits, "Logits"),
		}
	}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(c.Logits, plan.Problem{
		Name: crossEntropyName, Key: p, Operands: operands,
		Candidates: plan.Offers(dev, p, dnndriver.CrossEntropyProvider.CrossEntropy, gpu.CrossEntropy),
	}), c.Tuning)
}

// NewCrossEntropy plans the forward pass.
func NewCrossEntropy(ctx context.Context, dev *executor.Device, c CrossEntropyConfig) (*CrossEntropy, error) {
	return as[CrossEntropy](c.plan(ctx, dev, false))
}

// NewCrossEntropyGrad plans the backward pass.
func NewCrossEntropyGrad(ctx context.Context, dev *executor.Device, c CrossEntropyConfig) (*CrossEntropyGrad, error) {
	return as[CrossEntropyGrad](c.plan(ctx, dev, true))
}

// Forward enqueues the loss.
func (p *CrossEntropy) Forward(s *executor.Stream, a CrossEntropyArgs) error {
	return plan.OrZero(p).run(s, a.Logits, a.Labels, a.Weights, a.Loss, a.LogSumExp, a.TotalWeight)
}

// Close releases the plan, once the work that uses it has finished.
func (p *CrossEntropy) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *CrossEntropyGrad) Backward(s *executor.Stream, a CrossEntropyGradArgs) error {
	return plan.OrZero(p).run(s, a.DLoss, a.Logits, a.Labels, a.Weights, a.LogSumExp, a.TotalWeight, a.DLogits)
}

// Close releases the plan, once the work that uses it has finished.
func (p *CrossEntropyGrad) Close() error { return plan.OrZero(p).plan.Close() }
