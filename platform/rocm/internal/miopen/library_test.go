package miopen

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// row returns a window along the width.
func row(in, size, stride, before, after, out int) dnndriver.Window {
	return dnndriver.Window{
		In: dnndriver.Extent{1, 1, in}, Out: dnndriver.Extent{1, 1, out}, Size: dnndriver.Extent{1, 1, size},
		Stride: dnndriver.Extent{1, 1, stride}, Dilation: dnndriver.Extent{1, 1, 1},
		PadBefore: dnndriver.Extent{0, 0, before}, PadAfter: dnndriver.Extent{0, 0, after},
	}
}

func TestUnevenPaddingIsTakenIfNoWindowSeesIt(t *testing.T) {
	require.NoError(t, checkPadding(row(8, 3, 2, 1, 0, 4)))
	require.ErrorIs(t, checkPadding(row(8, 3, 2, 0, 1, 4)), errors.ErrUnsupported)
	require.ErrorIs(t, checkPadding(row(2, 3, 1, 0, 1, 1)), errors.ErrUnsupported, "the filter is larger than MIOpen's input")
}

// None of these may touch the library, so the test needs none.
func TestDeclinesSayWhy(t *testing.T) {
	l := New(nil, 0, "gfx942", nil)
	channels := dnndriver.Channels{Outer: 2, Count: 3, Inner: 4}
	conv := func(batch int, w dnndriver.Window) dnndriver.Conv {
		return dnndriver.Conv{DType: executor.F16, Batch: batch, InChannels: 1, OutChannels: 1, Groups: 1, Window: w}
	}
	pool := func(mode dnndriver.PoolMode, w dnndriver.Window) dnndriver.Pool {
		return dnndriver.Pool{Mode: mode, DType: executor.F32, Layout: dnndriver.NCHW, Batch: 1, Channels: 1, Window: w}
	}
	for reason, candidates := range map[string][]driver.Candidate{
		"2^31-1 elements":       l.Conv(conv(1<<28, row(8, 1, 1, 0, 0, 8))),
		"tensors of 1 to":       l.Conv(conv(1, row(0, 2, 1, 1, 1, 1))),
		"both ends":             l.ConvGrad(dnndriver.ConvGrad{Conv: conv(1, row(8, 3, 2, 0, 1, 4))}),
		"bf16":                  l.BatchNorm(dnndriver.BatchNorm{DType: executor.BF16, Channels: channels}),
		"variance cancels":      l.BatchNorm(dnndriver.BatchNorm{Mode: dnndriver.BatchNormForward, DType: executor.F16, Channels: channels}),
		"adds no residual":      l.BatchNorm(dnndriver.BatchNorm{DType: executor.F32, Channels: channels, Residual: true}),
		"ignores NaN":           l.Pool(pool(dnndriver.MaxPool, row(8, 2, 2, 0, 0, 4))),
		"wholly in the padding": l.Pool(pool(dnndriver.AveragePool, row(4, 2, 2, 2, 2, 4))),
		"shared memory":         l.PoolGrad(dnndriver.PoolGrad{Pool: pool(dnndriver.AveragePool, row(56, 56, 1, 0, 0, 1))}),
		"log softmax":           l.Softmax(dnndriver.Softmax{DType: executor.F32, Channels: channels, Log: true}),
		"softmax in f16":        l.SoftmaxGrad(dnndriver.SoftmaxGrad{DType: executor.F16, Channels: channels}),
		"clipped Relu":          l.Activate(dnndriver.Activate{DType: executor.F32, Count: 1, Activation: dnndriver.Relu6}),
		"is flat":               l.Activate(dnndriver.Activate{Backward: true, DType: executor.F32, Count: 1, Activation: dnndriver.Relu}),
	} {
		require.Len(t, candidates, 1, reason)
		_, err := candidates[0].Build(t.Context(), nil)
		require.ErrorIs(t, err, errors.ErrUnsupported, reason)
		assert.ErrorContains(t, err, reason)
	}
}
