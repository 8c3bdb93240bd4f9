package cuda

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

func TestGoroutinesKeepToTheirDevices(t *testing.T) {
	first, _ := openMock(t, "cuda:0")
	second, _ := openMock(t, "cuda:1")
	devices := []*executor.Device{first, second}
	kernels := []*executor.Function{loadStore(first), loadStore(second)}
	var workers sync.WaitGroup
	for i := range 64 {
		workers.Go(func() {
			s := must(devices[i%2].NewStream())
			for round := range 20 {
				out := must(executor.Upload(s, make([]int64, 4), 4))
				runtime.Gosched()
				assert.NoError(t, s.Launch(kernels[i%2], one, out, i*round))
				assert.Equal(t, int64(i*round), download[int64](t, s, out)[0])
			}
		})
	}
	workers.Wait()
}

func TestFillsAndCopies(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	s := must(dev.Driver().NewStream(driver.HighPriority))
	defer func() { assert.NoError(t, s.Close()) }()
	assert.Equal(t, -5, askMock(t, cu.API, "mockPriority"))
	p := must(dev.Driver().Alloc(driver.PinnedMemory, 16))
	defer func() { assert.NoError(t, dev.Driver().Free(driver.PinnedMemory, p, 16)) }()

	got := make([]byte, 12)
	require.NoError(t, errors.Join(s.Fill(p, 0x04030201, 4, 2), s.Fill(p+4, 0x0605, 2, 1), s.Fill(p, 9, 1, 1), s.Copy(p+8, p, 4), s.Read(got, p)))
	assert.Equal(t, []byte{9, 2, 3, 4, 5, 6, 3, 4, 9, 2, 3, 4}, got)

	waits := func(src []byte) int {
		return during("", 0, func() { assert.NoError(t, s.Write(p+8, src)) })["cuStreamSynchronize"]
	}
	assert.Equal(t, 0, waits(got[:4]))
	assert.Equal(t, 1, waits(hostmem.Slice[byte](p, 4)), "the GPU reads pinned memory later")
}

func TestCallbackRunsOnTheDriversThread(t *testing.T) {
	_, s := openMock(t, "cuda")
	ran := 0
	for range 2500 { // More than the C callbacks that a process can make.
		require.NoError(t, s.Callback(func() error { ran++; return nil }))
	}
	require.NoError(t, s.Synchronize(context.Background()))
	assert.Equal(t, 2500, ran)
}

func TestTimerFallsBackToTheOlderSymbol(t *testing.T) {
	dev, s := openMock(t, "cuda")
	timer := must(dev.NewTimer())
	require.NoError(t, errors.Join(timer.Start(s), timer.Stop(s)))
	assert.Equal(t, 1500*time.Microsecond, must(timer.Elapsed(t.Context())))
}

func TestFailuresHaveKinds(t *testing.T) {
	dev, s := openMock(t, "cuda")
	_, err := dev.Driver().Alloc(driver.DeviceMemory, 2<<30)
	assert.ErrorIs(t, err, executor.ErrOutOfMemory)
	assert.EqualError(t, err, "cuMemAlloc_v2: CUDA_ERROR_MOCK: it went wrong (2)")

	require.NoError(t, s.Memset(must(s.Alloc(4)), 0))
	during("cuStreamQuery", int(cu.NotReady), func() {
		assert.False(t, must(s.Done()))
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, s.Synchronize(ctx), context.DeadlineExceeded)
	})
	during("cuStreamSynchronize", int(cu.IllegalAddress), func() {
		assert.ErrorIs(t, s.Synchronize(context.Background()), executor.ErrDeviceLost)
	})
}

func TestWrapStream(t *testing.T) {
	dev, s := openMock(t, "cuda:0")
	other, _ := openMock(t, "cuda:1")
	calls := during("", 0, func() { assert.NoError(t, must(dev.WrapStream(s.Handle())).Close()) })
	assert.Zero(t, calls["cuStreamDestroy_v2"])

	_, err := other.WrapStream(s.Handle())
	assert.ErrorIs(t, err, executor.ErrInvalid)
	_, err = dev.WrapStream(2)
	assert.ErrorContains(t, err, "per-thread")
}

func TestCapture(t *testing.T) {
	dev, s := openMock(t, "cuda")
	store, out := loadStore(dev), must(executor.Upload(s, []int64{7, 0, 0, 0}, 4))
	record := func(s *executor.Stream) error {
		return errors.Join(s.Memset(out.Buffer(), 0), s.Launch(store, one, out, 1), s.Launch(store, one, out, 2))
	}
	cb := must(dev.Capture(record))
	assert.Equal(t, 3, cb.Launches())
	assert.Equal(t, int64(7), download[int64](t, s, out)[0], "captured work must not run")
	assert.NoError(t, s.Replay(cb))

	// openMock checks that these leave no graph behind.
	_, err := dev.Capture(func(*executor.Stream) error { return assert.AnError })
	assert.ErrorIs(t, err, assert.AnError)
	for _, function := range []string{"cuStreamBeginCapture_v2", "cuStreamEndCapture", "cuGraphGetNodes", "cuGraphInstantiateWithFlags"} {
		during(function, int(cu.InvalidValue), func() {
			_, err := dev.Capture(record)
			assert.ErrorContains(t, err, function)
		})
	}
}
