package onnx

import (
	"math"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

var summation = ir.Reduce{Op: expr.ReduceSum}

// floating widens a half type, and makes an integer F64.
func (c *call) floating(x *value) *value {
	if x.shape.DType.IsFloat() {
		return c.widened(x)
	}
	return c.cast(x, executor.F64)
}

// along reduces over some axes, and keeps them with a size of 1.
func (c *call) along(op expr.Op, x *value, axes ...int) *value {
	return c.add(ir.Reduce{Op: op, Axes: axes, KeepDims: true}, x)
}

func reduceL1(c *call, x *value) *value        { return c.reduce(summation, c.apply(expr.Abs, x)) }
func reduceSumSquare(c *call, x *value) *value { return c.reduce(summation, c.square(x)) }

func reduceLogSum(c *call) *value {
	x := c.inputs[0]
	return c.cast(c.apply(expr.Log, c.reduce(summation, c.floating(x))), x.shape.DType)
}

func reduceLogSumExp(c *call) *value {
	x, axes := c.floating(c.inputs[0]), c.list("axes", 1)
	origin := x
	if len(axes) > 0 || !c.flag("noop_with_empty_axes") {
		origin = c.along(expr.ReduceMax, x, axes...)
	}
	// Subtracting an infinity from itself would give NaN.
	origin = c.apply(expr.Select, c.apply(expr.IsInf, origin), c.full(x.shape.DType, 0), origin)
	logs := c.apply(expr.Log, c.reduce(summation, c.apply(expr.Exp, c.apply(expr.Sub, x, origin))))
	return c.cast(c.apply(expr.Add, logs, c.reshape(origin, logs.shape.Dims...)), c.inputs[0].shape.DType)
}

func hardmax(c *call) *value {
	x, absent := c.inputs[0], -1
	if c.opset < 13 {
		absent = 1
	}
	axis, _ := c.axis(x, absent)
	if c.opset < 13 { // As with Softmax, the axis and all that follow it count as one.
		x, axis = c.matrix(x, axis), 1
	}
	first := c.apply(expr.Equal, c.coordinates(x, axis), c.cast(c.along(expr.ArgMax, x, axis), executor.I64))
	return c.reshape(c.cast(first, x.shape.DType), c.inputs[0].shape.Dims...)
}

// order returns the p of an Lp norm.
func (c *call) order() float64 {
	p := c.int("p", 2)
	if p < 1 {
		c.invalid("p is %d: want 1 or more", p)
	}
	return float64(p)
}

// norm takes the Lp norm, given a function that adds up the powers.
func (c *call) norm(x *value, total func(*value) *value) *value {
	switch p := c.order(); p {
	case 1:
		return total(c.apply(expr.Abs, x))
	case 2:
		return c.apply(expr.Sqrt, total(c.square(x)))
	default:
		return c.with(expr.Pow, total(c.with(expr.Pow, c.apply(expr.Abs, x), p)), 1/p)
	}
}

func lpNormalization(c *call, x *value) *value {
	norm := c.norm(x, func(powers *value) *value { return c.along(expr.ReduceSum, powers, c.int("axis", -1)) })
	return c.apply(expr.Select, c.with(expr.Equal, norm, 0), c.full(x.shape.DType, 0), c.apply(expr.Div, x, norm))
}

func globalLpPool(c *call, x *value) *value {
	if x.shape.Rank() < 3 {
		return c.invalid("%v has no spatial axes", x.shape)
	}
	return c.norm(x, func(powers *value) *value { return c.along(expr.ReduceSum, powers, count(x.shape.Rank())[2:]...) })
}

// lpPool gets each window's sum from its mean. It turns ceil_mode into padding, so that all windows have one size.
func lpPool(c *call, x *value) *value {
	size := c.ints("kernel_shape")
	if size == nil {
		return c.invalid("it has no kernel_shape")
	}
	w := c.window(x, size)
	if c.flag("ceil_mode") && !w.automatic {
		for i, stride := range w.stride {
			start := w.before[i] + x.shape.Dims[2+i]
			steps := int(math.Ceil(float64(start+w.after[i]-w.span(i, 1)) / float64(stride)))
			if steps*stride < start {
				w.after[i] = w.span(i, steps+1) - start
			}
		}
	}
	mean := ir.Pool{PoolConfig: dnn.PoolConfig{
		Mode: dnn.PaddedAveragePool, Layout: dnn.NCHW,
		Window: w.size, Stride: w.stride, Dilation: w.dilation, Padding: w.before, PaddingAfter: w.after,
	}}
	return c.norm(x, func(powers *value) *value { return c.scale(c.add(mean, powers), float64(product(w.size))) })
}

func meanVarianceNormalization(c *call, x *value) *value {
	mean := ir.Reduce{Op: expr.ReduceSum, Mean: true, KeepDims: true, Axes: []int{0, 2, 3}}
	if _, ok := c.attribute("axes", ofInts); ok {
		mean.Axes = c.ints("axes")
	}
	centred := c.apply(expr.Sub, x, c.add(mean, x))
	deviation := c.apply(expr.Sqrt, c.add(mean, c.square(centred)))
	return c.apply(expr.Div, centred, c.with(expr.Add, deviation, c.float("epsilon", 1e-9)))
}
