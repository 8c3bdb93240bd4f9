package graph

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Layout says where a tensor's channels are. The batch is always the first axis.
type Layout = dnn.Layout

// The layouts. They hold for any number of spatial axes.
const (
	NHWC = dnn.NHWC // channels last; the default, and the fastest on GPUs
	NCHW = dnn.NCHW // channels second
)

// ConvOptions shapes a convolution.
type ConvOptions struct {
	Layout Layout
	// Stride, Dilation and Padding hold one value for each spatial axis, or one for all. They default to 1, 1 and 0.
	Stride, Dilation, Padding []int
	// PaddingAfter is the padding at the end of each axis, if that differs from Padding.
	PaddingAfter []int
	// Groups splits channels and filters into independent sets. 0 means 1.
	Groups int
	// Bias, if it is set, holds a value to add for each filter.
	Bias Value
}

// Conv cross-correlates x with the filters w, over 1 to 3 spatial axes.
//
// Under NHWC, x is [batch, spatial..., channels] and w is [filters, window..., channels/Groups].
// Under NCHW, x is [batch, channels, spatial...] and w is [filters, channels/Groups, window...].
func (g *Graph) Conv(x, w Value, opts ConvOptions) Value {
	return g.add(opts.op(), withOptional(opts.Bias, x, w)...)
}

func (opts ConvOptions) op() ir.Conv {
	return ir.Conv{ConvConfig: dnn.ConvConfig{
		Layout: opts.Layout, Groups: opts.Groups, Bias: opts.Bias != Value{},
		Stride: slices.Clone(opts.Stride), Dilation: slices.Clone(opts.Dilation),
		Padding: slices.Clone(opts.Padding), PaddingAfter: slices.Clone(opts.PaddingAfter),
	}}
}

// ConvTransposeOptions shapes a transposed convolution.
type ConvTransposeOptions struct {
	// ConvOptions are those of the convolution that it is the adjoint of, but Bias has a value for each output channel.
	ConvOptions
	// OutputPadding lengthens each spatial axis of the result, by less than Stride + PaddingAfter.
	OutputPadding []int
}

// ConvTranspose applies the adjoint of [Graph.Conv] with the filters w, whose first axis therefore counts the channels
// of x. Each spatial axis of the result has (size-1)*Stride + (window-1)*Dilation + 1 - Padding - PaddingAfter +
// OutputPadding elements.
func (g *Graph) ConvTranspose(x, w Value, opts ConvTransposeOptions) Value {
	op := ir.ConvTranspose{Conv: opts.op()}
	op.Transposed, op.OutputPadding = true, slices.Clone(opts.OutputPadding)
	return g.add(op, withOptional(opts.Bias, x, w)...)
}

// BiasAdd adds a vector along the last axis of x.
func (g *Graph) BiasAdd(x, bias Value) Value { return g.add(ir.BiasAdd{Layout: NHWC}, x, bias) }

// BiasAddNCHW adds a vector along the second axis of x.
func (g *Graph) BiasAddNCHW(x, bias Value) Value { return g.add(ir.BiasAdd{Layout: NCHW}, x, bias) }

// BatchNormOptions shapes a batch normalisation.
type BatchNormOptions struct {
	Layout Layout
	// Epsilon is 1e-5 if it is 0.
	Epsilon float64
}

// BatchNorm returns (x - mean) / sqrt(variance + Epsilon) * scale + offset, as in inference.
// Whatever the type of x, the other operands are F32 vectors with a value for each channel.
func (g *Graph) BatchNorm(x, scale, offset, mean, variance Value, opts BatchNormOptions) Value {
	return g.add(ir.BatchNorm{Norm: ir.Norm{Layout: opts.Layout, Epsilon: opts.Epsilon}}, x, scale, offset, mean, variance)
}

// BatchNormTraining is [Graph.BatchNorm] with the batch's own mean and biased variance, which it returns too.
// Those of an empty batch are 0.
func (g *Graph) BatchNormTraining(x, scale, offset Value, opts BatchNormOptions) (y, mean, variance Value) {
	y = g.add(ir.BatchNormTraining{Norm: ir.Norm{Layout: opts.Layout, Epsilon: opts.Epsilon}}, x, scale, offset)
	return y, y.sibling(1), y.sibling(2)
}

// BatchNormGradOptions shapes the gradient of a batch normalisation.
type BatchNormGradOptions struct {
	// Layout and Epsilon are those of the forward pass.
	Layout  Layout
	Epsilon float64
	// Offset, if it is set, is the forward pass's offset. It is a promise that, when dy is an activation's gradient at
	// y, that y is the activation applied directly to this normalisation's result. Fusion then computes y again
	// rather than reading it. No promise is needed if the forward pass is in the same graph.
	Offset Value
}

// BatchNormGrad returns the gradients at the operands of [Graph.BatchNormTraining], given the gradient dy at its
// result, and the mean and variance that it returned.
func (g *Graph) BatchNormGrad(dy, x, scale, mean, variance Value, opts BatchNormGradOptions) (dx, dscale, doffset Value) {
	op := ir.BatchNormGrad{Norm: ir.Norm{Layout: opts.Layout, Epsilon: opts.Epsilon}}
	dx = g.add(op, withOptional(opts.Offset, dy, x, scale, mean, variance)...)
	return dx, dx.sibling(1), dx.sibling(2)
}

// PoolOptions shapes pooling over 1 to 3 spatial axes.
type PoolOptions struct {
	Layout Layout
	// Window holds one size for each spatial axis, or one for all.
	Window []int
	// Stride, Dilation, Padding and PaddingAfter are as in [ConvOptions].
	Stride, Dilation, Padding, PaddingAfter []int
	// Ceil rounds the output's size up, so that a last, partial window counts.
	Ceil bool
	// CountPadding makes an average count padding as zeros. Otherwise padding is left out.
	CountPadding bool
}

// MaxPool takes the largest element of each window.
func (g *Graph) MaxPool(x Value, opts PoolOptions) Value { return g.pool(dnn.MaxPool, x, opts) }

// AveragePool takes the mean of each window.
func (g *Graph) AveragePool(x Value, opts PoolOptions) Value {
	if opts.CountPadding {
		return g.pool(dnn.PaddedAveragePool, x, opts)
	}
	return g.pool(dnn.AveragePool, x, opts)
}

func (g *Graph) pool(mode dnn.PoolMode, x Value, opts PoolOptions) Value {
	return g.add(ir.Pool{PoolConfig: dnn.PoolConfig{
		Mode: mode, Layout: opts.Layout, Ceil: opts.Ceil,
		Window: slices.Clone(opts.Window), Stride: slices.Clone(opts.Stride), Dilation: slices.Clone(opts.Dilation),
		Padding: slices.Clone(opts.Padding), PaddingAfter: slices.Clone(opts.PaddingAfter),
	}}, x)
}

// GlobalMaxPool takes the largest element of each feature map. The spatial axes remain, with size 1.
func (g *Graph) GlobalMaxPool(x Value, layout Layout) Value {
	return g.add(ir.Pool{PoolConfig: dnn.PoolConfig{Mode: dnn.MaxPool, Layout: layout}, Global: true}, x)
}

// GlobalAveragePool takes the mean of each feature map. The spatial axes remain, with size 1.
func (g *Graph) GlobalAveragePool(x Value, layout Layout) Value {
	return g.add(ir.Pool{PoolConfig: dnn.PoolConfig{Mode: dnn.AveragePool, Layout: layout}, Global: true}, x)
}

// Softmax returns exp(x) / Σ exp(x) along an axis.
func (g *Graph) Softmax(x Value, axis int) Value { return g.add(ir.Softmax{Axis: axis}, x) }

// LogSoftmax returns the logarithm of [Graph.Softmax].
func (g *Graph) LogSoftmax(x Value, axis int) Value {
	return g.add(ir.Softmax{Axis: axis, Log: true}, x)
}

// MatMulOptions shapes a matrix product.
type MatMulOptions struct {
	// TransposeA and TransposeB swap that operand's last two axes before multiplying. They leave a vector as it is.
	TransposeA, TransposeB bool
}

// MatMul returns the matrix product, as NumPy's matmul does: axes before the last two are a batch, and broadcast,
// and a vector is a row on the left or a column on the right.
func (g *Graph) MatMul(a, b Value, opts MatMulOptions) Value {
	return g.add(ir.MatMul{TransposeA: opts.TransposeA, TransposeB: opts.TransposeB}, a, b)
}
