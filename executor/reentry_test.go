package executor_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

func operationOf(dev *executor.Device, run func() error) *executor.Operation {
	return must(dev.NewOperation("mine", driver.Operation{Run: func(*driver.Call) error { return run() }}))
}

func TestOperationCannotUseItsOwnStream(t *testing.T) {
	dev, s := openHost(t)
	b, other := must(s.Alloc(1)), must(dev.NewStream())
	routine, _ := copier(dev)
	memset := func() error { return s.Memset(b, 1) }
	for name, misuse := range map[string]func() error{
		"memset":          memset,
		"write":           func() error { return s.Write(b, []byte{1}) },
		"read":            func() error { return s.Read(t.Context(), []byte{1}, b) },
		"submit":          func() error { return s.Submit(operationOf(dev, func() error { return nil }), nil) },
		"call":            func() error { return errOf(s.Call(routine, []*executor.Buffer{b, b})) },
		"through another": func() error { return other.Submit(operationOf(dev, memset), nil) },
	} {
		assert.ErrorContains(t, s.Submit(operationOf(dev, misuse), nil), "the stream that is waiting for it", name)
	}
	assert.ErrorIs(t, s.Submit(operationOf(dev, dev.Close), nil), executor.ErrBusy)
	assert.Panics(t, func() { _ = s.Submit(operationOf(dev, func() error { panic("mine") }), nil) })

	require.NoError(t, s.Memset(b, 7))
	assert.Equal(t, []byte{7}, contents(t, s, b))
}

func TestRoutineCannotUseItsCallersStream(t *testing.T) {
	dev, s := openHost(t)
	b := must(s.Alloc(1))
	r := must(dev.NewRoutine(func(_ *executor.Stream, operands []*executor.Buffer) error {
		_ = s.Memset(operands[0], 1) // Dropping the error must not leave a recording that lacks the work.
		return nil
	}))
	assert.False(t, must(s.Call(r, []*executor.Buffer{b})))
	for range 2 {
		assert.ErrorContains(t, errOf(s.Call(r, []*executor.Buffer{b})), "the stream that is waiting for it")
	}
	require.NoError(t, s.Memset(b, 7))
	assert.Equal(t, []byte{7}, contents(t, s, b))
}

func TestOthersWaitForAnOperation(t *testing.T) {
	dev, s := openHost(t)
	b, other := must(s.Alloc(1)), must(dev.NewStream())
	memset, results := func() error { return s.Memset(b, 1) }, make(chan error, 2)
	require.NoError(t, s.Submit(operationOf(dev, func() error {
		go func() { results <- memset() }()
		go func() { results <- other.Submit(operationOf(dev, memset), nil) }()
		time.Sleep(20 * time.Millisecond)
		assert.Empty(t, results)
		return nil
	}), nil))
	assert.NoError(t, <-results)
	assert.NoError(t, <-results)
	assert.Equal(t, []byte{1}, contents(t, s, b))
}
