package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
)

// transformerCases cover the parts of a transformer's training step that a GPU fuses.
func transformerCases() (cases []Case) {
	// steps is how many the pattern should give.
	add := func(name string, dtype executor.DType, size Size, pattern string, steps int, build func(*model)) {
		cases = append(cases, flat("graph/transformer", dtype, name, plain, size, func(r *rig, dtype executor.DType) {
			m := &model{rig: r, g: graph.New(), dtype: dtype}
			build(m)
			check(m.g.Err())
			report, _ := m.run("fused", fusion.On)
			_, compiles := r.dev.Driver().(driver.Compiler)
			expect(!compiles || report.Fusion.Fusions[pattern] == steps, "fused %v, and skipped %v", report.Fusion.Fusions, report.Fusion.Skipped)
		}))
	}
	for _, n := range residualNorms {
		add(n.name, n.branch, sizeOf(n.rows*n.width, smallElements/4), "addnorm", 2, n.bothPasses)
	}
	add("packed-attention", executor.BF16, Medium, "attention", 1, func(m *model) { packedAttention(m, false) })
	add("packed-attention-padded", executor.F16, Medium, "attention", 1, func(m *model) { packedAttention(m, true) })
	for i, c := range vocabularies {
		add(c.name, inTurn(i), sizeOf(reference.Count(c.logits), smallElements/4), "softmax", 1, c.bothPasses)
	}
	return append(cases, flat("graph/transformer", executor.BF16, "feed-forward", plain, Medium, feedForwardGradient))
}

// feedForwardGradient compares an activation's gradient, which may be the epilogue of a product, with that unfused on the host.
func feedForwardGradient(r *rig, dtype executor.DType) {
	const rows, width, hidden = 600, 64, 256
	g, inputs := graph.New(), [][]float64{}
	input := func(name string, deviation float64, dims ...int) graph.Value {
		inputs = append(inputs, r.normal(dtype, 0, deviation, dims...).Data)
		return g.Input(name, dtype.Shape(dims...))
	}
	x, w, dy := input("X", 2, rows, hidden), input("W", 0.25, width, hidden), input("DY", 1, rows, width)
	y := g.MatMul(g.GeluTanh(x), w, graph.MatMulOptions{TransposeB: true})
	g.Output("DX", g.Gradients((&model{g: g}).weighed(y, dy), x)[0])
	r.grown(g, inputs, dtype).run("fused", fusion.On)
}

// residualNorm adds a biased branch to a stream, and normalises the sum for the next branch.
type residualNorm struct {
	name           string
	stream, branch executor.DType
	rows, width    int
	rms            bool
}

var residualNorms = []residualNorm{
	{name: "wide-stream", stream: executor.F32, branch: executor.BF16, rows: 37, width: 136},
	{name: "wide-stream-odd-rms", stream: executor.F32, branch: executor.F16, rows: 700, width: 13, rms: true},
	{name: "wide-stream-tokens", stream: executor.F32, branch: executor.BF16, rows: 1200, width: 768},
	{name: "half-stream", stream: executor.F16, branch: executor.F16, rows: 300, width: 1024},
	{name: "half-stream-long", stream: executor.BF16, branch: executor.BF16, rows: 9, width: 9000, rms: true},
}

func (n residualNorm) bothPasses(m *model) {
	g, dims := m.g, ints{n.rows, n.width}
	draw := func(name string, t executor.DType, dims ...int) value {
		return m.typed(name, t, m.normal(t, 0.5, 1, dims...))
	}
	cast := func(v graph.Value, to executor.DType) graph.Value {
		if v.Shape().DType == to {
			return v
		}
		return g.Cast(v, to)
	}
	x, z, bias := draw("X", n.stream, dims...), draw("Z", n.branch, dims...), m.given("Bias", reference.New(n.width))
	scale, offset := draw("Scale", n.stream, n.width), draw("Offset", n.stream, n.width)
	dy, carried := draw("DY", n.branch, dims...), draw("Carried", n.stream, dims...)

	sum, normalise := g.Add(x.Value, cast(g.BiasAdd(z.Value, bias.Value), n.stream)), g.LayerNorm
	if n.rms {
		normalise = g.RMSNorm
	}
	y := cast(normalise(sum, graph.LayerNormOptions{Scale: scale.Value, Offset: offset.Value}), n.branch)
	loss := g.Add(m.weighed(y, dy.Value), m.weighed(sum, carried.Value))
	gradients := g.Gradients(loss, x.Value, z.Value, bias.Value, scale.Value, offset.Value)

	norm := reference.GroupNorm{Groups: 1, Scale: scale.want, Offset: offset.want, Epsilon: 1e-5, RMS: n.rms}
	stream, branch := formats[n.stream], formats[n.branch]
	total := stream.Stored(reference.Add(x.want, z.want))
	mean, inverse := norm.Statistics(total)
	dx, dScale, dOffset := norm.Grad(dy.want, total, mean, inverse)
	dx = reference.Add(stream.MayRound(dx), carried.want)
	_, _, dBias := norm.Grad(branch.MayRound(dx), total, mean, inverse) // An offset's gradient is a sum down the rows too.
	m.yield("Y", value{y, norm.Of(total)})
	for i, want := range []reference.Array{dx, dx, dBias, dScale, dOffset} {
		m.yield([]string{"DX", "DZ", "DBias", "DScale", "DOffset"}[i], value{gradients[i], want})
	}
}

// weighed returns a loss whose gradient at x is weights.
func (m *model) weighed(x, weights graph.Value) graph.Value {
	return m.g.ReduceSum(m.g.Cast(m.g.Mul(x, weights), executor.F32), graph.ReduceOptions{})
}

// packedAttention cuts queries, keys and values from one tensor, which receives their gradients.
func packedAttention(m *model, padded bool) {
	const batch, length, heads, size = 2, 264, 2, 64
	g, all := m.g, m.normal(m.dtype, 0, 1, batch, length, 3, heads, size)
	want, opts := reference.Attention{Scale: 1 / math.Sqrt(size), Causal: true, Format: formats[m.dtype]}, graph.AttentionOptions{Causal: true}
	if padded {
		want.Mask = reference.New(batch, 1, 1, length)
		copy(want.Mask.Data[length-20:], slices.Repeat([]float64{math.Inf(-1)}, 20))
		opts.Mask = m.given("Mask", want.Mask).Value
	}
	qkv, parts := m.given("QKV", all), [3]graph.Value{}
	apart := all.MoveAxis(2, 0).MoveAxis(3, 2)
	for i, part := range []*reference.Array{&want.Q, &want.K, &want.V} {
		*part = reference.Generate(apart.Dims[1:], func(j int) float64 { return apart.Data[i*len(apart.Data)/3+j] })
		cut := g.Slice(g.Transpose(qkv.Value, 2, 0, 3, 1, 4), graph.Range{Start: i, End: i + 1})
		parts[i] = g.Reshape(cut, part.Dims...)
	}
	y, dy := g.Transpose(g.Attention(parts[0], parts[1], parts[2], opts), 0, 2, 1, 3), m.random("DY", batch, length, heads, size)

	exact, logSumExp := want.Forward()
	dq, dk, dv := want.Backward(exact, logSumExp, dy.want.MoveAxis(2, 1))
	joined := reference.Array{Dims: apart.Dims, Data: slices.Concat(dq.Data, dk.Data, dv.Data), Slack: slices.Concat(dq.Slack, dk.Slack, dv.Slack)}
	// The backward pass reads a rounded Y, which the reference takes to be exact.
	rounding := formats[m.dtype].Spacing(slices.Max(exact.Data))
	for i := range joined.Slack {
		joined.Slack[i] += rounding
	}
	m.yield("Y", value{y, exact.MoveAxis(2, 1)})
	m.yield("DQKV", value{g.Gradients(m.weighed(y, dy.Value), qkv.Value)[0], joined.MoveAxis(2, 3).MoveAxis(0, 2)})
}

var vocabularies = []classification{
	{name: "loss-sum", logits: ints{3, 8191}, config: dnn.CrossEntropyConfig{Reduction: dnn.SumLoss}},
	{
		name: "loss-weighed", logits: ints{5, 1024}, first: ints{-100, 1023}, planted: []float64{math.NaN(), math.Inf(-1)},
		config: dnn.CrossEntropyConfig{Weights: true, Ignore: true, IgnoredLabel: -100},
	},
	{name: "loss-mean", logits: ints{2, 9, 50304}, mean: 20, config: dnn.CrossEntropyConfig{Labels: executor.I32}},
	{name: "loss-stray-label", logits: ints{9, 2000}, first: ints{2000}},
}

// bothPasses computes the logits in the graph, so that their gradient may take their place.
func (c classification) bothPasses(m *model) {
	logits, loss, labels, weights := c.data(m.rig, m.dtype)
	opts := graph.CrossEntropyOptions{Ignore: c.config.Ignore, IgnoredLabel: c.config.IgnoredLabel, Reduction: c.config.Reduction}
	if weights != nil {
		opts.Weights = m.feed("Weights", weights)
	}
	x := m.given("Negated", reference.Mul(logits, reference.Scalar(-1)))
	y := m.g.CrossEntropy(m.g.Neg(x.Value), m.feed("Labels", labels), opts)
	want, logSumExp := loss.Of(logits)
	m.yield("Loss", value{y, want})
	m.yield("DNegated", value{m.g.Gradients(y, x.Value)[0], loss.Grad(reference.Scalar(-1), logits, logSumExp, loss.TotalWeight())})
}
