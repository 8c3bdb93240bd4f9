package graphtest

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// coding has scales that are powers of two, near the given one, so that fused and unfused sums round alike.
func (r *grower) coding(codes executor.DType, power int, dims ...int) graph.Quantization {
	scales, zeros := make([]float32, executor.Shape{Dims: dims}.Len()), make([]byte, executor.Shape{Dims: dims}.Len())
	for i := range scales {
		scales[i], zeros[i] = float32(math.Ldexp(1, power-r.random.IntN(2))), byte(r.random.IntN(4))
	}
	q := graph.Quantization{Scale: r.Fill(r.dtype.Shape(), math.Ldexp(1, power))}
	if len(dims) > 0 {
		q.Scale = r.Cast(r.Reshape(graph.Constant(r.Graph, scales), dims...), r.dtype)
	}
	if !codes.IsFloat8() && pick(r, true, false) {
		q.Zero = r.ConstantBytes(codes.Shape(dims...), zeros)
	}
	return q
}

func (r *grower) rounded(v value, codes executor.DType, power int) value {
	q := r.coding(codes, power)
	return r.share(r.Dequantize(r.Quantize(v, codes, q), q))
}

// storedWeights returns constant weights whose values are at most 1/2.
func (r *grower) storedWeights(codes executor.DType, bits int, q func(power int) graph.Quantization, dims ...int) value {
	numbers := make([]float32, executor.Shape{Dims: dims}.Len())
	for i := range numbers {
		numbers[i] = r.random.Float32() - 0.5
	}
	coding := q(-bits)
	coding.Bits = bits
	return r.Dequantize(r.Quantize(r.Reshape(graph.Constant(r.Graph, numbers), dims...), codes, coding), coding)
}

// quantized makes a layer as quantisers write it. Its input is its own, since a last digit could change a code.
func (r *grower) quantized() value {
	const i8, u8 = executor.I8, executor.U8
	x, c, k := r.finite(r.dtype.Shape(r.dims...), 1), r.channels(), r.dims[2]
	codes := pick(r, i8, i8, u8)
	by := func(dims ...int) func(int) graph.Quantization {
		return func(power int) graph.Quantization { return r.coding(codes, power, pick(r, dims, dims, nil)...) }
	}
	var y value
	switch pick(r, "conv", "product", "transposed", "fp8", "blocks") {
	case "conv":
		dims, opts := []int{c, 1, c}, graph.ConvOptions{Layout: r.layout, Bias: pick(r, value{}, r.finite(r.dtype.Shape(c), 1))}
		if r.layout == graph.NCHW {
			dims = []int{c, c, 1}
		}
		y = r.Conv(r.rounded(x, pick(r, i8, u8), -5), r.storedWeights(codes, 8, by(c, 1, 1), dims...), opts)
	case "product":
		y = r.MatMul(r.rounded(x, pick(r, i8, u8), -5), r.storedWeights(codes, 8, by(k), k, k), graph.MatMulOptions{})
	case "transposed":
		w := r.Transpose(r.storedWeights(codes, 8, by(r.dims[0], 1, k), r.dims[0], k, k), 0, 2, 1)
		y = r.MatMul(r.rounded(x, i8, -5), w, graph.MatMulOptions{TransposeB: true})
	case "fp8":
		codes = pick(r, executor.F8E4M3, executor.F8E4M3FNUZ)
		return r.maybe(r.lastBias, r.MatMul(r.rounded(x, codes, -5), r.storedWeights(codes, 8, by(k), k, k), graph.MatMulOptions{}))
	default:
		blocks := func(power int) graph.Quantization {
			q := r.coding(codes, power, 3, k)
			q.Axis, q.Block = 0, 3
			return q
		}
		x = r.finite(r.dtype.Shape(r.dims[0], r.dims[1], 8), 1)
		if k%2 != 0 {
			return r.MatMul(x, r.storedWeights(codes, 8, blocks, 8, k), graph.MatMulOptions{})
		}
		return r.maybe(r.lastBias, r.MatMul(x, r.storedWeights(codes, 4, blocks, 8, k), graph.MatMulOptions{}))
	}
	y = r.maybe(func(v value) value { return r.Add(v, r.finite(r.dtype.Shape(k), 1)) }, r.share(y))
	return r.maybe(func(v value) value { return r.rounded(v, pick(r, i8, u8), -7) }, r.maybe(r.Relu, y))
}
