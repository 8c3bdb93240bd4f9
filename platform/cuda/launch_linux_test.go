package cuda

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var one = driver.LaunchDims{Grid: driver.Dim3{X: 1}, Block: driver.Dim3{X: 1}}

func loadStore(dev *executor.Device) *executor.Function {
	return must(must(dev.LoadModule([]byte("mock"))).Function("store", executor.Param{Pointer: true}, executor.Param{DType: executor.I64}))
}

func TestLaunchIsOneCallAndAllocatesNothing(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dev, s := openMock(t, "cuda")
	store, out := loadStore(dev), must(executor.Upload(s, make([]int64, 4), 4))
	dims := driver.LaunchDims{Grid: driver.Dim3{X: 2, Z: 3}, Block: driver.Dim3{X: 5, Y: 7}, SharedMemory: 100 << 10}
	var err error
	launch := func() { err = s.Launch(store, dims, out, -42) }

	assertNoAllocations(t, launch)
	assert.Equal(t, map[string]int{"cuLaunchKernelEx": 1}, during("", 0, launch))
	require.NoError(t, err)
	assert.Equal(t, []int64{-42, 210, 100 << 10, 0}, download[int64](t, s, out))

	require.NoError(t, cu.CtxSetCurrent(0))
	assert.Equal(t, map[string]int{"cuLaunchKernelEx": 2, "cuCtxSetCurrent": 1}, during("", 0, launch))
	assert.NoError(t, err)

	// With nobody counting, the first try goes straight to the driver.
	for value, context := range []cu.Context{dev.Driver().(*device).ctx, 0} {
		require.NoError(t, cu.CtxSetCurrent(context))
		before := askMock(t, cu.API, "mockLaunches")
		require.NoError(t, s.Launch(store, one, out, value))
		assert.Equal(t, before+1, askMock(t, cu.API, "mockLaunches"))
		assert.Equal(t, []int64{int64(value), 1, 0, 0}, download[int64](t, s, out))
	}
}

func TestLaunchEx(t *testing.T) {
	dev, s := openMock(t, "cuda")
	module := must(dev.Driver().(driver.Compiler).LoadModule([]byte("mock")))
	store, out := must(module.Function("store")), must(executor.Upload(s, make([]int64, 4), 4))
	pointer, value := out.Buffer().Pointer(), int64(9)
	params := []unsafe.Pointer{unsafe.Pointer(&pointer), unsafe.Pointer(&value)}
	op := must(dev.NewOperation("store", driver.Operation{Close: module.Close, Run: func(c *driver.Call) error {
		return c.Stream.(launcher.Extended).LaunchEx(store, one, launcher.Options{Cluster: driver.Dim3{X: 2}, Programmatic: true}, params)
	}}))
	var err error
	assertNoAllocations(t, func() { err = s.Submit(op, nil) })
	require.NoError(t, err)
	assert.Equal(t, []int64{9, 1, 0, 402 + 601}, download[int64](t, s, out))
}

func TestOldDriversCaptureNoProgrammaticLaunch(t *testing.T) {
	useMocks(t)
	must(initialize()) // Its answer lasts for the process.
	t.Setenv("MOCK_CUDA_VERSION", "12020")
	dev, _ := openMock(t, "cuda")
	module := must(dev.Driver().(driver.Compiler).LoadModule([]byte("mock")))
	store := must(module.Function("store"))
	op := must(dev.NewOperation("store", driver.Operation{Close: module.Close, Run: func(c *driver.Call) error {
		return c.Stream.(*stream).LaunchEx(store, one, launcher.Options{Programmatic: true}, gpuhost.Params(nil, []uint64{0, 0}))
	}}))
	cb, err := dev.Capture(func(s *executor.Stream) error { return s.Submit(op, nil) })
	require.NoError(t, err)
	assert.Equal(t, 1, cb.Launches())
}

func TestBadModulesAndKernels(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	_, err := dev.LoadModule([]byte("bad"))
	assert.ErrorIs(t, err, executor.ErrInvalid)
	assert.ErrorContains(t, err, "line 1: syntax error")

	module := must(dev.LoadModule([]byte("mock")))
	_, err = module.Function("absent")
	assert.ErrorIs(t, err, executor.ErrInvalid)
	_, err = module.Function("store", executor.Param{Pointer: true})
	assert.ErrorContains(t, err, "sizes [8 8]")
}

func TestTruncatedCubinIsRefused(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	cubin := kerneltest.Compile(t, "sm_90", driver.Source{Code: `extern "C" __global__ void nothing() {}`})
	_, err := dev.LoadModule(cubin)
	require.NoError(t, err)
	for _, size := range []int{8, len(cubin) / 2, len(cubin) - 1} {
		_, err = dev.LoadModule(cubin[:size])
		assert.ErrorContains(t, err, "cut short")
	}
}

func BenchmarkLaunch(b *testing.B) {
	dev, s := openMock(b, "cuda")
	store, out := loadStore(dev), must(executor.Upload(s, make([]int64, 4), 4))
	for b.Loop() {
		if err := s.Launch(store, one, out, 1); err != nil {
			b.Fatal(err)
		}
	}
}
