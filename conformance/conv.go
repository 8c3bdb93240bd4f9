package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// convolution is a row of the tables below.
type convolution struct {
	name string
	// x is [batch, spatial..., channels] and w is [filters, window..., channels of a group], whatever the layout.
	x, w                         ints
	stride, dilation, pad, after ints
	bias, residual               bool
	activation                   dnn.Activation
	// special fills one image with NaN, and puts NaN and the infinities in the bias.
	special bool
	mode    mode
	forms   []form
}

var convolutions = []convolution{
	{name: "odd", x: ints{2, 7, 5, 3}, w: ints{5, 3, 3, 3}, pad: ints{1}, forms: allForms},
	{name: "bias-relu", x: ints{2, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, activation: dnn.Relu, forms: allForms},
	{name: "pointwise", x: ints{3, 5, 4, 24}, w: ints{40, 1, 1, 24}, bias: true},
	{name: "stride", x: ints{2, 11, 12, 5}, w: ints{7, 3, 2, 5}, stride: ints{2, 3}, pad: ints{1, 0}},
	{name: "asymmetric-padding", x: ints{2, 8, 7, 8}, w: ints{8, 3, 4, 8}, stride: ints{2, 1}, pad: ints{0, 2}, after: ints{1, 0}, bias: true},
	{name: "padding-past-window", x: ints{1, 3, 4, 4}, w: ints{6, 2, 2, 4}, pad: ints{3}, bias: true},
	{name: "dilation", x: ints{2, 10, 11, 8}, w: ints{8, 3, 3, 8}, dilation: ints{2, 3}, pad: ints{2}},
	{name: "groups", x: ints{2, 6, 5, 16}, w: ints{32, 3, 3, 8}, pad: ints{1}, bias: true, activation: dnn.Relu, forms: allForms},
	{name: "odd-groups", x: ints{2, 5, 5, 9}, w: ints{6, 2, 3, 3}, residual: true},
	{name: "depthwise", x: ints{2, 9, 9, 16}, w: ints{16, 3, 3, 1}, stride: ints{2}, pad: ints{1}, bias: true, activation: dnn.Relu6, forms: allForms},
	{name: "depthwise-multiplier", x: ints{1, 7, 8, 5}, w: ints{10, 5, 5, 1}, pad: ints{2}},
	{name: "1d", x: ints{3, 29, 8}, w: ints{12, 5, 8}, stride: ints{2}, pad: ints{2}, bias: true},
	{name: "3d", x: ints{2, 4, 5, 6, 4}, w: ints{8, 2, 3, 3, 4}, stride: ints{1, 2, 1}, dilation: ints{2, 1, 1}, pad: ints{1, 1, 0}, bias: true, activation: dnn.Relu},
	{name: "residual", x: ints{2, 5, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, residual: true, activation: dnn.Relu},
	{name: "sigmoid", x: ints{2, 5, 5, 8}, w: ints{8, 3, 3, 8}, bias: true, activation: dnn.Sigmoid},
	{name: "tanh", x: ints{2, 5, 5, 3}, w: ints{7, 3, 3, 3}, activation: dnn.Tanh},
	{name: "window-7x8", x: ints{2, 18, 19, 2}, w: ints{3, 7, 8, 2}},
	{name: "long-sum", x: ints{1, 3, 3, 512}, w: ints{8, 3, 3, 512}, pad: ints{1}, forms: []form{nchwF32, nhwcF16, nhwcBF16}},
	{name: "layer", x: ints{4, 20, 20, 32}, w: ints{64, 3, 3, 32}, pad: ints{1}, forms: []form{nhwcF32, nchwF32, nchwF16}},
	{name: "empty-batch", x: ints{0, 5, 5, 4}, w: ints{4, 3, 3, 4}, bias: true},
	{name: "empty-input", x: ints{2, 0, 5, 32}, w: ints{8, 2, 2, 32}, pad: ints{1}, bias: true},
	{name: "every-image", x: ints{8, 28, 28, 256}, w: ints{512, 1, 1, 256}, bias: true, forms: []form{nchwF16}},

	{name: "bias-relu", x: ints{2, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, activation: dnn.Relu, mode: captured},
	{name: "bias-relu", x: ints{2, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, activation: dnn.Relu, mode: noWorkspace},
	{name: "bias-relu", x: ints{2, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, activation: dnn.Relu, mode: tuned},
	{name: "residual", x: ints{2, 5, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}, bias: true, residual: true, activation: dnn.Relu, mode: misaligned},
}

// tensorCoreConvolutions have the shapes that tiled kernels take, with edges that leave tiles partly empty.
var tensorCoreConvolutions = []convolution{
	{name: "64-64-1x1", x: ints{1, 10, 13, 64}, w: ints{64, 1, 1, 64}, forms: halves},
	{name: "64-64-3x3", x: ints{1, 5, 5, 64}, w: ints{64, 3, 3, 64}, pad: ints{1}, bias: true, activation: dnn.Relu, forms: halves},
	{name: "64-72-1x1", x: ints{3, 7, 7, 64}, w: ints{72, 1, 1, 64}, bias: true, residual: true, activation: dnn.Relu, forms: halves},
	{name: "64-72-3x3-stride", x: ints{2, 7, 9, 64}, w: ints{72, 3, 3, 64}, stride: ints{2}, pad: ints{1}, bias: true, forms: f16Only},
	{name: "64-128-3x3-dilation", x: ints{2, 13, 11, 64}, w: ints{128, 3, 3, 64}, dilation: ints{2}, pad: ints{2}, bias: true, activation: dnn.Relu6, forms: bf16Only},
	{name: "64-256-1x1", x: ints{2, 9, 9, 64}, w: ints{256, 1, 1, 64}, bias: true, residual: true, activation: dnn.Relu, forms: f16Only},
	{name: "64-320-3x3-unpadded", x: ints{2, 12, 11, 64}, w: ints{320, 3, 3, 64}, residual: true, forms: f16Only},
	{name: "128-64-3x3-asymmetric", x: ints{3, 14, 16, 128}, w: ints{64, 3, 3, 128}, stride: ints{2}, pad: ints{0}, after: ints{1}, bias: true, activation: dnn.Tanh, forms: f16Only},
	{name: "128-128-3x3", x: ints{3, 14, 14, 128}, w: ints{128, 3, 3, 128}, pad: ints{1}, bias: true, residual: true, activation: dnn.Relu, forms: halves},
	{name: "128-256-1x1-stride", x: ints{2, 13, 14, 128}, w: ints{256, 1, 1, 128}, stride: ints{2}, bias: true, forms: halves},
	{name: "192-72-3x3", x: ints{5, 7, 7, 192}, w: ints{72, 3, 3, 192}, pad: ints{1}, bias: true, activation: dnn.Sigmoid, forms: bf16Only},
	{name: "192-256-3x3-stride", x: ints{3, 15, 15, 192}, w: ints{256, 3, 3, 192}, stride: ints{2}, pad: ints{1}, bias: true, activation: dnn.Relu, forms: f16Only},
	{name: "264-72-1x1", x: ints{3, 7, 7, 264}, w: ints{72, 1, 1, 264}, bias: true, residual: true, activation: dnn.Relu, forms: f16Only},
	{name: "192-320-1x1", x: ints{1, 5, 7, 192}, w: ints{320, 1, 1, 192}, bias: true, residual: true, activation: dnn.Relu, forms: halves},
	{name: "64-64-3x3-many-tiles", x: ints{13, 55, 55, 64}, w: ints{64, 3, 3, 64}, pad: ints{1}, bias: true, activation: dnn.Relu, forms: f16Only},
	{name: "64-72-1x1-many-tiles", x: ints{13, 55, 55, 64}, w: ints{72, 1, 1, 64}, bias: true, residual: true, activation: dnn.Relu, forms: bf16Only},
	{name: "64-64-3x3-nan", x: ints{3, 4, 4, 64}, w: ints{64, 3, 3, 64}, pad: ints{1}, bias: true, activation: dnn.Relu, special: true, forms: halves},
	{name: "64-64-3x3", x: ints{1, 5, 5, 64}, w: ints{64, 3, 3, 64}, pad: ints{1}, bias: true, activation: dnn.Relu, mode: captured, forms: f16Only},
	{name: "64-72-1x1", x: ints{3, 7, 7, 64}, w: ints{72, 1, 1, 64}, bias: true, residual: true, activation: dnn.Relu, mode: misaligned, forms: f16Only},

	{name: "stem-7x7", x: ints{1, 32, 40, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}, bias: true, activation: dnn.Relu, forms: halves},
	{name: "stem-7x7", x: ints{1, 32, 40, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}, bias: true, activation: dnn.Relu, mode: captured, forms: f16Only},
	{name: "stem-7x7-224", x: ints{2, 224, 224, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}, bias: true, activation: dnn.Relu, forms: f16Only},
	{name: "stem-7x7-odd", x: ints{3, 37, 29, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}, forms: f16Only},
	{name: "stem-7x7-nan", x: ints{3, 16, 16, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}, bias: true, activation: dnn.Relu, special: true, forms: f16Only},
	{name: "stem-3x3", x: ints{2, 32, 24, 3}, w: ints{32, 3, 3, 3}, stride: ints{2}, pad: ints{0}, after: ints{1}, bias: true, activation: dnn.Relu6, forms: halves},
	{name: "stem-4-channels", x: ints{2, 18, 20, 4}, w: ints{64, 7, 7, 4}, stride: ints{2}, pad: ints{3}, bias: true, activation: dnn.Relu, forms: f16Only},
	{name: "stem-1-channel", x: ints{2, 16, 24, 1}, w: ints{32, 5, 5, 1}, pad: ints{2}, bias: true, activation: dnn.Relu, forms: halves},
}

// thinConvolutions have groups of few filters. Each has many kernels to compile, so none counts as small.
var thinConvolutions = []convolution{
	{name: "depthwise-7x7", x: ints{2, 15, 17, 40}, w: ints{40, 7, 7, 1}, pad: ints{3}, bias: true, special: true, forms: f16Only},
	{name: "depthwise-dilation", x: ints{1, 13, 11, 16}, w: ints{16, 3, 5, 1}, dilation: ints{2, 3}, pad: ints{4, 1}, residual: true, forms: bf16Only},
	{name: "depthwise-1d", x: ints{2, 150, 24}, w: ints{24, 31, 1}, pad: ints{30}, after: ints{0}, bias: true, forms: f16Only},
	{name: "depthwise-many-tiles", x: ints{4, 75, 61, 144}, w: ints{144, 5, 5, 1}, stride: ints{2}, pad: ints{1}, after: ints{2}, bias: true, forms: f16Only},
	{name: "groups-of-4-nan", x: ints{3, 9, 10, 40}, w: ints{40, 3, 3, 4}, pad: ints{1}, bias: true, activation: dnn.Relu, special: true, forms: f16Only},
	{name: "groups-of-24", x: ints{2, 9, 11, 72}, w: ints{72, 3, 3, 24}, stride: ints{2}, pad: ints{1}, residual: true, forms: bf16Only},
	{name: "groups-many-patches", x: ints{24, 30, 29, 128}, w: ints{128, 3, 3, 8}, pad: ints{1}, bias: true, forms: f16Only},
	{name: "few-filters", x: ints{1, 19, 21, 40}, w: ints{3, 3, 3, 40}, dilation: ints{2}, pad: ints{2}, bias: true, forms: f16Only},
}

func convCases() (cases []Case) {
	rows := slices.Concat(convolutions, tensorCoreConvolutions)
	for _, a := range activations {
		rows = append(rows, convolution{
			name: "nan-" + lower(a), x: ints{3, 4, 4, 8}, w: ints{8, 3, 3, 8}, pad: ints{1}, bias: true, activation: a, special: true,
		})
	}
	for i, c := range rows {
		pixels := c.x[0] * reference.Count(c.window().Output(c.x[1:len(c.x)-1]))
		for _, f := range formsOf(c.forms, i) {
			cases = append(cases, rigged("dnn/conv", f, c.name, c.mode, sizeOf(pixels*reference.Count(c.w), smallProducts), c.run))
		}
	}
	for _, c := range thinConvolutions {
		cases = append(cases, rigged("dnn/conv", c.forms[0], c.name, c.mode, Medium, c.run))
	}
	return cases
}

func (c convolution) window() reference.Window {
	return reference.Window{Size: c.w[1 : len(c.w)-1], Stride: c.stride, Dilation: c.dilation, Before: c.pad, After: c.after}
}

// filters returns weights that give outputs a deviation of 3, which reaches both ends of Relu6.
func (t *trial) filters(dtype executor.DType, dims ...int) reference.Array {
	return t.normal(dtype, 0, 3/math.Sqrt(float64(reference.Count(dims[1:]))), dims...)
}

// spoilImage fills the middle image of a batch with NaN. Winograd and FFT algorithms spread a lone NaN over a tile or
// an image, so only a whole image has one right answer.
func spoilImage(x reference.Array) {
	size := len(x.Data) / x.Dims[0]
	copy(x.Data[x.Dims[0]/2*size:], slices.Repeat([]float64{math.NaN()}, size))
}

func (c convolution) run(r *rig, dtype executor.DType) {
	x, w := r.normal(dtype, 0, 1, c.x...), r.filters(dtype, c.w...)
	if c.special {
		spoilImage(x)
	}
	args := dnn.ConvArgs{X: r.input("X", dtype, x), W: r.input("W", dtype, w)}
	c.finish(r, dtype, &args, reference.Conv(x, w, c.window()))
	config := c.config(r, dtype)
	everyCandidate(r, dnn.NewConv, &config, &config.Tuning, (*dnn.Conv).Forward, args)
}

// finish adds the operands that follow a convolution's sums, y.
func (c convolution) finish(r *rig, dtype executor.DType, args *dnn.ConvArgs, y reference.Array) {
	// A candidate may finish a vendor's convolution with a kernel of its own, and so store each step.
	store := formats[dtype].MayRound
	if c.bias {
		bias := r.normal(dtype, 0, 1, y.Channels())
		if c.special {
			plantSpecials(bias)
		}
		args.Bias, y = r.input("Bias", dtype, bias), reference.Add(store(y), bias)
	}
	if c.residual {
		residual := r.normal(dtype, 0, 1, y.Dims...)
		args.Residual, y = r.input("Residual", dtype, residual), reference.Add(store(y), residual)
	}
	if c.activation != dnn.Identity {
		y = referenceOf[c.activation].Of(store(y))
	}
	args.Y = r.output("Y", dtype, y)
}
