package conformance

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// rescaling is what follows integer sums. With no result, they are stored as they are.
type rescaling struct {
	result, bias executor.DType
	zero, relu   bool
}

// rescaled holds the operands of a rescaling.
type rescaled struct{ bias, scale, zero, result *executor.Tensor }

// operands takes sums, and the dimensions of a bias or a scale, of which sum i takes element column(i). Scales have so
// few digits that float32 computes each result exactly, and many bytes are ties or saturate.
func (s rescaling) operands(r *rig, sums reference.Array, columns ints, column func(i int) int) (o rescaled) {
	var largest float64
	for _, sum := range sums.Data {
		largest = max(largest, math.Abs(sum))
	}
	unit := math.Ldexp(1, 6-math.Ilogb(largest+1))
	bias, scale, zero := r.codes(executor.I32, 12, columns...), r.codes(executor.U8, 2, columns...), reference.Scalar(0)
	for i := range scale.Data {
		scale.Data[i] = (scale.Data[i] + 1) * unit
		if s.bias == executor.F32 {
			bias.Data[i] /= 64
		}
	}
	if s.bias != 0 {
		o.bias = r.anyInput("Bias", s.bias, bias)
	}
	if s.result != 0 {
		o.scale = r.input("Scale", executor.F32, scale)
	}
	if s.zero {
		zero = r.codes(s.result, 7)
		o.zero = r.anyInput("ZeroOfResult", s.result, zero)
	}
	want := reference.Generate(sums.Dims, func(i int) float64 {
		return s.of(sums.Data[i], bias.Data[column(i)], scale.Data[column(i)], zero.Data[0])
	})
	o.result = r.anyOutput("Result", cmp.Or(s.result, executor.I32), want)
	return o
}

func (s rescaling) of(sum, bias, scale, zero float64) float64 {
	if s.bias == executor.I32 {
		sum += bias
	}
	if s.result == 0 {
		return sum
	}
	if sum *= scale; s.bias == executor.F32 {
		sum += bias
	}
	if s.relu {
		sum = max(sum, 0)
	}
	if s.result.IsFloat() {
		return sum
	}
	return saturated(math.RoundToEven(sum)+zero, s.result, 8)
}

func lowestCode(t executor.DType, bits int) int {
	if t.IsSigned() {
		return -1 << (bits - 1)
	}
	return 0
}

func saturated(x float64, t executor.DType, bits int) float64 {
	low := lowestCode(t, bits)
	return min(max(x, float64(low)), float64(low+1<<bits-1))
}

// codes returns random whole numbers that so many bits of an integer type hold.
func (r *rig) codes(t executor.DType, bits int, dims ...int) reference.Array {
	return reference.Generate(dims, func(int) float64 { return float64(lowestCode(t, bits) + r.random.IntN(1<<bits)) })
}

// anyInput is input for any real type.
func (r *rig) anyInput(name string, t executor.DType, a reference.Array) *executor.Tensor {
	if t.IsFloat() {
		return r.input(name, t, a)
	}
	a = r.arrange(a)
	return r.verbatim(name, t.Shape(a.Dims...), codeBytes(t, a), codeBytes(t, a))
}

// anyOutput is output for any real type.
func (r *rig) anyOutput(name string, t executor.DType, want reference.Array) *executor.Tensor {
	if t.IsFloat() {
		return r.output(name, t, want)
	}
	want = r.arrange(want)
	return r.verbatim(name, t.Shape(want.Dims...), nil, codeBytes(t, want))
}

// less subtracts from each run of a's elements one of zero's.
func less(a, zero reference.Array) reference.Array {
	return reference.Generate(a.Dims, func(i int) float64 { return a.Data[i] - zero.Data[i*len(zero.Data)/len(a.Data)] })
}

// quantizedConvolution has the type of its input and its layout in form.
type quantizedConvolution struct {
	convolution
	rescaling
	form
	weights      executor.DType
	zeroX, zeroW bool
}

func quantizedConvCases() (cases []Case) {
	const f16, f32, i8, u8, i32 = executor.F16, executor.F32, executor.I8, executor.U8, executor.I32
	nhwcU8, nchwU8, nhwcI8, nchwI8 := form{dnn.NHWC, u8}, form{dnn.NCHW, u8}, form{dnn.NHWC, i8}, form{dnn.NCHW, i8}
	layer := convolution{name: "layer", x: ints{2, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}}
	depthwise := convolution{name: "depthwise", x: ints{2, 7, 7, 6}, w: ints{6, 3, 3, 1}, stride: ints{2}, pad: ints{1}}
	for _, c := range []quantizedConvolution{
		{layer, rescaling{u8, i32, true, false}, nhwcU8, i8, true, false},
		{layer, rescaling{i8, f32, true, true}, nchwI8, i8, true, true},
		{depthwise, rescaling{i8, i32, false, false}, nhwcI8, u8, true, true},
		{depthwise, rescaling{f16, 0, false, true}, nchwU8, i8, false, false},
		{convolution{name: "groups", x: ints{2, 5, 4, 12}, w: ints{10, 2, 3, 6}, dilation: ints{2, 1}, pad: ints{0, 2}, after: ints{1, 0}}, rescaling{}, nhwcU8, u8, true, true},
		{convolution{name: "3d", x: ints{2, 3, 4, 5, 3}, w: ints{4, 2, 2, 3, 3}, stride: ints{1, 2, 1}, pad: ints{1}}, rescaling{bias: i32}, nchwU8, u8, true, false},
		{convolution{name: "empty-input", x: ints{2, 0, 4}, w: ints{4, 2, 4}, pad: ints{1}}, rescaling{f32, f32, false, false}, nhwcI8, i8, true, false},
		{convolution{name: "many-tiles", x: ints{3, 12, 12, 32}, w: ints{136, 3, 3, 32}, pad: ints{1}}, rescaling{u8, i32, true, false}, nchwU8, i8, true, false},
		// These suit the matrix units.
		{convolution{name: "first-layer", x: ints{2, 21, 19, 3}, w: ints{80, 7, 7, 3}, stride: ints{2}, pad: ints{3}}, rescaling{u8, f32, false, true}, nhwcI8, i8, true, false},
		{convolution{name: "grey", x: ints{1, 9, 9, 1}, w: ints{16, 3, 3, 1}, dilation: ints{2}}, rescaling{f32, i32, false, false}, nhwcU8, u8, false, false},
		{convolution{name: "patches", x: ints{5, 15, 15, 64}, w: ints{64, 3, 3, 64}, pad: ints{1}}, rescaling{u8, f32, false, true}, nhwcU8, i8, false, false},
		{convolution{name: "padded", x: ints{2, 11, 11, 48}, w: ints{144, 3, 3, 48}, pad: ints{1}}, rescaling{i8, i32, true, true}, nhwcI8, i8, true, false},
		{convolution{name: "strided", x: ints{3, 13, 13, 144}, w: ints{128, 3, 3, 144}, stride: ints{2}, pad: ints{1}}, rescaling{f16, f32, false, false}, nhwcU8, u8, true, false},
		{convolution{name: "pointwise", x: ints{9, 28, 28, 272}, w: ints{272, 1, 1, 272}}, rescaling{i8, f32, false, false}, nhwcI8, i8, false, false},
		{convolution{name: "sums", x: ints{4, 17, 17, 96}, w: ints{160, 1, 1, 96}, stride: ints{2}}, rescaling{bias: i32}, nhwcU8, i8, true, false},
	} {
		work := c.x[0] * reference.Count(c.window().Output(c.x[1:len(c.x)-1])) * reference.Count(c.w)
		cases = append(cases, rigged("dnn/quantizedconv", c.form, c.name, plain, sizeOf(work, smallProducts), c.run))
	}
	return cases
}

func (c quantizedConvolution) run(r *rig, dtype executor.DType) {
	x, w, filters := r.codes(dtype, 8, c.x...), r.codes(c.weights, 8, c.w...), c.w[0]
	args := dnn.QuantizedConvArgs{X: r.anyInput("X", dtype, x), W: r.anyInput("W", c.weights, w)}
	if c.zeroX {
		zero := r.codes(dtype, 8)
		x, args.ZeroX = less(x, zero), r.anyInput("ZeroX", dtype, zero)
	}
	if c.zeroW {
		zero := r.codes(c.weights, 8, filters)
		w, args.ZeroW = less(w, zero), r.anyInput("ZeroW", c.weights, zero)
	}
	o := c.operands(r, reference.Conv(x, w, c.window()), ints{filters}, func(i int) int { return i % filters })
	args.Bias, args.Scale, args.ZeroY, args.Y = o.bias, o.scale, o.zero, o.result
	config := dnn.QuantizedConvConfig{
		X: args.X.Shape(), W: args.W.Shape(), Layout: r.layout, Groups: x.Channels() / w.Channels(),
		Stride: c.stride, Dilation: c.dilation, Padding: c.pad, PaddingAfter: c.after,
		Result: c.result, Bias: c.rescaling.bias, Scale: c.result != 0, ZeroX: c.zeroX, ZeroW: c.zeroW, ZeroY: c.zero, Relu: c.relu,
	}
	everyCandidate(r, dnn.NewQuantizedConv, &config, &config.Tuning, (*dnn.QuantizedConv).Forward, args)
}
