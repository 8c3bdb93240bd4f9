package expr

import "math"

func remInt[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x % y
}

func modInt(x, y int64) int64 { return towardDivisor(remInt(x, y), y) }

func mod(x, y float64) float64 { return towardDivisor(math.Mod(x, y), y) }

func towardDivisor[T number](remainder, divisor T) T {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}

func powInt[T integer](x, y T) T {
	if y < 0 {
		if x != 1 && x+1 != 0 {
			return 0
		}
		y &= 1
	}
	result := T(1)
	for ; y != 0; x, y = x*x, y>>1 {
		if y&1 != 0 {
			result *= x
		}
	}
	return result
}

func isInf(x float64) bool { return math.IsInf(x, 0) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func siluGrad(dy, x float64) float64 {
	s := sigmoid(x)
	return dy * (s * (1 + x*(1-s)))
}

func normalCDF(x float64) float64 { return 0.5 + 0.5*math.Erf(x*(1/math.Sqrt2)) }

func geluGrad(dy, x float64) float64 {
	return dy * (normalCDF(x) + x*math.Exp(-0.5*x*x)*(1/(math.Sqrt2*math.SqrtPi)))
}

// GELU's approximation (1 + tanh(u)) / 2 is sigmoid(2u), which needs one exponential and does not cancel.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

func geluGate(x float64) float64 { return sigmoid(x * (geluLinear + geluCubic*x*x)) }

func geluTanhGrad(dy, x float64) float64 {
	s := geluGate(x)
	if s == 0 || s == 1 { // The cubic may have overflowed.
		return dy * s
	}
	return dy * (s + x*s*(1-s)*(geluLinear+3*geluCubic*x*x))
}

func hardSigmoid(x, alpha, beta float64) float64 { return min(max(x*alpha+beta, 0), 1) }

func leakyGrad(dy, x, alpha float64) float64 { return pick(x <= 0, dy*alpha, dy) }

func elu(x, alpha float64) float64 {
	if x > 0 {
		return x
	}
	return alpha * math.Expm1(x)
}

func eluGrad(dy, x, alpha float64) float64 {
	if x > 0 {
		return dy
	}
	return dy * (alpha * math.Exp(x))
}
