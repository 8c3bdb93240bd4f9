package onnx

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// cosineWindow makes the window whose n'th element is the sum over k of weights[k] * cos(2πkn/period).
func cosineWindow(weights ...float64) func(*call) *value {
	return func(c *call) *value {
		size := c.knownInt(c.inputs[0])
		period := size
		if c.int("periodic", 1) == 0 {
			period--
		}
		phases := c.scale(c.add(ir.Iota{Shape: executor.F64.Shape(size)}), 2*math.Pi/float64(period))
		y := c.full(executor.F64, weights[0])
		for k := 1; k < len(weights); k++ {
			y = c.apply(expr.Add, y, c.scale(c.apply(expr.Cos, c.scale(phases, float64(k))), weights[k]))
		}
		return c.cast(y, c.dtype("output_datatype", executor.F32))
	}
}

// stft works in float64, as dft does.
func stft(c *call) *value {
	x, step, window := c.inputs[0], c.knownInt(c.inputs[1]), c.input(2)
	// PyTorch leaves out the axis of a real signal's one part.
	if x.shape.Rank() == 2 {
		x = c.reshape(x, x.shape.Dims[0], x.shape.Dims[1], 1)
	}
	if x.shape.Rank() != 3 || !x.shape.DType.IsFloat() || x.shape.Dims[2] != 1 && x.shape.Dims[2] != 2 {
		return c.invalid("%v must be a batch of signals, of floats with 1 or 2 parts", x.shape)
	}
	samples, parts := x.shape.Dims[1], x.shape.Dims[2]
	length := samples
	if c.input(3) != nil {
		length = c.knownInt(c.inputs[3])
	} else if window != nil {
		length = window.shape.Len()
	}
	if step < 1 || length < 1 || length > samples {
		return c.invalid("frames of %d samples, %d apart, do not fit a signal of %d", length, step, samples)
	}
	starts := c.apply(expr.Mul, c.iota((samples-length)/step+1, 1), c.indices([]int{step}))
	frames := c.cast(c.gather(x, c.apply(expr.Add, starts, c.iota(length)), 1), executor.F64)
	if window != nil {
		frames = c.apply(expr.Mul, frames, c.reshape(c.cast(window, executor.F64), length, 1))
	}
	oneSided := c.int("onesided", 1) != 0
	if parts == 1 && !oneSided {
		frames = c.add(ir.Pad{Before: make([]int, 4), After: []int{0, 0, 0, 1}}, frames)
	}
	y := c.add(ir.FFT{Config: fft.Config{Real: oneSided && parts == 1}}, frames)
	if oneSided {
		y = c.slice(y, 2, 0, length/2+1)
	}
	return c.cast(y, x.shape.DType)
}

// melWeights makes triangular filters, whose corners are whole bins that lie evenly on the mel scale.
func melWeights(c *call) *value {
	bands, length, rate := c.knownInt(c.inputs[0]), c.knownInt(c.inputs[1]), c.knownInt(c.inputs[2])
	low, high := cmp.Or(c.knownFloats(c.inputs[3])...), cmp.Or(c.knownFloats(c.inputs[4])...)
	if bands < 0 || bands > math.MaxInt32 || length < 0 || rate < 1 || !(0 <= low && low <= high) {
		return c.invalid("cannot make %d bands from %v to %v Hz for %d samples at %d Hz", bands, low, high, length, rate)
	}
	// The mel scale is a multiple of log(1 + f/knee), and the multiple cancels.
	const knee = 700
	first := math.Log1p(low / knee)
	step := (math.Log1p(high/knee) - first) / float64(bands+2)
	mels := c.with(expr.Add, c.scale(c.add(ir.Iota{Shape: executor.F64.Shape(bands + 2)}), step), first)
	corners := c.apply(expr.Floor, c.scale(c.apply(expr.Expm1, mels), knee*float64(length+1)/float64(rate)))
	centres := c.slice(corners, 0, 1, bands+1)
	distance := c.apply(expr.Sub, c.add(ir.Iota{Shape: executor.F64.Shape(length/2+1, 1)}), centres)
	feet := c.apply(expr.Select, c.with(expr.Less, distance, 0), c.slice(corners, 0, 0, bands), c.slice(corners, 0, 2, bands+2))
	width := c.with(expr.Max, c.apply(expr.Abs, c.apply(expr.Sub, feet, centres)), 1)
	weights := c.with(expr.Max, c.oneMinus(c.apply(expr.Div, c.apply(expr.Abs, distance), width)), 0)
	return c.cast(weights, c.dtype("output_datatype", executor.F32))
}
