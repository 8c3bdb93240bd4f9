package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestEqualNodesMergeAndDeadOnesGo(t *testing.T) {
	n := newNet()
	x, unused := n.input(3), n.input(3)
	n.Exp(unused)
	g := run(t, n.yield(n.Sub(n.Tanh(x), x), n.Sub(n.Tanh(x), x), n.Sub(x, n.Tanh(x)), n.LeakyRelu(x, .1), n.LeakyRelu(x, .2)), passes.Options{})
	assert.Equal(t, map[string]int{"Tanh": 1, "Sub": 2, "LeakyRelu": 2}, kinds(g))
	assert.Len(t, g.Inputs(), 2)
	assert.Len(t, g.Nodes(), 7)
}

func TestIndicesAreBroadcastOnlyWhereTheyDoNotSpanTheirTable(t *testing.T) {
	for _, c := range []struct {
		indices, spread []int
		left            int
	}{
		{[]int{3, 5}, []int{2, 3, 5}, 0}, {[]int{2, 1, 5}, []int{2, 3, 5}, 0},
		{[]int{1, 1, 5}, []int{2, 2, 5}, 1}, {[]int{1, 1, 5}, []int{2, 1, 5}, 1}, {[]int{2, 3, 1}, []int{2, 3, 5}, 1},
	} {
		n := newNet()
		indices := n.Cast(n.Mul(n.input(c.indices...), n.Fill(executor.F32.Shape(), 3)), executor.I64)
		g := n.yield(n.GatherElements(n.input(2, 3, 4), n.Broadcast(indices, c.spread...), -1))
		simple := run(t, g, passes.Options{})
		assert.Equal(t, c.left, kinds(simple)["Broadcast"], c)
		requireSame(t, g, simple, evaluate(t, g), 0)
	}
}

func TestAGatherOfSpreadIndicesHasAGradient(t *testing.T) {
	n := newNet()
	picked := n.GatherElements(n.input(2, 4).Named("x"), n.Broadcast(graph.Constant(n.Graph, []int64{0, 3, 3}, 3), 2, 3), 1)
	g := (*graph.Graph)(run(t, n.yield(n.ReduceSum(picked, graph.ReduceOptions{}).Named("loss")), passes.Options{}))
	g.Output("dx", g.Gradients(g.Value("loss"), g.Value("x"))[0])
	assert.Equal(t, []float64{1, 0, 0, 2, 1, 0, 0, 2}, evaluate(t, (*ir.Graph)(g))[1])
}

func TestAResizeToTheSameSizeGoes(t *testing.T) {
	n := newNet()
	resized := func(size int) value {
		return n.Resize(n.Exp(n.input(2, 3)), graph.ResizeOptions{Axes: []int{1}, Sizes: []int{size}})
	}
	assert.Equal(t, 1, kinds(run(t, n.yield(resized(3), resized(4)), passes.Options{}))["Resize"])
}

func TestOnlyTransposesThatMoveElementsStay(t *testing.T) {
	for _, c := range []struct {
		perms [][]int
		left  int
	}{
		{[][]int{{1, 0, 2}}, 0}, {[][]int{{0, 2, 1}}, 0}, {[][]int{{2, 1, 0}}, 1}, {[][]int{{1, 2, 0}}, 1},
		{[][]int{{1, 2, 0}, {2, 0, 1}}, 0}, {[][]int{{1, 2, 0}, {1, 2, 0}}, 1},
	} {
		n := newNet()
		x := n.input(2, 1, 3)
		for _, perm := range c.perms {
			x = n.Transpose(x, perm...)
		}
		assert.Equal(t, c.left, kinds(run(t, n.yield(x), passes.Options{}))["Transpose"], c.perms)
	}
}
