package onnx

import (
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// These take a rate, a count of steps, the tensors, their gradients, and then each kind of state for all the tensors.
// They yield the new tensors, and then the new states.
func init() {
	for name, build := range map[string]func(*call) *value{"Adagrad": optimizer(1, adagrad), "Adam": optimizer(2, adam), "Momentum": optimizer(1, momentum)} {
		operators["ai.onnx.preview.training."+name] = operator{build: build, inputs: 5, optional: variadic}
	}
}

// descent is one tensor's part in an optimiser's step. Its gradient includes the weight decay.
type descent struct {
	*call
	rate, steps, x, gradient *value
	state                    []*value
}

// optimizer makes an operator of a function that returns a tensor's new value and states.
func optimizer(states int, step func(descent) []*value) func(*call) *value {
	return func(c *call) *value {
		operands := c.inputs[2:]
		if len(operands)%(2+states) != 0 {
			return c.invalid("it has %d inputs, but needs 2 and then %d for each tensor", len(c.inputs), 2+states)
		}
		n := len(operands) / (2 + states)
		results := make([]*value, n*(1+states))
		for i, x := range operands[:n] {
			d := descent{call: c, x: x, rate: c.cast(c.inputs[0], x.shape.DType), steps: c.cast(c.inputs[1], x.shape.DType)}
			d.gradient = c.plus(operands[n+i], c.scale(x, c.float("norm_coefficient", 0)))
			for kind := range states {
				d.state = append(d.state, operands[(2+kind)*n+i])
			}
			for kind, result := range step(d) {
				results[kind*n+i] = result
			}
		}
		return c.yield(results)
	}
}

func (d descent) move(rate, direction *value) *value {
	return d.apply(expr.Sub, d.x, d.apply(expr.Mul, rate, direction))
}

// overRoot divides by the root of the squares, plus epsilon.
func (d descent) overRoot(x, squares *value) *value {
	return d.apply(expr.Div, x, d.with(expr.Add, d.apply(expr.Sqrt, squares), d.float("epsilon", 1e-6)))
}

// afterFirst returns later, except in the first step.
func (d descent) afterFirst(first, later *value) *value {
	return d.apply(expr.Select, d.with(expr.Greater, d.steps, 0), later, first)
}

func adagrad(d descent) []*value {
	rate := d.apply(expr.Div, d.rate, d.onePlus(d.scale(d.steps, d.float("decay_factor", 0))))
	squares := d.plus(d.state[0], d.square(d.gradient))
	return []*value{d.move(rate, d.overRoot(d.gradient, squares)), squares}
}

func adam(d descent) []*value {
	alpha, beta := d.float("alpha", 0.9), d.float("beta", 0.999)
	mean := d.plus(d.scale(d.state[0], alpha), d.scale(d.gradient, 1-alpha))
	squares := d.plus(d.scale(d.state[1], beta), d.scale(d.square(d.gradient), 1-beta))
	share := func(decay float64) *value {
		return d.oneMinus(d.apply(expr.Pow, d.full(d.x.shape.DType, decay), d.steps))
	}
	corrected := d.apply(expr.Mul, d.rate, d.apply(expr.Div, d.apply(expr.Sqrt, share(beta)), share(alpha)))
	moved := d.move(d.afterFirst(d.rate, corrected), d.overRoot(mean, squares))
	return []*value{d.scale(moved, 1-d.float("norm_coefficient_post", 0)), mean, squares}
}

func momentum(d descent) []*value {
	alpha := d.float("alpha", 0)
	velocity := d.plus(d.scale(d.state[0], alpha), d.afterFirst(d.gradient, d.scale(d.gradient, d.float("beta", 0))))
	direction := velocity
	if choice(d.call, "mode", "", map[string]bool{"standard": false, "nesterov": true}) {
		direction = d.plus(d.gradient, d.scale(velocity, alpha))
	}
	return []*value{d.move(d.rate, direction), velocity}
}
