package bench

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// network builds a model with seeded random weights, through the public graph API. It draws them in the order of
// PyTorch's state_dict, which is how bench/peers/accuracy.py pairs them.
type network struct {
	*graph.Graph
	dtype   executor.DType
	weights []npy.Array
	// period is the most values that are drawn for a weight. A larger one repeats them.
	period int
	// initial has the first values of the variables, each of which is named by its place among the weights.
	initial map[string][]byte
	// training makes the weights parameters, and not constants.
	training   bool
	parameters []graph.Parameter
}

func newNetwork(t executor.DType) *network {
	return &network{Graph: graph.New(), dtype: t, period: math.MaxInt, initial: map[string][]byte{}}
}

// newLargeNetwork leaves it to the device to fill the weights, since billions would take the host a minute to draw.
func newLargeNetwork(t executor.DType) *network {
	n := newNetwork(t)
	n.period = sample.Period
	return n
}

func (n *network) workload(x executor.Shape, y graph.Value) Workload {
	n.Output("y", y)
	return Workload{Shape: times(x.Dims), Graph: n.Graph, Problem: &Problem{X: x.Dims}, weights: n.weights, initial: n.initial, deep: true}
}

// uniform returns the values of the next weight, or one period of them.
func (n *network) uniform(shape executor.Shape, low, high float64) npy.Array {
	if shape.Len() > n.period {
		shape = shape.DType.Shape(n.period)
	}
	return npy.Array{Shape: shape, Data: sample.Encode(shape.DType, shape.Len(), sample.Uniform(uint64(len(n.weights))+1, low, high))}
}

func (n *network) weight(shape executor.Shape, low, high float64) graph.Value {
	if n.training {
		return n.parameter(shape, low, high)
	}
	values := n.uniform(shape, low, high)
	n.weights = append(n.weights, values)
	drawn := n.ConstantBytes(values.Shape, values.Data)
	if shape.Len() <= n.period {
		return drawn
	}
	return n.Reshape(n.Slice(n.Tile(drawn, shape.Len()/n.period+1), graph.Range{End: shape.Len()}), shape.Dims...)
}

// filters keeps the variance of what passes through. Their first axis counts them.
func (n *network) filters(dims ...int) graph.Value {
	shape := n.dtype.Shape(dims...)
	bound := math.Sqrt(3 * float64(dims[0]) / float64(shape.Len()))
	return n.weight(shape, -bound, bound)
}

func channelsOf(x graph.Value) int {
	if dims := x.Shape().Dims; len(dims) > 0 {
		return dims[len(dims)-1]
	}
	return 1 // The graph has failed, and will say why.
}

func (n *network) project(x graph.Value, features int) graph.Value {
	return n.MatMul(x, n.filters(features, channelsOf(x)), graph.MatMulOptions{TransposeB: true})
}

func (n *network) linear(x graph.Value, features int) graph.Value {
	return n.BiasAdd(n.project(x, features), n.weight(n.dtype.Shape(features), -0.1, 0.1))
}

// These are the typical scales of a norm. They keep the input's effect from fading with depth, and rounding errors
// from growing, either of which would let a wrong layer pass for a right one.
const (
	beforeRelu = math.Sqrt2
	beforeSum  = 0.25
	plain      = 1
)

func (n *network) convNorm(x graph.Value, filters, window, stride, groups int, gain float64) graph.Value {
	y := n.Conv(x, n.filters(filters, window, window, max(channelsOf(x)/groups, 1)),
		graph.ConvOptions{Stride: []int{stride}, Padding: []int{window / 2}, Groups: groups})
	each := executor.F32.Shape(filters)
	scale, offset := n.weight(each, 0.8*gain, 1.2*gain), n.weight(each, -0.1, 0.1)
	if n.training {
		return n.normaliseBatch(y, scale, offset)
	}
	return n.BatchNorm(y, scale, offset, n.weight(each, -0.1, 0.1), n.weight(each, 0.8, 1.2), graph.BatchNormOptions{})
}

const classes = 1000

func (n *network) classify(x graph.Value) graph.Value {
	return n.linear(n.Reshape(n.GlobalAveragePool(x, graph.NHWC), -1, channelsOf(x)), classes)
}

func (n *network) resNet50(images graph.Value) graph.Value {
	x := n.Relu(n.convNorm(images, 64, 7, 2, 1, beforeRelu))
	x = n.MaxPool(x, graph.PoolOptions{Window: []int{3}, Stride: []int{2}, Padding: []int{1}})
	for stage, blocks := range []int{3, 4, 6, 3} {
		width, stride := 64<<stage, min(stage+1, 2)
		for block := range blocks {
			y := n.Relu(n.convNorm(x, width, 1, 1, 1, beforeRelu))
			y = n.Relu(n.convNorm(y, width, 3, stride, 1, beforeRelu))
			y = n.convNorm(y, 4*width, 1, 1, 1, beforeSum)
			if block == 0 {
				x = n.convNorm(x, 4*width, 1, stride, 1, plain)
			}
			x, stride = n.Relu(n.Add(y, x)), 1
		}
	}
	return n.classify(x)
}

func resNet50(t executor.DType, batch int) []Workload {
	n, images := newNetwork(t), t.Shape(batch, 224, 224, 3)
	return []Workload{n.workload(images, n.resNet50(n.Input("x", images)))}
}

func mobileNetV2(t executor.DType, batch int) []Workload {
	n, images := newNetwork(t), t.Shape(batch, 224, 224, 3)
	x := n.Relu6(n.convNorm(n.Input("x", images), 32, 3, 2, 1, beforeRelu))
	for _, stage := range []struct{ expansion, channels, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for block := range stage.blocks {
			y, wide := x, stage.expansion*channelsOf(x)
			if stage.expansion > 1 {
				y = n.Relu6(n.convNorm(y, wide, 1, 1, 1, beforeRelu))
			}
			y = n.Relu6(n.convNorm(y, wide, 3, stage.stride, wide, beforeRelu))
			if block == 0 {
				x, stage.stride = n.convNorm(y, stage.channels, 1, 1, 1, plain), 1
			} else {
				x = n.Add(n.convNorm(y, stage.channels, 1, 1, 1, beforeSum), x)
			}
		}
	}
	return []Workload{n.workload(images, n.classify(n.Relu6(n.convNorm(x, 1280, 1, 1, 1, beforeRelu))))}
}

// bert is the encoder of BERT-base: on one short sequence for a batch of 1, and otherwise on full-length ones.
func bert(t executor.DType, batch int) []Workload {
	const layers, heads, size, width = 12, 12, 64, 768
	length := 512
	if batch == 1 {
		length = 128
	}
	n, tokens := newNetwork(t), t.Shape(batch, length, width)
	normalise := func(x graph.Value) graph.Value {
		return n.LayerNorm(x, graph.LayerNormOptions{Scale: n.weight(t.Shape(width), 0.8, 1.2), Offset: n.weight(t.Shape(width), -0.1, 0.1)})
	}
	x := n.Input("x", tokens)
	for range layers {
		project := func() graph.Value { return n.Reshape(n.linear(x, width), batch, length, heads, size) }
		attended := n.Attention(project(), project(), project(), graph.AttentionOptions{SequenceFirst: true})
		x = normalise(n.Add(x, n.linear(n.Reshape(attended, tokens.Dims...), width)))
		x = normalise(n.Add(x, n.linear(n.Gelu(n.linear(x, 4*width)), width)))
	}
	return []Workload{n.workload(tokens, x)}
}
