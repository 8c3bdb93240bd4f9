package rand

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/rand/randdriver"
)

// Distribution is [Bits], [Uniform], [Normal], [LogNormal], [TruncatedNormal] or [Bernoulli].
// Unless one says otherwise, its values are F16, BF16, F32 or F64. The half types are computed as F32 and rounded.
type Distribution interface {
	// sample checks the parameters, and describes all of a problem but its size.
	sample(executor.DType) (randdriver.Sample, error)
}

// Bits fills integers of any type with the generator's bytes, in little-endian order.
type Bits struct{}

// Uniform is uniform from Low up to High, which it never reaches even by rounding.
type Uniform struct{ Low, High float64 }

// Normal is the Gaussian distribution.
type Normal struct{ Mean, StdDev float64 }

// LogNormal is the exponential of a [Normal] with this mean and standard deviation.
type LogNormal struct{ Mu, Sigma float64 }

// TruncatedNormal is a [Normal] restricted to the values from Low to High. Either bound may be infinite.
// The bounds are values, not multiples of StdDev.
type TruncatedNormal struct{ Mean, StdDev, Low, High float64 }

// Bernoulli is 1 with probability P, and otherwise 0. Its values may also be Bool or integers.
type Bernoulli struct{ P float64 }

func isInteger(t executor.DType) bool { return t >= executor.I8 && t <= executor.U64 }

func (Bits) sample(t executor.DType) (p randdriver.Sample, err error) {
	if !isInteger(t) {
		return p, errs.Unsupported("bits cannot be %v: want an integer type", t)
	}
	return randdriver.Sample{Kind: randdriver.Bits}, nil
}

func (d Bernoulli) sample(t executor.DType) (p randdriver.Sample, err error) {
	switch {
	case t.IsComplex():
		return p, errs.Unsupported("Bernoulli values cannot be %v: want a real type or bool", t)
	case !(d.P >= 0 && d.P <= 1):
		return p, errs.Invalid("probability %v must be from 0 to 1", d.P)
	}
	return randdriver.Sample{Kind: randdriver.Bernoulli, Threshold: int64(math.Round(d.P * 0x1p32))}, nil
}

func (d Uniform) sample(t executor.DType) (p randdriver.Sample, err error) {
	f, err := formatOf(t)
	if err != nil {
		return p, err
	}
	if err := cmp.Or(f.checkHolds("low", d.Low), f.checkHolds("high", d.High)); err != nil {
		return p, err
	}
	p = randdriver.Sample{Kind: randdriver.Uniform, Shift: d.Low, Scale: d.High - d.Low}
	if p.Scale > f.computed().largest() {
		return p, errs.Invalid("the distance from %v to %v is too great to compute with", d.Low, d.High)
	}
	if p.Lowest, p.Highest = f.atLeast(d.Low), f.atMost(math.Nextafter(d.High, math.Inf(-1))); p.Lowest > p.Highest {
		return p, errs.Invalid("%v has no value from %v up to %v", t, d.Low, d.High)
	}
	return p, nil
}

func (d Normal) sample(t executor.DType) (p randdriver.Sample, err error) {
	f, err := formatOf(t)
	if err != nil {
		return p, err
	}
	if d.StdDev < 0 {
		return p, errs.Invalid("standard deviation %v is negative", d.StdDev)
	}
	p = randdriver.Sample{Kind: randdriver.Normal, Shift: d.Mean, Scale: d.StdDev}
	return p, cmp.Or(f.checkHolds("mean", d.Mean), f.checkHolds("standard deviation", d.StdDev))
}

func (d LogNormal) sample(t executor.DType) (randdriver.Sample, error) {
	p, err := Normal{d.Mu, d.Sigma}.sample(t)
	p.Kind = randdriver.LogNormal
	return p, err
}

func (d TruncatedNormal) sample(t executor.DType) (randdriver.Sample, error) {
	p, err := Normal{d.Mean, d.StdDev}.sample(t)
	if err != nil {
		return p, err
	}
	if d.StdDev == 0 || !(d.Low < d.High) {
		return p, errs.Invalid("a truncated normal needs a positive standard deviation and low < high, not %+v", d)
	}
	f := formats[t]
	p.Kind, p.Lowest, p.Highest = randdriver.TruncatedNormal, f.atLeast(max(d.Low, -f.largest())), f.atMost(min(d.High, f.largest()))
	if !(p.Lowest <= p.Highest) {
		return p, errs.Invalid("%v has no value from %v to %v", t, d.Low, d.High)
	}
	low, high := (d.Low-d.Mean)/d.StdDev, (d.High-d.Mean)/d.StdDev
	p.Below, p.Above, p.Within = tail(-low), tail(high), tail(-high)-tail(-low)
	if low > 0 { // Differences are precise only between small tails.
		p.Within = tail(low) - tail(high)
	}
	if p.Within < f.computed().leastDivisible() {
		return p, errs.Unsupported("values from %v to %v are too unlikely to draw as %v, with mean %v and standard deviation %v",
			d.Low, d.High, t, d.Mean, d.StdDev)
	}
	return p, nil
}

// tail returns the probability that a standard normal value exceeds z.
func tail(z float64) float64 { return math.Erfc(z/math.Sqrt2) / 2 }
