package dnn

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	sgdName   = "dnn: SGD"
	adamWName = "dnn: AdamW"
)

// SGDConfig describes stochastic gradient descent, as PyTorch defines it with no dampening:
//
//	g = Gradient + WeightDecay*Value
//	Moment = Momentum*Moment + g
//	Value -= LearningRate * Moment, or with Nesterov LearningRate * (g + Momentum*Moment)
type SGDConfig struct {
	// Parameters have a Moment unless Momentum is 0, and no SecondMoment.
	Parameters            []Parameter
	Momentum, WeightDecay float64
	Nesterov              bool
	// ScaleGradients says whether GradientScale is given.
	ScaleGradients bool
	Tuning         tuning.Options
	// Skippable says whether Skip is given.
	Skippable bool
}

// AdamWConfig describes Adam with decoupled weight decay, as PyTorch defines it:
//
//	Steps++
//	Moment = Beta1*Moment + (1-Beta1)*Gradient
//	SecondMoment = Beta2*SecondMoment + (1-Beta2)*Gradient²
//	m, v = Moment / (1-Beta1^Steps), SecondMoment / (1-Beta2^Steps)
//	Value -= LearningRate * (m / (sqrt(v)+Epsilon) + WeightDecay*Value)
type AdamWConfig struct {
	Parameters []Parameter
	// Where they are 0, these are 0.9, 0.999 and 1e-8.
	Beta1, Beta2, Epsilon float64
	WeightDecay           float64
	// ScaleGradients says whether GradientScale is given.
	ScaleGradients bool
	Tuning         tuning.Options
	// Skippable says whether Skip is given.
	Skippable bool
}

// OptimizerArgs holds the numbers that change from step to step. They are tensors of one element, so that a replayed
// command buffer sees their current values.
type OptimizerArgs struct {
	// LearningRate is F32.
	LearningRate *executor.Tensor
	// GradientScale is F32. It multiplies every gradient first, to undo a loss scale or to clip.
	GradientScale *executor.Tensor
	// Steps, which only AdamW takes, is I64. It counts the steps taken so far, from 0.
	Steps *executor.Tensor
	// Skip is a Bool. While it is true a step changes nothing, not even Steps.
	Skip *executor.Tensor
}

// Optimizer updates all of a model's parameters in one launch. Unlike other plans, it is made for particular tensors,
// which stay the caller's. Its steps must not run at the same time as each other.
type Optimizer struct {
	planned
	pieces, counter *executor.Tensor
	held            []*executor.Buffer
	skippable       bool
}

// NewSGD plans SGD.
func NewSGD(ctx context.Context, dev *executor.Device, c SGDConfig) (*Optimizer, error) {
	if err := checkDecayRate("momentum", c.Momentum); err != nil {
		return nil, errs.In(sgdName, err)
	}
	if c.Nesterov && c.Momentum == 0 {
		return nil, errs.Invalid("%s: Nesterov is set, but there is no momentum", sgdName)
	}
	problem := dnndriver.Optimizer{Beta1: c.Momentum, Nesterov: c.Nesterov, ScaleGradients: c.ScaleGradients}
	return newOptimizer(ctx, dev, sgdName, problem, c.Parameters, c.WeightDecay, c.Skippable, c.Tuning)
}

// NewAdamW plans AdamW.
func NewAdamW(ctx context.Context, dev *executor.Device, c AdamWConfig) (*Optimizer, error) {
	if err := cmp.Or(checkDecayRate("beta1", c.Beta1), checkDecayRate("beta2", c.Beta2), checkMagnitude("epsilon", c.Epsilon)); err != nil {
		return nil, errs.In(adamWName, err)
	}
	problem := dnndriver.Optimizer{
		AdamW: true, Beta1: cmp.Or(c.Beta1, 0.9), Beta2: cmp.Or(c.Beta2, 0.999), Epsilon: cmp.Or(c.Epsilon, 1e-8), ScaleGradients: c.ScaleGradients,
	}
	return newOptimizer(ctx, dev, adamWName, problem, c.Parameters, c.WeightDecay, c.Skippable, c.Tuning)
}

func checkDecayRate(name string, v float64) error {
	if !(v >= 0 && v < 1) {
		return errs.Invalid("%s %v must be at least 0 and less than 1", name, v)
	}
	return nil
}

func checkMagnitude(name string, v float64) error {
	if !(v >= 0 && v <= math.MaxFloat32) {
		return errs.Invalid("%s %v must be finite and not negative", name, v)
	}
	return nil
}

func newOptimizer(ctx context.Context, dev *executor.Device, name string, problem dnndriver.Optimizer,
	parameters []Parameter, decay float64, skippable bool, opts tuning.Options,
) (*Optimizer, error) {
	set := parameterSet{dev: dev, problem: problem}
	if err := cmp.Or(checkMagnitude("weight decay", decay), set.addAll(parameters, float32(decay))); err != nil {
		return nil, errs.In(name, err)
	}
	table, err := binary.Append(nil, binary.LittleEndian, set.pieces)
	if err != nil {
		return nil, errs.In(name, err)
	}
	problem, opts.Autotune = set.problem, tuning.Off
	posed := plan.Problem{
		Name: name, Key: problem, Candidates: plan.Offers(dev, problem, dnndriver.OptimizerProvider.Optimizer, gpu.Optimizer),
		Operands: []plan.Operand{
			plan.In("Pieces", executor.U8.Shape(len(table))), plan.In("LearningRate", executor.F32.Shape()),
			plan.In("GradientScale", executor.F32.Shape()).If(problem.ScaleGradients),
			plan.Out("Steps", executor.I64.Shape()).If(problem.AdamW), plan.Out("Counter", executor.U32.Shape(1)),
		},
	}
	if skippable {
		key := dnndriver.SkippableOptimizer{Optimizer: problem}
		posed.Key, posed.Operands = key, append(posed.Operands, plan.In("Skip", executor.Bool.Shape()))
		posed.Candidates = plan.Offers(dev, key, dnndriver.SkippableOptimizerProvider.SkippableOptimizer, gpu.SkippableOptimizer)
	}
	p, err := plan.New(ctx, dev, posed, opts)
	if err != nil {
		return nil, err
	}
	o := &Optimizer{planned: planned{p}, held: set.buffers(), skippable: skippable}
	if err := o.upload(ctx, dev, table); err != nil {
		return nil, errs.In(name, errors.Join(err, o.Close()))
	}
	return o, nil
}

func (o *Optimizer) upload(ctx context.Context, dev *executor.Device, table []byte) error {
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	if o.pieces, err = executor.Upload(s, table, len(table)); err == nil {
		o.counter, err = executor.Upload(s, []uint32{0}, 1)
	}
	return errors.Join(err, s.Synchronize(ctx), s.Close())
}

// Step enqueues one update of every parameter.
func (o *Optimizer) Step(s *executor.Stream, a OptimizerArgs) error {
	o = plan.OrZero(o)
	operands := []*executor.Tensor{o.pieces, asScalar(a.LearningRate), asScalar(a.GradientScale), asScalar(a.Steps), o.counter}
	switch {
	case o.skippable:
		operands = append(operands, asScalar(a.Skip))
	case a.Skip != nil:
		return errs.Invalid("dnn: optimiser: Skip was given, but the plan was not configured as Skippable")
	}
	return o.plan.RunHolding(s, operands, o.held)
}

// asScalar drops the axes of a tensor of one element. It leaves any other for the plan to refuse.
func asScalar(t *executor.Tensor) *executor.Tensor {
	if t != nil && t.Shape().Rank() > 0 {
		if scalar, err := t.Reshape(); err == nil {
			return scalar
		}
	}
	return t
}

// Close releases the plan, once the work that uses it has finished. It does not free the parameters.
func (o *Optimizer) Close() error {
	o = plan.OrZero(o)
	err := o.plan.Close()
	for _, t := range []*executor.Tensor{o.pieces, o.counter} {
		if t != nil {
			err = errors.Join(err, t.Free())
		}
	}
	return err
}
