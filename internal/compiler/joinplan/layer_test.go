package joinplan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

const half = executor.F16

// scaled is a layer whose epilogue has an operand for each of two sequences.
func scaled(length int) LayerConfig {
	return LayerConfig{
		Product: blas.GEMMConfig{A: half.Shape(2, length, 64), B: half.Shape(24, 64), TransposeB: true, Unscaled: true},
		Epilogue: expr.Epilogue{
			Operands: []expr.EpilogueOperand{{Type: half, Columns: 24, Repeat: length}},
			Nodes: []expr.Node{
				{Op: expr.Load, Type: half}, {Op: expr.Load, Type: half, Input: expr.FirstOperand}, {Op: expr.Mul, Type: half, Args: []expr.Ref{0, 1}},
			},
		},
	}
}

func TestWhatIsNoLayer(t *testing.T) {
	image := dnn.ConvConfig{X: half.Shape(2, 4, 5, 8), W: half.Shape(24, 1, 1, 8)}
	for want, change := range map[string]func(*LayerConfig){
		"not the config of a product": func(c *LayerConfig) { c.Product = nil },
		"a row for each column":       func(c *LayerConfig) { c.Product = blas.GEMMConfig{A: half.Shape(40, 8), B: half.Shape(8, 24)} },
		"columns, but B":              func(c *LayerConfig) { c.Product = blas.GEMMConfig{A: half.Shape(40, 8), B: half.Shape(9, 24)} },
		"takes no norm":               func(c *LayerConfig) { c.Product, c.Norm = image, &joined.Norm{} },
		"do not repeat":               func(c *LayerConfig) { c.Epilogue.Operands[0].Repeat = 7 },
	} {
		c := scaled(20)
		change(&c)
		_, err := c.Operands()
		assert.ErrorContains(t, err, want)
	}
}
