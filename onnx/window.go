package onnx

import (
	"math"
	"slices"
)

// window slides over the spatial axes of an input. Each list has a value for each of them.
type window struct {
	size, stride, dilation, before, after []int
	// automatic says that auto_pad chose the padding, and with it the output's size.
	automatic bool
}

// window reads the attributes that convolution and pooling share.
func (c *call) window(x *value, size []int) window {
	axes := x.shape.Rank() - 2
	if axes < 1 {
		c.invalid("%v has no spatial axes", x.shape)
		return window{}
	}
	list := func(name string, values []int, n, least int) []int {
		if values == nil {
			return slices.Repeat([]int{least}, n)
		}
		if len(values) != n || slices.Min(values) < least || slices.Max(values) > math.MaxInt32 {
			c.invalid("%s must hold %d numbers from %d to %d, for the input %v", name, n, least, math.MaxInt32, x.shape)
			return slices.Repeat([]int{least}, n)
		}
		return values
	}
	pads := list("pads", c.ints("pads"), 2*axes, 0)
	w := window{
		size:     list("kernel_shape", size, axes, 1),
		stride:   list("strides", c.ints("strides"), axes, 1),
		dilation: list("dilations", c.ints("dilations"), axes, 1),
		before:   pads[:axes], after: pads[axes:],
	}
	switch mode, _ := c.attribute("auto_pad", ofText); mode.Text {
	case "", "NOTSET":
		return w
	case "VALID":
		clear(pads)
	case "SAME_UPPER":
		w.padSame(x.shape.Dims[2:], w.before, w.after)
	case "SAME_LOWER":
		w.padSame(x.shape.Dims[2:], w.after, w.before)
	default:
		c.invalid("auto_pad is %q: want NOTSET, VALID, SAME_UPPER or SAME_LOWER", mode.Text)
	}
	w.automatic = true
	return w
}

// padSame pads so that the output's size is the input's over the stride, rounded up. larger gets an odd element.
func (w window) padSame(in, smaller, larger []int) {
	for i, size := range in {
		total := max(w.span(i, (size+w.stride[i]-1)/w.stride[i])-size, 0)
		smaller[i], larger[i] = total/2, total-total/2
	}
}

// span returns how many elements, padding included, n positions of the window cover along an axis.
func (w window) span(axis, n int) int {
	return (n-1)*w.stride[axis] + (w.size[axis]-1)*w.dilation[axis] + 1
}
