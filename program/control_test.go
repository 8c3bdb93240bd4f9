package program_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

type nodes = []graph.Value

func scalarOf(g *graph.Graph, x float64) graph.Value { return g.Fill(f32(), x) }

func total(g *graph.Graph, x graph.Value) graph.Value { return g.ReduceSum(x, graph.ReduceOptions{}) }

// squareOrNegate has a branch that ends in a value from outside it.
func squareOrNegate(g *graph.Graph, predicate, x graph.Value) nodes {
	return g.If(predicate,
		func() nodes { return nodes{g.Mul(x, x), x} },
		func() nodes { return nodes{g.Neg(x), g.Fill(x.Shape(), 7)} })
}

func TestIfRunsOneBranch(t *testing.T) {
	r, g := newRig(t, ""), graph.New()
	x := g.Input("x", f32(2))
	y := squareOrNegate(g, g.Greater(total(g, x), scalarOf(g, 0)), x)
	outputAll(g, y[0], y[1], g.Gradients(total(g, g.Add(y[0], y[1])), x)[0])
	p := r.compile(g, fused)
	for range 3 {
		requireClose(t, [][]float64{{4, 9}, {2, 3}, {5, 7}}, r.run(p, []float64{2, 3}))
		requireClose(t, [][]float64{{-2, 3}, {7, 7}, {-1, -1}}, r.run(p, []float64{2, -3}))
	}
	inputs, outputs := r.upload(p), r.outputs(p)
	_, err := r.dev.Capture(func(s *executor.Stream) error { return p.Run(t.Context(), s, inputs, outputs) })
	assert.ErrorIs(t, err, executor.ErrCapturing)
	assert.ErrorContains(t, err, "predicate depends on an input")
}

func TestKnownPredicateCostsNothing(t *testing.T) {
	r, g := newRig(t, ""), graph.New()
	x, length := g.Input("x", f32(2)), total(g, g.Fill(f32(g.Dim("n", 1)), 1))
	outputAll(g, g.Relu(squareOrNegate(g, g.Greater(length, scalarOf(g, 2)), x)[0]))
	for n, want := range map[int][]float64{1: {0, 3}, 5: {4, 9}} {
		p := r.compile(g, program.Options{Fusion: fused.Fusion, Dims: map[string]int{"n": n}})
		requireClose(t, [][]float64{want}, r.run(p, []float64{2, -3}))
		assert.Equal(t, 1, r.launches(p), "the branch fuses with what follows it")
	}
}

// multiplying multiplies by a factor until it reaches 100, and counts the steps.
func multiplying(g *graph.Graph, x, factor graph.Value) nodes {
	return g.While(nodes{x, scalarOf(g, 0)},
		func(s nodes) graph.Value { return g.Less(s[0], scalarOf(g, 100)) },
		func(s nodes) nodes { return nodes{g.Mul(s[0], factor), g.Add(s[1], scalarOf(g, 1))} })
}

func TestWhile(t *testing.T) {
	r, g := newRig(t, ""), graph.New()
	outputAll(g, multiplying(g, g.Input("x", f32()), g.Input("factor", f32()))...)
	p := r.compile(g, fused)
	requireClose(t, [][]float64{{128}, {7}}, r.run(p, []float64{1}, []float64{2}))
	requireClose(t, [][]float64{{192}, {6}}, r.run(p, []float64{3}, []float64{2}))
	requireClose(t, [][]float64{{500}, {0}}, r.run(p, []float64{500}, []float64{2}))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, p.Run(ctx, r.stream, r.upload(p, []float64{1}, []float64{1}), r.outputs(p)), context.DeadlineExceeded)
	requireClose(t, [][]float64{{100}, {1}}, r.run(p, []float64{50}, []float64{2}))
}

func TestAStoppedLoopLeavesOnlyWhatWasWrittenInPlace(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	whole, cache, one := g.Variable("whole", f32()), g.Variable("cache", f32(2)), g.Input("one", f32())
	patched := g.Scatter(cache, graph.Constant(g, []int32{1}), g.Reshape(one, 1), 0, graph.ScatterReplace)
	g.Assign(cache, patched)
	g.Assign(whole, one)
	outputAll(g, multiplying(g, g.ReduceSum(patched, graph.ReduceOptions{}), one)...)
	p, variables := r.withVariables(g, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, p.Run(ctx, r.stream, r.upload(p, []float64{1}), r.outputs(p)), context.DeadlineExceeded)
	assert.Equal(t, [][]float64{{0}, {0, 1}}, r.download(tensors{variables["whole"], variables["cache"]}))
}

func TestEndlessConstantLoopHeedsTheContext(t *testing.T) {
	r, g := newRig(t, ""), graph.New()
	outputAll(g, multiplying(g, scalarOf(g, 1), scalarOf(g, 1))...)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := program.Compile(ctx, r.dev, g, fused)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

// recurrent is a small network with its gradients, whose steps are a scan's or else spelled out.
func recurrent(steps int, scanned bool) *graph.Graph {
	g := graph.New()
	x, h, w := g.Input("x", f32(g.Dim("steps", steps), 2, 3)), g.Input("h", f32(2, 3)), g.Input("w", f32(3, 3))
	bias := graph.Constant(g, []float32{0.5, -1, 0.25})
	scaled := g.Mul(w, scalarOf(g, 0.5))
	step := func(state, row nodes) (next, outputs nodes) {
		h := g.Tanh(g.Add(g.Add(g.MatMul(state[0], scaled, graph.MatMulOptions{}), row[0]), bias))
		return nodes{h, g.Add(state[1], g.Fill(executor.I32.Shape(), 1))}, nodes{g.Mul(h, total(g, w))}
	}
	state, stacked := nodes{h, g.Fill(executor.I32.Shape(), 0)}, nodes{g.Fill(f32(0, 2, 3), 0)}
	if scanned {
		state, stacked = g.Scan(state, nodes{x}, step)
	}
	for i := 0; i < steps && !scanned; i++ {
		var outputs nodes
		state, outputs = step(state, nodes{g.Reshape(g.Slice(x, graph.Range{Start: i, End: i + 1}), 2, 3)})
		stacked[0] = g.Concat(0, stacked[0], g.Reshape(outputs[0], 1, 2, 3))
	}
	gradients := g.Gradients(g.Add(total(g, g.Mul(stacked[0], x)), total(g, state[0])), x, h, w, bias)
	outputAll(g, append(gradients, state[0], state[1], stacked[0])...)
	return g
}

func TestScanEqualsItsStepsSpelledOut(t *testing.T) {
	r, scanned := newRig(t, ""), recurrent(3, true)
	for _, steps := range []int{0, 1, 3, 6} {
		want := r.run(r.compile(recurrent(steps, false), unfused))
		p := r.compile(scanned, program.Options{Fusion: fused.Fusion, Dims: map[string]int{"steps": steps}})
		inputs, outputs := r.upload(p), r.outputs(p)
		for range 3 { // The last is a replay.
			require.NoError(t, p.Run(t.Context(), r.stream, inputs, outputs))
			requireClose(t, want, r.download(outputs))
		}
		outputs = r.outputs(p)
		require.NoError(t, r.stream.Replay(r.capture(p, inputs, outputs)))
		requireClose(t, want, r.download(outputs))
	}
}

func TestLongScanWithABranchInside(t *testing.T) {
	const steps = 600
	r, g := newRig(t, ""), graph.New()
	last, _ := g.Scan(nodes{scalarOf(g, 0)}, nodes{g.Input("x", f32(steps))}, func(state, x nodes) (next, outputs nodes) {
		return g.If(g.Less(x[0], scalarOf(g, 10)), func() nodes { return nodes{g.Add(state[0], x[0])} }, func() nodes { return state }), x
	})
	outputAll(g, last...)
	p := r.compile(g, fused)
	requireClose(t, [][]float64{{45}}, r.run(p, count(steps)))
	require.Len(t, p.Report().Steps, 1)
	assert.Equal(t, "If", p.Report().Steps[0].Part.Steps[1].Operation)
}

func TestControlFlowMistakes(t *testing.T) {
	same := func(v graph.Value) func() nodes { return func() nodes { return nodes{v} } }
	for want, build := range map[string]func(g *graph.Graph, x, yes graph.Value) graph.Value{
		"must be one bool": func(g *graph.Graph, x, _ graph.Value) graph.Value { return g.If(x, same(x), same(x))[0] },
		"a branch is nil":  func(g *graph.Graph, x, yes graph.Value) graph.Value { return g.If(yes, nil, same(x))[0] },
		"one branch yields [f32[2]] and the other [bool[]]": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			return g.If(yes, same(x), same(yes))[0]
		},
		"is the zero Value": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			return g.If(yes, same(x), same(graph.Value{}))[0]
		},
		"the inside of a branch": func(g *graph.Graph, x, yes graph.Value) (inner graph.Value) {
			g.If(yes, same(x), func() nodes { inner = g.Neg(x); return nodes{inner} })
			return inner
		},
		"declare them outside": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			return g.If(yes, same(x), func() nodes { return nodes{g.Input("late", f32(2))} })[0]
		},
		"must keep its shapes": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			return g.While(nodes{x}, func(nodes) graph.Value { return yes }, func(s nodes) nodes { return nodes{g.Concat(0, x, s[0])} })[0]
		},
		"a step yields 0": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			return g.While(nodes{x}, func(nodes) graph.Value { return yes }, func(nodes) nodes { return nil })[0]
		},
		"first axes of one size": func(g *graph.Graph, x, yes graph.Value) graph.Value {
			_, stacked := g.Scan(nil, nodes{x, yes}, func(_, row nodes) (_, _ nodes) { return nil, row })
			return stacked[1]
		},
	} {
		g := graph.New()
		g.Output("y", build(g, g.Input("x", f32(2)), g.Input("yes", executor.Bool.Shape())))
		assert.ErrorIs(t, g.Err(), executor.ErrInvalid, want)
		assert.ErrorContains(t, g.Err(), want)
	}

	g := graph.New()
	x := g.Input("x", f32())
	g.Gradients(multiplying(g, x, x)[0], x)
	assert.ErrorIs(t, g.Err(), errors.ErrUnsupported)
	assert.ErrorContains(t, g.Err(), "use Scan")

	g = graph.New()
	g.Scan(nil, nodes{g.Input("x", f32(2))}, func(_, x nodes) (_, _ nodes) { return nil, nodes{g.Dropout(x[0], 0.5, graph.RandomOptions{})} })
	assert.ErrorContains(t, g.Err(), "cannot draw random numbers", "each step would draw the same")
}
