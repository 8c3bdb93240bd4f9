package executor_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestDeviceClosesOnlyWhenIdleAndTakesEverythingWithIt(t *testing.T) {
	fake := devicetest.NewFake(t)
	dev, s := devicetest.Open(t, fake.Name)
	b, event, module := must(dev.Alloc(8)), must(dev.NewEvent()), must(dev.LoadModule([]byte("k")))
	cb := must(dev.Capture(func(s *executor.Stream) error { return s.Launch(must(module.Function("k")), oneThread) }))
	release := devicetest.Block(t, s)
	require.ErrorIs(t, dev.Close(), executor.ErrBusy)
	require.NoError(t, s.Memset(b, 1))
	release()
	require.NoError(t, dev.Synchronize(t.Context()))
	require.NoError(t, dev.Close())

	assert.Zero(t, fake.Modules.Load())
	assert.Zero(t, dev.MemoryStats().Reserved)
	assertAll(t, executor.ErrClosed, dev.Close(), b.Free(), event.Close(), module.Close(), cb.Close(), s.Close(),
		s.Memset(b, 1), errOf(dev.Alloc(1)), errOf(dev.NewStream()), dev.TrimMemory())
}

func TestCloseMayRaceWithWork(t *testing.T) {
	for range 20 {
		dev, _ := openHost(t)
		var workers sync.WaitGroup
		for range 4 {
			s := must(dev.NewStream())
			workers.Go(func() {
				for range 50 {
					b, err := s.Alloc(1000)
					if err == nil {
						err = errors.Join(s.Memset(b, 1), b.Free(), s.Synchronize(t.Context()))
					}
					if err != nil {
						assert.ErrorIs(t, err, executor.ErrClosed)
					}
				}
			})
		}
		for runtime.Gosched(); errors.Is(dev.Close(), executor.ErrBusy); {
			runtime.Gosched()
		}
		workers.Wait()
		assert.Zero(t, dev.MemoryStats().Reserved)
	}
}

func TestNilHandlesAreErrors(t *testing.T) {
	dev, s := openHost(t)
	var (
		noDevice  *executor.Device
		noStream  *executor.Stream
		noBuffer  *executor.Buffer
		noTensor  *executor.Tensor
		noTimer   *executor.Timer
		noScratch *executor.Scratch
	)
	assertAll(t, executor.ErrInvalid,
		noDevice.Close(), errOf(noDevice.NewStream()), errOf(new(executor.Device).Alloc(1)), dev.Do(nil), errOf(dev.Capture(nil)),
		noStream.Synchronize(t.Context()), errOf(noStream.Alloc(1)), new(executor.Stream).Close(),
		noBuffer.Free(), errOf(noBuffer.View(0, 0)), noTensor.Free(), errOf(noTensor.Reshape()),
		s.Record(nil), s.Wait(nil), s.WaitStream(nil), s.Replay(nil), s.Callback(nil), s.Copy(nil, nil), s.Memset(nil, 0),
		s.Write(nil, nil), s.Read(t.Context(), nil, nil), s.Launch(nil, oneThread), s.Submit(nil, nil),
		noTimer.Start(s), noTimer.Stop(s), errOf(noTimer.Elapsed(t.Context())), noTimer.Close(),
		errOf(noScratch.Alloc(1)), noScratch.Release())
	assert.Zero(t, new(executor.Stream).Handle())
	assert.Contains(t, new(executor.Tensor).String(), "no device")
}

func TestCloseDoesNotWaitForItsOwnCaller(t *testing.T) {
	dev, s := openHost(t)
	closing := func(*executor.Stream) error { return dev.Close() }
	assertAll(t, executor.ErrBusy, dev.Do(dev.Close), errOf(dev.Capture(closing)), s.Fork(closing))
	assert.NoError(t, dev.Close())
}
