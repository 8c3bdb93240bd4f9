package ops_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
	_ "github.com/streamexec/streamexec/platform/host"
	"github.com/streamexec/streamexec/tuning"
)

// runInPlace runs a program whose one output is the tensor of its first input, and returns that tensor.
func runInPlace(t *testing.T, p *expr.Program, inputs [][]float32, names ...string) ([]float32, error) {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	defer func() { assert.NoError(t, dev.Close()) }()
	s, err := dev.NewStream()
	require.NoError(t, err)
	tensors := make([]*executor.Tensor, len(inputs))
	for i, data := range inputs {
		tensors[i], err = executor.Upload(s, data, p.Inputs[i].Shape.Dims...)
		require.NoError(t, err)
	}
	plan, err := ops.NewMap(t.Context(), dev, "test", p, tuning.Options{}, names...)
	if err != nil {
		return nil, err
	}
	if err := plan.Run(s, append(tensors, tensors[0])); err != nil {
		return nil, err
	}
	return executor.Download[float32](t.Context(), s, tensors[0])
}

func addBias(rows int) *expr.Program {
	p := expr.New(rows, 2)
	p.Store(p.Apply(expr.Add, p.Load(p.Broadcast(executor.F32.Shape(rows, 2))), p.Load(p.Broadcast(executor.F32.Shape(2)))))
	return p
}

func TestMapRunsInPlace(t *testing.T) {
	got, err := runInPlace(t, addBias(2), [][]float32{{1, 2, 3, 4}, {10, 20}})
	require.NoError(t, err)
	assert.Equal(t, []float32{11, 22, 13, 24}, got)

	got, err = runInPlace(t, addBias(0), [][]float32{{}, {10, 20}})
	require.NoError(t, err)
	assert.Empty(t, got)
}

func TestMapRejectsMisuse(t *testing.T) {
	inputs, p := [][]float32{{1, 2, 3, 4}, {10, 20}}, addBias(2)
	_, err := runInPlace(t, p, inputs, "X", "X", "Y")
	require.ErrorContains(t, err, "3 different operand names")

	p.Inputs[0].Strides = []int{1, 2}
	_, err = runInPlace(t, p, inputs)
	require.ErrorContains(t, err, "test: output 0 overlaps input 0")

	ops.Activate(p, 99, 0)
	_, err = runInPlace(t, p, inputs)
	require.ErrorIs(t, err, executor.ErrInvalid)
}

func TestActivationsAndTheirGradients(t *testing.T) {
	sigmoid, tanh := 1/(1+math.Exp(-7)), math.Tanh(7)
	for a, want := range map[dnndriver.Activation]float64{
		dnndriver.Identity: 7 + 7, dnndriver.Relu: 7 + 7, dnndriver.Relu6: 6 + 0,
		dnndriver.Sigmoid: sigmoid + 7*sigmoid*(1-sigmoid), dnndriver.Tanh: tanh + 7*(1-tanh*tanh),
	} {
		p := expr.New(1)
		x := p.Load(p.Broadcast(executor.F32.Shape(1)))
		y := ops.Activate(p, a, x)
		p.Store(p.Apply(expr.Add, y, ops.ActivateGrad(p, a, x, y)))
		got, err := runInPlace(t, p, [][]float32{{7}})
		require.NoError(t, err)
		assert.InDelta(t, want, got[0], 2e-6, a)
	}
}
