package rocm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
	"github.com/streamexec/streamexec/platform/rocm/internal/hipblaslt"
	"github.com/streamexec/streamexec/platform/rocm/internal/miopen"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocfft"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocrand"
	"github.com/streamexec/streamexec/rand"
	"github.com/streamexec/streamexec/tuning"
)

// Each scenario is short, since it runs once for each of its calls.
var scenarios = []struct {
	name string
	run  func(*trial)
	// essential are functions that it must reach, and whose failure must be an error.
	essential string
}{
	{"memory", (*trial).memory, "hipHostMalloc hipMemcpyAsync hipMemsetD16Async"},
	{"events", (*trial).events, "hipStreamWaitEvent hipLaunchHostFunc hipEventElapsedTime"},
	{"capture", (*trial).capture, "hipModuleLaunchKernel hipGraphLaunch hipEventRecord"},
	{"convolution", func(tr *trial) { tr.convolution(dnn.Identity) }, "miopenConvolutionForwardImmediate"},
	{"fusion", func(tr *trial) { tr.convolution(dnn.Relu) }, "miopenExecuteFusionPlan"},
	{"blas", (*trial).blas, "rocblas_gemm_ex rocblas_dot_ex"},
	{"epilogue", (*trial).epilogue, "hipblasLtMatmul"},
	{"fft", (*trial).fft, "rocfft_execute"},
	{"random", (*trial).random, "rocrand_generate"},
}

func TestEachCallFails(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		require.NoError(t, executor.Register("vendor", vendorPlatform{}))
		live := countHandles()
		for _, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				var failed []string
				sweep := cabitest.Sweep{Live: live, Select: "hipSetDevice", Status: func(function string) int {
					failed = append(failed, function)
					return internalError(function)
				}}
				absorbed := sweep.Run(t, func() error { return onNewDevice(t, s.run, true) })
				for function := range strings.FieldsSeq(s.essential) {
					assert.Contains(t, failed, function)
					assert.NotContains(t, absorbed, function)
				}
			})
		}
		t.Run("compile", func(t *testing.T) {
			absorbed := cabitest.Sweep{Live: live, Status: internalError}.Run(t, func() error {
				_, err := Compile(t.Context(), addSource, "gfx942")
				return err
			})
			assert.Subset(t, []string{"hiprtcGetProgramLog", "hiprtcGetProgramLogSize"}, absorbed)
		})
		t.Run("lost", func(t *testing.T) {
			sweep := cabitest.Sweep{Live: live, Status: func(string) int { return int(hip.IllegalAddress) }}
			sweep.RunLost(t, func() error { return onNewDevice(t, (*trial).capture, false) })
		})
	}, "STREAMEXEC_LOG_LEVEL=0")
}

// internalError returns the status that a function's library has for no cause in particular.
func internalError(function string) int {
	if strings.HasPrefix(function, "hipblasLt") {
		return 6
	}
	for prefix, status := range map[string]int{"hip": 999, "amd_comgr": 1, "miopen": 5, "rocblas": 6, "rocfft": 1, "rocrand": 108} {
		if strings.HasPrefix(function, prefix) {
			return status
		}
	}
	return 0
}

// countHandles returns a function that counts what HIP and the stand-ins hold.
func countHandles() func() int {
	var held amdtest.Handles
	held.MadeBy(&hip.Malloc, &hip.HostMalloc, &hip.StreamCreateWithPriority, &hip.Events.Create, &hip.ModuleLoadData,
		&hip.Graphs.EndCapture, &hip.Graphs.Instantiate)
	held.ReleasedBy(&hip.Free, &hip.HostFree, &hip.StreamDestroy, &hip.Events.Destroy, &hip.ModuleUnload,
		&hip.Graphs.Destroy, &hip.GraphExecDestroy)
	must(initialize()) // It decides which rocBLAS loads.
	var censuses []uintptr
	for _, api := range []*cabi.API{miopen.API, rocblas.API, hipblaslt.API, rocfft.API, rocrand.API} {
		censuses = append(censuses, must(api.Library.Symbol("amdsim_live_objects")))
	}
	return func() int {
		total := held.Live()
		for _, census := range censuses {
			objects, _, _ := purego.SyscallN(census)
			total += int(objects)
		}
		return total
	}
}

// trial is one run of a scenario, which its first error ends. It leaves what it made to be closed with the device.
type trial struct {
	t   *testing.T
	ctx context.Context
	dev *executor.Device
	s   *executor.Stream
}

// onNewDevice runs a scenario. If that fails and the device is one that recovers, it must succeed when it is run again.
func onNewDevice(t *testing.T, scenario func(*trial), recovers bool) error {
	dev, err := executor.Open("vendor:1")
	if err != nil {
		return err
	}
	tr := &trial{t: t, ctx: t.Context(), dev: dev}
	if err = tr.attempt(scenario); err != nil && recovers {
		assert.NoError(t, tr.attempt(scenario), "after %v", err)
	}
	if waited := dev.Synchronize(tr.ctx); waited != nil {
		err = errors.Join(err, waited, dev.Synchronize(tr.ctx))
	}
	return errors.Join(err, dev.Close())
}

type stop struct{ error }

func (tr *trial) attempt(scenario func(*trial)) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case stop:
			err = p.error
		default:
			panic(p)
		}
	}()
	tr.s = get(tr.dev.NewStream())
	scenario(tr)
	return nil
}

func try(err error) {
	if err != nil {
		panic(stop{err})
	}
}

func get[T any](value T, err error) T {
	try(err)
	return value
}

func (tr *trial) filled(value float32, dims ...int) *executor.Tensor {
	return get(executor.Upload(tr.s, slices.Repeat([]float32{value}, executor.F32.Shape(dims...).Len()), dims...))
}

func expect[T executor.Element](tr *trial, x *executor.Tensor, want ...T) {
	assert.Equal(tr.t, want, get(executor.Download[T](tr.ctx, tr.s, x)))
}

func (tr *trial) memory() {
	x, pinned := tr.filled(1, 1), get(tr.dev.AllocPinned(4))
	try(tr.s.Memset(x.Buffer(), 1))
	try(tr.s.Memset16(x.Buffer(), 0x4040))
	try(tr.s.Copy(pinned, x.Buffer()))
	try(tr.s.Memset32(x.Buffer(), 0))
	try(tr.s.Copy(x.Buffer(), pinned))
	expect[float32](tr, x, 3.0039215)
	try(errors.Join(x.Free(), pinned.Free(), tr.dev.TrimMemory()))
}

func (tr *trial) events() {
	other, timer, called := get(tr.dev.NewPriorityStream(executor.HighPriority)), get(tr.dev.NewTimer()), false
	try(timer.Start(tr.s))
	try(other.Callback(func() error {
		called = true
		return nil
	}))
	try(tr.s.WaitStream(other))
	try(timer.Stop(tr.s))
	get(timer.Elapsed(context.Background()))
	assert.True(tr.t, called)
	try(errors.Join(other.Synchronize(context.Background()), other.Close(), timer.Close()))
}

func (tr *trial) capture() {
	module := get(tr.dev.LoadModule(addBundle()))
	add, x, y := get(module.Function("add", addParams...)), tr.filled(1, 1), tr.filled(3, 1)
	double := func(x *executor.Tensor) func(*executor.Stream) error {
		return func(s *executor.Stream) error { return s.Launch(add, kernels.ForElements(1), 1, x, x, x) }
	}
	cb := get(tr.dev.Capture(func(s *executor.Stream) error { return s.Fork(double(x), double(y)) }))
	try(tr.s.Replay(cb))
	try(double(x)(tr.s))
	expect[float32](tr, x, 4)
	expect[float32](tr, y, 6)
	try(errors.Join(cb.Close(), module.Close()))
}

var addBundle = sync.OnceValue(func() []byte { return must(Compile(context.Background(), addSource, "gfx942")) })

var untuned = tuning.Options{Autotune: tuning.Off, Deterministic: tuning.Off}

func (tr *trial) convolution(activation dnn.Activation) {
	c := biasedConv(dnn.NCHW, activation, untuned)
	conv, y := get(dnn.NewConv(tr.ctx, tr.dev, c)), tr.filled(0, 2, 4, 1, 1)
	try(conv.Forward(tr.s, dnn.ConvArgs{X: tr.filled(1, c.X.Dims...), W: tr.filled(2, c.W.Dims...), Bias: tr.filled(3, 4), Y: y}))
	expect(tr, y, slices.Repeat([]float32{253}, 8)...)
	try(conv.Close())
}

func (tr *trial) blas() {
	a, c, x, sum := tr.filled(2, 2, 2), tr.filled(0, 2, 2), tr.filled(3, 2), tr.filled(0, 1)
	dot := get(blas.NewDot(tr.ctx, tr.dev, blas.VectorConfig{X: x.Shape(), Tuning: untuned}))
	try(dot.Run(tr.s, blas.ReductionArgs{X: x, Y: x, Result: get(sum.Reshape())}))
	expect[float32](tr, sum, 18)
	gemm := get(blas.NewGEMM(tr.ctx, tr.dev, blas.GEMMConfig{A: a.Shape(), B: a.Shape(), Tuning: untuned}))
	cb := get(tr.dev.Capture(func(s *executor.Stream) error { return gemm.Run(s, blas.GEMMArgs{A: a, B: a, C: c}) }))
	try(tr.s.Replay(cb))
	expect[float32](tr, c, 8, 8, 8, 8)
	try(errors.Join(cb.Close(), gemm.Close(), dot.Close()))
}

func (tr *trial) epilogue() {
	twos := func(dims ...int) *executor.Tensor {
		x := get(executor.NewTensor(tr.s, executor.F16.Shape(dims...)))
		try(tr.s.Memset16(x.Buffer(), 0x4000))
		return x
	}
	a, c, opts := twos(2, 2), twos(2, 2), untuned
	opts.Candidate = "hipblaslt/choice1"
	gemm := get(blas.NewGEMM(tr.ctx, tr.dev, blas.GEMMConfig{A: a.Shape(), B: a.Shape(), Bias: true, Unscaled: true, Tuning: opts}))
	try(gemm.Run(tr.s, blas.GEMMArgs{A: a, B: a, C: c, Bias: twos(2)}))
	const ten = 0x4900
	expect[uint16](tr, get(c.Buffer().Tensor(executor.U16.Shape(4))), ten, ten, ten, ten)
	try(gemm.Close())
}

func (tr *trial) fft() {
	x, y := tr.filled(4, 2), get(executor.NewTensor(tr.s, executor.C64.Shape(2)))
	transform := get(fft.New(tr.ctx, tr.dev, fft.Config{X: x.Shape(), Real: true, Norm: fft.Forward, Tuning: untuned}))
	try(transform.Run(tr.s, fft.Args{X: x, Y: y}))
	assert.InDelta(tr.t, 4, real(get(executor.Download[complex64](tr.ctx, tr.s, y))[0]), 1e-6)
	try(transform.Close())
}

func (tr *trial) random() {
	g, y := get(rand.NewVendor(tr.dev, 0)), get(executor.NewTensor(tr.s, executor.U32.Shape(1)))
	sampler := get(rand.NewSampler(tr.ctx, g, rand.SamplerConfig{Y: y.Shape(), Distribution: rand.Bits{}}))
	try(sampler.Fill(tr.s, y))
	expect[uint32](tr, y, 1442695040888963407>>32)
	try(errors.Join(sampler.Close(), g.Close()))
}
