package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

func TestOnlyQuantizedActivationsWidenTheAllowance(t *testing.T) {
	g := graph.New()
	x, q := g.Input("x", executor.F32.Shape(4)), graph.Quantization{Scale: g.Fill(executor.F32.Shape(), 0.1)}
	g.Output("weights", g.Quantize(g.Fill(executor.F32.Shape(4), 1), executor.I8, q))
	assert.Zero(t, Model("m", g).halfType())
	g.Output("activations", g.Quantize(x, executor.I8, q))
	assert.Equal(t, executor.BF16, Model("m", g).halfType())
}
