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
