package host_test

import (
	"bytes"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func must[T any](value T, err error) T { return devicetest.Must(value, err) }

func launch(t *testing.T, s *executor.Stream, fn func()) {
	one := executor.Dim3{X: 1}
	require.NoError(t, s.Launch(must(s.Device().GoFunction("kernel", fn)), executor.LaunchDims{Grid: one, Block: one}))
}

func TestWriteDoesNotWaitForTheStream(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	for _, size := range []int{3, 3<<20 + 1} {
		b, data := must(dev.Alloc(size)), bytes.Repeat([]byte{7}, size)
		release := devicetest.Block(t, s)
		require.NoError(t, errors.Join(s.Memset(b, 1), s.Write(b, data)))
		clear(data)
		release()
		require.NoError(t, s.Read(t.Context(), data, b))
		assert.Equal(t, size, bytes.Count(data, []byte{7}))
	}
}

func TestLargeFillKeepsItsPhase(t *testing.T) {
	const words = 1<<19 + 3
	dev, s := devicetest.Open(t, "host")
	b, data := must(dev.Alloc(4*words)), make([]byte, 4*words)
	require.NoError(t, errors.Join(s.Memset32(b, 0x04030201), s.Read(t.Context(), data, b)))
	assert.Equal(t, words, bytes.Count(data, []byte{1, 2, 3, 4}))
}

func TestFailingKernelIsReportedOnceAndTheStreamGoesOn(t *testing.T) {
	_, s := devicetest.Open(t, "host")
	for want, kernel := range map[string]func(){
		"kernel: panic: alone":          func() { panic("alone") },
		"kernel: panic: in a team":      func() { parallel.For(100, 1, func(int, int) { panic("in a team") }) },
		"kernel: called runtime.Goexit": runtime.Goexit,
	} {
		ran := false
		launch(t, s, kernel)
		launch(t, s, func() { ran = true })
		require.ErrorContains(t, s.Synchronize(t.Context()), want)
		assert.True(t, ran)
		require.NoError(t, s.Synchronize(t.Context()))
	}
}

func TestSynchronizedStreamIsIdle(t *testing.T) {
	_, s := devicetest.Open(t, "host")
	for range 1000 {
		launch(t, s, func() {})
		require.NoError(t, s.Synchronize(t.Context()))
		require.True(t, must(s.Done()))
	}
}
