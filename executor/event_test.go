package executor_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestWaitFollowsTheRecordAtTheTimeOfTheCall(t *testing.T) {
	dev, producer := openHost(t)
	consumer, idle, event := must(dev.NewStream()), must(dev.NewStream()), must(dev.NewEvent())
	assert.True(t, must(event.Done()), "never recorded")
	release := devicetest.Block(t, producer)
	require.NoError(t, errors.Join(producer.Record(event), consumer.Wait(event)))
	assert.False(t, must(event.Done()))
	require.ErrorIs(t, event.Synchronize(soon(t)), context.DeadlineExceeded)

	require.NoError(t, errors.Join(idle.Record(event), event.Synchronize(t.Context()), event.Close()))
	require.ErrorIs(t, consumer.Synchronize(soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, consumer.Synchronize(t.Context()))
	assertAll(t, executor.ErrClosed, consumer.Wait(event), event.Close())
}

func TestEventsOfAPeerCanBeAwaitedButNotRecorded(t *testing.T) {
	a, onA := openHost(t)
	_, onB := openHost(t)
	release := devicetest.Block(t, onA)
	require.NoError(t, onB.WaitStream(onA))
	require.ErrorIs(t, onB.Synchronize(soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, onB.Synchronize(t.Context()))
	assert.ErrorIs(t, onB.Record(must(a.NewEvent())), executor.ErrInvalid)
}
