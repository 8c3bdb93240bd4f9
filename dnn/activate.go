package dnn

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	activateName     = "dnn: activate"
	activateGradName = "dnn: activate gradient"
)

// ActivateConfig describes Y = Activation(X + Bias). With the Identity activation it only adds the bias.
type ActivateConfig struct {
	X executor.Shape
	// Bias says whether that operand is given, and Layout which axis it runs along.
	Bias       bool
	Layout     Layout
	Activation Activation
	// Alpha belongs to LeakyRelu and Elu. If it is 0, it is 0.01 for the one and 1 for the other.
	Alpha  float64
	Tuning tuning.Options
}

// ActivateArgs holds an activation's operands, all of one type. Bias has one value for each channel. Y may be X.
type ActivateArgs struct {
	X, Bias, Y *executor.Tensor
}

// ActivateGradArgs holds the operands of DX = DY * Activation'(X + Bias). X, Bias and Y are those of the forward pass.
// An activation whose NeedsInput method reports true reads X and Bias, and the others read Y. What is not read may be
// nil. Relu passes DY on unless Y <= 0, and Relu6 unless Y <= 0 or Y >= 6. DX may be DY, X or Y.
type ActivateGradArgs struct {
	DY, X, Bias, Y, DX *executor.Tensor
}

// Activate is a planned bias and activation.
type Activate struct {
	planned
	bias bool
}

// ActivateGrad is the planned gradient of an activation.
type ActivateGrad struct {
	planned
	needsInput, bias bool
}

var defaultAlphas = map[Activation]float64{LeakyRelu: 0.01, Elu: 1}

func (c ActivateConfig) check() error {
	switch _, takesAlpha := defaultAlphas[c.Activation]; {
	case !c.Activation.Valid():
		return checkActivation(c.Activation)
	case c.Alpha != 0 && !takesAlpha:
		return errs.Invalid("alpha is %v, but %v has none", c.Alpha, c.Activation)
	case !(math.Abs(c.Alpha) <= math.MaxFloat32):
		return errs.Invalid("alpha %v must be finite", c.Alpha)
	}
	return checkFloat("input", c.X)
}

// alpha adds the activation's further argument to a program, if it has one.
func (c ActivateConfig) alpha(e *expr.Program) []expr.Ref {
	if usual, ok := defaultAlphas[c.Activation]; ok {
		return []expr.Ref{e.Const(c.X.DType, cmp.Or(c.Alpha, usual))}
	}
	return nil
}

// input adds X + Bias to a program, and names the operands that it loads.
func (c ActivateConfig) input(e *expr.Program) (expr.Ref, []string, error) {
	x := e.Load(e.Broadcast(c.X))
	if !c.Bias {
		return x, []string{"X"}, nil
	}
	axis, err := channelAxis(c.X, c.Layout)
	if err != nil {
		return x, nil, err
	}
	return e.Apply(expr.Add, x, e.Load(e.Along(c.X.DType.Shape(c.X.Dims[axis]), axis))), []string{"X", "Bias"}, nil
}

// offers lists the platform's own candidates.
func (c ActivateConfig) offers(dev *executor.Device, backward bool) func() []driver.Candidate {
	return func() []driver.Candidate {
		provider, ok := dev.Driver().(dnndriver.ActivateProvider)
		if !ok || c.Activation == Identity || c.Activation.NeedsInput() || (c.Bias && !backward) {
			return nil
		}
		return provider.Activate(dnndriver.Activate{Backward: backward, DType: c.X.DType, Count: c.X.Len(), Activation: c.Activation})
	}
}

// NewActivate plans a bias and activation.
func NewActivate(ctx context.Context, dev *executor.Device, c ActivateConfig) (*Activate, error) {
	if err := c.check(); err != nil {
		return nil, errs.In(activateName, err)
	}
	e := expr.New(c.X.Dims...)
	x, names, err := c.input(e)
	if err != nil {
		return nil, errs.In(activateName, err)
	}
	e.Store(ops.Activate(e, c.Activation, x, c.alpha(e)...))
	p, err := ops.NewMapWith(ctx, dev, activateName, e, c.offers(dev, false), c.Tuning, append(names, "Y")...)
	if err != nil {
		return nil, err
	}
	return &Activate{planned{p}, c.Bias}, nil
}

// NewActivateGrad plans the gradient of an activation with respect to X.
func NewActivateGrad(ctx context.Context, dev *executor.Device, c ActivateConfig) (*ActivateGrad, error) {
	if err := c.check(); err != nil {
		return nil, errs.In(activateGradName, err)
	}
	needsInput := c.Activation.NeedsInput()
	c.Bias = c.Bias && needsInput
	e := expr.New(c.X.Dims...)
	dy := e.Load(e.Broadcast(c.X))
	at, names, err := c.input(e)
	if err != nil {
		return nil, errs.In(activateGradName, err)
	}
	if !needsInput {
		names = []string{"Y"}
	}
	e.Store(ops.ActivateGrad(e, c.Activation, dy, at, c.alpha(e)...))
	names = slices.Concat([]string{"DY"}, names, []string{"DX"})
	p, err := ops.NewMapWith(ctx, dev, activateGradName, e, c.offers(dev, true), c.Tuning, names...)
	if err != nil {
		return nil, err
	}
	return &ActivateGrad{planned{p}, needsInput, c.Bias}, nil
}

func errUnplannedBias(name string) error {
	return errs.Invalid("%s: Bias was given, but the plan was configured without it", name)
}

// Forward enqueues the activation.
func (p *Activate) Forward(s *executor.Stream, a ActivateArgs) error {
	p = plan.OrZero(p)
	switch {
	case p.bias:
		return p.run(s, a.X, a.Bias, a.Y)
	case a.Bias != nil:
		return errUnplannedBias(activateName)
	}
	return p.run(s, a.X, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Activate) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the gradient.
func (p *ActivateGrad) Backward(s *executor.Stream, a ActivateGradArgs) error {
	p = plan.OrZero(p)
	switch {
	case !p.needsInput:
		return p.run(s, a.DY, a.Y, a.DX)
	case p.bias:
		return p.run(s, a.DY, a.X, a.Bias, a.DX)
	case a.Bias != nil:
		return errUnplannedBias(activateGradName)
	}
	return p.run(s, a.DY, a.X, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (p *ActivateGrad) Close() error { return plan.OrZero(p).plan.Close() }
