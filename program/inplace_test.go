package program_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

func TestWritingARowCostsTheRow(t *testing.T) {
	cost := func(room int) (report program.Report, bytes, launches int) {
		r, g := newRig(t, "host"), graph.New()
		cache, at := g.Variable("cache", f32(2, 4, room, 8)), g.Input("at", executor.I64.Shape(2, 1, 1))
		g.Assign(cache, g.ScatterRows(cache, at, g.Input("row", f32(2, 4, 1, 8)), graph.ScatterReplace))
		p, _ := r.withVariables(g, nil)
		for _, step := range p.Report().Steps {
			bytes += step.Bytes
		}
		return p.Report(), bytes, r.launches(p)
	}
	const positions, row = 2 * 8, 2 * 4 * 8 * 4
	for _, room := range []int{16, 4096} {
		report, bytes, launches := cost(room)
		assert.Equal(t, positions+2*row, bytes)
		assert.Equal(t, 1, launches, "no copy")
		assert.LessOrEqual(t, report.ArenaBytes+report.ConstantBytes, 256)
	}
}

func TestAPatchWaitsForReadersOfTheOldValue(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	v := g.Variable("v", f32(1024))
	patched := g.Scatter(v, graph.Constant(g, []int32{1}), g.Input("x", f32(1)), 0, graph.ScatterAdd)
	g.Assign(v, patched)
	outputAll(g, g.ReduceSum(patched, graph.ReduceOptions{}), g.ReduceMax(v, graph.ReduceOptions{}))
	p, _ := r.withVariables(g, nil)
	assert.Less(t, p.Report().ConstantBytes, v.Shape().Size())
	// So many runs on new tensors end up staged.
	for i := range 60 {
		require.Equal(t, [][]float64{{float64(i + 1)}, {float64(i)}}, r.run(p, []float64{1}))
	}
}

func TestAPatchedVariableCanAlsoBeAnInput(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	v := g.Variable("v", f32(2))
	patched := g.Scatter(v, graph.Constant(g, []int32{0}), g.Fill(f32(1), 5), 0, graph.ScatterAdd)
	g.Assign(v, patched)
	g.Output("change", g.Sub(patched, g.Input("x", f32(2))))
	p, variables := r.withVariables(g, nil)
	outputs := r.outputs(p)
	require.NoError(t, p.Run(t.Context(), r.stream, tensors{variables["v"]}, outputs))
	assert.Equal(t, [][]float64{{5, 0}}, r.download(outputs))
}

// The same graph, with inputs and outputs in place of variables, says what each run must give.
func TestPatchesMatchCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		picks := rapid.SliceOfN(rapid.IntRange(0, 63), 32, 32).Draw(t, "picks")
		build := func(declare func(*graph.Graph, string, executor.Shape) graph.Value) (g *graph.Graph, values, news []graph.Value) {
			g = graph.New()
			left := picks
			pick := func(n int) int {
				defer func() { left = left[1:] }()
				return left[0] % n
			}
			values = []graph.Value{declare(g, "v0", f32(4)), declare(g, "v1", f32(4))}
			news = []graph.Value{values[0], values[1]}
			for range 6 {
				which, other := pick(2), values[pick(len(values))]
				if pick(3) == 0 {
					values = append(values, g.Add(other, values[pick(len(values))]))
					continue
				}
				update := g.ReduceSum(other, graph.ReduceOptions{})
				news[which] = g.Scatter(news[which], g.Fill(executor.I32.Shape(), float64(pick(4))), update, 0, graph.ScatterAdd)
				values = append(values, news[which])
			}
			outputAll(g, values[pick(len(values))], g.Neg(values[pick(len(values))]))
			return g, values, news
		}
		r := newRig(t, "host")
		copying, _, news := build((*graph.Graph).Input)
		stateful, values, assigned := build((*graph.Graph).Variable)
		for i := range news {
			copying.Output(fmt.Sprint("new", i), news[i])
			stateful.Assign(values[i], assigned[i])
		}
		reference := r.compile(copying, fused)
		p, v := r.withVariables(stateful, map[string][]float32{"v0": {1, 2, 3, 4}, "v1": {-7, 0, 5, 1}})
		for range 2 {
			want := r.run(reference, r.download(tensors{v["v0"], v["v1"]})...)
			require.Equal(t, want, append(r.run(p), r.download(tensors{v["v0"], v["v1"]})...))
		}
	})
}

func TestLengthsSurviveFusion(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	x := g.Input("x", f32(2, 5, 24))
	var parts []graph.Value
	for i := range 3 {
		part := g.Slice(x, graph.Range{Axis: 2, Start: 8 * i, End: 8*i + 8})
		parts = append(parts, g.Transpose(g.Reshape(part, 2, 5, 2, 4), 0, 2, 1, 3))
	}
	opts := graph.AttentionOptions{Lengths: graph.Constant(g, []int32{2, 4}), Mask: g.Input("mask", f32(5, 5))}
	g.Output("y", g.Transpose(g.Attention(parts[0], parts[1], parts[2], opts), 0, 2, 1, 3))
	packed := r.compile(g, fused)
	assert.Len(t, packed.Report().Steps, 1)
	requireClose(t, r.run(r.compile(g, unfused)), r.run(packed))

	opts.Lengths = graph.Constant(g, []int32{2})
	g.Attention(parts[0], parts[1], parts[2], opts)
	assert.ErrorContains(t, g.Err(), "lengths is i32[1], but must be i32[2]")
}

func TestAttentionFollowsATableOfPages(t *testing.T) {
	const pages, size = 64, 2
	r, g := newRig(t, "host"), graph.New()
	whole := func(name string) graph.Value { return g.Cast(g.Input(name, f32(2)), executor.I32) }
	pool, slots := g.Variable("pool", f32(pages*size, 1)), whole("slots")
	written := g.ScatterRows(pool, slots, g.Input("x", f32(2, 1)), graph.ScatterReplace)
	g.Assign(pool, written)
	cache := g.Reshape(written, pages, size, 1, 1)
	g.Output("y", g.Attention(g.Fill(f32(2, 1, 1, 1), 0), cache, cache, graph.AttentionOptions{
		SequenceFirst: true, Lengths: whole("lengths"), Pages: graph.Constant(g, []int32{7, 3, 5, 0}, 2, 2),
	}))
	p, _ := r.withVariables(g, nil)

	// All queries are 0, so each gets the mean of its sequence.
	assert.Equal(t, [][]float64{{1, 10}}, r.run(p, []float64{14, 10}, []float64{1, 10}, []float64{1, 1}))
	assert.Equal(t, [][]float64{{2, 15}}, r.run(p, []float64{15, 11}, []float64{3, 20}, []float64{2, 2}))
	assert.InDeltaSlice(t, []float64{4, 20}, r.run(p, []float64{6, 0}, []float64{8, 30}, []float64{3, 3})[0], 1e-5)
}
