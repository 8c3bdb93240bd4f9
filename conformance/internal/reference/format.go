package reference

import "math"

// Format is a binary floating-point format in the manner of IEEE 754.
type Format struct{ exponentBits, fractionBits int }

// The formats.
var (
	F16  = Format{5, 10}
	BF16 = Format{8, 7}
	F32  = Format{8, 23}
	F64  = Format{11, 52}
	// TF32 is only computed in, and never stored.
	TF32 = Format{8, 10}
)

// Size returns the bytes in one number.
func (f Format) Size() int { return (1 + f.exponentBits + f.fractionBits) / 8 }

func (f Format) bias() int { return 1<<(f.exponentBits-1) - 1 }

// exponent returns the power of two at or below a finite v, or that of the smallest normal number.
func (f Format) exponent(v float64) int {
	return max(int(math.Float64bits(v)>>52&0x7ff)-1023, 1-f.bias())
}

// Spacing returns the distance from a finite v to the next number away from zero.
func (f Format) Spacing(v float64) float64 {
	e := f.exponent(v) - f.fractionBits
	if e < -1022 {
		return math.Ldexp(1, e)
	}
	return math.Float64frombits(uint64(e+1023) << 52)
}

// Round returns the nearest number of the format, with ties to even.
func (f Format) Round(v float64) float64 {
	if !finite(v) {
		return v
	}
	step := f.Spacing(v)
	if v = math.RoundToEven(v/step) * step; f.exponent(v) > f.bias() {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

// Bits returns the encoding of v, once rounded.
func (f Format) Bits(v float64) uint64 {
	infinity := uint64(1<<f.exponentBits-1) << f.fractionBits
	sign := math.Float64bits(v) >> 63 << (f.exponentBits + f.fractionBits)
	switch v = math.Abs(f.Round(v)); {
	case math.IsNaN(v):
		return infinity | 1<<(f.fractionBits-1)
	case math.IsInf(v, 0):
		return sign | infinity
	}
	// A normal number's leading one carries into the exponent.
	return sign | (uint64(f.exponent(v)+f.bias()-1)<<f.fractionBits + uint64(v/f.Spacing(v)))
}

// Value returns the number that bits encode.
func (f Format) Value(bits uint64) float64 {
	fraction := float64(bits & (1<<f.fractionBits - 1))
	sign := 1 - 2*float64(bits>>(f.exponentBits+f.fractionBits)&1)
	switch exponent := int(bits >> f.fractionBits & (1<<f.exponentBits - 1)); {
	case exponent == 0:
		return sign * fraction * f.Spacing(0)
	case exponent < 1<<f.exponentBits-1:
		return sign * math.Ldexp(fraction+float64(uint64(1)<<f.fractionBits), exponent-f.bias()-f.fractionBits)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

// Stored returns the values as an input holds them: rounded, and exact from then on.
func (f Format) Stored(a Array) Array {
	return Generate(a.Dims, func(i int) float64 { return f.Round(a.Data[i]) })
}

// MayRound widens the tolerance of an intermediate result that is rounded to the format unless it is fused away.
func (f Format) MayRound(a Array) Array {
	out := Array{Dims: a.Dims, Data: a.Data, Slack: make([]float64, len(a.Data))}
	for i, v := range a.Data {
		if slack := a.Slack[i]; finite(v) {
			out.Slack[i] = max(slack, f.Round(v+slack)-v, v-f.Round(v-slack))
		}
	}
	return out
}

// Error returns the share of its tolerance that a stored number needs in order to stand for want: over 1 is wrong.
// The rounding that stored it is free. NaN and the infinities match only themselves.
func (f Format) Error(got, want, slack float64) float64 {
	if got == want || math.IsNaN(got) && math.IsNaN(want) {
		return 0
	}
	if !finite(got) || !finite(want) || !finite(slack) {
		return math.Inf(1)
	}
	if excess := math.Abs(got-want) - f.Spacing(got)/2; excess > 0 {
		return excess / slack
	}
	return 0
}
