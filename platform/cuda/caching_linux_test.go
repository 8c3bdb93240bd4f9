package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/tuning"
)

func TestKernelsThatGoWithALibraryAreBuiltWithNoGPU(t *testing.T) {
	kerneltest.Require(t)
	f32 := executor.F32.Shape
	conv := func(dev *executor.Device, opts tuning.Options) {
		must(dnn.NewConv(t.Context(), dev, dnn.ConvConfig{X: f32(1, 3, 3, 4), W: f32(4, 1, 1, 4), Bias: true, Tuning: opts}))
	}
	gemm := func(dev *executor.Device, opts tuning.Options) {
		must(blas.NewGEMM(t.Context(), dev, blas.GEMMConfig{A: f32(3, 4), B: f32(4, 5), Bias: true, Activation: blas.Gelu, Tuning: opts}))
	}
	inverse := func(dev *executor.Device, opts tuning.Options) {
		must(fft.New(t.Context(), dev, fft.Config{X: executor.C64.Shape(2, 5), Inverse: true, Tuning: opts}))
	}
	for _, c := range []struct {
		chosen  string
		plan    func(*executor.Device, tuning.Options)
		kernels int
	}{
		{"cudnn+epilogue", conv, 1}, {"cublaslt+epilogue", conv, 1}, {"cudnn", conv, 0},
		{"cublaslt+activation", gemm, 1}, {"cublas+epilogue", gemm, 1}, {"cublaslt", gemm, 0}, {"cufft", inverse, 1},
	} {
		dev := must(offline.Open(cache.Device{Architecture: "sm_90"}, func(cache.Key) []string { return []string{c.chosen} }))
		kernels := must(tuning.OpenCache(tuning.CacheConfig{SaveKernels: tuning.File{Backend: "memory"}}))
		c.plan(dev, tuning.Options{Cache: kernels})
		assert.Equal(t, c.kernels, kernels.Stats().KernelMisses, c.chosen)
		require.NoError(t, dev.Close())
		require.NoError(t, kernels.Close())
	}
}
