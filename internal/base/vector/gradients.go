package vector

import "math"

// Gradient is the backward pass of an activation. Its error is that of a few roundings of the largest slope.
type Gradient int

// The first three take the activation's output, and the others its input.
const (
	Relu6Grad Gradient = iota
	SigmoidGrad
	TanhGrad
	GeluGrad
	GeluTanhGrad
	SiluGrad
	gradients
)

// Apply sets each element of dst, which may be dy or x, to dy's times the slope at x's.
func (g Gradient) Apply(dst, dy, x []float32) { active().gradient[g](dst, dy[:len(dst)], x[:len(dst)]) }

// Of computes the gradient in double precision.
func (g Gradient) Of(dy, x float64) float64 { return gradientDefinitions[g](dy, x) }

var gradientDefinitions = [gradients]func(dy, x float64) float64{
	Relu6Grad: func(dy, y float64) float64 {
		if y <= 0 || y >= 6 {
			return 0
		}
		return dy
	},
	SigmoidGrad: func(dy, y float64) float64 { return dy * (y * (1 - y)) },
	TanhGrad:    func(dy, y float64) float64 { return dy * (1 - y*y) },
	GeluGrad: func(dy, x float64) float64 {
		return dy * (math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)*(1/(math.Sqrt2*math.SqrtPi)))
	},
	GeluTanhGrad: func(dy, x float64) float64 {
		s := geluGate(x)
		if s == 0 || s == 1 { // The cubic may have overflowed.
			return dy * s
		}
		return dy * (s + x*s*(1-s)*(geluLinear+3*geluCubic*x*x))
	},
	SiluGrad: func(dy, x float64) float64 {
		s := sigmoid(x)
		return dy * (s * (1 + x*(1-s)))
	},
}

// GELU's approximation (1 + tanh(u)) / 2 is sigmoid(2u), which needs one exponential and does not cancel.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

func geluGate(x float64) float64 { return sigmoid(x * (geluLinear + geluCubic*x*x)) }

func usePlainGradients(k *kernels) {
	for g, of := range gradientDefinitions {
		k.gradient[g] = func(dst, dy, x []float32) {
			set(dst, func(i int) float32 { return float32(of(float64(dy[i]), float64(x[i]))) })
		}
	}
}
