package cuda

import (
	"context"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// releasing returns an operation whose kernel lets the next one start early.
func releasing(t *testing.T, dev *executor.Device) *executor.Operation {
	t.Helper()
	module := must(dev.Driver().(driver.Compiler).LoadModule([]byte("early")))
	op := must(launcher.Kernel{
		Source:   driver.Source{Code: "let_next_kernel_start();"},
		Launches: []launcher.Launch{{Function: "store", Dims: one, Args: []uint64{0, 0}}},
	}.Build(t.Context(), func(context.Context, driver.Source) (driver.Module, error) { return module, nil }))
	op.Close = module.Close
	return must(dev.NewOperation("releasing", op))
}

// canOvertake asks the driver whether a kernel launched now could start before the last has ended.
func canOvertake(s driver.Stream) bool {
	early, _, _ := purego.SyscallN(must(cu.API.Library.Symbol("mockEarly")), uintptr(s.(*stream).handle))
	return early != 0
}

func TestALibraryCannotOvertakeOurKernels(t *testing.T) {
	dev, s := openMock(t, "cuda")
	ours := releasing(t, dev)
	conv := must(dev.Driver().(*device).dnn.Conv(pointwise(executor.F32))[0].Build(t.Context(), nil))
	run, raced := conv.Run, []bool{}
	conv.Run = func(call *driver.Call) error {
		defer cabi.Intercept(func(name string) int {
			if name == "cudnnBackendExecute" {
				raced = append(raced, canOvertake(call.Stream))
			}
			return 0
		})()
		return run(call)
	}
	theirs, x := must(dev.NewOperation("conv", conv)), must(s.Alloc(64))
	both := func(s *executor.Stream) error {
		require.NoError(t, s.Submit(ours, nil))
		return s.Submit(theirs, []*executor.Buffer{x, x, x, x, x})
	}
	require.NoError(t, both(s))
	must(dev.Capture(both))
	assert.Equal(t, []bool{false, false}, raced)
}

func TestAConvolutionWithAResidualAlwaysGetsOneBarrier(t *testing.T) {
	dev, s := openMock(t, "cuda")
	p := pointwise(executor.F32)
	p.Residual = true
	conv, x := must(dev.NewOperation("conv", must(dev.Driver().(*device).dnn.Conv(p)[0].Build(t.Context(), nil)))), must(s.Alloc(64))
	barriers := func() int {
		before := askMock(t, cu.API, "mockLaunches")
		require.NoError(t, s.Submit(conv, []*executor.Buffer{x, x, x, x, x}))
		return askMock(t, cu.API, "mockLaunches") - before
	}
	assert.Equal(t, 1, barriers())
	require.NoError(t, s.Submit(releasing(t, dev), nil))
	assert.Equal(t, 1, barriers())
}

func TestABarrierCrossesABranch(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	ours := releasing(t, dev)
	fork := must(dev.NewOperation("fork", driver.Operation{Run: func(call *driver.Call) error {
		branch := must(call.Stream.(driver.Brancher).NewBranch())
		require.NoError(t, branch.Fork())
		assert.True(t, canOvertake(branch.Stream()))
		branch.Stream().Handle()
		assert.False(t, canOvertake(branch.Stream()))
		require.NoError(t, branch.Join())
		require.NoError(t, branch.Close())
		return branch.Stream().Close()
	}}))
	must(dev.Capture(func(s *executor.Stream) error {
		require.NoError(t, s.Submit(ours, nil))
		return s.Submit(fork, nil)
	}))
}

func TestOnlyAStreamThatOthersUsePaysForBarriers(t *testing.T) {
	dev, s := openMock(t, "cuda")
	ours := releasing(t, dev)
	launches := func(fn func()) int { return during("", 0, fn)["cuLaunchKernelEx"] }
	submit := func() { require.NoError(t, s.Submit(ours, nil)) }
	submit()
	before := askMock(t, cu.API, "mockLaunches")
	submit()
	assert.Equal(t, before+1, askMock(t, cu.API, "mockLaunches"))

	handle := s.Handle()
	assert.Zero(t, launches(func() { s.Handle() }), "one barrier is enough")
	submit()
	assert.False(t, canOvertake(&stream{handle: cu.Stream(handle)}), "its other user need not ask again")
}

func TestABarrierFollowsAForkOfAStreamThatOthersUse(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	ours := releasing(t, dev)
	piece := func(s *executor.Stream) error { return s.Submit(ours, nil) }
	must(dev.Capture(func(s *executor.Stream) error {
		handle := s.Handle()
		require.NoError(t, s.Fork(piece, piece))
		assert.False(t, canOvertake(&stream{handle: cu.Stream(handle)}))
		return nil
	}))
}

func TestAClosedStreamGetsNoBarrier(t *testing.T) {
	dev, s := openMock(t, "cuda")
	require.NoError(t, s.Submit(releasing(t, dev), nil))
	require.NoError(t, s.Synchronize(t.Context()))
	require.NoError(t, s.Close())
	assert.Empty(t, during("", 0, func() { s.Handle() }))
}
