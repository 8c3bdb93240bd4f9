package kernels_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/kernels"
	_ "github.com/streamexec/streamexec/platform/all"
)

// A fault spoils a GPU for the whole process, so each of these tests has its own.

func TestFaultOnTheNamedPlatform(t *testing.T) {
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			amdtest.Fresh(t, func(t *testing.T) {
				dev := must(executor.Open(cmp.Or(os.Getenv("STREAMEXEC_PLATFORM"), "host")))
				if dev.Description().Platform == "rocm" {
					t.Skip("AMD's runtime ends the process on a memory fault")
				}
				fault(t, dev, wait, func() {})
			}, func() []string { return nil })
		})
	}
}

func TestFaultOnTheMockDriver(t *testing.T) {
	kerneltest.Require(t)
	amdtest.Fresh(t, func(t *testing.T) {
		const illegalAddress = 700
		// Unlike the real driver, it reports the fault only once, which asks more of the executor.
		var faulted atomic.Bool
		defer cabi.Intercept(func(function string) int {
			if (function == "cuStreamQuery" || function == "cuStreamSynchronize") && faulted.Swap(false) {
				return illegalAddress
			}
			return 0
		})()
		for name, wait := range waits {
			t.Run(name, func(t *testing.T) { fault(t, must(executor.Open("cuda")), wait, func() { faulted.Store(true) }) })
		}
	}, func() []string {
		dir := t.TempDir()
		cabitest.Build(t, filepath.Join(dir, "libcuda.so.1"), "../platform/cuda/testdata/libcuda.c", "-pthread")
		return []string{"STREAMEXEC_LIBRARY_PATH=" + dir + ":" + os.Getenv("STREAMEXEC_LIBRARY_PATH")}
	})
}

type wait func(context.Context, *executor.Stream, *executor.Tensor) error

var waits = map[string]wait{
	"blocking": func(_ context.Context, s *executor.Stream, _ *executor.Tensor) error {
		return s.Synchronize(context.Background())
	},
	"download": func(ctx context.Context, s *executor.Stream, x *executor.Tensor) error {
		return errOf(executor.Download[int64](ctx, s, x))
	},
}

func errOf[T any](_ T, err error) error { return err }

// fault has a kernel write through a null pointer, with more work behind it, and calls launched before it waits.
func fault(t *testing.T, dev *executor.Device, wait wait, launched func()) {
	ctx, one := t.Context(), executor.LaunchDims{Grid: executor.Dim3{X: 1}, Block: executor.Dim3{X: 1}}
	store := must(kernels.Compile(ctx, dev, kernels.Source{
		Name: "store", Code: `extern "C" __global__ void store(i64* out, i64 value) { *out = value; }`,
		Go: func(out []int64, value int64) { out[0] = value },
	}))
	s, other, event := must(dev.NewStream()), must(dev.NewStream()), must(dev.NewEvent())
	x := must(executor.Upload(s, make([]int64, 4)))
	require.NoError(t, store.Launch(s, one, x, 7))
	require.EqualValues(t, 7, must(executor.Download[int64](ctx, s, x))[0])

	defer time.AfterFunc(time.Minute, func() { panic("a call hangs after the fault") }).Stop()
	require.NoError(t, store.Launch(s, one, nil, 8))
	// The driver may already know.
	if err := errors.Join(store.Launch(s, one, x, 9), s.Record(event), other.Wait(event), s.Callback(func() error { return nil })); err != nil {
		require.ErrorIs(t, err, executor.ErrDeviceLost)
	}
	launched()
	err := wait(ctx, s, x)
	t.Logf("on %v the wait returned: %v", dev, err)
	if !dev.Description().Accelerator {
		require.ErrorContains(t, err, "store: panic")
		assert.EqualValues(t, 9, must(executor.Download[int64](ctx, s, x))[0], "the host goes on")
		require.NoError(t, errors.Join(dev.Synchronize(ctx), dev.Close()))
		return
	}
	require.ErrorIs(t, err, executor.ErrDeviceLost)
	for what, err := range map[string]error{
		"waiting again":       wait(ctx, s, x),
		"another stream":      wait(ctx, other, x),
		"an event":            event.Synchronize(ctx),
		"the device":          dev.Synchronize(ctx),
		"a launch":            store.Launch(other, one, x, 10),
		"an allocation":       errOf(dev.Alloc(1)),
		"a new stream":        errOf(dev.NewStream()),
		"compiling something": errOf(kernels.Compile(ctx, dev, saxpy)),
	} {
		assert.ErrorIs(t, err, executor.ErrDeviceLost, what)
	}
	for _, release := range []func() error{x.Free, store.Close, event.Close, s.Close, dev.Close} {
		if err := release(); err != nil {
			assert.ErrorIs(t, err, executor.ErrDeviceLost)
		}
	}
	assert.Zero(t, dev.MemoryStats().Reserved)
	assert.ErrorIs(t, dev.Close(), executor.ErrClosed)
}
