package program_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

func TestNarrowWeights(t *testing.T) {
	const k, n = 200, 128
	r, g, random := newRig(t, "host"), graph.New(), rand.New(rand.NewPCG(1, 2))
	w := make([]float32, k*n)
	for i := k; i < len(w); i++ { // The first column's weights are all 0.
		w[i] = float32(random.NormFloat64())
	}
	x := g.Input("x", f32(k))
	y := g.MatMul(x, graph.Constant(g, w, n, k), graph.MatMulOptions{TransposeB: true}).Named("layer")
	outputAll(g, y, g.MatMul(x, graph.Constant(g, w[:k*4], k, 4), graph.MatMulOptions{}))
	whole := r.compile(g, unfused)
	want := r.run(whole, count(k))

	for format, bounds := range map[string]struct{ bits, error float64 }{"int8": {8.2, 0.01}, "fp8": {8.2, 0.04}, "int4": {4.5, 0.13}} {
		for _, opts := range []program.Options{{Weights: format}, {Weights: format, Precision: executor.F16, Fusion: fusion.Options{Enable: fusion.On}}} {
			p := r.compile(g, opts)
			got := r.run(p, count(k))
			var miss, size float64
			for i, v := range want[0] {
				miss, size = math.Hypot(miss, got[0][i]-v), math.Hypot(size, v)
			}
			assert.Less(t, miss/size, bounds.error, format)
			assert.Less(t, float64(p.Report().ConstantBytes-4*k*4), k*n*bounds.bits/8, format)
			assert.InEpsilonSlice(t, want[1], got[1], 5e-3, "a small matrix stays as it is")
		}
	}
	assert.Equal(t, want, r.run(r.compile(g, program.Options{Weights: "int4", KeepFloat32: []string{"layer"}}), count(k)))
	_, err := program.Compile(t.Context(), r.dev, g, program.Options{Weights: "int3"})
	assert.ErrorContains(t, err, `"int3": want fp8, int8 or int4`)
}

func TestNarrowProducts(t *testing.T) {
	const width, hidden = 64, 96
	r, random := newRig(t, "host"), rand.New(rand.NewPCG(1, 2))
	normal := func(n int) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = random.NormFloat64()
		}
		return values
	}
	layer := func(rows int) *graph.Graph {
		g := graph.New()
		vector := func(n int) graph.Value { return g.Cast(graph.Constant(g, normal(n)), executor.F32) }
		project := func(x graph.Value, from, to int) graph.Value {
			w := g.Cast(graph.Constant(g, normal(from*to), from, to), executor.F32)
			y := g.MatMul(x, g.Mul(w, g.Fill(f32(), 0.125)), graph.MatMulOptions{}).Named("layer")
			return g.Add(y, vector(to))
		}
		x := g.LayerNorm(g.Input("x", f32(rows, width)), graph.LayerNormOptions{Scale: vector(width), Offset: vector(width)})
		outputAll(g, project(g.Mul(g.Silu(project(x, width, hidden)), project(x, width, hidden)), hidden, width))
		return g
	}
	g, x := layer(128), normal(128*width)
	x[width] = math.NaN()
	want := r.run(r.compile(g, unfused), x)[0]
	for _, opts := range []program.Options{{}, {Weights: "fp8"}, {Precision: executor.F16, Fusion: fusion.Options{Enable: fusion.On}}} {
		opts.Products = "fp8"
		p := r.compile(g, opts)
		got := r.run(p, x)[0]
		assert.True(t, math.IsNaN(got[2*width-1]))
		var miss, size float64
		for i := 2 * width; i < len(want); i++ {
			miss, size = math.Hypot(miss, got[i]-want[i]), math.Hypot(size, want[i])
		}
		assert.InDelta(t, 0.04, miss/size, 0.025, "each of six factors is rounded by 2.65%, and the biases by nothing")
		assert.Less(t, p.Report().ConstantBytes, 4*width*hidden)
	}

	kept := r.run(r.compile(g, program.Options{Products: "fp8", KeepFloat32: []string{"layer"}}), x)[0]
	assert.InDeltaSlice(t, want[2*width:], kept[2*width:], 1e-4)
	few, x := layer(127), x[width:]
	x[0] = 1
	assert.InDeltaSlice(t, r.run(r.compile(few, unfused), x)[0], r.run(r.compile(few, program.Options{Products: "fp8"}), x)[0], 1e-4)
	bare := graph.New()
	outputAll(bare, bare.MatMul(bare.Input("x", f32(128, width)), weights(bare, width, width), graph.MatMulOptions{}))
	zeros := make([]float64, 128*width)
	assert.Equal(t, rows{zeros}, r.run(r.compile(bare, program.Options{Products: "fp8"}), zeros))
	_, err := program.Compile(t.Context(), r.dev, g, program.Options{Products: "int8"})
	assert.ErrorContains(t, err, `"int8": want fp8`)
}

func TestNarrowWeightsAtAVocabulary(t *testing.T) {
	const words, width = 512, 64
	r := newRig(t, "host")
	held := func(tied bool) int {
		g := graph.New()
		table, x := weights(g, words, width), g.Input("x", f32(1, width))
		if tied {
			x = g.Gather(table, g.Input("token", executor.I32.Shape(1)), 0)
		}
		outputAll(g, g.MatMul(x, table, graph.MatMulOptions{TransposeB: true}))
		return r.compile(g, program.Options{Weights: "int4"}).Report().ConstantBytes
	}
	assert.Equal(t, words*(width+4), held(false), "a byte for each weight, and a scale for each word")
	assert.Equal(t, words*width*4, held(true), "the embeddings alone")
}

func TestQuantizedNodesTakeTheirOperands(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	x := g.Cast(g.Input("x", f32(1, 2)), executor.U8)
	w, bias := graph.Constant(g, []int8{3, 4, -5, 2}, 2, 2), graph.Constant(g, []int32{6, -8})
	zeroW, scale := graph.Constant(g, []int8{1, 0}), graph.Constant(g, []float32{0.5, 0.25})
	zeroX, zeroY := g.Fill(executor.U8.Shape(), 10), g.Fill(executor.U8.Shape(), 100)
	product := g.QuantizedMatMul(x, w, graph.QuantizedMatMulOptions{
		Bias: bias, Scale: g.Reshape(scale, 2, 1), Zero: g.Reshape(zeroW, 2, 1), ZeroA: zeroX, ZeroC: zeroY, Result: executor.U8,
	})
	conv := g.QuantizedConv(g.Reshape(x, 1, 1, 2), g.Reshape(w, 2, 1, 2), graph.QuantizedConvOptions{
		ConvOptions: graph.ConvOptions{Bias: bias}, Scale: scale, ZeroW: zeroW, ZeroX: zeroX, ZeroY: zeroY, Result: executor.U8, Relu: true,
	})
	outputAll(g, g.Cast(product, executor.F32), g.Cast(conv, executor.F32))
	// The sums are 2*2 + 5*3 + 6 and 2*-5 + 5*2 - 8, and the first, halved, is a tie.
	assert.Equal(t, rows{{112, 98}, {112, 100}}, r.run(r.compile(g, unfused), []float64{12, 15}))
}
