package bench

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// gpt2Training is a step of AdamW on GPT-2. As under PyTorch's autocast, only the products, attention and the activation
// are in the type that is asked for: the norms and the sums between the layers are in F32.
func (d decoder) gpt2Training(t executor.DType, batch int) []Workload {
	const embeddingBound = 0.035 // for GPT-2's standard deviation of 0.02
	n, ids := newLargeNetwork(t), executor.I32.Shape(batch, d.length)
	n.training = true
	normalise := func(x graph.Value) graph.Value {
		each := executor.F32.Shape(d.width)
		return n.Cast(n.LayerNorm(x, graph.LayerNormOptions{Scale: n.weight(each, 0.8, 1.2), Offset: n.weight(each, -0.1, 0.1)}), t)
	}
	attend := func(x graph.Value) graph.Value {
		packed := n.linear(x, 3*d.width)
		part := func(i int) graph.Value {
			columns := n.Slice(packed, graph.Range{Axis: 2, Start: i * d.width, End: (i + 1) * d.width})
			return n.Reshape(columns, batch, d.length, d.heads, d.headSize())
		}
		y := n.Attention(part(0), part(1), part(2), graph.AttentionOptions{SequenceFirst: true, Causal: true})
		return n.linear(n.Reshape(y, batch, d.length, d.width), d.width)
	}

	words := n.weight(t.Shape(d.vocabulary, d.width), -embeddingBound, embeddingBound)
	places := n.weight(executor.F32.Shape(d.length, d.width), -embeddingBound, embeddingBound)
	x := n.Add(n.Cast(n.Gather(words, n.Input("tokens", ids), 0), executor.F32), places)
	for range d.layers {
		x = n.Add(x, n.Cast(attend(normalise(x)), executor.F32))
		x = n.Add(x, n.Cast(n.linear(n.GeluTanh(n.linear(normalise(x), d.hidden)), d.width), executor.F32))
	}
	logits := n.MatMul(normalise(x), words, graph.MatMulOptions{TransposeB: true})
	loss := n.CrossEntropy(logits, n.Input("labels", ids), graph.CrossEntropyOptions{})
	n.AdamW(n.scalar(0.001), n.gradients(loss), graph.AdamWOptions{WeightDecay: 0.01})

	w := n.workload(ids, loss)
	w.Problem.Sizes, w.setup = d.sizes(), d.randomTokens(ids, "tokens", "labels")
	return []Workload{w}
}
