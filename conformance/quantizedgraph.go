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
