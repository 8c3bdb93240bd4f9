package conformance

import (
	"fmt"
	"math/rand/v2"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// sizer builds a graph with symbols, or with Go's own numbers, which share nothing with them.
type sizer struct {
	*graph.Graph
	batch, length int
	plus, times   func(a, b int) int
}

// sizedPart makes outputs of x, which is [batch, length, sizedWidth], and mask, which is [batch, length].
type sizedPart func(s sizer, x, mask graph.Value) []graph.Value

const sizedWidth = 16

func (s sizer) weights(dims ...int) graph.Value {
	return graph.Constant(s.Graph, normals(rand.New(rand.NewPCG(1, 0)), executor.F32.Shape(dims...)), dims...)
}

func normals(random *rand.Rand, shape executor.Shape) []float32 {
	values := make([]float32, shape.Len())
	for i := range values {
		values[i] = float32(random.NormFloat64() / 2)
	}
	return values
}

func (s sizer) build(part sizedPart) *graph.Graph {
	x := s.Input("x", executor.F32.Shape(s.batch, s.length, sizedWidth))
	mask := s.Input("mask", executor.F32.Shape(s.batch, s.length))
	for i, v := range part(s, x, mask) {
		s.Output(fmt.Sprint("y", i), v)
	}
	return s.Graph
}

func (s sizer) encoder(x, mask graph.Value) []graph.Value {
	x = s.Add(x, s.Slice(s.weights(100, sizedWidth), graph.Range{End: s.length}))
	heads := s.Reshape(x, s.batch, s.length, 2, sizedWidth/2)
	mixed := s.Attention(heads, heads, heads, graph.AttentionOptions{SequenceFirst: true, Mask: s.Reshape(mask, s.batch, 1, 1, s.length)})
	y := s.LayerNorm(s.Add(x, s.Reshape(mixed, s.batch, s.length, sizedWidth)), graph.LayerNormOptions{Scale: s.weights(sizedWidth)})
	return []graph.Value{y, s.Softmax(mask, -1), s.ReduceSum(y, graph.ReduceOptions{Axes: []int{1}})}
}

func (s sizer) halfAttention(x, mask graph.Value) []graph.Value {
	heads, added := s.Reshape(s.Cast(x, executor.F16), s.batch, 1, s.length, sizedWidth), s.Cast(mask, executor.F16)
	y := s.Attention(heads, heads, heads, graph.AttentionOptions{Mask: s.Reshape(added, s.batch, 1, 1, s.length)})
	// Scaled so, two roundings of f16 are within float32's tolerance.
	return []graph.Value{s.Mul(s.Cast(y, executor.F32), s.Fill(executor.F32.Shape(), 1.0/32))}
}

func (s sizer) movement(x, mask graph.Value) []graph.Value {
	rows := s.times(s.batch, s.length)
	padded := s.Pad(mask, graph.PadOptions{Before: []int{0, s.batch}, After: []int{0, 1}})
	positions := s.Iota(executor.F32.Shape(s.plus(s.plus(s.length, s.batch), 1)), 0)
	return []graph.Value{s.Transpose(s.Reshape(x, rows, sizedWidth), 1, 0), s.Mul(padded, positions), s.CumSum(s.Concat(1, mask, padded), 1, graph.ScanOptions{})}
}

func (s sizer) gradients(x, mask graph.Value) []graph.Value {
	w := s.weights(sizedWidth)
	y := s.Mul(s.Tanh(s.Mul(x, w)), s.Reshape(mask, s.batch, s.length, 1))
	return s.Gradients(s.ReduceSum(y, graph.ReduceOptions{}), w, mask)
}

// inBothLayouts applies layers to x as images of four channels, and returns their results and the gradient of all.
func (s sizer) inBothLayouts(x graph.Value, layers func(images graph.Value, layout graph.Layout) []graph.Value) (outputs []graph.Value) {
	images := s.Reshape(x, s.batch, s.length, sizedWidth/4, 4)
	outputs = append(layers(images, graph.NHWC), layers(s.Transpose(images, 0, 3, 1, 2), graph.NCHW)...)
	var sums []graph.Value
	for _, y := range outputs {
		sums = append(sums, s.ReduceSum(s.Sin(y), graph.ReduceOptions{}))
	}
	return append(outputs, s.Gradients(s.AddN(sums...), x)...)
}

func (s sizer) pools(x, _ graph.Value) []graph.Value {
	return s.inBothLayouts(x, func(images graph.Value, layout graph.Layout) []graph.Value {
		window := graph.PoolOptions{Layout: layout, Window: []int{3, 3}, Stride: []int{2, 2}, Padding: []int{1, 1}}
		return []graph.Value{s.MaxPool(images, window), s.AveragePool(images, window), s.GlobalAveragePool(images, layout)}
	})
}

func (s sizer) norms(x, _ graph.Value) []graph.Value {
	return s.inBothLayouts(x, func(images graph.Value, layout graph.Layout) []graph.Value {
		w := s.weights(4)
		trained, _, _ := s.BatchNormTraining(images, w, w, graph.BatchNormOptions{Layout: layout})
		return []graph.Value{
			trained, s.BatchNorm(images, w, w, w, s.Exp(w), graph.BatchNormOptions{Layout: layout}),
			s.GroupNorm(images, 2, graph.GroupNormOptions{Layout: layout, Scale: w, Offset: w}),
			s.LRN(images, graph.LRNOptions{Layout: layout, Size: 3, Alpha: 1, Beta: 0.75, Bias: 1}),
		}
	})
}

// places makes a whole number below limit, which is small, of each element.
func (s sizer) places(x graph.Value, limit int) graph.Value {
	return s.Mod(s.Cast(s.Mul(x, s.Fill(executor.F32.Shape(), 100)), executor.I32), s.Fill(executor.I32.Shape(), float64(limit)))
}

func (s sizer) loss(x, mask graph.Value) []graph.Value {
	table, scale := s.weights(7, sizedWidth), s.weights(sizedWidth)
	y := s.LayerNorm(s.Add(x, s.Gather(table, s.places(mask, 7), 0)), graph.LayerNormOptions{Scale: scale, Offset: scale})
	labels := s.places(mask, sizedWidth)
	loss := s.Add(s.CrossEntropy(y, labels, graph.CrossEntropyOptions{Layout: graph.NHWC}),
		s.CrossEntropy(s.Transpose(s.Softmax(y, -1), 0, 2, 1), labels, graph.CrossEntropyOptions{Layout: graph.NCHW}))
	return append(s.Gradients(loss, x, table, scale), loss)
}

// ranking has lines that one block sorts, and at the largest size one that needs a merge.
func (s sizer) ranking(x, mask graph.Value) []graph.Value {
	all := s.Reshape(s.Concat(2, x, s.Neg(x)), -1)
	sums := s.Scatter(s.weights(9), s.places(all, 9), all, 0, graph.ScatterAdd)
	rows := s.Scatter(x, s.places(s.weights(3), 2), s.Broadcast(s.Reshape(s.weights(3), 1, 3, 1), s.batch, 3, sizedWidth), 1, graph.ScatterReplace)
	best, where := s.TopK(s.Concat(0, all, s.weights(5)), 5, 0)
	highest, _ := s.TopK(mask, 1, 1)
	return []graph.Value{sums, rows, best, s.Cast(where, executor.F32), highest}
}

// quantized has a product of few rows, one of many, and a convolution.
func (s sizer) quantized(x, _ graph.Value) []graph.Value {
	codes := func(v graph.Value) graph.Value { return s.Cast(s.places(v, 5), executor.I8) }
	w, opts := codes(s.weights(8, sizedWidth)), graph.QuantizedMatMulOptions{Scale: s.weights(8, 1)}
	few, many := s.ReduceSum(x, graph.ReduceOptions{Axes: []int{1}}), s.Pad(s.Reshape(x, -1, sizedWidth), graph.PadOptions{Before: []int{20, 0}, After: []int{20, 0}})
	images := codes(s.Pad(s.Reshape(x, s.batch, s.length, 4, 4), graph.PadOptions{Before: []int{0, 4, 0, 0}, After: []int{0, 5, 0, 0}}))
	sums := s.QuantizedConv(images, codes(s.weights(8, 3, 3, 4)), graph.QuantizedConvOptions{ConvOptions: graph.ConvOptions{Layout: graph.NHWC, Padding: []int{1, 1}}})
	return []graph.Value{s.QuantizedMatMul(few, w, opts), s.QuantizedMatMul(many, w, opts), s.Cast(sums, executor.F32)}
}
