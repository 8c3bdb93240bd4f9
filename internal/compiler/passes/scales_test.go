package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestWhichScalesFold(t *testing.T) {
	type left = map[string]int
	for name, c := range map[string]struct {
		build func(n *net, y value) value
		want  left
	}{
		"scale and shift": {func(n *net, y value) value { return n.Add(n.weights(3, 1, 1), n.Mul(y, n.weights(1, 3, 1, 1))) }, left{"Conv": 1}},
		"spelled-out norm": {func(n *net, y value) value {
			return n.Add(n.Mul(n.Div(n.Sub(y, n.weights(3, 1, 1)), n.Exp(n.weights(3, 1, 1))), n.weights(3, 1, 1)), n.weights(3, 1, 1))
		}, left{"Conv": 1}},
		"as a divisor": {func(n *net, y value) value { return n.Div(n.weights(3, 1, 1), y) }, left{"Conv": 1, "Div": 1}},
		"one number":   {func(n *net, y value) value { return n.Mul(n.weights(), y) }, left{"Conv": 1}},
		"shift alone":  {func(n *net, y value) value { return n.Add(y, n.weights(3, 1, 1)) }, left{"Conv": 1, "Add": 1}},
		"another axis": {func(n *net, y value) value { return n.Mul(y, n.weights(3)) }, left{"Conv": 1, "Mul": 1}},
		"not constant": {func(n *net, y value) value { return n.Mul(y, n.input(3, 1, 1)) }, left{"Conv": 1, "Mul": 1}},
		"read twice":   {func(n *net, y value) value { return n.Sub(y, n.Mul(y, n.weights())) }, left{"Conv": 1, "Mul": 1, "Sub": 1}},
	} {
		n := newNet()
		g := n.yield(c.build(n, n.Conv(n.input(3, 3, 3, 3), n.weights(3, 3, 1, 1), nchw)))
		assert.Equal(t, c.want, kinds(run(t, g, passes.Options{})), name)
	}
}

func TestAConstantProductIsNotItsOwnBias(t *testing.T) {
	n := newNet()
	row := n.MatMul(n.weights(1, 16), n.weights(16, 8), graph.MatMulOptions{})
	g := n.yield(n.Mul(n.Add(row, n.input(1, 8)), n.weights(8)))
	assert.Equal(t, map[string]int{"Add": 1, "Mul": 1}, kinds(run(t, g, passes.Options{})))
}
