package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// llama is a decoder that is built from a checkpoint. Its weights and its cache are variables, which stay on the device.
type llama struct {
	stream    *executor.Stream
	variables program.Variables
	step      *program.Program
}

// checkLlama says whether a checkpoint is worth downloading.
func (c config) checkLlama() error {
	if c.Type != "llama" || c.Activation != "silu" || c.RopeScaling != nil || cmp.Or(c.Rope.Type, "default") != "default" || c.Heads < 1 {
		return fmt.Errorf("only a Llama with unscaled positions can be built from its checkpoint: for this %q, name an ONNX export with -file", c.Type)
	}
	return nil
}

// loadLlama makes a decoder whose cache has room for so many tokens.
func loadLlama(ctx context.Context, stream *executor.Stream, path string, c config, room int, how choice, opts program.Options) (_ decoder, err error) {
	l := &llama{stream: stream}
	if l.variables, err = program.LoadVariables(ctx, stream, path); err != nil {
		return nil, err
	}
	b := &builder{Graph: graph.New(), config: c, unread: maps.Clone(l.variables), room: room}
	if err = b.build(how); err == nil {
		err = l.variables.Allocate(stream, b.Graph) // the cache
	}
	if err == nil {
		opts.Variables, opts.Ranges = l.variables, map[string]program.Range{"tokens": {Low: 1, High: room}}
		l.step, err = program.Compile(ctx, stream.Device(), b.Graph, opts)
	}
	if err != nil {
		return nil, errors.Join(err, l.variables.Free())
	}
	return l, nil
}

func (l *llama) next(ctx context.Context, tokens []int32) (int32, error) {
	return callForToken(ctx, l.stream, l.step, tokens)
}

func (l *llama) Close() error { return errors.Join(l.step.Close(), l.variables.Free()) }

// builder writes the graph of one step, which takes any number of tokens. Products are in the checkpoint's type, and
// all else is in float32.
type builder struct {
	*graph.Graph
	config
	unread program.Variables
	err    error
	room   int
	// tokens is the symbol for their number.
	tokens int
	// positions has those of the new tokens, and length counts them with all the earlier ones.
	positions, length graph.Value
	cos, sin          graph.Value
}

func (b *builder) build(how choice) error {
	b.tokens = b.Dim("tokens", 1)
	seen := b.Variable("seen", executor.I32.Shape(1))
	b.positions = b.Add(seen, b.Iota(executor.I32.Shape(b.tokens), 0))
	b.length = b.Add(seen, b.DimValue(executor.I32, b.tokens))
	b.Assign(seen, b.length)
	b.angles()

	words := b.weight("model.embed_tokens")
	x := b.Cast(b.Gather(words, b.Input("ids", executor.I32.Shape(b.tokens)), 0), executor.F32)
	for i := range b.Layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		x = b.Add(x, b.attention(b.norm(x, layer+"input_layernorm"), layer+"self_attn."))
		x = b.Add(x, b.feedForward(b.norm(x, layer+"post_attention_layernorm"), layer+"mlp."))
	}
	if b.unread["lm_head.weight"] != nil {
		words = b.weight("lm_head")
	}
	last := b.Slice(x, graph.Range{Axis: 0, Start: b.DimSub(b.tokens, 1), End: b.tokens})
	how.output(b.Graph, b.project(b.norm(last, "model.norm"), words))

	if b.err == nil && len(b.unread) > 0 {
		return fmt.Errorf("the checkpoint has %s, which is no part of a plain Llama", slices.Min(slices.Collect(maps.Keys(b.unread))))
	}
	return cmp.Or(b.err, b.Err())
}

func (b *builder) weight(name string) graph.Value {
	name += ".weight"
	stored := b.unread[name]
	if stored == nil {
		b.err = cmp.Or(b.err, fmt.Errorf("the checkpoint has no %s", name))
		return graph.Value{}
	}
	delete(b.unread, name)
	return b.Variable(name, stored.Shape())
}

func (b *builder) project(x, w graph.Value) graph.Value {
	return b.Cast(b.MatMul(b.Cast(x, w.Shape().DType), w, graph.MatMulOptions{TransposeB: true}), executor.F32)
}

func (b *builder) norm(x graph.Value, name string) graph.Value {
	return b.RMSNorm(x, graph.LayerNormOptions{Scale: b.Cast(b.weight(name), executor.F32), Epsilon: b.Epsilon})
}

func (b *builder) feedForward(x graph.Value, name string) graph.Value {
	gate, up := b.project(x, b.weight(name+"gate_proj")), b.project(x, b.weight(name+"up_proj"))
	return b.project(b.Mul(b.Silu(gate), up), b.weight(name+"down_proj"))
}

func (b *builder) attention(x graph.Value, name string) graph.Value {
	heads := func(part string) graph.Value {
		return b.Transpose(b.Reshape(b.project(x, b.weight(name+part)), 1, b.tokens, -1, b.headSize()), 0, 2, 1, 3)
	}
	q := b.rotate(heads("q_proj"))
	k := b.remember(b.rotate(heads("k_proj")), name+"keys")
	v := b.remember(heads("v_proj"), name+"values")
	y := b.Attention(q, k, v, graph.AttentionOptions{Causal: true, Lengths: b.length})
	return b.project(b.Reshape(b.Transpose(y, 0, 2, 1, 3), b.tokens, -1), b.weight(name+"o_proj"))
}

// remember writes the new tokens' rows into a cache, in place, and returns the whole of it.
func (b *builder) remember(rows graph.Value, name string) graph.Value {
	cache := b.Variable(name, executor.F32.Shape(1, cmp.Or(b.KeyHeads, b.Heads), b.room, b.headSize()))
	longer := b.Scatter(cache, b.positions, rows, 2, graph.ScatterReplace)
	b.Assign(cache, longer)
	return longer
}

// angles works out how far each token turns each pair of a head's elements.
func (b *builder) angles() {
	rates := make([]float32, b.headSize()/2)
	for i := range rates {
		rates[i] = float32(math.Pow(cmp.Or(b.RopeTheta, b.Rope.Theta, 10000), -float64(i)/float64(len(rates))))
	}
	angles := b.Mul(b.Reshape(b.Cast(b.positions, executor.F32), b.tokens, 1), graph.Constant(b.Graph, rates))
	b.cos, b.sin = b.Cos(angles), b.Sin(angles)
}

func (b *builder) rotate(x graph.Value) graph.Value {
	half := b.headSize() / 2
	low, high := b.Slice(x, graph.Range{Axis: 3, End: half}), b.Slice(x, graph.Range{Axis: 3, Start: half, End: 2 * half})
	return b.Concat(3, b.Sub(b.Mul(low, b.cos), b.Mul(high, b.sin)), b.Add(b.Mul(high, b.cos), b.Mul(low, b.sin)))
}
