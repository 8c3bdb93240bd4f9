package captures

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/base/errs"
)

var errRan = errors.New("ran")

func call() error { return errRan }

func shortenPatience(t *testing.T) {
	usual := patience
	patience = 20 * time.Millisecond
	t.Cleanup(func() { patience = usual })
}

func ended(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestACaptureThatDoesNotEnd(t *testing.T) {
	shortenPatience(t)
	var g Gate
	require.True(t, g.TryEnter())
	assert.ErrorIs(t, g.Between(t.Context(), call), errs.ErrCapturing)
	assert.ErrorIs(t, g.Between(ended(t), call), context.Canceled)
	assert.ErrorIs(t, g.Release(call), errRan)
	g.Leave()
	assert.ErrorIs(t, g.Between(t.Context(), call), errRan)
}

func TestAWaitingCallOnlyDelaysANestedCapture(t *testing.T) {
	var g Gate
	done := make(chan error, 1)
	require.True(t, g.TryEnter())
	go func() { done <- g.Between(t.Context(), call) }()
	require.Eventually(t, func() bool { return g.waiting.Load() == 1 }, time.Minute, poll)
	assert.False(t, g.TryEnter())
	require.NoError(t, g.Enter(t.Context()))
	assert.Empty(t, done)
	g.Leave()
	g.Leave()
	assert.ErrorIs(t, <-done, errRan)
}

func TestOverlappingCapturesMakeWay(t *testing.T) {
	var g Gate
	var relay sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	require.True(t, g.TryEnter())
	// Each capture lasts until the next has begun, or for half of the courtesy.
	relay.Go(func() {
		for ctx.Err() == nil {
			brief, stop := context.WithTimeout(ctx, courtesy/2)
			err := g.Enter(brief)
			stop()
			if g.Leave(); err != nil {
				return
			}
		}
		g.Leave()
	})
	assert.ErrorIs(t, g.Between(t.Context(), call), errRan)
	cancel()
	relay.Wait()
}

func TestOthersWaitOutASlowCall(t *testing.T) {
	shortenPatience(t)
	var g Gate
	for name, other := range map[string]func(then func() error) error{
		"a capture": func(then func() error) error {
			defer g.Leave()
			return errors.Join(g.Enter(t.Context()), then())
		},
		"a call":    func(then func() error) error { return g.Between(t.Context(), then) },
		"a release": g.Release,
	} {
		var over atomic.Bool
		done := make(chan error, 1)
		require.NoError(t, g.Between(t.Context(), func() error {
			go func() {
				done <- other(func() error {
					assert.True(t, over.Load(), name)
					return nil
				})
			}()
			time.Sleep(3 * patience)
			assert.ErrorIs(t, g.Enter(ended(t)), context.Canceled)
			over.Store(true)
			return nil
		}))
		assert.NoError(t, <-done, name)
	}
}
