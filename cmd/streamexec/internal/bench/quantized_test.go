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

func TestTheFloorCountsCodesAndNotTheirWeights(t *testing.T) {
	g := graph.New()
	scale := g.Fill(executor.F32.Shape(8, 1), 0.1)
	codes := g.Quantize(g.Fill(executor.F32.Shape(8, 64), 1), executor.I8, graph.Quantization{Scale: scale})
	g.Output("y", g.QuantizedMatMul(g.Input("x", executor.F32.Shape(1, 64)), codes, graph.QuantizedMatMulOptions{Scale: scale}))
	bytes, _ := Model("m", g).demands()
	assert.Equal(t, 4*64+8*64+4*8+4*8, bytes, "the input, the codes, their scales and the output")
}

func TestProductsOfCodesHaveTheCeilingOfCodes(t *testing.T) {
	g := graph.New()
	q := graph.Quantization{Scale: g.Fill(executor.F32.Shape(), 0.1)}
	stored := func(x graph.Value) graph.Value { return g.Dequantize(g.Quantize(x, executor.I8, q), q) }
	x, w := g.Input("x", executor.F32.Shape(4, 4)), stored(g.Fill(executor.F32.Shape(4, 4), 1))
	g.Output("weights", g.MatMul(x, w, graph.MatMulOptions{}))
	assert.Equal(t, executor.F32, Model("m", g).productType())
	g.Output("both", g.MatMul(stored(x), w, graph.MatMulOptions{}))
	assert.Equal(t, executor.I8, Model("m", g).productType())
}
