// Package dnn runs the operations of neural networks on a stream.
//
// Each operation is planned once and run many times. A config gives the shapes; its New function checks them, times
// the device's candidates as package [tuning] describes, and returns a plan. Running a plan only enqueues work, and any
// goroutine may do it, on any stream of the plan's device.
//
// Operands are contiguous tensors of exactly the configured shapes, and an output may not overlap another operand
// unless its comment says so. Elements are F16, BF16 or F32. Half types compute and accumulate in float32,
// and NaN and infinity propagate alike on every platform.
package dnn

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Layout says where a tensor's channels are. The batch is always the first axis.
type Layout = dnndriver.Layout

// The layouts. They hold for any number of spatial axes.
const (
	NHWC = dnndriver.NHWC // channels last; the default, and the fastest on GPUs
	NCHW = dnndriver.NCHW // channels second
)

// Activation is a function of one element. Each takes NaN to NaN.
type Activation = dnndriver.Activation

// The activations.
const (
	Identity = dnndriver.Identity
	Relu     = dnndriver.Relu
	Relu6    = dnndriver.Relu6
	Sigmoid  = dnndriver.Sigmoid
	Tanh     = dnndriver.Tanh
)

// The activations whose gradients need their input. Only [Activate] and [ActivateGrad] take them.
const (
	Gelu      = dnndriver.Gelu      // x * Φ(x), with the exact normal distribution
	GeluTanh  = dnndriver.GeluTanh  // its approximation by tanh
	Silu      = dnndriver.Silu      // x * Sigmoid(x)
	LeakyRelu = dnndriver.LeakyRelu // x if that is positive, and otherwise Alpha * x
	Elu       = dnndriver.Elu       // x if that is positive, and otherwise Alpha * (exp(x) - 1)
)

// planned is what every operation's plan has.
type planned struct{ plan *plan.Plan }

// as gives a new plan its operation's type.
func as[P ~struct{ planned }](p *plan.Plan, err error) (*P, error) {
	if err != nil {
		return nil, err
	}
	return &P{planned{p}}, nil
}

// Report lists the plan's candidates and says which it uses.
func (p planned) Report() tuning.Report { return p.plan.Report() }

func (p planned) run(s *executor.Stream, operands ...*executor.Tensor) error {
	return p.plan.Run(s, operands)
}

func checkFloat(name string, shape executor.Shape) error { return plan.CheckFloat(name, shape) }

// checkActivation checks one that is to be fused into another operation.
func checkActivation(a Activation) error {
	switch {
	case !a.Valid():
		return errs.Invalid("%v is not an activation", a)
	case a.NeedsInput():
		return errs.Unsupported("%v cannot be fused into this operation: apply it afterwards with NewActivate", a)
	}
	return nil
}

// channelAxis checks that x is a floating-point batch with channels, and returns their axis.
func channelAxis(x executor.Shape, layout Layout) (int, error) {
	switch err := checkFloat("input", x); {
	case err != nil:
		return 0, err
	case x.Rank() < 2:
		return 0, errs.Invalid("input %v needs a batch axis and a channel axis", x.Dims)
	case layout == NHWC:
		return x.Rank() - 1, nil
	case layout == NCHW:
		return 1, nil
	}
	return 0, errs.Invalid("%v is not a layout", layout)
}

func around(x executor.Shape, axis int) dnndriver.Channels {
	return dnndriver.Channels{
		Outer: executor.Shape{Dims: x.Dims[:axis]}.Len(),
		Count: x.Dims[axis],
		Inner: executor.Shape{Dims: x.Dims[axis+1:]}.Len(),
	}
}
