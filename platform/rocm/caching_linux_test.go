package rocm

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/tuning"
)

func TestKernelsThatGoWithALibraryAreBuiltWithNoGPU(t *testing.T) {
	t.Parallel()
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		present, _ := devicetest.Open(t, "rocm:0")
		absent := must(offline.Open(cache.DeviceOf(present.Description()), func(cache.Key) []string {
			return []string{"miopen", "miopen+epilogue", "rocblas+epilogue", "rocfft"}
		}))
		defer func() { assert.NoError(t, absent.Close()) }()

		conv := biasedConv(dnn.NHWC, dnn.Relu, untuned)
		transposed := dnn.ConvConfig{X: executor.F32.Shape(1, 3, 3, 4), W: executor.F32.Shape(4, 2, 2, 4), Transposed: true, Bias: true}
		norm := dnn.BatchNormConfig{X: executor.F32.Shape(2, 3, 4, 4), Layout: dnn.NCHW}
		gemm := blas.GEMMConfig{A: executor.F32.Shape(3, 4), B: executor.F32.Shape(4, 5), Bias: true}
		inverse := fft.Config{X: executor.C64.Shape(2, 5), Real: true, Inverse: true}
		for _, c := range []struct {
			name, candidate string
			plan            func(*executor.Device, tuning.Options) (io.Closer, error)
		}{
			{"convolution", "miopen/igemm137+epilogue", planner(dnn.NewConv, &conv, &conv.Tuning)},
			{"transposed", "miopen/igemm155+epilogue", planner(dnn.NewConv, &transposed, &transposed.Tuning)},
			{"norm-forward", "miopen", planner(dnn.NewBatchNormTraining, &norm, &norm.Tuning)},
			{"norm-backward", "miopen", planner(dnn.NewBatchNormGrad, &norm, &norm.Tuning)},
			{"product", "rocblas/standard+epilogue", planner(blas.NewGEMM, &gemm, &gemm.Tuning)},
			{"fft", "rocfft", planner(fft.New, &inverse, &inverse.Tuning)},
		} {
			t.Run(c.name, func(t *testing.T) {
				kernels := must(tuning.OpenCache(tuning.CacheConfig{SaveKernels: tuning.File{Backend: "memory"}}))
				require.NoError(t, must(c.plan(absent, tuning.Options{Cache: kernels})).Close())
				built := kernels.Stats().KernelMisses
				require.Positive(t, built)

				require.NoError(t, must(c.plan(present, tuning.Options{Cache: kernels, Candidate: c.candidate})).Close())
				assert.Equal(t, tuning.CacheStats{KernelMisses: built, KernelHits: built}, kernels.Stats())
				require.NoError(t, kernels.Close())
			})
		}
	})
}

// planner returns a function that plans config, whose Tuning field is at opts.
func planner[C any, P io.Closer](plan func(context.Context, *executor.Device, C) (P, error), config *C, opts *tuning.Options,
) func(*executor.Device, tuning.Options) (io.Closer, error) {
	return func(dev *executor.Device, with tuning.Options) (io.Closer, error) {
		*opts = with
		return plan(context.Background(), dev, *config)
	}
}
