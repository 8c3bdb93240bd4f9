package passes_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func (n *net) dense(x value) value { return n.MatMul(x, n.weights(4, 4), graph.MatMulOptions{}) }

func (n *net) number(x float64) value { return n.Fill(f32(), x) }

func TestWhatRunsInHalf(t *testing.T) {
	rows := graph.ReduceOptions{Axes: []int{-1}, KeepDims: true}
	for name, c := range map[string]struct {
		build func(n *net, x value) value
		half  string
	}{
		"no product": {func(n *net, x value) value { return n.Relu(n.Add(x, x)) }, ""},
		"transformer": {func(n *net, x value) value {
			return n.dense(n.LayerNorm(n.Add(x, n.dense(n.Softmax(n.Mul(n.dense(x), n.number(.5)), -1))), graph.LayerNormOptions{Scale: n.input(4)}))
		}, "MatMul Mul Softmax MatMul Add LayerNorm MatMul"},
		"probabilities": {func(n *net, x value) value { return n.Softmax(n.Relu(n.dense(x)), -1) }, "MatMul Relu"},
		"loss": {func(n *net, x value) value {
			d := n.Sub(n.dense(x), n.input(4, 4))
			return n.ReduceMean(n.Mul(d, d), rows)
		}, "MatMul"},
		"optimiser": {func(n *net, x value) value { return n.Sub(x, n.Mul(n.dense(x), n.number(1e-9))) }, "MatMul"},
		"spelled-out norm of large values": {func(n *net, x value) value {
			y := n.dense(n.Mul(x, n.number(1000)))
			return n.dense(n.Mul(y, n.Rsqrt(n.ReduceMean(n.Mul(y, y), rows))))
		}, "MatMul MatMul"},
		"wholly masked rows": {func(n *net, x value) value {
			mask := n.Mul(n.Sign(n.Relu(n.input(4, 1))), n.number(-math.MaxFloat32))
			return n.dense(n.Softmax(n.Add(n.dense(x), mask), -1))
		}, "MatMul Add Softmax MatMul"},
	} {
		for _, half := range []executor.DType{executor.F16, executor.BF16} {
			n := newNet()
			g := n.yield(c.build(n, n.input(4, 4)))
			narrow := run(t, g, passes.Options{Precision: half})
			var got []string
			for _, node := range eachRun(narrow) {
				if node.Shapes[0].DType == half && node.Kind() != "Cast" {
					got = append(got, node.Kind())
				}
			}
			assert.Equal(t, c.half, strings.Join(got, " "), name)
			requireSame(t, g, narrow, evaluate(t, g), map[executor.DType]float64{executor.F16: 4e-3, executor.BF16: 3e-2}[half])
		}
	}
}
