package gonum

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gblas "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/internal/testing/testenv"
	_ "github.com/streamexec/streamexec/platform/all"
)

func openDevice(t testing.TB) *executor.Device {
	dev, err := executor.Open("")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, dev.Synchronize(context.Background()))
		assert.NoError(t, dev.Close())
	})
	return dev
}

// open installs a BLAS, which stays installed and harmless once it has closed.
func open(t testing.TB, threshold Threshold) *BLAS {
	b, err := Use(t.Context(), openDevice(t), Options{Threshold: &threshold})
	require.NoError(t, err)
	t.Cleanup(func() {
		if !b.closed.Load() {
			assert.NoError(t, b.Close())
		}
	})
	return b
}

func TestMatSolves(t *testing.T) {
	const n = 150
	b := open(t, Threshold{Float64: 32})
	a, want := mat.NewDense(n, n, random[float64](n*n)), mat.NewDense(n, 40, random[float64](n*40))
	var sides, got mat.Dense
	sides.Mul(a, want)
	require.Equal(t, Stats{Offloaded: 1}, b.Stats())
	require.NoError(t, got.Solve(a, &sides))
	assert.True(t, mat.EqualApprox(want, &got, 1e-9))
	assert.Greater(t, b.Stats().Offloaded, 3)
	require.NoError(t, b.Stats().Err)
}

// accumulate checks C += A * A.
func accumulate(t *testing.T, b *BLAS) {
	a, c := []float64{1, 2, 3, 4}, []float64{1, 1, 1, 1}
	b.Dgemm(gblas.NoTrans, gblas.NoTrans, 2, 2, 2, 1, a, 2, a, 2, 1, c, 2)
	assert.Equal(t, []float64{8, 11, 16, 23}, c)
}

func TestSmallCallsStay(t *testing.T) {
	b := open(t, Threshold{Float64: 3})
	accumulate(t, b)
	assert.Zero(t, b.Stats())
}

func TestGoroutines(t *testing.T) {
	b := open(t, Threshold{})
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { accumulate(t, b) })
	}
	wg.Wait()
	assert.Equal(t, Stats{Offloaded: 16}, b.Stats())
}

func TestFullDevice(t *testing.T) {
	b := open(t, Threshold{})
	dev := b.stream.Device()
	require.NoError(t, dev.SetMemoryLimit(1024))
	accumulate(t, b)
	assert.Equal(t, 1, b.Stats().Failed)
	require.ErrorIs(t, b.Stats().Err, executor.ErrOutOfMemory)

	require.NoError(t, dev.SetMemoryLimit(0))
	accumulate(t, b)
	assert.Equal(t, 1, b.Stats().Offloaded)
}

func TestClose(t *testing.T) {
	b := open(t, Threshold{})
	accumulate(t, b)
	require.NoError(t, b.Close())
	assert.Zero(t, b.stream.Device().MemoryStats().InUse)
	accumulate(t, b)
	assert.Equal(t, Stats{Offloaded: 1}, b.Stats())
	require.ErrorIs(t, b.Close(), executor.ErrClosed)
}

func TestBadOptions(t *testing.T) {
	_, err := Use(t.Context(), nil, Options{})
	require.ErrorIs(t, err, executor.ErrInvalid)
	_, err = Use(t.Context(), openDevice(t), Options{Threshold: &Threshold{Float32: -1}})
	require.ErrorIs(t, err, executor.ErrInvalid)
}

// BenchmarkMul times a 4096 × 4096 mat.Dense.Mul on all cores and on the device, copies included.
func BenchmarkMul(b *testing.B) {
	const n = 4096
	x, y := mat.NewDense(n, n, random[float64](n*n)), mat.NewDense(n, n, random[float64](n*n))
	device := open(b, Threshold{})
	run := func(impl gblas.Float64) func(*testing.B) {
		return func(b *testing.B) {
			blas64.Use(impl)
			var c mat.Dense
			c.Mul(x, y)
			for b.Loop() {
				c.Mul(x, y)
			}
			assert.InDelta(b, mat.Dot(x.RowView(n-1), y.ColView(1)), c.At(n-1, 1), 1e-9)
		}
	}
	b.Run("gonum", run(fallback{}))
	b.Run(device.stream.Device().Description().Platform, run(device))
	require.NoError(b, device.Stats().Err)
}
