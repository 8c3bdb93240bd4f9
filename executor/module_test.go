package executor_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestModuleChecksItsKernelsAndOutlivesThem(t *testing.T) {
	fake := devicetest.NewFake(t)
	fake.ParamSizes = []int{4}
	dev, s := devicetest.Open(t, fake.Name)
	module := must(dev.LoadModule([]byte("k")))
	require.ErrorContains(t, errOf(module.Function("missing")), "missing")
	assertAll(t, executor.ErrInvalid, errOf(dev.LoadModule(nil)), errOf(module.Function("k", executor.Param{})),
		errOf(module.Function("k", executor.Param{DType: executor.I64})))

	f := must(module.Function("k", executor.Param{DType: executor.I32}))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Launch(f, oneThread, 1), module.Close()))
	assert.EqualValues(t, 1, fake.Modules.Load())
	require.ErrorIs(t, s.Launch(f, oneThread, 1), executor.ErrClosed)
	release()
	require.NoError(t, s.Synchronize(t.Context()))
	assert.Zero(t, fake.Modules.Load())
}

func TestHostLoadsNoModules(t *testing.T) {
	dev, _ := openHost(t)
	assert.ErrorIs(t, errOf(dev.LoadModule([]byte("k"))), errors.ErrUnsupported)
}
