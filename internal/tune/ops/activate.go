package ops

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// activations gives each activation's operation and its gradient's. One that is missing yields a node that
// Validate rejects.
var activations = map[dnndriver.Activation]struct{ forward, backward expr.Op }{
	dnndriver.Relu:    {expr.Relu, expr.ReluGrad},
	dnndriver.Relu6:   {expr.Relu6, expr.Relu6Grad},
	dnndriver.Sigmoid: {expr.Sigmoid, expr.SigmoidGrad},
	dnndriver.Tanh:    {expr.Tanh, expr.TanhGrad},

	dnndriver.Gelu:      {expr.Gelu, expr.GeluGrad},
	dnndriver.GeluTanh:  {expr.GeluTanh, expr.GeluTanhGrad},
	dnndriver.Silu:      {expr.Silu, expr.SiluGrad},
	dnndriver.LeakyRelu: {expr.LeakyRelu, expr.LeakyReluGrad},
	dnndriver.Elu:       {expr.Elu, expr.EluGrad},
}

// Activate adds an activation of x to a program. LeakyRelu and Elu take alpha too.
func Activate(p *expr.Program, a dnndriver.Activation, x expr.Ref, alpha ...expr.Ref) expr.Ref {
	if a == dnndriver.Identity {
		return x
	}
	return p.Apply(activations[a].forward, append([]expr.Ref{x}, alpha...)...)
}

// ActivateGrad adds the gradient of an activation whose output's gradient is dy.
// at is its input if it needs that, and otherwise its output.
func ActivateGrad(p *expr.Program, a dnndriver.Activation, dy, at expr.Ref, alpha ...expr.Ref) expr.Ref {
	if a == dnndriver.Identity {
		return dy
	}
	return p.Apply(activations[a].backward, append([]expr.Ref{dy, at}, alpha...)...)
}
