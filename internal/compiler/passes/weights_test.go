package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestOnlyConstantMatricesOfTensorCoresAreTurned(t *testing.T) {
	for name, c := range map[string]struct {
		weights   func(n *net) value
		precision executor.DType
		turned    bool
	}{
		"constant": {func(n *net) value { return n.weights(4, 5) }, executor.F16, true},
		"float32":  {func(n *net) value { return n.weights(4, 5) }, executor.F32, false},
		"tf32":     {func(n *net) value { return n.weights(4, 5) }, executor.F32, true},
		"input":    {func(n *net) value { return n.input(4, 5) }, executor.F16, false},
		"batched":  {func(n *net) value { return n.weights(2, 4, 5) }, executor.BF16, false},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet()
			g := n.yield(n.MatMul(n.input(2, 3, 4), c.weights(n), graph.MatMulOptions{}))
			after := run(t, g, passes.Options{Precision: c.precision, TransposeWeights: true, AllowTF32: name == "tf32"})
			var products []ir.Op
			for _, node := range eachRun(after) {
				if node.Kind() != "Cast" {
					products = append(products, node.Op)
				}
			}
			assert.Equal(t, []ir.Op{ir.MatMul{TransposeB: c.turned}}, products)
			requireSame(t, g, after, evaluate(t, g), 0.02)
		})
	}
}
