package gpu

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

// sizedProblems are for a batch of square images.
func sizedProblems(batch, side int) map[string]problem {
	pixels, window := side*side, square(side, 3, 2, 1)
	forward := dnndriver.Norm{DType: f16, Parameters: f16, Epsilon: 1e-5, Scale: true, Offset: true, Statistics: true}
	backward := forward
	backward.Backward = true
	loss := dnndriver.CrossEntropy{DType: f16, Labels: executor.I64, Channels: channels(batch*pixels, 1000, 1)}
	pixelLoss := dnndriver.CrossEntropy{DType: f32, Labels: executor.I32, Channels: channels(batch, 21, pixels), Backward: true}
	few := blasdriver.QuantizedGEMM{DType: bf16, Result: bf16, Batch: 1, M: batch, N: 512, K: 512, Codes: executor.U8, Bits: 4, Group: 128, Scale: bf16}
	patches := blasdriver.QuantizedGEMM{
		DType: executor.I8, Result: executor.I32, Batch: 1, M: 40 + batch*window.Out.Count(), N: 64, K: 27, Codes: executor.I8, Bits: 8, Group: 27,
	}
	return map[string]problem{
		"pool":               pooling(dnndriver.MaxPool, f16, nhwc, batch, 64, window),
		"pool/indexed":       dnndriver.IndexedPool{Pool: pooling(dnndriver.MaxPool, f32, nchw, batch, 64, window)},
		"pool/backward":      dnndriver.PoolGrad{Pool: pooling(dnndriver.MaxPool, f16, nhwc, batch, 64, window)},
		"pool/global":        dnndriver.PoolGrad{Pool: pooling(dnndriver.AveragePool, f32, nchw, batch, 64, square(side, side, 1, 0))},
		"norm/forward":       norm(dnndriver.BatchNormForward, f16, channels(batch*pixels, 64, 1), dnndriver.Relu),
		"norm/backward":      norm(dnndriver.BatchNormBackward, f16, channels(batch, 64, pixels), dnndriver.Relu),
		"layernorm/backward": by(LayerNorm, dnndriver.LayerNorm{Norm: backward, Rows: batch * pixels, Count: 768}),
		"groupnorm":          by(GroupNorm, dnndriver.GroupNorm{Norm: forward, Batch: batch, Positions: pixels, Channels: 320, Groups: 32}),
		"groupnorm/backward": by(GroupNorm, dnndriver.GroupNorm{Norm: backward, Layout: nchw, Batch: batch, Positions: pixels, Channels: 64, Groups: 8}),
		"loss":               by(CrossEntropy, loss),
		"loss/backward":      by(CrossEntropy, pixelLoss),
		"lrn":                dnndriver.LRN{DType: f32, Channels: channels(batch, 64, pixels), Size: 5, Alpha: 1, Beta: 1, Bias: 1},
		"quantized/few":      by(QuantizedGEMM, few),
		"quantized/decode":   pass(DecodeB(few)),
		"quantized/conv":     by(QuantizedConv, dnndriver.QuantizedConv{Product: patches, Batch: batch, InChannels: 3, Window: window}),
	}
}

// sourceInHaste returns that of the first candidate that need not be compiled for its sizes.
func sourceInHaste(t *testing.T, p problem) (source driver.Source) {
	t.Helper()
	load := func(ctx context.Context, src driver.Source) (driver.Module, error) {
		source = src
		return &built{}, haste.MayCompile(ctx)
	}
	require.True(t, slices.ContainsFunc(offers(device, p), func(c driver.Candidate) bool {
		_, err := c.Build(haste.With(t.Context(), true), load)
		return err == nil
	}), "every candidate must be compiled")
	return source
}

func TestOneSourceServesEverySizeInHaste(t *testing.T) {
	for name, p := range sizedProblems(1, 2) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := sourceInHaste(t, p)
			for _, size := range [][2]int{{3, 17}, {32, 56}, {2, 301}} {
				assert.Equal(t, source.Code, sourceInHaste(t, sizedProblems(size[0], size[1])[name]).Code, "at %v", size)
			}
			kerneltest.Require(t)
			assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", source))
		})
	}
}
