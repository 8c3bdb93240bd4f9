package graph_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

var f32 = executor.F32.Shape

// builder makes operands from their dimensions.
type builder struct{ *graph.Graph }

func (b builder) of(dims ...int) graph.Value { return b.Fill(f32(dims...), 0) }

func (b builder) at(dims ...int) graph.Value { return b.Fill(executor.I32.Shape(dims...), 0) }

func TestShapes(t *testing.T) {
	g := builder{graph.New()}
	var plain graph.MatMulOptions
	_, mean, _ := g.BatchNormTraining(g.Cast(g.of(0, 3, 5), executor.F16), g.of(3), g.of(3), graph.BatchNormOptions{Layout: graph.NCHW})
	for i, c := range []struct {
		got  graph.Value
		want []int
	}{
		{g.Add(g.of(4, 1, 3), g.of(5, 1)), []int{4, 5, 3}},
		{g.Mul(g.of(), g.of(0, 2)), []int{0, 2}},
		{g.Reshape(g.of(2, 3, 4), -1, 4), []int{6, 4}},
		{g.Reshape(g.of(0, 3), -1, 3), []int{0, 3}},
		{g.Reshape(g.of(1, 1)), nil},
		{g.Slice(g.of(10), graph.Range{Start: -2, End: 0, Step: -3}), []int{3}},
		{g.Slice(g.of(0), graph.Range{Start: -1, End: math.MinInt, Step: -1}), []int{0}},
		{g.Slice(g.of(10), graph.Range{End: math.MaxInt, Step: math.MaxInt}), []int{1}},
		{g.MatMul(g.of(7, 1, 2, 3), g.of(5, 3, 4), plain), []int{7, 5, 2, 4}},
		{g.MatMul(g.of(1, 1, 2, 3), g.of(0, 3, 4), plain), []int{1, 0, 2, 4}},
		{g.MatMul(g.of(3), g.of(5, 3, 4), plain), []int{5, 4}},
		{g.MatMul(g.of(5, 2, 3), g.of(3), plain), []int{5, 2}},
		{g.GlobalAveragePool(g.of(2, 7, 7, 8), graph.NHWC), []int{2, 1, 1, 8}},
		{mean, []int{3}},
		{g.ReduceSum(g.of(2, 3), graph.ReduceOptions{}), nil},
		{g.ReduceMean(g.of(2, 3, 4), graph.ReduceOptions{Axes: []int{-1, 0}}), []int{3}},
		{g.ReduceMax(g.of(2, 0), graph.ReduceOptions{KeepDims: true}), []int{1, 1}},
		{g.Select(g.IsNaN(g.of(2, 1)), g.of(3), g.of()), []int{2, 3}},
		{g.Gather(g.of(2, 3, 4), g.ArgMax(g.of(5, 6, 7), 1, graph.ArgOptions{}), -2), []int{2, 5, 7, 4}},
		{g.GatherND(g.of(2, 3, 4), g.at(5, 2)), []int{5, 4}},
		{g.Pad(g.of(0, 3), graph.PadOptions{Before: []int{1, -1}, After: []int{1, 0}}), []int{2, 2}},
		{g.Tile(g.of(2, 3), 0, 2), []int{0, 6}},
	} {
		require.NoError(t, g.Err())
		assert.Equal(t, f32(c.want...).String(), c.got.Shape().String(), "case %d", i)
	}
}

func TestErrors(t *testing.T) {
	other := builder{graph.New()}
	for want, build := range map[string]func(g builder){
		"operand 2 is the zero Value":        func(g builder) { g.Add(g.of(), graph.Value{}.Named("a").On("b")) },
		"operand 1 belongs to another graph": func(g builder) { g.of(); g.Relu(other.of()) },
		`output "y" is the zero Value`:       func(g builder) { g.Output("y", graph.Value{}) },
		`already an output named "y"`:        func(g builder) { g.Output("y", g.of()); g.Output("y", g.of()) },
		`already an input named "x"`:         func(g builder) { g.Input("x", f32()); g.Input("x", f32()) },
		"an input needs a name":              func(g builder) { g.Input("", f32()) },
		"has no element type":                func(g builder) { g.Cast(g.of(), 0) },
		"size 1 of 1 is another":             func(g builder) { g.Iota(f32(2*g.Dim("n", 7)), 0) },
		"size 2 of 2 is another":             func(g builder) { n := g.Dim("n", 2); g.Fill(f32(g.Dim("m", 5), n+1), 0) },
		"or arithmetic on one":               func(g builder) { g.Dim("n", 2); g.Reshape(g.Fill(f32(2), 0), g.Dim("m", 5)-1) },
		"size 3 of 3 is another":             func(g builder) { g.Fill(f32(1, 1, g.Dim("total", 10)-g.Dim("past", 4)), 0) },
		"size 1 of 3 is another":             func(g builder) { n := g.Dim("n", 3); g.Slice(g.Fill(f32(n), 0), graph.Range{Start: -n / 512}) },
		"size 2 of 3 is another":             func(g builder) { n := g.Dim("n", 3); g.Slice(g.Fill(f32(n), 0), graph.Range{End: n - 1}) },
		"another graph's named":              func(g builder) { g.Dim("n", 1); g.Input("x", f32(other.Dim("n", 1))) },
		"declared with size 1":               func(g builder) { g.Dim("n", 1); g.Dim("n", 2) },
		"a size that is not negative":        func(g builder) { g.Dim("n", -1) },
		"the data has 8 bytes":               func(g builder) { graph.Constant(g.Graph, []float32{1, 2}, 3) },
		"u8 cannot hold 256":                 func(g builder) { g.Fill(executor.U8.Shape(), 256) },
		"too large":                          func(g builder) { g.Add(g.of(1<<40, 1), g.of(1<<40)) },
		"differ in type":                     func(g builder) { g.Add(g.of(), g.Cast(g.of(), executor.F16)) },
		"must be bool":                       func(g builder) { g.Select(g.of(), g.of(), g.of()) },
		"axis 1 is given twice":              func(g builder) { g.ReduceSum(g.of(2, 2), graph.ReduceOptions{Axes: []int{1, -1}}) },
		"no elements to choose from":         func(g builder) { g.ArgMin(g.of(0), 0, graph.ArgOptions{}) },
		"k is 3, but the axis has 2":         func(g builder) { g.TopK(g.of(2), 3, 0) },
		"must be integers":                   func(g builder) { g.Gather(g.of(2), g.of(), 0) },
		"no larger except along axis 0":      func(g builder) { g.GatherElements(g.of(2, 2), g.at(1, 3), 0) },
		"must hold 1 to 1 coordinates":       func(g builder) { g.ScatterND(g.of(2), g.at(2), g.of(), graph.ScatterAdd) },
		"updates is f32[2], but must be":     func(g builder) { g.Scatter(g.of(2), g.at(3), g.of(2), 0, graph.ScatterAdd) },
		"no Combiner 9":                      func(g builder) { g.Scatter(g.of(2), g.at(), g.of(), 0, 9) },
		"cannot be padded by -3 and 9":       func(g builder) { g.Pad(g.of(2), graph.PadOptions{Before: []int{-3}, After: []int{9}}) },
		"cannot be repeated":                 func(g builder) { g.Tile(g.of(2), math.MaxInt) },
		"cannot be resized to 1":             func(g builder) { g.Resize(g.of(0), graph.ResizeOptions{Axes: []int{0}, Sizes: []int{1}}) },
		"offset is f32[3]":                   func(g builder) { g.LayerNorm(g.of(3, 2), graph.LayerNormOptions{Offset: g.of(3)}) },
		"nothing to add":                     func(g builder) { g.AddN() },
		"dy is f32[2], but y is f32[1]":      func(g builder) { g.ReluGrad(g.of(2), g.of(1)) },
		"do not fit [-1 4]":                  func(g builder) { g.Reshape(g.of(6), -1, 4) },
		"only one size of [-1 -1] may be -1": func(g builder) { g.Reshape(g.of(6), -1, -1) },
		"does not broadcast to [1]":          func(g builder) { g.Broadcast(g.of(2), 1) },
		"not an order of the axes":           func(g builder) { g.Transpose(g.of(2, 3), 0, 0) },
		"axis 0 has two ranges":              func(g builder) { g.Slice(g.of(2), graph.Range{}, graph.Range{Axis: -1}) },
		"has no axis 0":                      func(g builder) { g.Concat(0, g.of()) },
		"nothing to join":                    func(g builder) { g.Concat(0) },
		"may differ only along axis 1":       func(g builder) { g.Concat(1, g.of(2, 3), g.of(3, 3)) },
		"filter has 2 input channels":        func(g builder) { g.Conv(g.of(1, 5, 3), g.of(4, 1, 2), graph.ConvOptions{}) },
		"bias is f32[2 2], but must be":      func(g builder) { g.Conv(g.of(1, 5, 3), g.of(4, 1, 3), graph.ConvOptions{Bias: g.of(2, 2)}) },
		"bias is f32[2], but must be f32[3]": func(g builder) { g.BiasAdd(g.of(2, 3), g.of(2)) },
		"no channel axis":                    func(g builder) { g.BiasAddNCHW(g.of(2), g.of(2)) },
		"use GlobalMaxPool":                  func(g builder) { g.MaxPool(g.of(1, 5, 3), graph.PoolOptions{}) },
		"has no axis 2":                      func(g builder) { g.Softmax(g.of(2, 3), 2) },
		"the batches of":                     func(g builder) { g.MatMul(g.of(2, 1, 1), g.of(3, 1, 1), graph.MatMulOptions{}) },
		"a matrix has two axes":              func(g builder) { g.MatMul(g.of(), g.of(3), graph.MatMulOptions{}) },
		"offset is f32[2]":                   func(g builder) { g.BatchNormTraining(g.of(2, 3), g.of(3), g.of(2), graph.BatchNormOptions{}) },
		"dy is f32[3]": func(g builder) {
			g.BatchNormGrad(g.of(3), g.of(2, 3), g.of(3), g.of(3), g.of(3), graph.BatchNormGradOptions{})
		},
	} {
		g := builder{graph.New()}
		build(g)
		require.ErrorIs(t, g.Err(), executor.ErrInvalid, want)
		assert.ErrorContains(t, g.Err(), want)
	}
}

func TestTheFirstErrorIsKept(t *testing.T) {
	g := builder{graph.New()}
	bad := g.Sqrt(g.Cast(g.of(2), executor.I32)).Named("root")
	_, mean, _ := g.BatchNormTraining(bad, bad, graph.Value{}, graph.BatchNormOptions{})
	g.Output("", mean.Named("later"))
	require.ErrorIs(t, g.Err(), errors.ErrUnsupported)
	require.EqualError(t, g.Err(), `graph: Sqrt "root": it does not work on i32`)
	assert.Zero(t, mean.Shape())
}

func TestShapesAreCopied(t *testing.T) {
	shape := f32(2, 3)
	x := graph.New().Input("x", shape)
	shape.Dims[0], x.Shape().Dims[1] = 9, 9
	assert.Equal(t, f32(2, 3), x.Shape())
}
