package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestTransposesLeft(t *testing.T) {
	conv := func(n *net, x value) value { return n.Conv(x, n.weights(3, 3, 1, 1), nchw) }
	for name, c := range map[string]struct {
		build          func(n *net, x value) value
		faster, forced int
	}{
		"no convolution":  {func(n *net, x value) value { return n.Relu(n.BiasAddNCHW(x, n.weights(3))) }, 0, 0},
		"one convolution": {func(n *net, x value) value { return n.Relu(conv(n, x)) }, 0, 2},
		"residual":        {func(n *net, x value) value { return n.Add(x, conv(n, n.Relu(conv(n, x)))) }, 2, 2},
		"pooled": {func(n *net, x value) value {
			return n.ReduceMean(conv(n, x), graph.ReduceOptions{Axes: []int{2, 3}})
		}, 1, 1},
		"broadcast operands": {func(n *net, x value) value {
			return conv(n, n.Mul(n.Add(conv(n, x), n.Broadcast(n.input(3, 1, 1), 2, 3, 4, 5)), n.input(2, 3, 1, 1)))
		}, 2, 2},
		"many images from outside": {func(n *net, x value) value {
			return n.AddN(conv(n, conv(n, x)), n.input(2, 3, 4, 5), n.input(2, 3, 4, 5))
		}, 0, 4},
		"blocks that work with the channels last": {func(n *net, x value) value {
			for range 3 {
				inner := n.Softmax(n.Transpose(conv(n, x), 0, 2, 3, 1), -1)
				x = n.Add(x, n.Mul(n.Transpose(inner, 0, 3, 1, 2), n.weights(3, 1, 1)))
			}
			return x
		}, 2, 2},
		"patches as tokens": {func(n *net, x value) value {
			return n.Transpose(n.Reshape(conv(n, x), 2, 3, 20), 0, 2, 1)
		}, 1, 1},
		"between tokens": {func(n *net, _ value) value {
			image := n.Reshape(n.Transpose(n.input(2, 20, 3), 0, 2, 1), 2, 3, 4, 5)
			return n.Transpose(n.Reshape(conv(n, image), 2, 3, 20), 0, 2, 1)
		}, 0, 0},
		"tokens resized": {func(n *net, _ value) value {
			image := n.Reshape(n.Transpose(n.input(2, 20, 3), 0, 2, 1), 2, 3, 4, 5)
			return conv(n, n.Resize(image, graph.ResizeOptions{Axes: []int{2, 3}, Sizes: []int{8, 10}}))
		}, 1, 1},
		"wrapped in transposes": {func(n *net, _ value) value {
			return n.Transpose(conv(n, n.Transpose(n.input(2, 4, 5, 3), 0, 3, 1, 2)), 0, 2, 3, 1)
		}, 0, 0},
	} {
		n := newNet()
		g := n.yield(c.build(n, n.input(2, 3, 4, 5)))
		assert.Equal(t, c.faster, kinds(run(t, g, passes.Options{Layout: passes.ChannelsLastIfFaster}))["Transpose"], name)
		requireSame(t, g, run(t, g, passes.Options{Layout: passes.ChannelsLastIfFaster}), evaluate(t, g), 1e-4)
		assert.Equal(t, c.forced, kinds(run(t, g, passes.Options{Layout: passes.ChannelsLast}))["Transpose"], name)
	}
}
