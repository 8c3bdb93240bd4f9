package program_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

func TestLossScaleSkipsAndAdapts(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	w, half := g.Variable("w", f32(1)), g.Variable("half", executor.F16.Shape(1))
	loss := g.Mul(g.Cast(half, executor.F32), g.Input("x", f32(1)))
	gradients, scaling := g.ScaledGradients(loss, graph.LossScaleOptions{Interval: 2}, half)
	g.SGD(g.Fill(f32(), 1), []graph.Parameter{{Variable: w, Half: half, Gradient: gradients[0]}},
		graph.SGDOptions{Momentum: 0.5, GradientScale: scaling.GradientScale, Skip: scaling.Skip})
	p, v := r.withVariables(g, nil)
	const tiny = 0x1p-30 // It is 0 in F16.
	for i, step := range []struct{ x, w, scale float64 }{
		{1, 0, 1 << 15}, {tiny, -tiny, 1 << 15}, {math.NaN(), -tiny, 1 << 14}, {0, -1.5 * tiny, 1 << 14}, {0, -1.75 * tiny, 1 << 15},
	} {
		r.run(p, []float64{step.x})
		assert.Equal(t, [][]float64{{step.w}, {step.scale}}, r.download(tensors{v["w"], v["loss_scale"]}), "step %d", i)
	}
}

// With Precision, the scale and its inverse must stay in F32, where they fit.
func TestLossScaleUnderPrecision(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	w := g.Variable("w", f32(2, 2))
	loss := g.ReduceMean(g.MatMul(g.Input("x", f32(4, 2)), w, graph.MatMulOptions{}), graph.ReduceOptions{})
	gradients, scaling := g.ScaledGradients(loss, graph.LossScaleOptions{Initial: 1 << 20}, w)
	g.SGD(g.Fill(f32(), 1), []graph.Parameter{{Variable: w, Gradient: gradients[0]}},
		graph.SGDOptions{GradientScale: scaling.GradientScale, Skip: scaling.Skip})
	v := program.Variables{}
	require.NoError(t, v.Allocate(r.stream, g))
	p := r.compile(g, program.Options{Variables: v, Precision: executor.F16})
	for range 7 {
		r.run(p, count(8))
	}
	assert.Equal(t, [][]float64{{1 << 14}, {-1.5, -1.5, -2, -2}}, r.download(tensors{v["loss_scale"], v["w"]}))
}

// The scale starts beyond F16, as a mask's number does, but a gradient that stayed finite would be wrong and go unnoticed.
func TestLossScaleUnderPrecisionDoesNotClip(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	w := g.Variable("w", f32(1, 1))
	x := g.Mul(g.Input("x", f32(1, 1)), g.Fill(f32(), 0.25))
	loss := g.ReduceSum(g.MatMul(x, w, graph.MatMulOptions{}), graph.ReduceOptions{})
	gradients, scaling := g.ScaledGradients(loss, graph.LossScaleOptions{Interval: 1}, w)
	g.SGD(g.Fill(f32(), 1), []graph.Parameter{{Variable: w, Gradient: gradients[0]}},
		graph.SGDOptions{GradientScale: scaling.GradientScale, Skip: scaling.Skip})
	v := program.Variables{}
	require.NoError(t, v.Allocate(r.stream, g))
	p := r.compile(g, program.Options{Variables: v, Precision: executor.F16})
	for range 8 {
		r.run(p, []float64{1})
	}
	assert.Equal(t, [][]float64{{1 << 16}, {-1}}, r.download(tensors{v["loss_scale"], v["w"]}), "every other step is skipped")
}

// adamWs has one optimiser for each group of parameters, whose names are letters.
func adamWs(groups ...string) *graph.Graph {
	g := graph.New()
	for _, group := range groups {
		var parameters []graph.Parameter
		for _, name := range group {
			parameters = append(parameters, graph.Parameter{Variable: g.Variable(string(name), f32(1)), Gradient: g.Fill(f32(1), 1)})
		}
		g.AdamW(g.Fill(f32(), 1), parameters, graph.AdamWOptions{})
	}
	return g
}

func TestStepsSurviveAnotherOrder(t *testing.T) {
	r, path := newRig(t, "host"), filepath.Join(t.TempDir(), "step.safetensors")
	p, saved := r.withVariables(adamWs("ab", "cd"), nil)
	r.run(p)
	require.NoError(t, saved.Save(t.Context(), r.stream, path, program.SaveOptions{}))
	reordered := adamWs("ba", "dc")
	loaded, err := program.LoadVariables(t.Context(), r.stream, path)
	require.NoError(t, err)
	_, restored := r.withVariables(reordered, nil)
	require.NoError(t, restored.Restore(t.Context(), r.stream, path))

	for _, v := range []program.Variables{saved, loaded, restored} {
		require.NoError(t, v.Allocate(r.stream, reordered))
		r.run(r.compile(reordered, program.Options{Variables: v}))
		// Only with the right count is each step as large as the rate.
		requireClose(t, [][]float64{{-2}, {-2}}, r.download(tensors{v["a"], v["d"]}))
	}

	require.NoError(t, executor.Write(r.stream, saved["c/steps"], []int64{7}))
	require.NoError(t, saved.Save(t.Context(), r.stream, path, program.SaveOptions{}))
	assert.ErrorContains(t, restored.Restore(t.Context(), r.stream, path), `the counts ["a/steps" "c/steps"] differ`)
}
