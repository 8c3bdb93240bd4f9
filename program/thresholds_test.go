package program_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/program"
)

// The passes see only sizes near 40. Each of these graphs behaves in one way there, and in another at 3 or at 300.
func TestPassesLearnNothingFromTheSizesThatTheySee(t *testing.T) {
	const f32, i32, width = executor.F32, executor.I32, 8
	near := func(g *graph.Graph, n int) graph.Value {
		return g.Less(g.Abs(g.Sub(g.Iota(i32.Shape(n, n), 0), g.Iota(i32.Shape(n, n), 1))), g.Fill(i32.Shape(), 64))
	}
	for name, layer := range map[string]func(g *graph.Graph, x graph.Value, n int) graph.Value{
		"a window of attention": func(g *graph.Graph, x graph.Value, n int) graph.Value {
			scores := g.Select(near(g, n), g.MatMul(x, x, graph.MatMulOptions{TransposeB: true}), g.Fill(f32.Shape(), math.Inf(-1)))
			return g.MatMul(g.Softmax(scores, -1), x, graph.MatMulOptions{})
		},
		"a scalar of the size": func(g *graph.Graph, x graph.Value, n int) graph.Value {
			return g.Mul(x, g.ReduceMin(g.Cast(near(g, n), f32), graph.ReduceOptions{}))
		},
		"positions that wrap": func(g *graph.Graph, x graph.Value, n int) graph.Value {
			return g.Mul(x, g.Cast(g.Cast(g.Iota(i32.Shape(n, width), 0), executor.U8), f32))
		},
		"a row that may not exist": func(g *graph.Graph, x graph.Value, _ int) graph.Value {
			return g.Gather(x, graph.Constant(g, []int32{30}, 1), 0)
		},
		"a table that starts with zeros": func(g *graph.Graph, x graph.Value, n int) graph.Value {
			table := make([]float32, 400*width)
			table[100*width] = 1
			return g.Add(x, g.Slice(graph.Constant(g, table, 400, width), graph.Range{End: n}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dev, stream := devicetest.Open(t, "host")
			compile := func(g *graph.Graph, n int, opts program.Options) *program.Program {
				g.Output("y", layer(g, g.Input("x", f32.Shape(n, width)), n))
				return devicetest.Must(program.Compile(t.Context(), dev, g, opts))
			}
			g := graph.New()
			ranged := compile(g, g.Dim("n", 20), program.Options{Fusion: fusion.Options{Enable: fusion.On}, Ranges: map[string]program.Range{"n": {}}})
			for _, n := range []int{3, 45, 300} {
				values := make([]float32, n*width)
				for i := range values {
					values[i] = float32(math.Sin(float64(i * i)))
				}
				run := func(p *program.Program) []float32 {
					outputs, err := p.Call(t.Context(), stream, []*executor.Tensor{devicetest.Must(executor.Upload(stream, values, n, width))})
					require.NoError(t, err)
					return devicetest.Must(executor.Download[float32](t.Context(), stream, outputs[0]))
				}
				assert.InDeltaSlice(t, run(compile(graph.New(), n, program.Options{})), run(ranged), 1e-4, "at %d", n)
			}
		})
	}
}
