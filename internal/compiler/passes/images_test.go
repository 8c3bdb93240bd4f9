package passes_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

// rewritten returns what the passes make of a value, once it has checked that they keep its elements.
func rewritten(t *testing.T, build func(*net) value) *ir.Graph {
	n := newNet()
	before := n.yield(build(n))
	after := run(t, before, passes.Options{Layout: passes.ChannelsLastIfFaster, GatherPatches: true})
	requireSame(t, before, after, evaluate(t, before), 1e-5)
	return after
}

func TestGroupNormsBetweenReshapes(t *testing.T) {
	type left = map[string]int
	instance := func(n *net, rows value) value {
		return n.InstanceNorm(rows, graph.GroupNormOptions{Layout: graph.NCHW, Scale: n.weights(2), Offset: n.weights(2)})
	}
	layer := func(n *net, rows value) value { return n.LayerNorm(rows, graph.LayerNormOptions{}) }
	for name, c := range map[string]struct {
		norm func(n *net, rows value) value
		back []int
		want left
	}{
		"instance norm": {instance, []int{3, 6, 2, 2}, left{"GroupNorm": 1}},
		"flattened":     {instance, []int{3, 6, 4}, left{"GroupNorm": 1}},
		"layer norm":    {layer, []int{3, 6, 2, 2}, left{"GroupNorm": 1, "Mul": 1, "Add": 1}},
		"another batch": {instance, []int{6, 6, 2}, left{"InstanceNorm": 1, "Mul": 1, "Add": 1}},
		"cut groups":    {instance, []int{3, 3, 8}, left{"InstanceNorm": 1, "Mul": 1, "Add": 1}},
	} {
		g := rewritten(t, func(n *net) value {
			y, column := n.Reshape(c.norm(n, n.Reshape(n.input(3, 6, 2, 2), 3, 2, -1)), c.back...), []int{c.back[1], 1, 1}[:len(c.back)-1]
			return n.Add(n.Mul(y, n.weights(column...)), n.weights(column...))
		})
		assert.Equal(t, c.want, kinds(g), name)
	}
}

func TestWhichUpsamplingFolds(t *testing.T) {
	for name, c := range map[string]struct {
		resize graph.ResizeOptions
		conv   graph.ConvOptions
		folds  bool
	}{
		"nearest":      {graph.ResizeOptions{Sizes: []int{8, 10}}, graph.ConvOptions{Padding: []int{1}}, true},
		"channels 2nd": {graph.ResizeOptions{Sizes: []int{8, 10}}, graph.ConvOptions{Padding: []int{1, 1}, Layout: graph.NCHW}, true},
		"shifted":      {graph.ResizeOptions{Sizes: []int{8, 10}, Alignment: graph.AlignStarts}, graph.ConvOptions{Padding: []int{1}}, false},
		"linear":       {graph.ResizeOptions{Sizes: []int{8, 10}, Interpolation: graph.Linear}, graph.ConvOptions{Padding: []int{1}}, false},
		"one axis":     {graph.ResizeOptions{Sizes: []int{8, 5}}, graph.ConvOptions{Padding: []int{1}}, false},
		"no padding":   {graph.ResizeOptions{Sizes: []int{8, 10}}, graph.ConvOptions{}, false},
	} {
		g := rewritten(t, func(n *net) value {
			x, w := []int{2, 4, 5, 16}, []int{17, 3, 3, 16}
			if c.resize.Axes, c.conv.Bias = []int{1, 2}, n.weights(17); c.conv.Layout == graph.NCHW {
				x, w, c.resize.Axes = []int{2, 16, 4, 5}, []int{17, 16, 3, 3}, []int{2, 3}
			}
			return n.Conv(n.Resize(n.input(x...), c.resize), n.weights(w...), c.conv)
		})
		assert.Equal(t, c.folds, kinds(g)["Resize"] == 0, name)
	}
}

func TestWhichPatchesAreGathered(t *testing.T) {
	for name, c := range map[string]struct {
		x, w  []int
		conv  graph.ConvOptions
		terms int
	}{
		"alone":       {[]int{2, 3, 8, 12}, []int{5, 3, 4, 4}, graph.ConvOptions{Layout: graph.NCHW, Stride: []int{4}}, 48},
		"ragged":      {[]int{2, 9, 11, 3}, []int{5, 3, 5, 3}, graph.ConvOptions{Stride: []int{3, 5}}, 48},
		"one axis":    {[]int{2, 2, 50}, []int{5, 2, 16}, graph.ConvOptions{Layout: graph.NCHW, Stride: []int{16}}, 32},
		"signal":      {[]int{2, 1, 53}, []int{5, 1, 10}, graph.ConvOptions{Layout: graph.NCHW, Stride: []int{5}}, 16},
		"overlapping": {[]int{2, 8, 8, 3}, []int{5, 4, 4, 3}, graph.ConvOptions{Stride: []int{2}}, 3},
		"padded":      {[]int{2, 8, 8, 3}, []int{5, 4, 4, 3}, graph.ConvOptions{Stride: []int{4}, Padding: []int{2}}, 3},
	} {
		g := rewritten(t, func(n *net) value {
			c.conv.Bias = n.weights(5)
			return n.Conv(n.input(c.x...), n.weights(c.w...), c.conv)
		})
		x := g.Nodes()[slices.IndexFunc(g.Nodes(), ir.Is[ir.Conv])].Args[0].Shape()
		assert.Equal(t, c.terms, x.Dims[x.Rank()-1], name)
	}
}

func TestPatchesAreReadBeforeTheirChannelsMove(t *testing.T) {
	g := rewritten(t, func(n *net) value {
		stem := n.Conv(n.input(2, 3, 8, 8), n.weights(5, 3, 4, 4), graph.ConvOptions{Layout: graph.NCHW, Stride: []int{4}})
		return n.Conv(stem, n.weights(1, 5, 1, 1), nchw)
	})
	assert.Equal(t, map[string]int{"Transpose": 1, "Conv": 2}, kinds(g))
}
