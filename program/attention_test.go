package program_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// selfAttention builds attention over x, which is [2, 5, 8], with heads of size 4.
type selfAttention struct {
	*graph.Graph
	x     graph.Value
	seeds uint64
}

func (g *selfAttention) weights(dims ...int) graph.Value {
	g.seeds++
	return g.ConstantBytes(f32(dims...), sample.Encode(executor.F32, f32(dims...).Len(), sample.Normal(g.seeds, 0, 0.4)))
}

func (g *selfAttention) product(x graph.Value, columns int) graph.Value {
	return g.MatMul(x, g.weights(8, columns), graph.MatMulOptions{})
}

func (g *selfAttention) linear(columns int) graph.Value {
	return g.Add(g.weights(columns), g.product(g.x, columns))
}

func (g *selfAttention) heads(v graph.Value) graph.Value { return g.Reshape(v, 2, 5, -1, 4) }

func (g *selfAttention) attend(q, k, v graph.Value) graph.Value {
	return g.Attention(g.heads(q), g.heads(k), g.heads(v), graph.AttentionOptions{SequenceFirst: true, Mask: g.Input("mask", f32(2, 1, 1, 5))})
}

func (g *selfAttention) cut(v graph.Value, axis, start, end int) graph.Value {
	return g.Slice(v, graph.Range{Axis: axis, Start: start, End: end})
}

// unbound cuts a projection up as PyTorch's permute and unbind do, and spells the attention out.
func (g *selfAttention) unbound(all graph.Value) graph.Value {
	part := func(i int) graph.Value { return g.Reshape(g.cut(all, 0, i, i+1), 2, 2, 5, 4) }
	keys := g.Reshape(g.Transpose(g.Reshape(part(1), 4, 5, 4), 0, 2, 1), 2, 2, 4, 5)
	scores := g.MatMul(part(0), keys, graph.MatMulOptions{})
	return g.Transpose(g.MatMul(g.Softmax(scores, -1), part(2), graph.MatMulOptions{}), 0, 2, 1, 3)
}

func TestAttentionReadsOneProjection(t *testing.T) {
	type steps = map[string]int
	merged, apart := steps{"matmul": 1, "attention": 1}, steps{"matmul": 2, "attention": 1}
	three := func(g *selfAttention) graph.Value { return g.attend(g.linear(8), g.linear(8), g.linear(8)) }
	for name, c := range map[string]struct {
		build   func(g *selfAttention) graph.Value
		options fusion.Options
		want    steps
	}{
		"three projections":  {build: three, want: merged},
		"matmul disabled":    {three, fusion.Options{MatMul: fusion.Off}, steps{"MatMul": 3, "Add": 3, "Attention": 1}},
		"attention disabled": {three, fusion.Options{Attention: fusion.Off}, steps{"matmul": 1, "Slice": 3, "Attention": 1}},
		"fewer keys, no bias, transposed weights": {want: steps{"MatMul": 1, "attention": 1}, build: func(g *selfAttention) graph.Value {
			project := func(columns int) graph.Value {
				return g.MatMul(g.x, g.weights(columns, 8), graph.MatMulOptions{TransposeB: true})
			}
			return g.attend(project(16), project(8), project(8))
		}},
		"one bias missing": {want: merged, build: func(g *selfAttention) graph.Value {
			return g.attend(g.linear(8), g.product(g.x, 8), g.linear(8))
		}},
		"keys from elsewhere": {want: steps{"MatMul": 3, "Attention": 1}, build: func(g *selfAttention) graph.Value {
			return g.attend(g.product(g.x, 8), g.product(g.Input("other", f32(2, 5, 8)), 8), g.product(g.x, 8))
		}},
		"weights that vary": {want: apart, build: func(g *selfAttention) graph.Value {
			return g.attend(g.linear(8), g.linear(8), g.Add(g.product(g.x, 8), g.Input("bias", f32(8))))
		}},
		"keys that are kept": {want: apart, build: func(g *selfAttention) graph.Value {
			k := g.linear(8)
			g.Output("k", k)
			return g.attend(g.linear(8), k, g.linear(8))
		}},
		"split": {want: merged, build: func(g *selfAttention) graph.Value {
			all := g.linear(24)
			return g.attend(g.cut(all, -1, 0, 8), g.cut(all, -1, 8, 16), g.cut(all, -1, 16, 24))
		}},
		"split in another order": {want: merged, build: func(g *selfAttention) graph.Value {
			all := g.linear(24)
			return g.attend(g.cut(all, -1, 0, 8), g.cut(all, -1, 16, 24), g.cut(all, -1, 8, 16))
		}},
		"unbound": {want: merged, build: func(g *selfAttention) graph.Value {
			return g.unbound(g.Transpose(g.Reshape(g.linear(24), 2, 5, 3, 2, 4), 2, 0, 3, 1, 4))
		}},
		"interleaved by head": {want: merged, build: func(g *selfAttention) graph.Value {
			return g.unbound(g.Transpose(g.Reshape(g.linear(24), 2, 5, 2, 3, 4), 3, 0, 2, 1, 4))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := &selfAttention{Graph: graph.New()}
			g.x = g.Input("x", f32(2, 5, 8))
			g.Output("y", c.build(g))
			opts, host, got := fused, newRig(t, "host"), steps{}
			opts.Fusion, opts.Fusion.Enable = c.options, fusion.On
			p := host.compile(g.Graph, opts)
			for _, step := range p.Report().Steps {
				got[step.Operation]++
			}
			assert.Equal(t, c.want, got)
			requireClose(t, host.run(host.compile(g.Graph, unfused)), host.run(p))
		})
	}
}
