package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// dft works in float64, since ONNX allows a frequency that should vanish less error than float32 leaves.
func dft(c *call) *value {
	x, axis := c.inputs[0], -2
	if c.input(2) != nil {
		axis = c.knownInt(c.inputs[2])
	} else if c.opset < 20 {
		axis = c.int("axis", 1)
	}
	last, axes := x.shape.Rank()-1, c.axes(x.shape.Rank(), axis)
	if axes == nil || axes[0] == last || !x.shape.DType.IsFloat() || x.shape.Dims[last] != 1 && x.shape.Dims[last] != 2 {
		return c.invalid("%v must hold floats with 1 or 2 parts on its last axis, and axis %d must be another", x.shape, axis)
	}
	// Swapping two axes undoes itself.
	swap := count(x.shape.Rank())
	swap[axes[0]], swap[last-1] = last-1, axes[0]
	signals := c.cast(c.transpose(x, swap...), executor.F64)
	if c.err != nil {
		return nil
	}
	return c.transpose(c.cast(c.transform(signals), x.shape.DType), swap...)
}

// transform runs along the last axis but one, which it first pads or cuts to the length that the node asks for.
func (c *call) transform(x *value) *value {
	axis := x.shape.Rank() - 2
	config, oneSided := fft.Config{Inverse: c.flag("inverse")}, c.flag("onesided")
	config.Real = oneSided && (config.Inverse || x.shape.Dims[axis+1] == 1)
	fromHalf, length := config.Real && config.Inverse, x.shape.Dims[axis]
	if c.input(1) != nil {
		length = c.knownInt(c.inputs[1])
	} else if fromHalf {
		length = 2 * (length - 1)
	}
	if length < 1 {
		return c.invalid("the transform's length is %d", length)
	}
	want := []int{length, 2}
	if fromHalf {
		config.Length, want[0] = length, length/2+1
	} else if config.Real {
		want[1] = 1
	}
	if have := x.shape.Dims[axis:]; !slices.Equal(have, want) {
		x = c.add(ir.Pad{Before: make([]int, axis+2), After: append(make([]int, axis), want[0]-have[0], want[1]-have[1])}, x)
	}
	y := c.add(ir.FFT{Config: config}, x)
	if oneSided && !config.Real {
		return c.slice(y, axis, 0, length/2+1)
	}
	return y
}
