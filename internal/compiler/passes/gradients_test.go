package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

func TestATrainingStepTransposesOnlyItsInputAndFilters(t *testing.T) {
	n := newNet()
	sources := []value{n.input(4, 4, 1, 1), n.input(4, 4, 2, 2), n.input(4), n.input(4), n.input(8, 4)}
	scale, offset := sources[2], sources[3]
	x := n.Conv(n.input(2, 4, 5, 5), sources[0], graph.ConvOptions{Layout: graph.NCHW, Bias: offset})
	x, _, _ = n.BatchNormTraining(x, scale, offset, graph.BatchNormOptions{Layout: graph.NCHW})
	x = n.MaxPool(n.Tanh(x), graph.PoolOptions{Layout: graph.NCHW, Window: []int{2}})
	x = n.GroupNorm(n.Conv(x, sources[1], nchw), 2, graph.GroupNormOptions{Layout: graph.NCHW, Scale: scale})
	x = n.Concat(1, n.Softmax(x, 1), n.LRN(x, graph.LRNOptions{Layout: graph.NCHW, Size: 3, Alpha: .5, Beta: .75, Bias: 2}))
	x = n.MatMul(n.Reshape(n.GlobalAveragePool(x, graph.NCHW), 2, 8), sources[4], graph.MatMulOptions{})
	x = n.Reshape(n.LayerNorm(x, graph.LayerNormOptions{Scale: scale}), 1, 1, 2, 4)
	x = n.Attention(x, x, x, graph.AttentionOptions{})
	g := n.yield(n.Gradients(n.ReduceMean(n.Mul(x, x), graph.ReduceOptions{}), sources...)...)

	turned, want := run(t, g, passes.Options{Layout: passes.ChannelsLastIfFaster}), evaluate(t, g)
	assert.Equal(t, 3, kinds(turned)["Transpose"], "the input, and the larger filter and its gradient:\n%v", turned)
	requireSame(t, g, turned, want, 1e-4)

	narrow := run(t, g, passes.Options{Layout: passes.ChannelsLastIfFaster, Precision: executor.F16})
	requireSame(t, g, narrow, want, 2e-2)
	for _, node := range eachRun(narrow) {
		switch node.Kind() {
		case "ConvDataGrad", "ConvFilterGrad", "PoolGrad", "BatchNormGrad", "GroupNormGrad", "LayerNormGrad", "AttentionGrad":
			assert.Equal(t, executor.F16, node.Shapes[0].DType, node)
		}
	}
}
