package compute

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// FFT transforms a batch of signals, an axis at a time and in double precision.
func FFT(p fftdriver.Transform, args Args) {
	rows, length, width := p.Rows(), p.Length(), p.Width()
	x, y := openNumbers(p.DType, args.Operands[0], rows*width, 1), openNumbers(p.DType, args.Operands[1], rows*width, 1)
	passes, inner := []fourierPass{{lines: rows, n: length, inner: 1, from: length, to: length}}, width
	for _, n := range slices.Backward(p.Lengths[:len(p.Lengths)-1]) {
		passes, inner = append(passes, fourierPass{lines: rows * width / n, n: n, inner: inner, from: n, to: n}), inner*n
	}
	if p.Real && p.Inverse {
		y, passes[0].from = openNumbers(p.Part(), args.Operands[1], rows*length, 1), width
		slices.Reverse(passes)
	} else if p.Real {
		x, passes[0].to = openNumbers(p.Part(), args.Operands[0], rows*length, 1), width
	}
	var between []complex128
	if len(passes) > 1 {
		between = make([]complex128, rows*width)
	}
	for i, pass := range passes {
		target := numbers{func(i int) complex128 { return between[i] }, func(i int, v complex128) { between[i] = v }}
		if i == len(passes)-1 {
			target.set = func(i int, v complex128) { y.set(i, times(complex(p.Scale, 0), v)) }
		}
		pass.run(x, target, p.Inverse)
		x = target
	}
}

// fourierPass transforms lines of n values that are inner apart. Its source has the first from of each line and its
// target has the first to, which are fewer than n for a real signal's spectrum.
type fourierPass struct{ lines, n, inner, from, to int }

func (p fourierPass) run(source, target numbers, inverse bool) {
	// An inverse transform is a forward one between conjugations.
	direct := func(v complex128) complex128 {
		if inverse {
			return cmplx.Conj(v)
		}
		return v
	}
	parallel.For(p.lines, ceilDiv(elementGrain/4, p.n), func(start, end int) {
		transform, values := newFourier(p.n), make([]complex128, p.n)
		for line := start; line < end; line++ {
			outer, lane := line/p.inner, line%p.inner
			for k := range p.from {
				values[k] = direct(source.get((outer*p.from+k)*p.inner + lane))
			}
			for k := p.from; k < p.n; k++ {
				values[k] = cmplx.Conj(values[p.n-k])
			}
			transform(values)
			for k, v := range values[:p.to] {
				target.set((outer*p.to+k)*p.inner+lane, direct(v))
			}
		}
	})
}

// newFourier returns a forward transform of n values in place, for one goroutine.
func newFourier(n int) func([]complex128) {
	// gonum's time grows with n times each of its prime factors.
	const largestFactor = 61
	rest := n
	for factor := 2; factor <= largestFactor; factor++ {
		for rest%factor == 0 {
			rest /= factor
		}
	}
	switch {
	case n == 1:
		return func([]complex128) {}
	case rest > 1:
		return newBluestein(n)
	}
	plan := fourier.NewCmplxFFT(n)
	return func(values []complex128) { plan.Coefficients(values, values) }
}

// newBluestein transforms by convolving with a chirp, at a length that is a power of two.
func newBluestein(n int) func([]complex128) {
	m := 1 << bits.Len(uint(2*n-2))
	plan, chirp, filter, long := fourier.NewCmplxFFT(m), make([]complex128, n), make([]complex128, m), make([]complex128, m)
	for k, square := 0, 0; k < n; k, square = k+1, (square+2*k+1)%(2*n) {
		chirp[k] = cmplx.Rect(1, -math.Pi*float64(square)/float64(n))
		filter[k] = cmplx.Conj(chirp[k]) * complex(1/float64(m), 0)
		filter[(m-k)%m] = filter[k]
	}
	plan.Coefficients(filter, filter)
	return func(values []complex128) {
		clear(long[n:])
		for k, v := range values {
			long[k] = v * chirp[k]
		}
		for k, v := range plan.Coefficients(long, long) {
			long[k] = v * filter[k]
		}
		for k, v := range plan.Sequence(long, long)[:n] {
			values[k] = v * chirp[k]
		}
	}
}
