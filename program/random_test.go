package program_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
)

// drawer compiles a graph of one F32 output, and returns a function that runs it.
func drawer(r rig, g *graph.Graph, opts program.Options, inputs ...*executor.Tensor) func() []float32 {
	prog, err := program.Compile(r.t.Context(), r.dev, g, opts)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, prog.Close()) })
	outputs, err := prog.NewOutputs(r.stream)
	require.NoError(r.t, err)
	return func() []float32 {
		require.NoError(r.t, prog.Run(r.t.Context(), r.stream, inputs, outputs))
		drawn, err := executor.Download[float32](r.t.Context(), r.stream, outputs[0])
		require.NoError(r.t, err)
		return drawn
	}
}

// pairOfDraws yields two nodes' numbers, one after the other.
func pairOfDraws(seed uint64, n int) *graph.Graph {
	g, opts := graph.New(), graph.RandomOptions{Seed: seed}
	g.Output("y", g.Concat(0, g.RandomUniform(f32(n), opts), g.RandomUniform(f32(n), opts)))
	return g
}

func TestRandomNodesUsePhilox(t *testing.T) {
	// Random123's known answer for a counter and a key of 0 begins with 6627e8d5.
	assert.Equal(t, float32(0x27e8d5)/(1<<24), drawer(newRig(t, ""), pairOfDraws(0, 1), fused)()[0])
}

func TestDrawsAreIndependent(t *testing.T) {
	const n = 4096
	r := newRig(t, "")
	var rows [][]float64
	for seed := range uint64(2) {
		draw := drawer(r, pairOfDraws(seed, n), fused)
		// Later runs are replays.
		for range 5 {
			for row := range slices.Chunk(draw(), n) {
				rows = append(rows, sample.Decode(executor.F32, hostmem.Bytes(row)))
			}
		}
	}
	limit := 4.5 / math.Sqrt(n)
	for i, row := range rows {
		assert.InDelta(t, 0, stat.Correlation(row[1:], row[:n-1], nil), limit, "neighbours in row %d", i)
		for j, other := range rows[:i] {
			assert.InDelta(t, 0, stat.Correlation(row, other, nil), limit, "rows %d and %d", i, j)
		}
	}
}

func TestRestoredVariablesDrawTheSameAgain(t *testing.T) {
	r, g, path := newRig(t, ""), pairOfDraws(7, 8), filepath.Join(t.TempDir(), "v.safetensors")
	opts := program.Options{Variables: program.Variables{}}
	require.NoError(t, opts.Variables.Allocate(r.stream, g))
	draw := drawer(r, g, opts)
	first := draw()
	assert.Equal(t, first, drawer(r, g, fused)(), "a program's own count starts at 0 too")
	require.NoError(t, opts.Variables.Save(t.Context(), r.stream, path, program.SaveOptions{}))
	second := draw()
	assert.NotEqual(t, first, second)
	require.NoError(t, opts.Variables.Restore(t.Context(), r.stream, path))
	assert.Equal(t, second, draw())
}

func TestDropoutAndItsGradient(t *testing.T) {
	const n, rate = 20000, 0.75
	r, g := newRig(t, ""), graph.New()
	x := g.Input("x", f32(g.Dim("n", 2), 2, 2))
	y := g.Dropout(x, rate, graph.RandomOptions{})
	g.Output("both", g.Concat(0, y, g.Gradients(g.ReduceSum(y, graph.ReduceOptions{}), x)[0]))
	ones, err := executor.Upload(r.stream, slices.Repeat([]float32{1}, n), n/4, 2, 2)
	require.NoError(t, err)
	for _, opts := range []program.Options{fused, unfused} {
		opts.Dims = map[string]int{"n": n / 4}
		draw := drawer(r, g, opts, ones)
		both := draw()
		assert.True(t, slices.Equal(both[:n], both[n:]), "the gradient drops the same elements")
		assert.False(t, slices.Equal(both, draw()))
		kept := slices.DeleteFunc(both[:n], func(v float32) bool { return v == 0 })
		assert.InDelta(t, n*(1-rate), len(kept), 4*math.Sqrt(n*rate*(1-rate)))
		assert.Equal(t, []float32{4}, slices.Compact(kept))
	}
}

func TestRandomNodesRefuse(t *testing.T) {
	for want, add := range map[string]func(*graph.Graph){
		"the rate is 1":   func(g *graph.Graph) { g.Dropout(g.Fill(f32(), 1), 1, graph.RandomOptions{}) },
		"the rate is NaN": func(g *graph.Graph) { g.Dropout(g.Fill(f32(), 1), math.NaN(), graph.RandomOptions{}) },
		"floating-point":  func(g *graph.Graph) { g.Dropout(graph.Value{}, 0.5, graph.RandomOptions{}) },
		"not work on i32": func(g *graph.Graph) { g.RandomNormal(executor.I32.Shape(2), graph.RandomOptions{}) },
	} {
		g := graph.New()
		add(g)
		assert.ErrorContains(t, g.Err(), want)
	}
}

func TestSampleTakesEachSequencesSettings(t *testing.T) {
	r, g := newRig(t, ""), graph.New()
	batch := g.Dim("batch", 2)
	logits, opts := g.Input("logits", f32(batch, 3)), graph.SampleOptions{Temperature: g.Input("temperature", f32(batch)), TopP: g.Input("p", f32(batch))}
	g.Output("tokens", g.Cast(g.Sample(logits, opts), executor.F32))
	p, seen := r.compile(g, program.Options{Fusion: fused.Fusion, Dims: map[string]int{"batch": 4}}), map[float64]bool{}
	for range 40 {
		tokens := r.run(p, []float64{0, 2, 1, 2, 1, 0, 0, 1, math.NaN(), 0, 0, 0}, []float64{0, 9, 1, 1}, []float64{0, 0, 0.5, 1})[0]
		require.Equal(t, []float64{1, 0, 2}, tokens[:3])
		seen[tokens[3]] = true
	}
	assert.Len(t, seen, 3)
}

func TestSampleRefuses(t *testing.T) {
	for want, draw := range map[string]func(g *graph.Graph, x graph.Value){
		"must be floats with an axis": func(g *graph.Graph, x graph.Value) { g.Sample(g.Cast(x, executor.I32), graph.SampleOptions{}) },
		"TopK is -1":                  func(g *graph.Graph, x graph.Value) { g.Sample(x, graph.SampleOptions{TopK: -1}) },
		"TopP is f16":                 func(g *graph.Graph, x graph.Value) { g.Sample(x, graph.SampleOptions{TopP: g.Cast(x, executor.F16)}) },
		"Temperature":                 func(g *graph.Graph, x graph.Value) { g.Sample(x, graph.SampleOptions{Temperature: x}) },
	} {
		g := graph.New()
		draw(g, g.Input("x", f32(2, 3)))
		assert.ErrorContains(t, g.Err(), want)
	}
}

func TestSampleAlongANamedAxis(t *testing.T) {
	const rows, words = 400, 9
	host := newRig(t, "host")
	// The logits are equal, so the first places are those that are left.
	for _, c := range []struct {
		topK, left int
		topP       float64
	}{{left: words}, {topP: 0.7, left: 7}, {topK: 6, left: 6}, {topK: 20, left: words}, {topK: 6, topP: 0.4, left: 3}} {
		g := graph.New()
		logits, opts := g.Mul(g.Input("logits", f32(rows, g.Dim("words", 4))), g.Fill(f32(), 0)), graph.SampleOptions{TopK: c.topK}
		if c.topP > 0 {
			opts.TopP = g.Fill(f32(), c.topP)
		}
		g.Output("drawn", g.Cast(g.Sample(logits, opts), executor.F32))
		drawn := host.run(host.compile(g, program.Options{Dims: map[string]int{"words": words}}))[0]
		assert.EqualValues(t, c.left-1, slices.Max(drawn), "%+v", c)
	}
}
