package program_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
)

// speller writes attention as exporters do. Its operands are inputs, named in turn.
type speller struct {
	*graph.Graph
	inputs int
}

func (g *speller) in(dims ...int) graph.Value {
	g.inputs++
	return g.Input(string(rune('a'+g.inputs)), f32(dims...))
}

func (g *speller) number(x float64) graph.Value { return g.Fill(f32(), x) }

func (g *speller) dots(q, k graph.Value) graph.Value {
	return g.MatMul(q, k, graph.MatMulOptions{TransposeB: true})
}

func (g *speller) weigh(scores, v graph.Value) graph.Value {
	return g.MatMul(g.Softmax(scores, -1), v, graph.MatMulOptions{})
}

// band shows each query the keys from some before it to some after it.
func (g *speller) band(length, before, after int) graph.Value {
	shown := make([]bool, length*length)
	for i := range shown {
		shown[i] = i%length >= i/length-before && i%length <= i/length+after
	}
	return graph.Constant(g.Graph, shown, length, length)
}

// repeated gives each of 2 heads of keys to 3 of queries.
func (g *speller) repeated(x graph.Value) graph.Value {
	return g.Reshape(g.Broadcast(g.Reshape(x, 2, 2, 1, 5, 4), 2, 2, 3, 5, 4), 2, 6, 5, 4)
}

func TestEachSpellingOfAttentionIsOneStep(t *testing.T) {
	const lowest = -math.MaxFloat32
	for name, c := range map[string]struct {
		spell func(g *speller) graph.Value
		// others are the steps beside the attention.
		others []string
	}{
		"repeated keys": {spell: func(g *speller) graph.Value {
			return g.weigh(g.dots(g.in(2, 6, 3, 4), g.repeated(g.in(2, 2, 5, 4))), g.repeated(g.Transpose(g.in(2, 5, 2, 4), 0, 2, 1, 3)))
		}},
		"only the keys repeated": {others: []string{"Broadcast"}, spell: func(g *speller) graph.Value {
			return g.weigh(g.dots(g.in(2, 6, 3, 4), g.repeated(g.in(2, 2, 5, 4))), g.in(2, 6, 5, 4))
		}},
		"an axis for the group": {spell: func(g *speller) graph.Value {
			return g.weigh(g.Add(g.dots(g.in(2, 2, 3, 7, 4), g.in(2, 2, 1, 5, 4)), g.in(2, 2, 3, 1, 5)), g.in(2, 2, 1, 5, 8))
		}},
		"a group's queries in one matrix": {spell: func(g *speller) graph.Value {
			scores := g.Add(g.Reshape(g.dots(g.in(2, 2, 6, 4), g.in(2, 2, 5, 4)), 2, 4, 3, 5), g.in(3, 5))
			return g.MatMul(g.Reshape(g.Softmax(scores, -1), 2, 2, 6, 5), g.in(2, 2, 5, 4), graph.MatMulOptions{})
		}},
		"one head": {spell: func(g *speller) graph.Value { return g.weigh(g.dots(g.in(3, 4), g.in(5, 4)), g.in(5, 2)) }},
		"heads joined to the batch": {spell: func(g *speller) graph.Value {
			heads := func() graph.Value { return g.Reshape(g.Transpose(g.in(2, 5, 3, 4), 0, 2, 1, 3), 6, 5, 4) }
			return g.Transpose(g.Reshape(g.weigh(g.Add(g.dots(heads(), heads()), g.in(6, 1, 5)), heads()), 2, 3, 5, 4), 0, 2, 1, 3)
		}},
		"sequence before batch": {spell: func(g *speller) graph.Value {
			heads := func() graph.Value { return g.Transpose(g.in(5, 6, 4), 1, 0, 2) }
			scores := g.Add(g.Reshape(g.dots(heads(), heads()), 2, 3, 5, 5), g.in(2, 1, 1, 5))
			return g.Transpose(g.weigh(g.Reshape(scores, 6, 5, 5), heads()), 1, 0, 2)
		}},
		"keys by columns": {others: []string{"Transpose"}, spell: func(g *speller) graph.Value {
			return g.weigh(g.MatMul(g.in(2, 3, 4), g.Mul(g.in(2, 4, 5), g.number(0.5)), graph.MatMulOptions{}), g.in(2, 5, 4))
		}},
		"shifted windows": {others: []string{"Add"}, spell: func(g *speller) graph.Value {
			scores := g.Add(g.dots(g.in(6, 2, 5, 4), g.in(6, 2, 5, 4)), g.in(1, 2, 5, 5))
			scores = g.Add(g.Reshape(scores, 2, 3, 2, 5, 5), g.in(1, 3, 1, 5, 5))
			return g.weigh(g.Reshape(scores, 6, 2, 5, 5), g.in(6, 2, 5, 4))
		}},
		"capped": {spell: func(g *speller) graph.Value {
			capped := g.Mul(g.Tanh(g.Div(g.Mul(g.dots(g.in(1, 2, 3, 4), g.in(1, 2, 5, 4)), g.number(0.5)), g.number(3))), g.number(3))
			return g.weigh(g.Add(capped, g.in(3, 5)), g.in(1, 2, 5, 4))
		}},
		"a window with blind rows, by Select": {spell: func(g *speller) graph.Value {
			return g.weigh(g.Select(g.band(200, 30, -3), g.dots(g.in(1, 2, 200, 4), g.in(1, 2, 200, 4)), g.number(-1e4)), g.in(1, 2, 200, 4))
		}},
		"causal by Select, then padded": {others: []string{"Greater", "Select", "Add", "MaskSpans"}, spell: func(g *speller) graph.Value {
			padded := g.Greater(g.in(2, 1, 1, 130), g.number(0))
			g.Output("padded", padded)
			scores := g.Select(g.band(130, 130, 0), g.dots(g.in(2, 2, 130, 4), g.in(2, 2, 130, 4)), g.number(lowest))
			return g.weigh(g.Add(scores, g.Select(padded, g.number(lowest), g.number(0))), g.in(2, 2, 130, 4))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g, host, opts := &speller{Graph: graph.New()}, newRig(t, "host"), fused
			g.Output("y", c.spell(g))
			opts.Fusion.Chain = fusion.Off
			p := host.compile(g.Graph, opts)
			var steps []string
			for _, step := range p.Report().Steps {
				steps = append(steps, step.Operation)
			}
			assert.ElementsMatch(t, append(c.others, "attention"), steps, p.Report().Fusion.Skipped)
			requireClose(t, host.run(host.compile(g.Graph, unfused)), host.run(p))
		})
	}
}

func TestBlindRowsUnderSeveralMasksKeepTheirWeights(t *testing.T) {
	for name, masked := range map[string]func(g *speller, scores graph.Value) graph.Value{
		"causal, then padded on the left": func(g *speller, scores graph.Value) graph.Value {
			return g.Add(g.Select(g.band(5, 5, 0), scores, g.number(-1e4)), graph.Constant(g.Graph, []float32{-1e4, -1e4, 0, 0, 0}, 5))
		},
		"hidden, then raised": func(g *speller, scores graph.Value) graph.Value {
			return g.Max(g.Select(g.band(5, 3, -2), scores, g.number(math.Inf(-1))), g.number(-1e4))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, host := &speller{Graph: graph.New()}, newRig(t, "host")
			g.Output("y", g.weigh(masked(g, g.dots(g.in(2, 5, 4), g.in(2, 5, 4))), g.in(2, 5, 4)))
			requireClose(t, host.run(host.compile(g.Graph, unfused)), host.run(host.compile(g.Graph, fused)))
		})
	}
}

func TestAttentionBetweenCastsReadsItsHalves(t *testing.T) {
	g, host := &speller{Graph: graph.New()}, newRig(t, "host")
	half := func(name string) graph.Value { return g.Input(name, executor.F16.Shape(1, 2, 5, 8)) }
	scores := g.dots(g.Cast(half("q"), executor.F32), g.Cast(half("k"), executor.F32))
	g.Output("y", g.MatMul(g.Cast(g.Softmax(scores, -1), executor.F16), half("v"), graph.MatMulOptions{}))
	p := host.compile(g.Graph, fused)
	require.Len(t, p.Report().Steps, 1)
	assert.InDeltaSlice(t, host.run(host.compile(g.Graph, unfused))[0], host.run(p)[0], 0x1p-8)
}

func TestLayersShareTheSummaryOfTheirMask(t *testing.T) {
	g := &speller{Graph: graph.New()}
	x, shown := g.in(1, 2, 128, 4), g.Input("shown", executor.Bool.Shape(128, 128))
	for range 3 {
		x = g.weigh(g.Select(shown, g.dots(x, x), g.number(math.Inf(-1))), x)
	}
	g.Output("y", x)
	var steps []string
	for _, step := range newRig(t, "host").compile(g.Graph, fused).Report().Steps {
		steps = append(steps, step.Operation)
	}
	assert.Equal(t, []string{"Select", "MaskSpans", "attention", "attention", "attention"}, steps)
}

func TestTheMasksOfAttentionAreJoinedInOneStep(t *testing.T) {
	g, host := &speller{Graph: graph.New()}, newRig(t, "host")
	bias := g.Add(g.Tanh(g.in(2, 3, 40, 40)), g.in(2, 3, 40, 40))
	scores := g.Sub(g.Add(g.dots(g.in(2, 3, 40, 4), g.in(2, 3, 40, 4)), bias), g.Broadcast(g.in(3, 1, 40), 2, 3, 40, 40))
	g.Output("y", g.weigh(g.Select(g.band(40, 1, 1), scores, g.number(-math.MaxFloat32)), g.in(2, 3, 40, 4)))
	p := host.compile(g.Graph, fused)
	require.Len(t, p.Report().Steps, 2)
	assert.Equal(t, "attention", p.Report().Steps[1].Operation)
	const scoreBytes = 2 * 3 * 40 * 40 * 4
	assert.Less(t, p.Report().ArenaBytes, 2*scoreBytes, "only the mask is stored")
	requireClose(t, host.run(host.compile(g.Graph, unfused)), host.run(p))
}

func TestEmptyAttentionAmongMovement(t *testing.T) {
	g, host := &speller{Graph: graph.New()}, newRig(t, "host")
	y := g.Attention(g.in(2, 3, 0, 4), g.in(2, 3, 5, 4), g.in(2, 3, 5, 4), graph.AttentionOptions{})
	g.Output("y", g.Transpose(g.Reshape(y, 0, 6, 4), 0, 2, 1))
	assert.Empty(t, host.run(host.compile(g.Graph, fused))[0])
}

func TestWhyAttentionIsLeftApart(t *testing.T) {
	for reason, between := range map[string]func(g *speller, scores graph.Value) graph.Value{
		"is not a scale, a cap or a mask": func(g *speller, scores graph.Value) graph.Value { return g.Softmax(g.Mul(scores, g.in(2, 1, 1)), -1) },
		"changes the weights":             func(g *speller, scores graph.Value) graph.Value { return g.Mul(g.Softmax(scores, -1), g.in(2, 1, 1)) },
		`is the output "weights"`: func(g *speller, scores graph.Value) graph.Value {
			weights := g.Softmax(scores, -1)
			g.Output("weights", weights)
			return weights
		},
	} {
		g := &speller{Graph: graph.New()}
		g.Output("y", g.MatMul(between(g, g.dots(g.in(2, 3, 4), g.in(2, 5, 4))), g.in(2, 5, 4), graph.MatMulOptions{}))
		_, report, err := fusion.Apply(g.Graph, fusion.Options{Enable: fusion.On})
		require.NoError(t, err)
		require.NotEmpty(t, report.Skipped, reason)
		assert.Equal(t, "attention", report.Skipped[0].Pattern)
		assert.Contains(t, report.Skipped[0].Reason, reason)
	}
}
