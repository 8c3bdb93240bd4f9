package ir_test

import (
	"context"
	"errors"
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

// sizedGraph makes an output from x, which is [batch length 8].
type sizedGraph func(g *graph.Graph, x graph.Value, batch, length int) graph.Value

func (build sizedGraph) at(batch, length int) *ir.Graph {
	g := graph.New()
	g.Output("y", build(g, g.Input("x", executor.F32.Shape(batch, length, 8)), batch, length))
	return (*ir.Graph)(g)
}

func (build sizedGraph) stencil(ctx context.Context) (*ir.Stencil, error) {
	sizes := ir.SampleSizes([]string{"batch", "length"})
	var samples [2]*ir.Graph
	for i, size := range sizes {
		samples[i] = build.at(size["batch"], size["length"])
	}
	return ir.NewStencil(ctx, samples, optimise)
}

func optimise(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	g, err := passes.Run(ctx, g, passes.ForAccelerator())
	if err == nil {
		g, _, err = fuse.Apply(ctx, g, fuse.Options{Enable: tuning.On}, fuse.Device{})
	}
	return g, err
}

func assertSameGraph(t *testing.T, want, got *ir.Graph) {
	require.Equal(t, want.String(), got.String())
	for i, n := range want.Nodes() {
		drawn := got.Nodes()[i]
		if n.Fusion != nil {
			assertSameGraph(t, n.Fusion.Body, drawn.Fusion.Body)
		}
		if chain, ok := drawn.Op.(ir.Chain); ok {
			assert.Same(t, drawn.Fusion.Body, chain.Body)
		} else {
			assert.Equal(t, n.Op, drawn.Op)
		}
	}
}

func TestAStencilRedrawsWhatThePassesMake(t *testing.T) {
	attend := sizedGraph(func(g *graph.Graph, x graph.Value, batch, length int) graph.Value {
		heads := g.Transpose(g.Reshape(x, batch, length, 2, 4), 0, 2, 1, 3)
		weights := g.Softmax(g.MatMul(heads, g.Transpose(heads, 0, 1, 3, 2), graph.MatMulOptions{}), -1)
		mixed := g.Reshape(g.Transpose(g.MatMul(weights, heads, graph.MatMulOptions{}), 0, 2, 1, 3), batch*length, 8)
		return g.Tanh(g.Div(mixed, graph.Constant(g, []float32{float32(length)})))
	})
	s, err := attend.stencil(t.Context())
	require.NoError(t, err)
	for _, size := range [][2]int{{3, 500}, {2, 4}, {8, 8}} {
		want, err := optimise(t.Context(), attend.at(size[0], size[1]))
		require.NoError(t, err)
		require.Contains(t, want.String(), "attention{")
		got := s.Redraw(attend.at(size[0], size[1]))
		require.NotNil(t, got)
		assertSameGraph(t, want, got)
	}
	assert.Nil(t, s.Redraw(attend.at(1, 9)), "an axis of size 1 makes another form")
}

func TestAStencilFitsOnlyGraphsLikeItsSamples(t *testing.T) {
	const turn = 100
	for name, build := range map[string]sizedGraph{
		"a size": func(g *graph.Graph, x graph.Value, _, _ int) graph.Value {
			return g.Neg(g.Slice(x, graph.Range{Axis: 1, End: turn}))
		},
		"a setting": func(g *graph.Graph, x graph.Value, _, length int) graph.Value { return g.Softmax(x, length/(turn+1)) },
		"a constant": func(g *graph.Graph, x graph.Value, _, length int) graph.Value {
			return g.Mul(x, graph.Constant(g, []float32{float32(max(length, turn))}))
		},
		"constants that were equal": func(g *graph.Graph, x graph.Value, _, length int) graph.Value {
			return g.Mul(g.Add(x, g.Fill(executor.F32.Shape(), float64(length))), g.Fill(executor.F32.Shape(), float64(min(length, turn))))
		},
		"an argument": func(g *graph.Graph, x graph.Value, _, length int) graph.Value {
			both := []graph.Value{x, g.Exp(x)}
			return g.Sub(both[1], both[length/(turn+1)])
		},
	} {
		s, err := build.stencil(t.Context())
		require.NoError(t, err, name)
		assert.NotNil(t, s.Redraw(build.at(2, turn)), name)
		assert.Nil(t, s.Redraw(build.at(2, turn+1)), name)
	}
}

func TestASumOfSizesHasNoStencil(t *testing.T) {
	_, err := sizedGraph(func(g *graph.Graph, x graph.Value, _, _ int) graph.Value {
		return g.Pad(x, graph.PadOptions{Before: []int{0, 1, 0}, After: []int{0, 0, 0}})
	}).stencil(t.Context())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
