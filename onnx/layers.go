package onnx

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func conv(c *call) *value { return c.convolve(dnn.NCHW, false) }

func convTranspose(c *call) *value { return c.convolve(dnn.NCHW, true) }

// filterWindow is the window of filters of the given size, which the node may state too.
func (c *call) filterWindow(x *value, size []int) window {
	if declared := c.ints("kernel_shape"); declared != nil && !slices.Equal(declared, size) {
		c.invalid("kernel_shape is %v, but the filters have the window %v", declared, size)
	}
	return c.window(x, size)
}

// channelsSecond returns a value that has only a shape: that of x under NCHW.
func channelsSecond(x *value, layout dnn.Layout) *value {
	if layout == dnn.NCHW {
		return x
	}
	dims, last := x.shape.Dims, x.shape.Rank()-1
	return &value{shape: x.shape.DType.Shape(slices.Concat(dims[:1], dims[last:], dims[1:last])...)}
}

// convWindow reads a convolution's attributes.
func (c *call) convWindow(x, filters *value, layout dnn.Layout) (ir.Conv, window) {
	if filters.shape.Rank() != x.shape.Rank() || x.shape.Rank() < 3 {
		c.invalid("input %v and filters %v must have one rank, of 3 or more", x.shape, filters.shape)
		return ir.Conv{}, window{}
	}
	w := c.filterWindow(channelsSecond(x, layout), channelsSecond(filters, layout).shape.Dims[2:])
	return ir.Conv{ConvConfig: dnn.ConvConfig{
		Layout: layout, Groups: c.int("group", 1), Stride: w.stride, Dilation: w.dilation, Padding: w.before, PaddingAfter: w.after,
	}}, w
}

func (c *call) convolve(layout dnn.Layout, transposed bool) *value {
	x, args := c.inputs[0], present(c.inputs[0], c.inputs[1], c.input(2))
	op, w := c.convWindow(x, c.inputs[1], layout)
	op.Transposed, op.Bias = transposed, c.input(2) != nil
	if !transposed || c.err != nil {
		return c.add(op, args...)
	}
	op.OutputPadding = c.fitOutput(x.shape.Dims[2:], w)
	return c.add(ir.ConvTranspose{Conv: op}, args...)
}

// fitOutput returns a transposed convolution's output padding. If the output's size is given or automatic,
// it sets the window's padding to suit.
func (c *call) fitOutput(in []int, w window) []int {
	extra, out := c.ints("output_padding"), c.ints("output_shape")
	if extra == nil {
		extra = make([]int, len(in))
	}
	mode, _ := c.attribute("auto_pad", ofText)
	if out == nil && strings.HasPrefix(mode.Text, "SAME") {
		for i, size := range in {
			out = append(out, size*w.stride[i])
		}
	}
	// Some exporters list the batch and the channels too.
	if len(out) == len(in)+2 {
		out = out[2:]
	}
	if len(extra) != len(in) || out != nil && len(out) != len(in) {
		c.invalid("output_padding and output_shape must each hold %d numbers", len(in))
		return nil
	}
	smaller, larger := w.after, w.before
	if mode.Text == "SAME_UPPER" {
		smaller, larger = larger, smaller
	}
	for i, size := range out {
		total := w.span(i, in[i]) + extra[i] - size
		extra[i], total = extra[i]+max(-total, 0), max(total, 0)
		smaller[i], larger[i] = total/2, total-total/2
	}
	return extra
}

// causalConv filters each channel over the past and then the input, and yields the samples that the next call needs.
func causalConv(c *call) *value {
	x, filters, past, dilation := c.inputs[0], c.inputs[1], c.input(3), c.int("dilation", 1)
	if x.shape.Rank() != 3 || filters.shape.Rank() != 3 || filters.shape.Dims[0] != x.shape.Dims[1] || dilation < 1 {
		return c.invalid("filters %v, dilated by %d, do not suit each channel of %v", filters.shape, dilation, x.shape)
	}
	channels, length, kept := x.shape.Dims[1], x.shape.Dims[2], (filters.shape.Dims[2]-1)*dilation
	if past == nil {
		past = c.full(x.shape.DType, 0, x.shape.Dims[0], channels, kept)
	}
	if !slices.Equal(past.shape.Dims, []int{x.shape.Dims[0], channels, kept}) {
		return c.invalid("the past state %v must hold %d samples for each channel of %v", past.shape, kept, x.shape)
	}
	history := c.add(ir.Concat{Axis: 2}, past, x)
	c.more = []*value{c.slice(history, 2, length, length+kept)}
	args := []*value{history, filters}
	if bias := c.input(2); bias != nil {
		args = append(args, bias)
	}
	y := c.add(ir.Conv{ConvConfig: dnn.ConvConfig{Layout: dnn.NCHW, Groups: channels, Bias: c.input(2) != nil, Dilation: []int{dilation}}}, args...)
	if choice(c, "activation", "none", map[string]bool{"none": false, "silu": true, "swish": true}) {
		return c.apply(expr.Silu, y)
	}
	return y
}

func batchNorm(c *call) *value {
	// Before opset 14, having more outputs is what asks for training.
	training := c.flag("training_mode") || c.opset < 14 && cmp.Or(c.node.Outputs[1:]...) != ""
	if c.int("spatial", 1) == 0 && c.inputs[1].shape.Rank() > 1 || c.inputs[0].shape.DType == executor.F64 {
		if training {
			return c.unsupported("training in f64, or with statistics for each position (spatial 0), is not supported")
		}
		return spelledOut(batchNormBySteps)(c)
	}
	norm := ir.Norm{Layout: dnn.NCHW, Epsilon: c.epsilon()}
	args := []*value{c.inputs[0]}
	for _, parameter := range c.inputs[1:] {
		args = append(args, c.cast(parameter, executor.F32))
	}
	if !training {
		return c.add(ir.BatchNorm{Norm: norm}, args...)
	}
	results := c.addAll(ir.BatchNormTraining{Norm: norm}, args[:3]...)
	if results == nil {
		return nil
	}
	// The outputs are the running mean and variance, and before opset 14 the batch's too.
	c.more = make([]*value, 4)
	for i, batch := range results[1:] {
		dtype := c.inputs[3+i].shape.DType
		if c.wanted(1 + i) {
			c.more[i] = c.cast(c.running(args[3+i], batch), dtype)
		}
		if c.wanted(3 + i) {
			c.more[2+i] = c.cast(batch, dtype)
		}
	}
	return results[0]
}

// batchNormBySteps serves the type and the shapes of parameters that package dnn does not take.
func batchNormBySteps(c *call, x *value) *value {
	parameter := func(i int) *value {
		p := c.inputs[i]
		ones := slices.Repeat([]int{1}, max(x.shape.Rank()-1-p.shape.Rank(), 0))
		return c.reshape(c.cast(p, x.shape.DType), slices.Concat(p.shape.Dims, ones)...)
	}
	factor := c.apply(expr.Mul, parameter(1), c.apply(expr.Rsqrt, c.with(expr.Add, parameter(4), c.epsilon())))
	return c.plus(c.apply(expr.Mul, c.apply(expr.Sub, x, parameter(3)), factor), parameter(2))
}

// running moves a running statistic towards the batch's, unless the batch is empty.
func (c *call) running(old, batch *value) *value {
	if !old.shape.Equal(batch.shape) {
		return c.invalid("a running statistic has the dimensions %v: want %v", old.shape.Dims, batch.shape.Dims)
	}
	if c.inputs[0].shape.Len() == 0 {
		return old
	}
	momentum := c.float("momentum", 0.9)
	return c.apply(expr.Add, c.scale(old, momentum), c.scale(batch, 1-momentum))
}

func (c *call) scale(x *value, factor float64) *value {
	if factor == 1 {
		return x
	}
	if dtype := x.shape.DType; (dtype.IsSigned() || dtype.IsUnsigned()) && factor != math.Trunc(factor) {
		return c.unsupported("scaling %v by %v, which is not a whole number, is not supported", x.shape, factor)
	}
	return c.with(expr.Mul, x, factor)
}

func matMul(c *call) *value {
	if dtype := c.inputs[0].shape.DType; !dtype.IsFloat() && !dtype.IsComplex() {
		return c.integerProduct(c.inputs[0], c.inputs[1])
	}
	return c.add(ir.MatMul{}, c.inputs...)
}

// scaledProduct applies the attributes transA, transB and alpha.
func (c *call) scaledProduct(a, b *value) *value {
	op, alpha := ir.MatMul{TransposeA: c.flag("transA"), TransposeB: c.flag("transB")}, c.float("alpha", 1)
	if dtype := a.shape.DType; (dtype.IsSigned() || dtype.IsUnsigned()) && a.shape.Rank() == 2 && b.shape.Rank() == 2 {
		if op.TransposeA {
			a = c.transpose(a, 1, 0)
		}
		if op.TransposeB {
			b = c.transpose(b, 1, 0)
		}
		return c.scale(c.integerProduct(a, b), alpha)
	}
	// A half type may hold the product only once it is scaled. To a MatMul, a scale of 0 means none.
	if alpha != 0 && alpha != 1 {
		op.Scale, alpha = alpha, 1
	}
	return c.scale(c.add(op, a, b), alpha)
}

func gemm(c *call) *value {
	a, b := c.inputs[0], c.inputs[1]
	if a.shape.Rank() != 2 || b.shape.Rank() != 2 {
		return c.invalid("%v and %v must both be matrices", a.shape, b.shape)
	}
	y := c.scaledProduct(a, b)
	addend, beta := c.input(2), c.float("beta", 1)
	if addend == nil || beta == 0 {
		return y
	}
	total := c.apply(expr.Add, y, c.scale(addend, beta))
	if !total.shape.Equal(y.shape) {
		return c.invalid("%v does not broadcast to the product, %v", addend.shape, y.shape)
	}
	return total
}

func softmax(log bool) func(*call) *value {
	return func(c *call) *value {
		x := c.inputs[0]
		if c.opset >= 13 {
			return c.softmax(x, c.int("axis", -1), log)
		}
		// Older opsets normalise over the axis and all that follow it, together.
		axis, _ := c.axis(x, 1)
		return c.reshape(c.softmax(c.matrix(x, axis), 1, log), x.shape.Dims...)
	}
}

// softmax spells out the one floating-point type that package dnn lacks.
func (c *call) softmax(x *value, axis int, log bool) *value {
	if x.shape.DType != executor.F64 {
		return c.add(ir.Softmax{Axis: axis, Log: log}, x)
	}
	along := func(op expr.Op, v *value) *value {
		return c.add(ir.Reduce{Op: op, Axes: []int{axis}, KeepDims: true}, v)
	}
	shifted := c.apply(expr.Sub, x, along(expr.ReduceMax, x))
	powers := c.apply(expr.Exp, shifted)
	total := along(expr.ReduceSum, powers)
	if log {
		return c.apply(expr.Sub, shifted, c.apply(expr.Log, total))
	}
	return c.apply(expr.Div, powers, total)
}
