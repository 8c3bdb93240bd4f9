package executor_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestReplayReadsMemoryAsItThenIs(t *testing.T) {
	dev, s := openHost(t)
	x := must(executor.Upload(s, []int32{1}))
	double := must(dev.GoFunction("double", func(x []int32) { x[0] *= 2 }))
	cb := must(dev.Capture(func(s *executor.Stream) error {
		return errors.Join(s.Launch(double, oneThread, x), s.Launch(double, oneThread, x))
	}))
	assert.Equal(t, 2, cb.Launches())
	assert.Equal(t, []int32{1}, must(executor.Download[int32](t.Context(), s, x)))
	require.NoError(t, errors.Join(executor.Write(s, x, []int32{3}), s.Replay(cb), s.Replay(cb)))
	assert.Equal(t, []int32{48}, must(executor.Download[int32](t.Context(), s, x)))
}

func TestCommandBufferHoldsMemoryUntilItsLastReplay(t *testing.T) {
	dev, s := openHost(t)
	out := must(dev.Alloc(1))
	cb := must(dev.Capture(func(s *executor.Stream) error {
		temporary := must(s.Alloc(1))
		return errors.Join(s.Memset(temporary, 5), s.Copy(out, temporary), temporary.Free())
	}))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Replay(cb), cb.Close(), dev.TrimMemory()))
	assert.Equal(t, 1024, dev.MemoryStats().InUse)
	assertAll(t, executor.ErrClosed, s.Replay(cb), cb.Close())
	release()
	assert.Equal(t, []byte{5}, contents(t, s, out))
	assert.Equal(t, 512, dev.MemoryStats().InUse)
}

func TestCaptureRefusesTheHost(t *testing.T) {
	dev, running := openHost(t)
	peer, _ := openHost(t)
	b, event := must(dev.Alloc(1)), must(dev.NewEvent())
	var escaped *executor.Stream
	cb := must(dev.Capture(func(s *executor.Stream) error {
		escaped = s
		assertAll(t, executor.ErrCapturing, s.Write(b, []byte{1}), s.Read(t.Context(), []byte{1}, b), s.Synchronize(t.Context()),
			s.Record(event), s.Wait(event), running.WaitStream(s), s.Callback(func() error { return nil }), s.Close(),
			s.Copy(b, must(peer.Alloc(1))))
		return errors.Join(running.Memset(b, 1), dev.Synchronize(t.Context()))
	}))
	assert.Zero(t, cb.Launches())
	assert.ErrorIs(t, escaped.Memset(b, 0), executor.ErrClosed)
}

func TestFailedCaptureHoldsNothing(t *testing.T) {
	dev, _ := openHost(t)
	capture := func(fail func() error) error {
		return errOf(dev.Capture(func(s *executor.Stream) error {
			b := must(s.Alloc(1))
			return errors.Join(s.Memset(b, 1), b.Free(), fail())
		}))
	}
	require.ErrorIs(t, capture(func() error { return assert.AnError }), assert.AnError)
	assert.PanicsWithValue(t, "boom", func() { _ = capture(func() error { panic("boom") }) })
	assert.Zero(t, dev.MemoryStats().InUse)
}

func TestSpoiledCaptureIsMadeAgain(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	for spoiled, succeeds := range map[int]bool{2: true, 100: false} {
		b, calls := devicetest.Must(dev.Alloc(8)), 0
		cb, err := dev.Capture(func(s *executor.Stream) error {
			require.NoError(t, s.Memset(b, 1))
			if calls++; calls <= spoiled {
				return driver.ErrCaptureSpoiled
			}
			return nil
		})
		require.NoError(t, b.Free())
		if succeeds {
			require.NoError(t, err)
			assert.Equal(t, 1, cb.Launches())
			assert.Positive(t, dev.MemoryStats().InUse, "the last attempt holds the buffer")
			require.NoError(t, cb.Close())
		} else {
			require.ErrorIs(t, err, driver.ErrCaptureSpoiled)
		}
		assert.Zero(t, dev.MemoryStats().InUse)
	}
}
