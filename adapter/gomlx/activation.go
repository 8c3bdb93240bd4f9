package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/graph"
)

// GoMLX fixes these parameters.
const (
	leakySlope       = 0.3
	hardSigmoidSlope = 0.2
	seluAlpha        = 1.6732632423543772
	seluScale        = 1.0507009873554805
)

func (g lowering) halves(x graph.Value) (first, second graph.Value) {
	n := g.dims(x)[g.rank(x)-1]
	return g.columns(x, 0, n/2), g.columns(x, n/2, n)
}

func (g lowering) activate(x graph.Value, c compute.ActivationConfig) graph.Value {
	switch c.Type {
	case compute.ActivationNone:
		return x
	case compute.ActivationRelu:
		return g.Relu(x)
	case compute.ActivationRelu2:
		return g.Mul(g.Relu(x), g.Relu(x))
	case compute.ActivationSigmoid:
		return g.Sigmoid(x)
	case compute.ActivationHardSigmoid:
		return g.HardSigmoid(x, hardSigmoidSlope, 0.5)
	case compute.ActivationLeakyRelu:
		return g.LeakyRelu(x, leakySlope)
	case compute.ActivationSelu:
		return g.cast(g.times(g.Elu(g.wide(x), seluAlpha), seluScale), g.typeOf(x))
	case compute.ActivationSilu:
		return g.Silu(x)
	case compute.ActivationHardSwish:
		return g.HardSwish(x)
	case compute.ActivationTanh:
		return g.Tanh(x)
	case compute.ActivationGelu:
		return g.Gelu(x)
	case compute.ActivationGeluApproximate:
		return g.GeluTanh(x)
	case compute.ActivationSwiGLU:
		gate, linear := g.halves(g.wide(x))
		return g.cast(g.Mul(g.Silu(gate), linear), g.typeOf(x))
	case compute.ActivationSoftplus:
		return g.cast(g.times(g.Softplus(g.times(g.wide(x), c.EffectiveBeta())), 1/c.EffectiveBeta()), g.typeOf(x))
	}
	panic(refusal{unsupported("the activation %v is not supported", c.Type)})
}

// activationGrad returns the gradient at an activation's input x, given dy at its output y. One of x and y may be absent.
func (g lowering) activationGrad(dy, x, y graph.Value, c compute.ActivationConfig) graph.Value {
	if c.Type == compute.ActivationNone {
		return dy
	}
	if c.Type.VJPRequiresInput() {
		return g.cast(g.gradFromInput(g.wide(dy), g.wide(x), c), g.typeOf(dy))
	}
	if y == absent {
		y = g.activate(g.wide(x), c)
	}
	return g.cast(g.gradFromOutput(g.wide(dy), g.wide(y), c), g.typeOf(dy))
}

func (g lowering) gradFromOutput(dy, y graph.Value, c compute.ActivationConfig) graph.Value {
	zero := g.number(y, 0)
	switch c.Type {
	case compute.ActivationRelu:
		return g.ReluGrad(dy, y)
	case compute.ActivationRelu2:
		return g.ReluGrad(g.Mul(dy, g.times(g.Sqrt(y), 2)), y)
	case compute.ActivationSigmoid:
		return g.SigmoidGrad(dy, y)
	case compute.ActivationTanh:
		return g.TanhGrad(dy, y)
	case compute.ActivationHardSigmoid:
		return g.Select(g.And(g.Greater(y, zero), g.Less(y, g.number(y, 1))), g.times(dy, hardSigmoidSlope), zero)
	case compute.ActivationLeakyRelu:
		return g.Select(g.GreaterEqual(y, zero), dy, g.times(dy, leakySlope))
	case compute.ActivationSelu:
		return g.Mul(dy, g.Select(g.Greater(y, zero), g.number(y, seluScale), g.plus(y, seluScale*seluAlpha)))
	}
	panic(refusal{unsupported("the gradient of %v is not supported", c.Type)})
}

func (g lowering) gradFromInput(dy, x graph.Value, c compute.ActivationConfig) graph.Value {
	switch c.Type {
	case compute.ActivationSilu:
		return g.SiluGrad(dy, x)
	case compute.ActivationGelu:
		return g.GeluGrad(dy, x)
	case compute.ActivationGeluApproximate:
		return g.GeluTanhGrad(dy, x)
	case compute.ActivationSoftplus:
		return g.Mul(dy, g.Sigmoid(g.times(x, c.EffectiveBeta())))
	case compute.ActivationHardSwish:
		slope := g.Select(g.GreaterEqual(x, g.number(x, 3)), g.number(x, 1), g.plus(g.times(x, 1.0/3), 0.5))
		return g.Select(g.LessEqual(x, g.number(x, -3)), g.number(x, 0), g.Mul(dy, slope))
	case compute.ActivationSwiGLU:
		gate, linear := g.halves(x)
		return g.Concat(-1, g.SiluGrad(g.Mul(dy, linear), gate), g.Mul(dy, g.Silu(gate)))
	}
	panic(refusal{unsupported("the gradient of %v is not supported", c.Type)})
}

func (f *function) FusedActivation(x compute.Value, c compute.ActivationConfig) (compute.Value, error) {
	return f.build(compute.OpTypeFusedActivation, func(tr *translation) graph.Value {
		tr.infer(shapeinference.FusedActivation(tr.shape(x), c))
		return tr.g.activate(tr.node(x), c)
	})
}

func (f *function) FusedActivationVJP(y, x, dy compute.Value, c compute.ActivationConfig) (compute.Value, error) {
	return f.build(compute.OpTypeFusedActivationVJP, func(tr *translation) graph.Value {
		tr.infer(shapeinference.FusedActivationVJP(tr.shape(y), tr.shape(x), tr.shape(dy), c))
		return tr.g.activationGrad(tr.node(dy), tr.optional(x), tr.optional(y), c)
	})
}

func (f *function) FusedSoftmax(x compute.Value, axis int) (compute.Value, error) {
	return f.build(compute.OpTypeFusedSoftmax, func(tr *translation) graph.Value {
		need(axis >= 0, "the axis is %d, but GoMLX does not allow a negative one here", axis)
		g, v := tr.g, tr.node(x)
		over := graph.ReduceOptions{Axes: []int{g.axis(v, axis)}, KeepDims: true}
		tr.yields(tr.shape(x))
		if g.suitsDNN(v) {
			return g.Softmax(v, axis)
		}
		weights := g.Exp(g.Sub(v, g.ReduceMax(v, over)))
		return g.Div(weights, g.ReduceSum(weights, over))
	})
}
