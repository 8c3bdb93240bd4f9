package executor_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestTimerMeasuresTheStream(t *testing.T) {
	const pause = 3 * time.Millisecond
	dev, s := openHost(t)
	timer := must(dev.NewTimer())
	assertAll(t, executor.ErrInvalid, timer.Stop(s), errOf(timer.Elapsed(t.Context())))

	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(timer.Start(s), s.Callback(func() error {
		time.Sleep(pause)
		return nil
	}), timer.Stop(s)))
	require.ErrorIs(t, errOf(timer.Elapsed(soon(t))), context.DeadlineExceeded)
	released := time.Now()
	release()
	elapsed := must(timer.Elapsed(t.Context()))
	assert.GreaterOrEqual(t, elapsed, pause)
	assert.LessOrEqual(t, elapsed, time.Since(released), "the wait before Start does not count")

	require.NoError(t, timer.Close())
	assert.ErrorIs(t, timer.Start(s), executor.ErrClosed)
}
