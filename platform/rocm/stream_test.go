package rocm

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// The rig aborts if a kernel or its memory lands on the wrong device.
func TestGoroutinesSwitchDevices(t *testing.T) {
	simulate(t, func(t *testing.T) {
		first, _ := devicetest.Open(t, "rocm:0")
		second, _ := devicetest.Open(t, "rocm:1")
		adds := []*kernels.Kernel{must(kernels.Compile(t.Context(), first, addSource)), must(kernels.Compile(t.Context(), second, addSource))}
		var workers sync.WaitGroup
		for worker := range 16 {
			workers.Go(func() {
				const rounds = 8
				streams := []*executor.Stream{must(first.NewStream()), must(second.NewStream())}
				x := []*executor.Tensor{must(executor.Upload(streams[0], []float32{float32(worker)})), must(executor.Upload(streams[1], []float32{0}))}
				assert.NoError(t, streams[1].Synchronize(t.Context()))
				for round := range rounds {
					here, there := round%2, 1-round%2
					s := streams[here]
					assert.NoError(t, adds[here].Launch(s, kernels.ForElements(1), 1, x[here], x[here], x[here]))
					runtime.Gosched()
					assert.NoError(t, errors.Join(s.Copy(x[there].Buffer(), x[here].Buffer()), s.Synchronize(t.Context())))
				}
				assert.Equal(t, []float32{float32(worker << rounds)}, must(executor.Download[float32](t.Context(), streams[0], x[0])))
			})
		}
		workers.Wait()
	})
}

func TestLaunch(t *testing.T) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		dev, s := devicetest.Open(t, "rocm:1")
		add, x := must(kernels.Compile(t.Context(), dev, addSource)), must(executor.Upload(s, []float32{1}))
		var err error
		assert.Zero(t, testing.AllocsPerRun(9, func() { err = add.Launch(s, kernels.ForElements(1), 1, x, x, x) }))
		require.NoError(t, err)

		record := func(s *executor.Stream) error { return add.Launch(s, kernels.ForElements(1<<32), 1, x, x, x) }
		_, err = dev.Capture(record)
		assert.ErrorContains(t, err, "2³² threads")
		err = add.Launch(s, executor.LaunchDims{Grid: executor.Dim3{X: 1}, Block: executor.Dim3{X: 512}}, 1, x, x, x)
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, "at most 256 threads")
		assert.Equal(t, []float32{1024}, must(executor.Download[float32](t.Context(), s, x)))
	})
}

func TestTraceNamesCallsAndKernels(t *testing.T) {
	simulate(t, func(t *testing.T) {
		var log bytes.Buffer
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		dev, s := devicetest.Open(t, "rocm")
		require.NoError(t, must(kernels.Compile(t.Context(), dev, addSource)).Launch(s, kernels.ForElements(1), 0, nil, nil, nil))
		assert.Regexp(t, `kernel=add grid=\(1,1,1\) block=\(256,1,1\)(?s:.*)msg=hipModuleLaunchKernel arguments=.* result=0 duration=`, log.String())
	}, "STREAMEXEC_LOG_LEVEL=3")
}

func TestWaitingEndsWithItsContext(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, s := devicetest.Open(t, "rocm")
		release := devicetest.Block(t, s)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, s.Synchronize(ctx), context.DeadlineExceeded)
		release()
		assert.NoError(t, s.Synchronize(context.Background()))
	})
}

func TestWrapStream(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, s := devicetest.Open(t, "rocm:0")
		other, _ := devicetest.Open(t, "rocm:1")
		for _, handle := range []uintptr{0, 1, s.Handle()} {
			wrapped := must(dev.WrapStream(handle))
			assert.Equal(t, []int32{7}, must(executor.Download[int32](t.Context(), wrapped, must(executor.Upload(wrapped, []int32{7})))))
			assert.NoError(t, wrapped.Close())
		}
		for want, handle := range map[string]uintptr{"belongs to GPU 0": s.Handle(), "per-thread": 2, "not a HIP stream": 64} {
			_, err := other.WrapStream(handle)
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestExhaustionLeavesTheDeviceUsable(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, s := devicetest.Open(t, "rocm")
		_, err := dev.Driver().Alloc(driver.DeviceMemory, 1<<40)
		assert.ErrorIs(t, err, executor.ErrOutOfMemory)
		assert.True(t, hip.Is(err, hip.OutOfMemory))
		assert.Equal(t, []int32{7}, must(executor.Download[int32](t.Context(), s, must(executor.Upload(s, []int32{7})))))
	})
}

func TestOwnKernelsSuitEveryArchitecture(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		amdtest.CheckKernels(t, driver.Source{Code: addSource.Standalone()}, "add", "lanes")
	})
}
