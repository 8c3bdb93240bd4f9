package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/tuning"
)

func TestGradientEnginesGetEachOperand(t *testing.T) {
	dev, s := openMock(t, "cuda")
	conv := pointwise(executor.F32)
	conv.Bias = false
	// The graph makes the tensors in the order Y, X, W, and the engine writes each one's ID in it.
	for mode, want := range map[dnndriver.ConvGradMode][][]float32{
		dnndriver.ConvDataGrad:   {{1}, {3}, {2}},
		dnndriver.ConvFilterGrad: {{1}, {2}, {3}},
	} {
		candidates := dev.Driver().(dnndriver.ConvGradProvider).ConvGrad(dnndriver.ConvGrad{Mode: mode, Conv: conv})
		assert.Equal(t, want, runCandidate(t, s, candidates[0], [][]float32{{0}, {0}, {0}}), mode)
	}
}

func TestAnEpilogueCanFollowTheEngine(t *testing.T) {
	kerneltest.Require(t)
	dev, s := openMock(t, "cuda")
	x, w, y := must(executor.Upload(s, ramp(6), 1, 2, 3)), must(executor.Upload(s, ramp(6), 2, 1, 3)), must(executor.Upload(s, ramp(4), 1, 2, 2))
	conv := must(dnn.NewConv(t.Context(), dev, dnn.ConvConfig{
		X: x.Shape(), W: w.Shape(), Activation: dnn.Tanh, Tuning: tuning.Options{Candidate: "cudnn/eng3_k2=13+epilogue"},
	}))
	defer func() { assert.NoError(t, conv.Close()) }()
	args := dnn.ConvArgs{X: x, W: w, Y: y}
	require.NoError(t, conv.Forward(s, args))
	address := must(y.Buffer().Tensor(executor.I64.Shape(2)))
	assert.Equal(t, int64(y.Buffer().Pointer()), download[int64](t, s, address)[0], "the kernel runs last, from Y to Y")
	assertNoAllocations(t, func() { _ = conv.Forward(s, args) })
}
