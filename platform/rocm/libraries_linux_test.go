package rocm

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/conformance"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/platform/rocm/internal/hipblaslt"
	"github.com/streamexec/streamexec/platform/rocm/internal/miopen"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocfft"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocrand"
	"github.com/streamexec/streamexec/rand"
	"github.com/streamexec/streamexec/tuning"
)

// vendorPlatform's devices decline to compile the portable kernels, which take most of the suite's time and have a
// run of their own. They still compile the few that work beside a vendor's library.
type (
	vendorPlatform struct{ platform }
	vendorDevice   struct{ *device }
)

func (p vendorPlatform) Open(ordinal int) (driver.Device, error) {
	d, err := p.platform.Open(ordinal)
	if err != nil {
		return nil, err
	}
	return vendorDevice{d.(*device)}, nil
}

func (d vendorDevice) Compile(ctx context.Context, src driver.Source) ([]byte, error) {
	if !slices.Contains([]string{expr.Entry, "fft_spectrum.cu", "sample.cu"}, src.Name) {
		return nil, errs.Unsupported("only the vendors' candidates are under test")
	}
	return d.device.Compile(ctx, src)
}

// withGEMM lets MIOpen convolve by way of rocBLAS.
const withGEMM = "ROCBLAS_STREAM_ORDER_ALLOC=1"

// libraryCases returns the small cases of the operations that the libraries have candidates for.
func libraryCases() []conformance.Case {
	operations := []string{"blas/", "dnn/activate", "dnn/batchnorm", "dnn/conv", "dnn/pool", "dnn/softmax", "fft/"}
	return slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool {
		return c.Size != conformance.Small || !slices.ContainsFunc(operations, func(prefix string) bool { return strings.HasPrefix(c.Operation, prefix) })
	})
}

// tally counts the calls into AMD's libraries.
type tally struct {
	mu    sync.Mutex
	calls map[string]int
}

// countCalls lasts until the test ends.
func countCalls(t *testing.T) *tally {
	c := &tally{calls: map[string]int{}}
	t.Cleanup(cabi.Intercept(func(function string) int {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls[routineOf(function)]++
		return 0
	}))
	return c
}

// fromVendor takes the name of a candidate.
func fromVendor(name string) bool {
	return strings.HasPrefix(name, "miopen") || strings.HasPrefix(name, "roc") || strings.HasPrefix(name, "hipblaslt")
}

var typedForm = regexp.MustCompile(`^rocblas_[sdcz]+(gemv|ger|asum)u?$`)

// routineOf counts as one the forms of a routine that the suite does not have in every type.
func routineOf(function string) string { return typedForm.ReplaceAllString(function, "rocblas_$1") }

func (c *tally) count(function string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[routineOf(function)]
}

func libraryFunctions() (names []string) {
	for _, d := range slices.Concat(
		miopen.API.Declarations(), rocblas.API.Declarations(), hipblaslt.API.Declarations(), rocfft.API.Declarations(), rocrand.API.Declarations(),
	) {
		if d.ReturnsStatus {
			names = append(names, d.Name)
		}
	}
	return names
}

func (c *tally) assertNothingLeaked(t *testing.T) {
	t.Helper()
	toCreate := strings.NewReplacer("Destroy", "Create", "destroy", "create")
	for _, destroy := range libraryFunctions() {
		if create := toCreate.Replace(destroy); create != destroy {
			assert.Equal(t, c.count(create), c.count(destroy), "calls of %s and of %s", create, destroy)
		}
	}
}

func openVendor(t *testing.T) *executor.Device {
	require.NoError(t, executor.Register("vendor", vendorPlatform{}))
	dev, err := executor.Open("vendor:1") // Not the device that a thread starts with.
	require.NoError(t, err)
	return dev
}

func TestFourierPlanningWaitsForCaptures(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev := openVendor(t)
		plan := func() error {
			_, err := fft.New(t.Context(), dev, fft.Config{X: executor.C64.Shape(8), Tuning: tuning.Options{Candidate: "rocfft"}})
			return err
		}
		require.NoError(t, plan()) // The library has loaded, so the next is quick unless it waits.
		devicetest.AssertWaitsForCapture(t, dev, plan)
		require.NoError(t, dev.Close())
	})
}

func TestEveryLibraryFunctionRuns(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		calls, dev, cases := countCalls(t), openVendor(t), libraryCases()
		passed := map[string]int{}
		for i, r := range conformance.Run(t.Context(), dev, cases, conformance.Options{}) {
			assert.NotEqual(t, conformance.Failed, r.Status, "%v", r)
			if r.Status == conformance.Passed && slices.ContainsFunc(r.Candidates, fromVendor) {
				passed[cases[i].Operation]++
			}
		}
		t.Logf("cases that passed on a library: %v", passed)
		for _, operation := range strings.Fields("fft/transform blas/gemm blas/gemv blas/ger blas/trsm blas/syrk blas/axpy blas/scal blas/dot blas/asum") {
			assert.Positive(t, passed[operation], operation)
		}
		assertVendorWords(t, dev)
		newTrial(t, dev).replayRows(1024, "miopen") // The suite has no rows of whole groups.
		found := map[string]bool{}
		for _, finding := range examineLibraries() {
			found[finding.Name] = finding.OK
		}
		assert.Subset(t, found, map[string]bool{"MIOpen": true, "rocBLAS": true, "hipBLASLt": true, "rocFFT": true, "rocRAND": true})
		require.NoError(t, dev.Close())
		for _, function := range libraryFunctions() {
			assert.Positive(t, calls.count(function), "%s never ran", function)
		}
		calls.assertNothingLeaked(t)
	}, withGEMM)
}

// assertVendorWords draws on two streams in turn, and expects the stand-in's linear congruential sequence.
func assertVendorWords(t *testing.T, dev *executor.Device) {
	state, shape := uint64(0x0123456789abcdef), executor.U32.Shape(100)
	g := must(rand.NewVendor(dev, state))
	sampler := must(rand.NewSampler(t.Context(), g, rand.SamplerConfig{Y: shape, Distribution: rand.Bits{}}))
	for range 2 {
		want := make([]uint32, shape.Len())
		for i := range want {
			state = state*6364136223846793005 + 1442695040888963407
			want[i] = uint32(state >> 32)
		}
		s := must(dev.NewStream())
		y := must(executor.NewTensor(s, shape))
		require.NoError(t, sampler.Fill(s, y))
		assert.Equal(t, want, must(executor.Download[uint32](t.Context(), s, y)))
		require.NoError(t, errors.Join(y.Free(), s.Close()))
	}
	require.NoError(t, errors.Join(sampler.Close(), g.Close()))
}

func biasedConv(layout dnn.Layout, activation dnn.Activation, opts tuning.Options) dnn.ConvConfig {
	return dnn.ConvConfig{
		X: executor.F32.Shape(2, 5, 5, 5), W: executor.F32.Shape(4, 5, 5, 5), Layout: layout,
		Bias: true, Activation: activation, Tuning: opts,
	}
}

// report plans a convolution, and returns the chosen candidate and why each was rejected.
func report(t *testing.T, dev *executor.Device, c dnn.ConvConfig) (chosen string, rejected map[string]error) {
	t.Helper()
	conv, err := dnn.NewConv(t.Context(), dev, c)
	require.NoError(t, err)
	rejected = map[string]error{}
	for _, r := range conv.Report().Candidates {
		rejected[r.Name] = r.Err
	}
	require.NoError(t, conv.Close())
	return conv.Report().Chosen, rejected
}

func TestARejectedConvolutionRunsAnotherWay(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev := openVendor(t)
		chosen, _ := report(t, dev, biasedConv(dnn.NCHW, dnn.Relu, untuned))
		assert.Equal(t, "miopen/fused", chosen)

		chosen, rejected := report(t, dev, biasedConv(dnn.NCHW, dnn.Relu6, untuned))
		assert.Equal(t, "miopen/gemm91+epilogue", chosen)
		require.ErrorContains(t, rejected["miopen/fused"], "turns NaN into a number")

		strided := biasedConv(dnn.NCHW, dnn.Relu, untuned)
		strided.Stride, strided.Tuning.WorkspaceLimit = []int{3}, tuning.NoWorkspace
		chosen, rejected = report(t, dev, strided)
		assert.Equal(t, "miopen/direct11+epilogue", chosen)
		require.ErrorContains(t, rejected["miopen/fused"], "miopenStatusUnsupportedOp")
		require.ErrorContains(t, rejected["miopen/gemm91+epilogue"], "workspace")

		chosen, rejected = report(t, dev, biasedConv(dnn.NHWC, dnn.Relu, tuning.Options{Deterministic: tuning.On}))
		assert.Equal(t, "miopen/igemm137+epilogue", chosen)
		require.ErrorContains(t, rejected["miopen/igemm107+epilogue"], "not deterministic")
		require.NoError(t, dev.Close())
	}, withGEMM)
}

func TestGEMMConvolutionsNeedAWorkspaceOfTheirOwn(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev := openVendor(t)
		chosen, rejected := report(t, dev, biasedConv(dnn.NCHW, dnn.Identity, untuned))
		assert.Equal(t, "miopen/direct11+epilogue", chosen)
		assert.NotContains(t, rejected, "miopen/gemm91+epilogue")
		require.NoError(t, dev.Close())
	}, "ROCBLAS_STREAM_ORDER_ALLOC=")
}

func TestMissingLibrariesSayHowToGetThem(t *testing.T) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		if _, err := miopen.API.Library.Load(); err == nil {
			t.Skip("MIOpen is installed")
		}
		dev, err := executor.Open("rocm")
		require.NoError(t, err)
		chosen, rejected := report(t, dev, biasedConv(dnn.NHWC, dnn.Relu, tuning.Options{Autotune: tuning.Off}))
		assert.False(t, fromVendor(chosen), chosen)
		var missing *executor.LibraryError
		require.ErrorAs(t, rejected["miopen+epilogue"], &missing)
		require.ErrorContains(t, missing, "install miopen-hip")
		require.NoError(t, dev.Close())
	})
}
