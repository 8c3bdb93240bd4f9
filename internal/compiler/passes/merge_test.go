package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestWhichProductsMerge(t *testing.T) {
	const k = 64
	heads := func(n *net, y value) value { return n.Reshape(y, 3, -1, 4) }
	project := func(n *net, x value, columns int) value {
		return n.MatMul(x, n.weights(k, columns), graph.MatMulOptions{})
	}
	for name, c := range map[string]struct {
		build    func(n *net, x value) []value
		weights  string
		products int
	}{
		"heads, some biased": {products: 1, build: func(n *net, x value) []value {
			return []value{
				heads(n, n.Add(project(n, x, 16), n.weights(16))), heads(n, project(n, x, 8)), heads(n, n.Add(n.weights(1, 8), project(n, x, 8))),
				heads(n, n.BiasAdd(project(n, x, 8), n.weights(8))),
			}
		}},
		"gate of codes": {products: 1, weights: "int4", build: func(n *net, x value) []value {
			gate := project(n, x, k)
			return []value{n.Mul(n.Mul(gate, n.Sigmoid(gate)), project(n, x, k))}
		}},
		"gate with another reader": {products: 2, build: func(n *net, x value) []value {
			gate := project(n, x, 8)
			return []value{n.Mul(gate, project(n, x, 8)), gate}
		}},
		"a reader that no output needs": {products: 1, build: func(n *net, x value) []value {
			bare := project(n, x, 8)
			n.Relu(bare)
			return []value{heads(n, n.Add(bare, n.weights(8))), heads(n, project(n, x, 8))}
		}},
		"epilogues of their own": {products: 2, build: func(n *net, x value) []value {
			return []value{n.Relu(project(n, x, 8)), n.Tanh(project(n, x, 8))}
		}},
		"weights that vary": {products: 2, build: func(n *net, x value) []value {
			return []value{heads(n, project(n, x, 8)), heads(n, n.MatMul(x, n.input(k, 8), graph.MatMulOptions{}))}
		}},
		"another product between": {products: 3, build: func(n *net, x value) []value {
			return []value{heads(n, project(n, x, 8)), project(n, n.Relu(x), 8), heads(n, project(n, x, 8))}
		}},
	} {
		n := newNet()
		g, err := passes.NarrowWeights(t.Context(), n.yield(c.build(n, n.input(3, k))...), c.weights)
		require.NoError(t, err, name)
		merged, err := passes.MergeProducts(t.Context(), g)
		require.NoError(t, err, name)
		assert.Equal(t, c.products, kinds(merged)["MatMul"]+kinds(merged)["QuantizedMatMul"], name)
		requireSame(t, g, merged, evaluate(t, g), 1e-5)
	}
}
