package sample_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

func TestEncodeThenDecode(t *testing.T) {
	constant := func() float64 { return -1.5 }
	for dtype, want := range map[executor.DType][]float64{
		executor.F16: {-1.5}, executor.BF16: {-1.5}, executor.F32: {-1.5}, executor.F64: {-1.5},
		executor.C64: {-1.5, -1.5}, executor.C128: {-1.5, -1.5}, executor.I32: {0}, executor.Bool: {0},
	} {
		assert.Equal(t, want, sample.Decode(dtype, sample.Encode(dtype, 1, constant)), dtype)
	}
	assert.Equal(t, []float64{-2}, sample.Decode(executor.I16, []byte{0xfe, 0xff}))
	assert.Equal(t, []float64{65534}, sample.Decode(executor.U16, []byte{0xfe, 0xff}))
}

func TestSourcesFollowTheirSeeds(t *testing.T) {
	assert.Equal(t, sample.Encode(executor.F64, 4, sample.Normal(1, 0, 1)), sample.Encode(executor.F64, 4, sample.Normal(1, 0, 1)))
	assert.NotEqual(t, sample.Normal(1, 0, 1)(), sample.Normal(2, 0, 1)())
	assert.InDelta(t, 100, sample.Normal(1, 100, 0.1)(), 1)
}

func TestFillReachesEveryElement(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	for _, n := range []int{0, 5, 400_000} {
		b, data := devicetest.Must(dev.Alloc(2*n)), make([]byte, 2*n)
		require.NoError(t, errors.Join(s.Memset(b, 0), sample.Fill(s, b, executor.F16, sample.Uniform(1, 2, 3)), s.Read(t.Context(), data, b)))
		assert.Equal(t, -1, slices.IndexFunc(sample.Decode(executor.F16, data), func(v float64) bool { return v < 2 || v > 3 }))
	}
}
