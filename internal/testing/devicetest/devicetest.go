// Package devicetest gives the runtime's own tests host devices, streams that can be held still, and a fake GPU.
package devicetest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/host" // Open offers it.
)

// Open returns a device and a stream of it, which close when the test ends.
func Open(t testing.TB, name string) (*executor.Device, *executor.Stream) {
	t.Helper()
	dev, err := executor.Open(name)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := dev.Synchronize(context.Background()); !errors.Is(err, executor.ErrClosed) {
			assert.NoError(t, errors.Join(err, dev.Close()))
		}
	})
	return dev, Must(dev.NewStream())
}

// Block holds back a stream's later work until release is called or the test ends.
func Block(t testing.TB, s *executor.Stream) (release func()) {
	t.Helper()
	gate := make(chan struct{})
	require.NoError(t, s.Callback(func() error {
		<-gate
		return nil
	}))
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// AssertWaitsForCapture starts call during a capture on dev, which it must outlast.
func AssertWaitsForCapture(t testing.TB, dev *executor.Device, call func() error) {
	t.Helper()
	done := make(chan error, 1)
	Must(dev.Capture(func(*executor.Stream) error {
		go func() { done <- call() }()
		assert.Never(t, func() bool { return len(done) > 0 }, 50*time.Millisecond, 5*time.Millisecond)
		return nil
	}))
	require.NoError(t, <-done)
}

// Must panics if a step that only sets a test up fails.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
