package rand

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// format is a floating-point type, with its exponents as math.Frexp counts them.
type format struct {
	dtype                            executor.DType
	digits, minExponent, maxExponent int
}

var formats = map[executor.DType]format{
	executor.F16:  {executor.F16, 11, -13, 16},
	executor.BF16: {executor.BF16, 8, -125, 128},
	executor.F32:  {executor.F32, 24, -125, 128},
	executor.F64:  {executor.F64, 53, -1021, 1024},
}

func formatOf(t executor.DType) (format, error) {
	f, ok := formats[t]
	if !ok {
		return f, errs.Unsupported("the distribution's values cannot be %v: want f16, bf16, f32 or f64", t)
	}
	return f, nil
}

// computed returns the format in which values are computed before they are rounded.
func (f format) computed() format { return formats[max(f.dtype, executor.F32)] }

func (f format) largest() float64 { return math.Ldexp(1-math.Ldexp(1, -f.digits), f.maxExponent) }

// leastDivisible returns the least number whose product with any random fraction keeps all its digits.
func (f format) leastDivisible() float64 { return math.Ldexp(1, f.minExponent+f.digits) }

func (f format) checkHolds(name string, v float64) error {
	if !(math.Abs(v) <= f.largest()) {
		return errs.Invalid("%s %v is not a finite %v", name, v, f.dtype)
	}
	return nil
}

// atMost rounds down to a value of the format.
func (f format) atMost(v float64) float64 {
	_, exponent := math.Frexp(v)
	step := math.Ldexp(1, max(exponent, f.minExponent)-f.digits)
	return math.Floor(v/step) * step
}

// atLeast rounds up.
func (f format) atLeast(v float64) float64 { return -f.atMost(-v) }
