package rocm

import (
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/tuning"
)

// These tests hold what AMD's libraries would answer with a wrong result or by ending the process.

func newTrial(t *testing.T, dev *executor.Device) *trial {
	return &trial{t: t, ctx: t.Context(), dev: dev, s: get(dev.NewStream())}
}

// withStandIns runs body on a device that has the portable kernels too.
func withStandIns(t *testing.T, body func(*testing.T, *trial), variables ...string) {
	t.Helper()
	t.Parallel()
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev := must(executor.Open("rocm:1"))
		body(t, newTrial(t, dev))
		require.NoError(t, errors.Join(dev.Synchronize(t.Context()), dev.Close()))
	}, variables...)
}

// expectReplay records work, and expects its replay to fill out with one value.
func (tr *trial) expectReplay(out *executor.Tensor, want float32, work func(*executor.Stream) error) {
	cb := get(tr.dev.Capture(work))
	try(tr.s.Memset(out.Buffer(), 0))
	try(tr.s.Replay(cb))
	assert.InDeltaSlice(tr.t, slices.Repeat([]float32{want}, out.Shape().Len()), get(executor.Download[float32](tr.ctx, tr.s, out)), 1e-3)
	try(cb.Close())
}

// replayRows replays what MIOpen would give a thread for each element of a row, and returns the chosen candidates.
func (tr *trial) replayRows(row int, activations string) []string {
	x, y, ones := tr.filled(2, 1, 1, 1, row), tr.filled(0, 1, 1, 1, row), tr.filled(1, 1)
	c := dnn.ActivateConfig{X: x.Shape(), Activation: dnn.Tanh, Tuning: tuning.Options{Candidate: activations}}
	forward, backward := get(dnn.NewActivate(tr.ctx, tr.dev, c)), get(dnn.NewActivateGrad(tr.ctx, tr.dev, c))
	norm := get(dnn.NewBatchNorm(tr.ctx, tr.dev, dnn.BatchNormConfig{X: x.Shape(), Layout: dnn.NCHW, Activation: dnn.Relu, Tuning: untuned}))
	tr.expectReplay(y, float32(math.Tanh(2)), func(s *executor.Stream) error { return forward.Forward(s, dnn.ActivateArgs{X: x, Y: y}) })
	tr.expectReplay(y, -6, func(s *executor.Stream) error { return backward.Backward(s, dnn.ActivateGradArgs{DY: x, Y: x, DX: y}) })
	tr.expectReplay(y, 2, func(s *executor.Stream) error {
		return norm.Forward(s, dnn.BatchNormArgs{X: x, Scale: ones, Offset: ones, Mean: ones, Variance: ones, Y: y})
	})
	return []string{forward.Report().Chosen, backward.Report().Chosen, norm.Report().Chosen}
}

func TestReplaysReachEveryElement(t *testing.T) {
	withStandIns(t, func(t *testing.T, tr *trial) {
		assert.Equal(t, []string{"miopen", "miopen", "miopen/fused"}, tr.replayRows(1024, "miopen"))
		tr.replayRows(784, "")
		_, err := dnn.NewActivate(tr.ctx, tr.dev, dnn.ActivateConfig{
			X: executor.F32.Shape(784), Activation: dnn.Tanh, Tuning: tuning.Options{Candidate: "miopen"},
		})
		require.ErrorContains(t, err, "a replay may leave out")

		x, w, dy := tr.filled(1, 1, 1, 2, 2), tr.filled(1, 1, 1, 2, 2), tr.filled(3, 1, 1, 1, 1)
		c := dnn.ConvConfig{X: x.Shape(), W: w.Shape(), Layout: dnn.NCHW, Tuning: untuned}
		data := get(dnn.NewConvDataGrad(tr.ctx, tr.dev, c))
		tr.expectReplay(x, 3, func(s *executor.Stream) error { return data.Backward(s, dnn.ConvDataGradArgs{DY: dy, W: w, DX: x}) })
		c.Tuning.WorkspaceLimit = tuning.NoWorkspace
		filter := get(dnn.NewConvFilterGrad(tr.ctx, tr.dev, c))
		tr.expectReplay(w, 9, func(s *executor.Stream) error { return filter.Backward(s, dnn.ConvFilterGradArgs{DY: dy, X: x, DW: w}) })
	}, withGEMM)
}

func TestHandlesAreNeverMadeDuringACapture(t *testing.T) {
	withStandIns(t, func(t *testing.T, tr *trial) {
		x, ys := tr.filled(2, 2, 2), []*executor.Tensor{tr.filled(0, 2, 2), tr.filled(0, 2, 2), tr.filled(0, 2, 2), tr.filled(0, 2, 2)}
		var softmax *dnn.Softmax
		var gemm *blas.GEMM
		devicetest.AssertWaitsForCapture(t, tr.dev, func() (err error) {
			softmax, err = dnn.NewSoftmax(tr.ctx, tr.dev, dnn.SoftmaxConfig{X: x.Shape(), Tuning: tuning.Options{Candidate: "miopen"}})
			return err
		})
		devicetest.AssertWaitsForCapture(t, tr.dev, func() (err error) {
			gemm, err = blas.NewGEMM(tr.ctx, tr.dev, blas.GEMMConfig{A: x.Shape(), B: x.Shape(), Tuning: tuning.Options{Candidate: "rocblas/standard"}})
			return err
		})
		piece := func(product, y *executor.Tensor) func(*executor.Stream) error {
			return func(s *executor.Stream) error {
				return errors.Join(gemm.Run(s, blas.GEMMArgs{A: x, B: x, C: product}), softmax.Forward(s, dnn.SoftmaxArgs{X: product, Y: y}))
			}
		}
		// Each branch is a stream, and so is the one that runs meanwhile.
		tr.expectReplay(ys[3], 0.5, func(s *executor.Stream) error {
			return errors.Join(piece(ys[0], ys[1])(tr.s), s.Fork(piece(ys[0], ys[1]), piece(ys[2], ys[3])))
		})
		assert.Equal(t, "1", os.Getenv("ROCBLAS_USE_HIPBLASLT"), "the user's setting is put back")
	}, "ROCBLAS_USE_HIPBLASLT=1")
}

func TestOurKernelsServeACardThatRocBLASLacks(t *testing.T) {
	withStandIns(t, func(t *testing.T, tr *trial) {
		tr.blas()
		chosen, _ := report(t, tr.dev, biasedConv(dnn.NCHW, dnn.Identity, untuned))
		assert.Equal(t, "miopen/direct11+epilogue", chosen, "MIOpen's GEMM would call rocBLAS")

		findings := examineKernels(must(platform{}.Devices()))
		require.Len(t, findings, 2)
		assert.False(t, findings[0].OK)
		assert.Contains(t, findings[0].Detail, "no kernels for gfx942")
	}, withGEMM, "ROCBLAS_TENSILE_LIBPATH="+t.TempDir())
}

func TestConvolutionsThatMIOpenDoesBadlyAreOurs(t *testing.T) {
	withStandIns(t, func(t *testing.T, tr *trial) {
		cube := executor.F32.Shape(1, 2, 2, 2, 2)
		chosen, _ := report(t, tr.dev, dnn.ConvConfig{X: cube, W: cube, Layout: dnn.NCHW, Tuning: untuned})
		assert.True(t, strings.HasPrefix(chosen, "portable/"), "MIOpen has only its naive solver, but %s was chosen", chosen)

		half := executor.F16.Shape(1, 2, 2, 2)
		chosen, offered := report(t, tr.dev, dnn.ConvConfig{X: half, W: half, Tuning: untuned})
		assert.Equal(t, "miopen/igemm137", chosen)
		assert.NotContains(t, offered, "miopen/igemm107", "it splits its sums")

		single := executor.F32.Shape(1, 2, 2, 2)
		for _, c := range []dnn.ConvConfig{
			{X: single, W: single, Tuning: tuning.Options{Deterministic: tuning.On}},
			{X: half, W: half, Tuning: untuned},
		} {
			assert.False(t, fromVendor(get(dnn.NewConvFilterGrad(tr.ctx, tr.dev, c)).Report().Chosen), c.X)
		}
	}, "ROCBLAS_STREAM_ORDER_ALLOC=")
}
