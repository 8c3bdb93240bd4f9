package conformance

import (
	"math"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/tuning"
)

const quantizedPattern = "quantized"

func quantizedGraphCases() []Case {
	return []Case{
		network{name: "conv", fusions: 1, build: convolveCodes}.of(quantizedPattern, nchwF32),
		rigged("program/codes", nchwF32, "block", plain, Small, codedBlock(1, -128, false)),
		rigged("program/codes", nchwF32, "many-tiles", plain, Medium, codedBlock(3000, -128, true)),
		rigged("program/codes", nchwF32, "block-with-zeros", plain, Small, codedBlock(1, -9, true)),
		rigged("program/codes", nchwF32, "stem", plain, Medium, codedStem(
			convolution{x: ints{2, 58, 120, 3}, w: ints{64, 7, 7, 3}, stride: ints{2}, pad: ints{3}},
			reference.Window{Size: ints{3}, Stride: ints{2}, Before: ints{1}}, -128)),
		rigged("program/codes", nchwF32, "many-stems", plain, Medium, codedStem(
			convolution{x: ints{300, 9, 7, 2}, w: ints{80, 3, 3, 2}, pad: ints{1}},
			reference.Window{Size: ints{2, 3}, Stride: ints{2, 1}, Ceil: true}, 5)),
		rigged("program/codes", nchwF32, "bottleneck", plain, Huge, codedBottleneck(16, 272, 48, -128)),
		rigged("program/codes", nchwF32, "wide-bottleneck", plain, Huge, codedBottleneck(144, 288, 112, 3)),
		flat("program/weights", executor.F16, "fp8", plain, Small, narrowWeights("fp8", 8, -448, 448)),
		flat("program/weights", executor.F32, "int8", plain, Small, narrowWeights("int8", 8, -127, 127)),
		flat("program/weights", executor.F32, "int4", plain, Small, narrowWeights("int4", 4, -6, 9)),
		flat("program/products", executor.F16, "fp8", plain, Medium, narrowProducts),
	}
}

// convolveCodes is a layer as quantisers write it. Its scales are powers of two, so that the unfused layer is exact too.
// Its program moves the channels last, which puts transposes between the codes and the convolution.
func convolveCodes(m *model) {
	const i8, u8, filters = executor.I8, executor.U8, 6
	c := convolution{x: ints{1, 5, 5, 4}, w: ints{filters, 3, 3, 4}, pad: ints{1}}
	m.channelsLast = tuning.On
	coding := func(scale float64, zero byte) graph.Quantization {
		return graph.Quantization{Scale: m.g.Fill(executor.F32.Shape(), scale), Zero: m.g.ConstantBytes(u8.Shape(), []byte{zero})}
	}
	x, w, bias := m.codes(u8, 8, c.x...), m.codes(i8, 8, c.w...), m.codes(i8, 5, filters)
	scales := reference.Generate(ints{filters}, func(i int) float64 { return math.Ldexp(1, -6-i%2) })
	stored, byFilter := m.arrange(w), graph.Quantization{Scale: m.g.Reshape(m.constant(scales).Value, filters, 1, 1, 1)}
	y := m.g.Conv(
		m.g.Dequantize(m.anyInput("X", u8, x).Value, coding(1.0/32, 120)),
		m.g.Dequantize(m.g.ConstantBytes(i8.Shape(stored.Dims...), codeBytes(i8, stored)), byFilter),
		graph.ConvOptions{Layout: dnn.NCHW, Padding: c.pad, Bias: m.constant(bias).Value})
	sums := reference.Conv(less(x, reference.Scalar(120)), w, c.window())
	m.anyOutput("Y", m.g.Quantize(m.g.Relu(y), u8, coding(1.0/8, 7)), reference.Generate(sums.Dims, func(i int) float64 {
		return saturated(math.RoundToEven(8*max(sums.Data[i]*scales.Data[i%filters]/32+bias.Data[i%filters], 0))+7, u8, 8)
	}))
}

// codedBlock is max pooling and a residual block, between which all is quantised. Its scales are powers of two.
// zero is the zero point of its input and of its result.
func codedBlock(batch int, zero float64, relu bool) func(*rig, executor.DType) {
	return func(r *rig, dtype executor.DType) {
		const channels = 64
		m := &model{rig: r, g: graph.New(), dtype: dtype, channelsLast: tuning.On}
		pool := reference.Window{Size: ints{3}, Stride: ints{2}, Before: ints{1}}
		x := m.stored(m.anyInput("X", dtype, m.between(-40, 270, batch, 9, 11, channels)), 1, zero)
		x = m.stored(m.pooled(x, pool), 1, zero)
		y := m.stored(m.convolvedByCodes(x, convolution{w: ints{channels, 1, 1, channels}}), 2, 5)

		sum := m.added(y, x)
		if relu {
			sum = value{m.g.Relu(sum.Value), reference.Generate(y.want.Dims, func(i int) float64 { return max(sum.want.Data[i], 0) })}
		}
		// Pooling reads the sum's codes, so they are stored.
		m.yield("Y", m.stored(m.pooled(m.stored(sum, 2, zero), pool), 2, zero))
		m.run("fused", fusion.On)
	}
}

// codedBottleneck widens an input twice, adds the two, and narrows the sum to codes that have a zero point. It has pixels enough
// for a large GPU to run all that as one kernel.
func codedBottleneck(channels, wide, narrow int, zero float64) func(*rig, executor.DType) {
	return func(r *rig, dtype executor.DType) {
		const batch, height, width = 21, 35, 37
		m := &model{rig: r, g: graph.New(), dtype: dtype, channelsLast: tuning.On}
		x := m.stored(m.anyInput("X", dtype, m.between(-20, 60, batch, height, width, channels)), 1, -128)
		residual := m.stored(m.convolvedByCodes(x, convolution{w: ints{wide, 1, 1, channels}}), 1, zero)
		y := m.stored(m.convolvedByCodes(x, convolution{w: ints{wide, 1, 1, channels}}), 0.5, 5)
		sum := m.stored(m.added(y, residual), 2, -128)
		m.yield("Sum", sum)
		m.yield("Y", m.stored(m.convolvedByCodes(sum, convolution{w: ints{narrow, 1, 1, wide}}), 4, zero))
		m.run("fused", fusion.On)
	}
}

// codedStem is a first layer and its max pooling, whose codes have a zero point.
func codedStem(c convolution, pool reference.Window, zero float64) func(*rig, executor.DType) {
	return func(r *rig, dtype executor.DType) {
		m := &model{rig: r, g: graph.New(), dtype: dtype, channelsLast: tuning.On}
		x := m.stored(m.anyInput("X", dtype, m.between(-140, 140, c.x...)), 1, 7)
		y := m.stored(m.convolvedByCodes(x, c), 1, zero)
		m.yield("Y", m.stored(m.pooled(y, pool), 1, zero))
		m.run("fused", fusion.On)
	}
}

// stored is a value that has been quantised to I8 and dequantised.
func (m *model) stored(x value, scale, zero float64) value {
	const i8 = executor.I8
	q := graph.Quantization{Scale: m.g.Fill(m.dtype.Shape(), scale), Zero: m.g.ConstantBytes(i8.Shape(), []byte{byte(int8(zero))})}
	return value{m.g.Dequantize(m.g.Quantize(x.Value, i8, q), q), reference.Generate(x.want.Dims, func(i int) float64 {
		return (saturated(math.RoundToEven(x.want.Data[i]/scale)+zero, i8, 8) - zero) * scale
	})}
}

func (m *model) added(a, b value) value {
	return value{m.g.Add(a.Value, b.Value), reference.Generate(a.want.Dims, func(i int) float64 { return a.want.Data[i] + b.want.Data[i] })}
}

func (m *model) pooled(x value, w reference.Window) value {
	options := graph.PoolOptions{Layout: dnn.NCHW, Window: w.Size, Stride: w.Stride, Padding: w.Before, Ceil: w.Ceil}
	return value{m.g.MaxPool(x.Value, options), reference.MaxPool(x.want, w)}
}

// convolvedByCodes draws filters that are dequantised.
func (m *model) convolvedByCodes(x value, c convolution) value {
	const i8, scale = executor.I8, 1.0 / 64
	w := m.codes(i8, 4, c.w...)
	codes := m.g.ConstantBytes(i8.Shape(m.arrange(w).Dims...), codeBytes(i8, m.arrange(w)))
	filters := m.g.Dequantize(codes, graph.Quantization{Scale: m.g.Fill(m.dtype.Shape(), scale)})
	y := m.g.Conv(x.Value, filters, graph.ConvOptions{Layout: dnn.NCHW, Stride: c.stride, Padding: c.pad})
	sums := reference.Conv(x.want, w, c.window())
	return value{y, reference.Generate(sums.Dims, func(i int) float64 { return sums.Data[i] * scale })}
}

// narrowWeights multiplies by weights that a format holds exactly: codes from low to high, times a power of two.
func narrowWeights(format string, bits int, low, high float64) func(*rig, executor.DType) {
	return func(r *rig, dtype executor.DType) {
		const rows, n, k = 2, 64, 96
		m := &model{rig: r, g: graph.New(), dtype: dtype, weights: format}
		w := reference.Generate(ints{n, k}, func(i int) float64 {
			code := []float64{low, high, float64(r.random.IntN(16) - 6)}[min(i%32, 2)]
			return math.Ldexp(code, -6-i/k%3)
		})
		x := m.random("X", rows, k)
		y := m.g.MatMul(x.Value, m.constant(w.MoveAxis(0, 1)).Value, graph.MatMulOptions{})
		m.yield("Y", value{y, quantizedProduct{a: dtype, m: rows, n: n, k: k}.sums(x.want, w, ints{rows, n})})
		report, _ := m.run("in "+format, fusion.Off)
		// A column's scales and zero points take at most 6 bytes, which rounding up their memory may double.
		most := n * (k*bits/8 + 12)
		expect(report.ConstantBytes <= most, "the program holds %d bytes of constants, want at most %d", report.ConstantBytes, most)
	}
}

// narrowProducts multiplies factors that fp8 holds exactly once each row's greatest is scaled to 448, and adds a residual.
func narrowProducts(r *rig, dtype executor.DType) {
	const rows, n, k = 136, 80, 144
	m := &model{rig: r, g: graph.New(), dtype: dtype, products: "fp8"}
	exact := func(rows int) reference.Array {
		return reference.Generate(ints{rows, k}, func(i int) float64 {
			if i%k == i/k%k {
				return math.Ldexp(-448, -8-i/k%3)
			}
			return math.Ldexp(float64(16*(r.random.IntN(31)-15)), -8-i/k%3)
		})
	}
	x, w, residual := exact(rows), exact(n), m.random("Residual", rows, n)
	y := m.g.MatMul(m.feed("X", m.input("X", dtype, x)), m.constant(w.MoveAxis(0, 1)).Value, graph.MatMulOptions{})
	sums := quantizedProduct{m: rows, n: n, k: k, coarse: true}.sums(x, w, ints{rows, n})
	sums = formats[dtype].MayRound(formats[dtype].MayRound(sums))
	m.yield("Y", value{m.g.Add(y, residual.Value), reference.Add(sums, residual.want)})
	for _, enable := range []fusion.Switch{fusion.Off, fusion.On} {
		report, _ := m.run("in fp8", enable)
		expect(report.ConstantBytes < 2*n*k, "the program holds %d bytes of constants, which is no less than its weights took", report.ConstantBytes)
	}
}
