package executor_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestStreamRunsInOrderWithoutTheCaller(t *testing.T) {
	dev, s := openHost(t)
	release := devicetest.Block(t, s)
	var order []int
	for i := range 3 {
		require.NoError(t, s.Callback(func() error {
			order = append(order, i)
			return nil
		}))
	}
	assert.False(t, must(s.Done()))
	assertAll(t, context.DeadlineExceeded, s.Synchronize(soon(t)), dev.Synchronize(soon(t)))
	release()
	require.NoError(t, s.Synchronize(t.Context()))
	assert.True(t, must(s.Done()))
	assert.Equal(t, []int{0, 1, 2}, order)
}

func TestCallbackFailuresAreReturnedOnce(t *testing.T) {
	_, s := openHost(t)
	require.NoError(t, s.Callback(func() error { return assert.AnError }))
	require.NoError(t, s.Callback(func() error { panic("boom") }))
	err := s.Synchronize(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	require.ErrorContains(t, err, "boom")
	assert.NoError(t, s.Synchronize(t.Context()))
}

func TestClosingABusyStreamLetsItsWorkFinish(t *testing.T) {
	dev, other := openHost(t)
	s, b := must(dev.NewPriorityStream(executor.HighPriority)), must(dev.Alloc(1))
	release := devicetest.Block(t, s)
	require.NoError(t, s.Memset(b, 7))
	require.ErrorIs(t, s.Close(), executor.ErrBusy)
	assertAll(t, executor.ErrClosed, s.Close(), s.Memset(b, 8))
	release()
	require.NoError(t, dev.Synchronize(t.Context()))
	assert.Equal(t, []byte{7}, contents(t, other, b))
}

func TestNewStreamRejects(t *testing.T) {
	dev, _ := openHost(t)
	assertAll(t, executor.ErrInvalid, errOf(dev.NewPriorityStream(5)))
	assertAll(t, errors.ErrUnsupported, errOf(dev.WrapStream(1)))
}

func TestManyGoroutinesShareOnePool(t *testing.T) {
	dev, _ := openHost(t)
	var workers sync.WaitGroup
	for id := range int32(64) {
		workers.Go(func() {
			s := must(dev.NewStream())
			for round := range int32(10) {
				want := slices.Repeat([]int32{id<<8 | round}, 100)
				x, y := must(executor.Upload(s, want)), must(executor.NewTensor(s, executor.I32.Shape(100)))
				assert.NoError(t, errors.Join(s.Copy(y.Buffer(), x.Buffer()), x.Free()))
				assert.Equal(t, want, must(executor.Download[int32](t.Context(), s, y)))
				assert.NoError(t, y.Free())
			}
			assert.NoError(t, s.Close())
		})
	}
	workers.Wait()
	assert.Zero(t, dev.MemoryStats().InUse)
}
