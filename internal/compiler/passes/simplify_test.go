package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
