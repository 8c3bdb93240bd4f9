package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// activations holds all but the identity.
var activations = map[dnndriver.Activation]vector.Function{
	dnndriver.Relu: vector.Relu, dnndriver.Relu6: vector.Relu6, dnndriver.Sigmoid: vector.Sigmoid, dnndriver.Tanh: vector.Tanh,
}

// activate works in place.
func activate(a dnndriver.Activation, values []float32) {
	if f, ok := activations[a]; ok {
		f.Apply(values, values)
	}
}

// activationGradient sets dx, which may be dy, to the gradient at the input of an activation whose output is y.
func activationGradient(a dnndriver.Activation, dx, dy, y []float32) {
	dx, dy = dx[:len(y)], dy[:len(y)]
	switch a {
	case dnndriver.Identity:
		copy(dx, dy)
	case dnndriver.Relu:
		vector.ReluGrad.Apply(dx, dy, y)
	case dnndriver.Relu6:
		vector.Relu6Grad.Apply(dx, dy, y)
	case dnndriver.Sigmoid:
		vector.SigmoidGrad.Apply(dx, dy, y)
	case dnndriver.Tanh:
		vector.TanhGrad.Apply(dx, dy, y)
	}
}

// zeroIf selects among integers, for which the compiler needs no branch. This one would be mispredicted half the time.
func zeroIf(condition bool, v float32) float32 {
	bits := math.Float32bits(v)
	if condition {
		bits = 0
	}
	return math.Float32frombits(bits)
}
