package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/tuning"
)

// deepModel starts with a small product in F32, as the rotary angles of a language model are.
func deepModel(t executor.DType, layers int) Workload {
	n := newNetwork(t)
	angles := n.MatMul(n.Input("position", executor.F32.Shape(8, 1)), n.Fill(executor.F32.Shape(1, 32), 0.5), graph.MatMulOptions{})
	x := n.Mul(n.Input("x", t.Shape(8, 32)), n.Cast(n.Cos(angles), t))
	for range layers {
		y := n.RMSNorm(x, graph.LayerNormOptions{})
		x = n.Add(x, n.linear(n.Mul(n.Silu(n.linear(y, 32)), n.linear(y, 32)), 32))
	}
	n.Output("y", x)
	return Model("deep", n.Graph)
}

func TestModelsAreJudgedAgainstFloat32(t *testing.T) {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	r, err := NewRunner(dev, tuning.Options{})
	require.NoError(t, err)
	narrowed, err := deepModel(executor.F32, 24).In(executor.F16)
	require.NoError(t, err)
	for _, w := range []Workload{deepModel(executor.F16, 24), narrowed} {
		require.Equal(t, executor.F16, w.DType)
		var held closers
		var sides []runnable
		for _, enable := range []fusion.Switch{fusion.Off, fusion.On} {
			side, err := w.compile(t.Context(), &held, r.stream, r.tuning, enable)
			require.NoError(t, err)
			sides = append(sides, side)
		}
		o, err := r.newOperands(t.Context(), &held, w, sides[0])
		require.NoError(t, err)
		gap, err := r.compare(t.Context(), w, sides, o)
		require.NoError(t, err)
		assert.Greater(t, gap, 1e-3)

		right, err := r.download(t.Context(), o.outputs)
		require.NoError(t, err)
		dtype := o.outputs[0].Shape().DType
		scaled := func(factor float64) [][]byte {
			values := sample.Decode(dtype, right[0])
			next := func() (x float64) {
				x, values = values[0], values[1:]
				return factor * x
			}
			return [][]byte{sample.Encode(dtype, len(values), next)}
		}
		assert.ErrorContains(t, r.judgeAgainstFloat32(t.Context(), w, o.inputs, right, scaled(1.05)), `fused output "y" differs from a float32 run`)
		assert.ErrorContains(t, r.judgeAgainstFloat32(t.Context(), w, o.inputs, scaled(1.05), right), `unfused output "y"`)
		assert.ErrorContains(t, r.judgeAgainstFloat32(t.Context(), w, o.inputs, scaled(1.2), scaled(1.2)), "float32 run")
		held.close(&err)
		require.NoError(t, err)
	}
	require.NoError(t, dev.Synchronize(t.Context()))
	require.NoError(t, dev.Close())
}

func TestAModelsMaskHidesNothing(t *testing.T) {
	g := graph.New()
	g.Output("y", g.Concat(0, g.Input("ids", executor.I64.Shape(2)), g.Input("attention_mask", executor.I64.Shape(2))))
	dev, err := executor.Open("host")
	require.NoError(t, err)
	r, err := NewRunner(dev, tuning.Options{})
	require.NoError(t, err)
	var y []byte
	r.Save = func(arrays map[string]npy.Array) error {
		y = arrays["output/y"].Data
		return nil
	}
	_, err = r.Run(t.Context(), Model("masked", g), func(string) {})
	require.NoError(t, err)
	assert.Equal(t, hostmem.Bytes([]int64{0, 0, 1, 1}), y)
	require.NoError(t, dev.Close())
}

func TestLabelsShowOutputChannels(t *testing.T) {
	for _, flags := range []string{"", "-m trans", "-m trans -g 2", "-m trans -I NHWC"} {
		workloads, err := MIOpenDriver("conv -c 6 -k 4 " + flags)
		require.NoError(t, err)
		assert.Contains(t, workloads[0].Shape, "->4 ", flags)
	}
}

func TestAnEmptyResultHasNoFloor(t *testing.T) {
	g := graph.New()
	g.Output("y", g.MatMul(g.Input("a", executor.F32.Shape(0, 64)), g.Input("b", executor.F32.Shape(64, 64)), graph.MatMulOptions{}))
	noImages := convolution(dnn.ConvConfig{X: executor.F32.Shape(0, 8, 8, 4), W: executor.F32.Shape(4, 3, 3, 4)}, forward)
	require.NoError(t, noImages.err)
	for _, w := range []Workload{noImages, Model("empty", g)} {
		bytes, operations := w.demands()
		assert.Zero(t, bytes, w)
		assert.Zero(t, operations, w)
	}
}
