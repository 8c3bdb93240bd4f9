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

func TestSubmitPassesOperandsAndSharesAWorkspace(t *testing.T) {
	dev, s := openHost(t)
	b := must(dev.Alloc(4))
	submit := func(workspace int) {
		op := must(dev.NewOperation("op", driver.Operation{Workspace: workspace, Run: func(c *driver.Call) error {
			assert.Equal(t, []driver.Ptr{driver.Ptr(b.Pointer()), 0, 0}, c.Operands)
			assert.Equal(t, []float64{1.5}, c.Scalars)
			return c.Stream.Fill(c.Workspace, 0, 1, workspace)
		}}))
		require.NoError(t, s.Submit(op, []*executor.Buffer{b, nil, must(b.View(1, 0))}, 1.5))
	}
	submit(2048)
	submit(512)
	assert.Equal(t, 2, dev.MemoryStats().Allocations)
	submit(8192)
	assert.Equal(t, 512+8192, dev.MemoryStats().InUse)
	require.NoError(t, errors.Join(s.Synchronize(t.Context()), s.Close()))
	assert.Equal(t, 512, dev.MemoryStats().InUse)
}

func TestOperationClosesAfterItsWork(t *testing.T) {
	dev, s := openHost(t)
	closes := 0
	op := must(dev.NewOperation("op", driver.Operation{
		Run: func(*driver.Call) error { return nil },
		Close: func() error {
			closes++
			return nil
		},
	}))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Submit(op, nil), op.Close()))
	assert.Zero(t, closes)
	release()
	require.NoError(t, s.Synchronize(t.Context()))
	assert.Equal(t, 1, closes)
	assertAll(t, executor.ErrClosed, s.Submit(op, nil))
	assertAll(t, executor.ErrInvalid, errOf(dev.NewOperation("op", driver.Operation{})))
}
