package cuda

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/tuning"
)

func TestFourierPlanningWaitsForCapturesOnItsGPU(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	twin, _ := openMock(t, "cuda")
	apart, _ := openMock(t, "cuda:1")
	plan := func(dev *executor.Device) error {
		_, err := fft.New(t.Context(), dev, fft.Config{X: executor.C64.Shape(131), Tuning: tuning.Options{Candidate: "cufft"}})
		return err
	}
	must(dev.Capture(func(*executor.Stream) error { return plan(apart) }))
	devicetest.AssertWaitsForCapture(t, dev, func() error { return plan(twin) })
}

func TestClosingLibraryHandlesWaitsForCaptures(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	twin := must(executor.Open("cuda"))
	must(blas.NewSYRK(t.Context(), twin, blas.SYRKConfig{A: executor.F32.Shape(2, 3), Tuning: classic}))
	devicetest.AssertWaitsForCapture(t, dev, twin.Close)
}

func TestRoutinesAndTuningOutliveACallThatWaitsForTheDevice(t *testing.T) {
	dev, s := openMock(t, "cuda")
	operands := []*executor.Buffer{must(dev.Alloc(4))}
	routine := must(dev.NewRoutine(func(s *executor.Stream, b []*executor.Buffer) error { return s.Memset(b[0], 1) }))
	product := blas.GEMMConfig{A: executor.F32.Shape(3, 5), B: executor.F32.Shape(5, 7), Tuning: tuning.Options{Autotune: tuning.On}}
	require.NoError(t, captures.Of(dev.Driver()).Between(t.Context(), func() error {
		for range 3 {
			assert.False(t, must(s.Call(routine, operands)), "replayed")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := blas.NewGEMM(ctx, dev, product)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		return nil
	}))
	assert.True(t, must(s.Call(routine, operands)), "replayed")
}
