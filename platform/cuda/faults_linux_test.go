package cuda

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/rand"
	"github.com/streamexec/streamexec/tuning"
)

// failing returns the status with which each function fails. That of a library says only that its work did not run.
func failing(driver cu.Result) func(function string) int {
	return func(function string) int {
		for prefix, status := range map[string]int{"cublas": 13, "cudnn": 5000, "cufft": 6, "curand": 201, "nccl": 1, "nvrtc": 0} {
			if strings.HasPrefix(function, prefix) {
				return status
			}
		}
		return int(driver)
	}
}

// enqueues matches the functions that put work on a stream, but for a launch, which a routine that could not record
// makes again.
const enqueues = `Memcpy|Memset|WaitEvent|GraphLaunch|HostFunc|Gemm|Axpy|Dot|trsm|syrk|Matmul$|Execute|cufftExec|Generate$|AllReduce`

func TestEachVendorCallFails(t *testing.T) {
	useMocks(t)
	kerneltest.Require(t)
	t.Setenv("STREAMEXEC_LOG_LEVEL", "1") // Each release that fails would warn.
	const unknown cu.Result = 999
	for name, scenario := range map[string]func(*script){
		"memory": copyAbout, "streams": orderStreams, "kernels": launchKernels, "cublas": useCuBLAS, "cublaslt": useCuBLASLt,
		"cudnn": useCuDNN, "cufft": useCuFFT, "curand": useCuRAND, "nccl": useNCCL, "tuning": tuneProduct,
		"routines": useRoutines, "attention": useAttention,
	} {
		t.Run(name, func(t *testing.T) {
			sweep := cabitest.Sweep{Status: failing(unknown), Live: func() int { return liveHandles(t) }, Select: "cuCtxSetCurrent"}
			for _, function := range sweep.Run(t, scripted(t, scenario)) {
				if name != "tuning" { // A trial that fails only rejects its candidate.
					assert.NotRegexp(t, enqueues, function, "its work was dropped with no error")
				}
			}
			sweep.Status = func(function string) int {
				return pick(function == sweep.Select, 0, failing(cu.IllegalAddress)(function))
			}
			sweep.RunLost(t, scripted(t, scenario))
		})
	}
}

func copyAbout(r *script) {
	peer, _ := r.open("cuda:1")
	x, y := uploaded(r, []uint8{1, 2, 3, 4}), uploaded(r, make([]uint8, 4))
	pinned := own(r, func() (*executor.Buffer, error) { return r.dev.AllocPinned(4) }, (*executor.Buffer).Free)
	far := own(r, func() (*executor.Buffer, error) { return peer.Alloc(4) }, (*executor.Buffer).Free)
	r.do(
		func() error { return r.s.Copy(pinned, x.Buffer()) },
		func() error { return r.s.Copy(far, pinned) },
		func() error { return r.s.Copy(y.Buffer(), far) })
	holds[uint8](r, y, 1, 2, 3, 4)
	r.do(
		func() error { return r.s.Memset(y.Buffer(), 5) },
		func() error { return r.s.Memset16(y.Buffer(), 6) },
		func() error { return r.s.Memset32(y.Buffer(), 7) })
	holds[uint8](r, y, 7, 0, 0, 0)
	r.do(func() error { return r.s.Write(y.Buffer(), must(pinned.Bytes())) })
	holds[uint8](r, y, 1, 2, 3, 4)
	r.do(func() error {
		spare, err := r.s.Alloc(1 << 10)
		if err != nil {
			return err
		}
		return errors.Join(spare.Free(), r.dev.TrimMemory())
	})
}

func orderStreams(r *script) {
	urgent := opened(r, func() (*executor.Stream, error) { return r.dev.NewPriorityStream(executor.HighPriority) })
	wrapped := opened(r, func() (*executor.Stream, error) { return r.dev.WrapStream(urgent.Handle()) })
	event := opened(r, func() (*executor.Event, error) { return r.dev.NewEvent() })
	timer := opened(r, func() (*executor.Timer, error) { return r.dev.NewTimer() })
	r.do(
		func() error { return timer.Start(r.s) },
		func() error { return r.s.Callback(func() error { return nil }) },
		func() error { return r.s.Record(event) },
		func() error { return urgent.Wait(event) },
		func() error { return r.s.WaitStream(wrapped) },
		func() error { return timer.Stop(r.s) },
		func() error { _, err := timer.Elapsed(context.Background()); return err },
		func() error { _, err := event.Done(); return err },
		func() error { _, err := urgent.Done(); return err },
		func() error { return event.Synchronize(r.t.Context()) },
		func() error { return r.dev.Synchronize(r.t.Context()) })
}

func launchKernels(r *script) {
	module := opened(r, func() (*executor.Module, error) { return r.dev.LoadModule([]byte("mock")) })
	var store *executor.Function
	r.do(func() (err error) {
		store, err = module.Function("store", executor.Param{Pointer: true}, executor.Param{DType: executor.I64})
		return err
	})
	out, dims := uploaded(r, make([]int64, 4)), one
	dims.SharedMemory = 100 << 10
	r.runs(func(s *executor.Stream) error { return s.Launch(store, dims, out, 7) })
	holds[int64](r, out, 7, 1, 100<<10)

	routine := opened(r, func() (*executor.Routine, error) {
		return r.dev.NewRoutine(func(s *executor.Stream, operands []*executor.Buffer) error {
			return s.Launch(store, one, operands[0], 8)
		})
	})
	for range 3 { // It is enqueued, recorded, and replayed.
		r.do(func() error { _, err := r.s.Call(routine, []*executor.Buffer{out.Buffer()}); return err })
	}
	holds[int64](r, out, 8)
}

// multiply plans and runs the square of a matrix.
func multiply(r *script, options tuning.Options, between func()) {
	a, c := uploaded(r, []float32{1, 2, 3, 4}, 2, 2), uploaded(r, make([]float32, 4), 2, 2)
	gemm := opened(r, func() (*blas.GEMM, error) {
		return blas.NewGEMM(r.t.Context(), r.dev, blas.GEMMConfig{A: a.Shape(), B: a.Shape(), Tuning: options})
	})
	between()
	r.runs(func(s *executor.Stream) error { return gemm.Run(s, blas.GEMMArgs{A: a, B: a, C: c}) })
	holds[float32](r, c, 7, 10, 15, 22)
}

func useCuBLAS(r *script) {
	x, result := uploaded(r, []float32{1, 2}), uploaded(r, []float32{0})
	dot := opened(r, func() (*blas.Reduction, error) {
		return blas.NewDot(r.t.Context(), r.dev, blas.VectorConfig{X: x.Shape(), Tuning: classic})
	})
	multiply(r, classic, func() {
		if !r.stopped { // It is not tried again, so that the product gets the handle just as a failure left it.
			scalar := must(result.Buffer().Tensor(executor.F32.Shape()))
			r.failures = append(r.failures, dot.Run(r.s, blas.ReductionArgs{X: x, Y: x, Result: scalar}))
		}
	})
}

func useRoutines(r *script) {
	ctx, a, b, stack := r.t.Context(), uploaded(r, []float32{2}, 1, 1), uploaded(r, []float32{6}, 1, 1), uploaded(r, []float32{3, 4}, 2, 1, 1)
	x, y, products := uploaded(r, []float32{1}), uploaded(r, []float32{5}), uploaded(r, []float32{0, 0}, 2, 1, 1)
	trsm := opened(r, func() (*blas.TRSM, error) {
		return blas.NewTRSM(ctx, r.dev, blas.TRSMConfig{A: a.Shape(), B: b.Shape(), Tuning: classic})
	})
	syrk := opened(r, func() (*blas.SYRK, error) {
		return blas.NewSYRK(ctx, r.dev, blas.SYRKConfig{A: b.Shape(), Tuning: classic})
	})
	axpy := opened(r, func() (*blas.Axpy, error) {
		return blas.NewAxpy(ctx, r.dev, blas.VectorConfig{X: x.Shape(), Tuning: classic})
	})
	batch := opened(r, func() (*blas.GEMM, error) {
		return blas.NewGEMM(ctx, r.dev, blas.GEMMConfig{A: stack.Shape(), B: stack.Shape(), Tuning: classic})
	})
	r.do(
		func() error { return trsm.Run(r.s, blas.TRSMArgs{Alpha: 1, A: a, B: b}) },
		func() error { return syrk.Run(r.s, blas.SYRKArgs{A: b, C: a}) },
		func() error { return axpy.Run(r.s, blas.AxpyArgs{Alpha: 2, X: x, Y: y}) },
		func() error { return batch.Run(r.s, blas.GEMMArgs{A: stack, B: stack, C: products}) })
	holds[float32](r, a, 9)
	holds[float32](r, y, 7)
	holds[float32](r, products, 9, 16)
}

func useCuBLASLt(r *script) {
	a, bias, c := uploaded(r, []float32{1, 2, 3, 4}, 2, 2), uploaded(r, []float32{-8, 1}), uploaded(r, make([]float32, 4), 2, 2)
	gemm := opened(r, func() (*blas.GEMM, error) {
		return blas.NewGEMM(r.t.Context(), r.dev, blas.GEMMConfig{A: a.Shape(), B: a.Shape(), Bias: true, Tuning: light})
	})
	r.runs(func(s *executor.Stream) error { return gemm.Run(s, blas.GEMMArgs{A: a, B: a, Bias: bias, C: c}) })
	holds[float32](r, c, -1, 11, 7, 23)
}

func tuneProduct(r *script) { multiply(r, tuning.Options{Cache: r.emptyCache()}, func() {}) }

func useCuDNN(r *script) {
	x, w, y := uploaded(r, ramp(6), 1, 2, 3), uploaded(r, ramp(12), 2, 2, 3), uploaded(r, ramp(2), 1, 1, 2)
	options := tuning.Options{Cache: r.emptyCache(), Autotune: tuning.Off}
	conv := opened(r, func() (*dnn.Conv, error) {
		return dnn.NewConv(r.t.Context(), r.dev, dnn.ConvConfig{X: x.Shape(), W: w.Shape(), Tuning: options})
	})
	r.runs(func(s *executor.Stream) error { return conv.Forward(s, dnn.ConvArgs{X: x, W: w, Y: y}) })
	if !r.stopped && strings.HasPrefix(conv.Report().Chosen, "cudnn/") { // The mock computes no portable kernel.
		holds[float32](r, y, 1)
	}
}

func useAttention(r *script) {
	blank := func() *executor.Tensor { return uploaded(r, make([]executor.Float16, 16), 1, 1, 2, 8) }
	qkv, y, options := blank(), blank(), tuning.Options{Cache: r.emptyCache(), Autotune: tuning.Off}
	attention := opened(r, func() (*dnn.Attention, error) {
		return dnn.NewAttention(r.t.Context(), r.dev, dnn.AttentionConfig{Q: qkv.Shape(), K: qkv.Shape(), V: qkv.Shape(), Tuning: options})
	})
	r.do(func() error { return attention.Forward(r.s, dnn.AttentionArgs{Q: qkv, K: qkv, V: qkv, Y: y}) })
}

// useNCCL has one step for the life of a communicator, which a failure ends.
func useNCCL(r *script) {
	x, y := uploaded(r, []float32{1, 2}), uploaded(r, []float32{0, 0})
	r.do(func() error {
		ctx := r.t.Context()
		comm, err := collective.Join(ctx, r.dev, collective.Config{Size: 1})
		if err != nil {
			return err
		}
		return errors.Join(comm.Run(ctx, r.s, collective.AllReduce(y, x, collective.Sum)), comm.Synchronize(ctx, r.s), comm.Close())
	})
	holds[float32](r, y, 1, 2)
}

func useCuFFT(r *script) {
	x, y := uploaded(r, make([]complex64, 16)), uploaded(r, make([]complex64, 16))
	transform := opened(r, func() (*fft.Transform, error) {
		return fft.New(r.t.Context(), r.dev, fft.Config{X: x.Shape(), Inverse: true, Tuning: tuning.Options{Candidate: "cufft"}})
	})
	r.runs(func(s *executor.Stream) error { return transform.Run(s, fft.Args{X: x, Y: y}) })
}

func useCuRAND(r *script) {
	y := uploaded(r, make([]uint32, 16))
	g := opened(r, func() (*rand.Generator, error) { return rand.NewVendor(r.dev, 1) })
	sampler := opened(r, func() (*rand.Sampler, error) {
		return rand.NewSampler(r.t.Context(), g, rand.SamplerConfig{Y: y.Shape(), Distribution: rand.Bits{}})
	})
	r.do(func() error { return sampler.Fill(r.s, y) })
}
