package executor_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestGoFunctionReceivesItsArguments(t *testing.T) {
	dev, s := openHost(t)
	f := must(dev.GoFunction("fill", func(x []float32, absent []byte, a int8, b float32) {
		for i := range x {
			x[i] = float32(a)*b + float32(len(absent))
		}
	}))
	x := must(executor.Upload(s, make([]float32, 3)))
	release := devicetest.Block(t, s)
	require.NoError(t, s.Launch(f, oneThread, must(x.Slice(0, 0, 2)), nil, -2, 1.5))
	require.NoError(t, s.Launch(f, oneThread, must(x.Slice(0, 2, 3)), nil, 4, 0.25))
	release()
	assert.Equal(t, []float32{-3, -3, 1}, must(executor.Download[float32](t.Context(), s, x)))
}

func TestGoFunctionRejects(t *testing.T) {
	dev, _ := openHost(t)
	for _, fn := range []any{nil, 3, (func())(nil), func(int) {}, func([]string) {}, func(complex64) {}, func(...byte) {}, errors.Unwrap} {
		require.ErrorIs(t, errOf(dev.GoFunction("k", fn)), executor.ErrInvalid, "%T", fn)
	}
	gpu, _ := devicetest.Open(t, devicetest.NewFake(t).Name)
	assert.ErrorContains(t, errOf(dev.GoFunction("k", func(int32) {}, "a", "b")), "1 parameters, but 2 names")
	assert.ErrorIs(t, errOf(gpu.GoFunction("k", func() {})), errors.ErrUnsupported)
}
