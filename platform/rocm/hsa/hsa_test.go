package hsa_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/platform/rocm"
	"github.com/streamexec/streamexec/platform/rocm/hsa"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func TestVectorAddition(t *testing.T) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		var a, b, want []float32
		for i := range 1000 {
			a, b, want = append(a, float32(i)), append(b, 0.5*float32(i)), append(want, 1.5*float32(i))
		}
		assert.Equal(t, want, must(addVectors(t.Context(), a, b)))
		assert.NotContains(t, string(must(os.ReadFile("/proc/self/maps"))), "libamdhip64")
	})
}

// bench is the rig's agents, and a kernel and a queue on the first GPU.
type bench struct {
	rt              *hsa.Runtime
	cpu, gpu, other *hsa.Agent
	executable      *hsa.Executable
	add             *hsa.Kernel
	queue           *hsa.Queue
}

func onBench(t *testing.T, body func(*testing.T, bench)) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		b := bench{rt: must(hsa.Open())}
		agents := b.rt.Agents()
		require.Len(t, agents, 3)
		b.cpu, b.gpu, b.other = agents[0], agents[1], agents[2]
		b.executable = must(b.gpu.Load(must(rocm.Compile(t.Context(), add, "gfx942"))))
		b.add, b.queue = must(b.executable.Kernel("add")), must(b.gpu.NewQueue())
		body(t, b)
		assert.NoError(t, b.rt.Close())
		assert.ErrorIs(t, b.queue.Synchronize(t.Context()), executor.ErrClosed)
		assert.ErrorIs(t, failure(b.gpu.Pools[0].Alloc(1)), executor.ErrClosed)
	})
}

func number(pool *hsa.Pool, x float32) *hsa.Buffer {
	b := must(pool.Alloc(4))
	return must(b, b.Write(binary.LittleEndian.AppendUint32(nil, math.Float32bits(x))))
}

func valueOf(b *hsa.Buffer) float32 {
	data := make([]byte, 4)
	return math.Float32frombits(binary.LittleEndian.Uint32(must(data, b.Read(data))))
}

var one = kernels.ForElements(1)

// The rig aborts if a kernel touches freed memory.
func TestSignalsOrderWorkThatKeepsWhatItUses(t *testing.T) {
	onBench(t, func(t *testing.T, b bench) {
		ctx, gate, done := t.Context(), must(b.rt.NewSignal(1)), must(b.rt.NewSignal(1))
		x, sum := number(b.gpu.Pools[0], 3), number(b.cpu.Pools[0], 0)
		require.NoError(t, errors.Join(
			b.queue.Wait(ctx, gate), b.queue.Dispatch(ctx, b.add, one, int32(1), x, x, sum), b.queue.Decrement(ctx, done),
			x.Close(), b.executable.Close(),
		))
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, done.Wait(brief), context.DeadlineExceeded)
		assert.Zero(t, valueOf(sum))
		require.NoError(t, errors.Join(gate.Store(0), done.Wait(ctx)))
		assert.EqualValues(t, 6, valueOf(sum))
		assert.Zero(t, must(done.Load()))
	})
}

func TestFullQueueWaits(t *testing.T) {
	onBench(t, func(t *testing.T, b bench) {
		gate, x, sum := must(b.rt.NewSignal(1)), number(b.gpu.Pools[0], 1), number(b.gpu.Pools[0], 0)
		require.NoError(t, b.queue.Wait(t.Context(), gate))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		count := 0
		for ; b.queue.Dispatch(ended, b.add, one, int32(1), x, sum, sum) == nil; count++ {
			require.Less(t, count, 1024)
		}
		require.NoError(t, gate.Store(0))
		for ; count < 1200; count++ {
			require.NoError(t, b.queue.Dispatch(t.Context(), b.add, one, int32(1), x, sum, sum))
		}
		require.NoError(t, b.queue.Synchronize(t.Context()))
		assert.EqualValues(t, count, valueOf(sum))
		assert.NoError(t, b.queue.Wait(t.Context(), must(b.rt.NewSignal(1))), "closing the runtime abandons this")
	})
}

func TestMisuse(t *testing.T) {
	onBench(t, func(t *testing.T, b bench) {
		ctx, x, closed := t.Context(), number(b.gpu.Pools[0], 1), number(b.gpu.Pools[0], 1)
		dispatch := func(args ...any) error { return b.queue.Dispatch(ctx, b.add, one, args...) }
		second := must(hsa.Open())
		for want, err := range map[string]error{
			"4 parameters, but 1":  dispatch(x),
			"4 bytes":              dispatch(1, x, x, x),
			"want a *Buffer":       dispatch(int32(1), x, x, uint64(8)),
			"another GPU's memory": dispatch(int32(1), x, x, number(b.other.Pools[0], 0)),
			"loaded on another":    must(b.other.NewQueue()).Dispatch(ctx, b.add, one),
			"no threads":           b.queue.Dispatch(ctx, b.add, executor.LaunchDims{}, int32(1), x, x, x),
			"kernel is nil":        b.queue.Dispatch(ctx, nil, one),
			"signal is nil":        b.queue.Wait(ctx, nil),
			"another runtime":      b.queue.Wait(ctx, must(second.NewSignal(0))),
			"not made":             new(hsa.Buffer).Close(),
			"slice has 5 bytes":    x.Read(make([]byte, 5)),
			"must be positive":     failure(b.gpu.Pools[0].Alloc(0)),
			"is not a GPU":         failure(b.cpu.NewQueue()),
			"not an AMD code":      failure(b.gpu.Load([]byte("text"))),
			`named "absent"`:       failure(b.executable.Kernel("absent")),
		} {
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
		require.NoError(t, errors.Join(closed.Close(), second.Close()))
		assert.ErrorIs(t, closed.Close(), executor.ErrClosed)
		assert.ErrorIs(t, dispatch(int32(1), x, x, closed), executor.ErrClosed)
		assert.ErrorIs(t, failure(b.gpu.Pools[0].Alloc(1<<40)), executor.ErrOutOfMemory)
		require.NoError(t, errors.Join(dispatch(int32(1), x, x, x), b.queue.Synchronize(ctx)))
		assert.EqualValues(t, 2, valueOf(x))
	})
}

func TestEachCallFails(t *testing.T) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		const genericError = 0x1000
		var held amdtest.Handles
		held.MadeBy(&rocr.Init, &rocr.PoolAllocate, &rocr.SignalCreate, &rocr.QueueCreate, &rocr.ReaderCreate, &rocr.ExecutableCreate)
		held.ReleasedBy(&rocr.ShutDown, &rocr.PoolFree, &rocr.SignalDestroy, &rocr.QueueDestroy, &rocr.ReaderDestroy, &rocr.ExecutableDestroy)
		image := must(rocm.Compile(t.Context(), add, "gfx942"))
		sweep := cabitest.Sweep{Live: held.Live, Status: func(string) int { return genericError }}
		assert.Empty(t, sweep.Run(t, func() error {
			rt, err := hsa.Open()
			if err != nil {
				return err
			}
			return errors.Join(dispatchOnce(t.Context(), rt.Agents()[1], image), rt.Close())
		}), "failures that gave no error")
	})
}

func dispatchOnce(ctx context.Context, gpu *hsa.Agent, image []byte) error {
	executable, loadErr := gpu.Load(image)
	queue, queueErr := gpu.NewQueue()
	x, allocErr := gpu.Pools[0].Alloc(4)
	if err := errors.Join(loadErr, queueErr, allocErr); err != nil {
		return err
	}
	kernel, err := executable.Kernel("add")
	if err != nil {
		return err
	}
	return errors.Join(x.Write(make([]byte, 4)), queue.Dispatch(ctx, kernel, one, int32(1), x, x, x), queue.Synchronize(ctx))
}
