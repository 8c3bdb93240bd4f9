package bench

import (
	"fmt"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// decoder holds the sizes of a language model, and the length of its sequences.
type decoder struct{ vocabulary, width, layers, heads, keyHeads, hidden, length int }

var (
	llama1B        = decoder{vocabulary: 128256, width: 2048, layers: 16, heads: 32, keyHeads: 8, hidden: 8192, length: 1024}
	llama8B        = decoder{vocabulary: 128256, width: 4096, layers: 32, heads: 32, keyHeads: 8, hidden: 14336, length: 1024}
	gpt2           = decoder{vocabulary: 50304, width: 768, layers: 12, heads: 12, keyHeads: 12, hidden: 3072, length: 1024}
	miniatureModel = decoder{vocabulary: 1024, width: 256, layers: 2, heads: 4, keyHeads: 2, hidden: 512, length: 32}
)

func (d decoder) headSize() int { return d.width / d.heads }

// nextToken is a step of Llama that takes the last token of each sequence.
func (d decoder) nextToken(t executor.DType, batch int) []Workload {
	return []Workload{d.llamaStep(t, batch, 1)}
}

// prompt is a step of Llama that takes whole sequences of twice the length.
func (d decoder) prompt(t executor.DType, batch int) []Workload {
	d.length *= 2
	return []Workload{d.llamaStep(t, batch, d.length)}
}

// llama builds one step, which adds the same number of tokens to each sequence.
type llama struct {
	*network
	decoder
	batch, tokens int
	// positions has those of the new tokens, and lengths counts them with the earlier ones.
	positions, lengths graph.Value
	cos, sin           graph.Value
}

func (d decoder) llamaStep(t executor.DType, batch, tokens int) Workload {
	l := &llama{network: newLargeNetwork(t), decoder: d, batch: batch, tokens: tokens}
	ids, counts := executor.I32.Shape(batch, tokens), executor.I32.Shape(batch)
	x := l.Gather(l.weight(t.Shape(d.vocabulary, d.width), -1, 1), l.Input("tokens", ids), 0)
	l.place(l.Input("seen", counts))
	for range d.layers {
		x = l.Add(x, l.attention(l.norm(x)))
		x = l.Add(x, l.feedForward(l.norm(x)))
	}
	last := l.Reshape(l.Slice(x, graph.Range{Axis: 1, Start: tokens - 1, End: tokens}), batch, d.width)
	logits := l.project(l.norm(last), d.vocabulary)
	l.Output("next", l.ArgMax(logits, -1, graph.ArgOptions{}))

	w := l.workload(ids, logits)
	w.Problem.Sizes, w.choice, w.setup = d.sizes(), "next", d.randomTokens(ids, "tokens")
	w.setup.Output("seen", w.setup.Fill(counts, float64(d.length-tokens)))
	if tokens < d.length {
		w.Shape += fmt.Sprint(" of ", d.length)
	}
	return w
}

func (d decoder) sizes() map[string]int {
	return map[string]int{
		"vocabulary": d.vocabulary, "width": d.width, "layers": d.layers, "heads": d.heads, "key_heads": d.keyHeads,
		"hidden": d.hidden, "length": d.length,
	}
}

// randomTokens returns a setup that fills the named inputs.
func (d decoder) randomTokens(shape executor.Shape, inputs ...string) *graph.Graph {
	g := graph.New()
	for _, name := range inputs {
		fractions := g.RandomUniform(executor.F64.Shape(shape.Dims...), graph.RandomOptions{})
		g.Output(name, g.Cast(g.Mul(fractions, g.Fill(executor.F64.Shape(), float64(d.vocabulary))), shape.DType))
	}
	return g
}

// place works out where the new tokens go, and how far each turns each pair of a head's elements.
func (l *llama) place(seen graph.Value) {
	const theta = 5e5
	l.positions = l.Add(l.Reshape(seen, l.batch, 1, 1), l.Iota(executor.I32.Shape(l.tokens), 0))
	l.lengths = l.Add(seen, l.Fill(executor.I32.Shape(), float64(l.tokens)))
	rates := make([]float32, l.headSize()/2)
	for i := range rates {
		rates[i] = float32(math.Pow(theta, -float64(i)/float64(len(rates))))
	}
	angles := l.Mul(l.Reshape(l.Cast(l.positions, executor.F32), l.batch, 1, l.tokens, 1), graph.Constant(l.Graph, rates))
	l.cos, l.sin = l.Cos(angles), l.Sin(angles)
}

func (l *llama) norm(x graph.Value) graph.Value {
	return l.RMSNorm(x, graph.LayerNormOptions{Scale: l.weight(l.dtype.Shape(l.width), 0.8, 1.2)})
}

func (l *llama) feedForward(x graph.Value) graph.Value {
	gate, up := l.project(x, l.hidden), l.project(x, l.hidden)
	return l.project(l.Mul(l.Silu(gate), up), l.width)
}

func (l *llama) attention(x graph.Value) graph.Value {
	split := func(heads int) graph.Value {
		return l.Transpose(l.Reshape(l.project(x, heads*l.headSize()), l.batch, l.tokens, heads, l.headSize()), 0, 2, 1, 3)
	}
	q, k, v := split(l.heads), split(l.keyHeads), split(l.keyHeads)
	keys, values := l.remember(l.rotate(k)), l.remember(v)
	y := l.Attention(l.rotate(q), keys, values, graph.AttentionOptions{Causal: true, Lengths: l.lengths})
	return l.project(l.Reshape(l.Transpose(y, 0, 2, 1, 3), l.batch, l.tokens, l.width), l.width)
}

// remember writes the new tokens' rows into a cache, in place, and returns the whole of it.
func (l *llama) remember(rows graph.Value) graph.Value {
	cache := l.variable(l.dtype.Shape(l.batch, l.keyHeads, l.length, l.headSize()), -2, 2)
	longer := l.ScatterRows(cache, l.positions, rows, graph.ScatterReplace)
	l.Assign(cache, longer)
	return longer
}

func (l *llama) rotate(x graph.Value) graph.Value {
	half, wide := l.headSize()/2, l.Cast(x, executor.F32)
	low, high := l.Slice(wide, graph.Range{Axis: 3, End: half}), l.Slice(wide, graph.Range{Axis: 3, Start: half, End: 2 * half})
	return l.Cast(l.Concat(3, l.Sub(l.Mul(low, l.cos), l.Mul(high, l.sin)), l.Add(l.Mul(high, l.cos), l.Mul(low, l.sin))), l.dtype)
}
