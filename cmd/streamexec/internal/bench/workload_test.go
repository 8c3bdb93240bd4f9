package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

func TestAModelHasTheTypeOfItsProducts(t *testing.T) {
	g := graph.New()
	x := g.Cast(g.Input("tokens", executor.I32.Shape(2, 2)), executor.F16)
	g.Output("y", g.MatMul(x, x, graph.MatMulOptions{}))
	w, err := Model("half", g).In(executor.F16)
	require.NoError(t, err)
	assert.Zero(t, w.precision)
	_, err = w.In(executor.BF16)
	assert.ErrorContains(t, err, "the model computes in f16")
}
