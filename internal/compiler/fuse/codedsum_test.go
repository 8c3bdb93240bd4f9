package fuse_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/tuning"
)

// codedBlock is max pooling and a residual block, as quantisers write them.
func codedBlock(t *testing.T, sumScale float64, shared bool) *ir.Graph {
	g := graph.New()
	coding := func(scale float64, zero int8) graph.Quantization {
		return graph.Quantization{Scale: g.Fill(executor.F32.Shape(), scale), Zero: g.ConstantBytes(executor.I8.Shape(), []byte{byte(zero)})}
	}
	stored := func(x value, q graph.Quantization) value { return g.Dequantize(g.Quantize(x, executor.I8, q), q) }
	x := stored(g.Input("x", executor.F32.Shape(1, 8, 8, 16)), coding(0.5, -128))
	x = stored(g.MaxPool(x, graph.PoolOptions{Window: []int{2}, Stride: []int{2}}), coding(0.5, -128))
	w := g.Dequantize(g.ConstantBytes(executor.I8.Shape(16, 1, 1, 16), make([]byte, 256)), graph.Quantization{Scale: g.Fill(executor.F32.Shape(), 1)})
	codes := g.Quantize(g.Conv(x, w, graph.ConvOptions{}), executor.I8, coding(2, 3))
	if shared {
		g.Output("codes", codes)
	}
	g.Output("y", g.Quantize(g.Relu(g.Add(x, g.Dequantize(codes, coding(2, 3)))), executor.I8, coding(sumScale, 1)))
	return fusedForAccelerator(t, g)
}

func fusedForAccelerator(t *testing.T, g *graph.Graph) *ir.Graph {
	require.NoError(t, g.Err())
	simpler, err := passes.Run(t.Context(), (*ir.Graph)(g), passes.ForAccelerator())
	require.NoError(t, err)
	fused, _, err := fuse.Apply(t.Context(), simpler, fuse.Options{Enable: tuning.On}, fuse.Device{})
	require.NoError(t, err)
	return fused
}

func TestAnAverageOfCodesIsOneKernel(t *testing.T) {
	g := graph.New()
	x := g.Dequantize(g.Input("x", executor.U8.Shape(2, 16, 7, 7)), graph.Quantization{Scale: g.Fill(executor.F32.Shape(), 0.5)})
	g.Output("y", g.GlobalAveragePool(x, graph.NCHW))
	y := fusedForAccelerator(t, g).Outputs()[0].Value
	assert.True(t, ir.Is[ir.Reduction](y.Node))
	assert.Equal(t, []int{2, 16, 1, 1}, y.Shape().Dims)
}

// The QOperator form has convolutions that read codes already, and pools them by way of casts.
func TestOperatorsOnCodesJoinTheirNeighbours(t *testing.T) {
	const u8 = executor.U8
	g := graph.New()
	q := graph.Quantization{Scale: g.Fill(executor.F32.Shape(), 0.5)}
	convolve := func(x value) value {
		w := g.ConstantBytes(executor.I8.Shape(16, 1, 1, 16), make([]byte, 256))
		return g.QuantizedConv(x, w, graph.QuantizedConvOptions{Scale: g.Fill(executor.F32.Shape(16), 1), Result: u8})
	}
	x := convolve(g.Input("x", u8.Shape(1, 8, 8, 16)))
	x = g.Cast(g.MaxPool(g.Cast(x, executor.F16), graph.PoolOptions{Window: []int{3}, Stride: []int{2}, Ceil: true}), u8)
	sum := g.Quantize(g.Add(g.Dequantize(x, q), g.Dequantize(convolve(x), q)), u8, q)
	g.Output("y", g.GlobalAveragePool(g.Dequantize(sum, q), graph.NHWC))
	g.Output("z", convolve(sum))

	fused := fusedForAccelerator(t, g)
	assert.Len(t, fuse.CodedPools(fused), 1)
	sums := fuse.CodedSums(fused)
	require.Len(t, sums, 1, "the average leaves the sum to the convolution")
	assert.Equal(t, []*ir.Node{fused.Outputs()[1].Value.Node}, sums[0].Successors)
}

func TestAResidualBlockOfCodesEndsInACodedSum(t *testing.T) {
	sums := fuse.CodedSums(codedBlock(t, 4, false))
	require.Len(t, sums, 1)
	s := sums[0]
	assert.True(t, s.Relu)
	assert.True(t, ir.Is[ir.QuantizedConv](s.Own.Codes.Node))
	assert.True(t, ir.Is[ir.MaxOfCodes](s.Other.Codes.Node), "the codes are pooled as they are")
	assert.Equal(t, executor.U8, s.Other.Codes.Shape().DType)
	assert.Nil(t, s.Other.Zero.Node, "a zero point of -128 is dropped")

	assert.Empty(t, fuse.CodedSums(codedBlock(t, -4, false)), "a negative scale")
	assert.Empty(t, fuse.CodedSums(codedBlock(t, 4, true)), "codes that must be stored")
}
