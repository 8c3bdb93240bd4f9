package main

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/gomlx/gomlx/support/exceptions"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// ownPrefix begins the name of a back end that is streamexec's own API, such as "own:cuda,tf32".
const ownPrefix = "own:"

// network builds a model of the same form as a GoMLX one, with weights of its own, which are constants.
type network struct {
	*graph.Graph
	sizes
	random *rand.Rand
	stream *executor.Stream
	input  *executor.Tensor
}

// measureOwn times a network. Each call downloads its result, as those through GoMLX do.
func (s sizes) measureOwn(config string, w work) (r result, err error) {
	device, tf32 := strings.CutSuffix(strings.TrimPrefix(config, ownPrefix), ",tf32")
	dev, err := executor.Open(device)
	if err != nil {
		return r, err
	}
	defer func() { _ = dev.Close() }()
	err = exceptions.TryCatch[error](func() {
		r = timeCalls(w.calls, func() func() []float32 {
			ctx, n := context.Background(), &network{Graph: graph.New(), sizes: s, random: rand.New(rand.NewPCG(1, 0)), stream: must(dev.NewStream())}
			n.Output("y", w.own(n))
			p := must(program.Compile(ctx, dev, n.Graph, program.Options{Fusion: fusion.Options{Enable: fusion.On}, AllowTF32: tf32}))
			outputs := must(p.NewOutputs(n.stream))
			return func() []float32 {
				if err := p.Run(ctx, n.stream, []*executor.Tensor{n.input}, outputs); err != nil {
					panic(err)
				}
				return must(executor.Download[float32](ctx, n.stream, outputs[0]))
			}
		})
	})
	return r, err
}

func (n *network) numbers(mean, spread float64, dims ...int) []float32 {
	values := make([]float32, executor.F32.Shape(dims...).Len())
	for i := range values {
		values[i] = float32(mean + spread*(2*n.random.Float64()-1))
	}
	return values
}

func (n *network) weights(mean, spread float64, dims ...int) graph.Value {
	return graph.Constant(n.Graph, n.numbers(mean, spread, dims...), dims...)
}

func last(x graph.Value) int { return x.Shape().Dims[x.Shape().Rank()-1] }

func (n *network) dense(x graph.Value, columns int) graph.Value {
	w := n.weights(0, 1/math.Sqrt(float64(last(x))), last(x), columns)
	return n.BiasAdd(n.MatMul(x, w, graph.MatMulOptions{}), n.weights(0, 0.1, columns))
}

func (n *network) encoder() graph.Value {
	ids := make([]int32, n.batch*n.length)
	for i := range ids {
		ids[i] = n.random.Int32N(int32(n.vocabulary))
	}
	n.input = must(executor.Upload(n.stream, ids, n.batch, n.length))
	x := n.Gather(n.weights(0, 1, n.vocabulary, n.width), n.Input("tokens", n.input.Shape()), 0)
	normalised := func(x graph.Value) graph.Value {
		return n.LayerNorm(x, graph.LayerNormOptions{Scale: n.weights(1, 0.1, n.width), Offset: n.weights(0, 0.1, n.width)})
	}
	heads := func(x graph.Value) graph.Value {
		return n.Reshape(n.dense(x, n.width), n.batch, n.length, -1, headSize)
	}
	angles := n.weights(0, math.Pi, n.length, 1, headSize/2)
	rotated := func(x graph.Value) graph.Value {
		a, b := n.Slice(x, graph.Range{Axis: -1, End: headSize / 2}), n.Slice(x, graph.Range{Axis: -1, Start: headSize / 2, End: headSize})
		cos, sin := n.Cos(angles), n.Sin(angles)
		return n.Concat(-1, n.Sub(n.Mul(a, cos), n.Mul(b, sin)), n.Add(n.Mul(a, sin), n.Mul(b, cos)))
	}
	for range n.layers {
		mixed := n.Attention(rotated(heads(x)), rotated(heads(x)), heads(x), graph.AttentionOptions{SequenceFirst: true})
		x = normalised(n.Add(x, n.dense(n.Reshape(mixed, n.batch, n.length, n.width), n.width)))
		x = normalised(n.Add(x, n.dense(n.GeluTanh(n.dense(x, 4*n.width)), n.width)))
	}
	return n.ReduceMax(x, graph.ReduceOptions{Axes: []int{1}})
}

func (n *network) resNet() graph.Value {
	dims := []int{n.images, n.side, n.side, 3}
	n.input = must(executor.Upload(n.stream, n.numbers(0.5, 0.5, dims...), dims...))
	conv := func(x graph.Value, channels, size, stride int) graph.Value {
		w := n.weights(0, 1/math.Sqrt(float64(size*size*last(x))), channels, size, size, last(x))
		x = n.Conv(x, w, graph.ConvOptions{Stride: []int{stride}, Padding: []int{size / 2}})
		one, zero := n.weights(1, 0.1, channels), n.weights(0, 0.1, channels)
		return n.BatchNorm(x, one, zero, zero, one, graph.BatchNormOptions{})
	}
	x := n.Relu(conv(n.Input("images", n.input.Shape()), n.channels, 7, 2))
	x = n.MaxPool(x, graph.PoolOptions{Window: []int{3}, Stride: []int{2}, Padding: []int{1}})
	x = bottlenecks(n.sizes, x, conv, n.Relu, n.Add)
	return n.dense(n.ReduceMean(x, graph.ReduceOptions{Axes: []int{1, 2}}), classes)
}
