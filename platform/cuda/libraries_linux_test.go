package cuda

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

func names(candidates []driver.Candidate) (list []string) {
	for _, c := range candidates {
		list = append(list, c.Name)
	}
	return list
}

// runCandidate checks that a run allocates nothing, and returns the operands as one run leaves them. A nil one is absent.
func runCandidate(t *testing.T, s *executor.Stream, c driver.Candidate, operands [][]float32, scalars ...float64) [][]float32 {
	t.Helper()
	op := must(s.Device().NewOperation(c.Name, must(c.Build(t.Context(), nil))))
	tensors, buffers := make([]*executor.Tensor, len(operands)), make([]*executor.Buffer, len(operands))
	for i, values := range operands {
		if values != nil {
			tensors[i] = must(executor.Upload(s, values, len(values)))
			buffers[i] = tensors[i].Buffer()
		}
	}
	require.NoError(t, s.Submit(op, buffers, scalars...))
	results := make([][]float32, len(operands))
	for i, tensor := range tensors {
		if tensor != nil {
			results[i] = download[float32](t, s, tensor)
		}
	}
	assertNoAllocations(t, func() { _ = s.Submit(op, buffers, scalars...) })
	return results
}

func ramp(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(i*i%13 - 6)
	}
	return values
}

// rowMajor returns 2 * A * B + 3 * C.
func rowMajor(g blasdriver.GEMM, a, b, c []float32) []float32 {
	at := func(m []float32, transposed bool, leading, i, j int) float32 {
		if transposed {
			i, j = j, i
		}
		return m[i*leading+j]
	}
	want := slices.Clone(c)
	for n := range g.Products() * g.M * g.N {
		startA, startB, startC := g.Offsets(n / (g.M * g.N))
		i, j := n/g.N%g.M, n%g.N
		sum := &want[startC+i*g.LeadingC+j]
		*sum *= 3
		for k := range g.K {
			*sum += 2 * at(a[startA:], g.TransposeA, g.LeadingA, i, k) * at(b[startB:], g.TransposeB, g.LeadingB, k, j)
		}
	}
	return want
}

func TestGEMMIsRowMajor(t *testing.T) {
	dev, s := openMock(t, "cuda")
	for bits := range 32 {
		g := blasdriver.GEMM{
			DType: executor.F32, M: 2, N: 3, K: 5, LeadingA: 6, LeadingB: 7, LeadingC: 4, TransposeA: bits&1 != 0, TransposeB: bits&2 != 0,
		}
		if bits&16 != 0 {
			g.Batch = []blasdriver.Axis{{Count: 2, A: 10 * (bits & 4), B: 6 * (bits & 8), C: 9}}
		}
		spanA, spanB, spanC := g.Spans()
		a, b, c := ramp(spanA), ramp(spanB), ramp(spanC)
		candidates := dev.Driver().(blasdriver.GEMMProvider).GEMM(g)
		require.Len(t, candidates, 2)
		for _, candidate := range candidates {
			got := runCandidate(t, s, candidate, [][]float32{a, b, c, nil, nil}, 2, 0, 3, 0)
			assert.Equal(t, rowMajor(g, a, b, c), got[2], "%s of %+v", candidate.Name, g)
		}
	}
}

// pointwise is a 1×1 convolution of two pixels, from 3 channels to 2.
func pointwise(dtype executor.DType) dnndriver.Conv {
	ones, pixels := dnndriver.Extent{1, 1, 1}, dnndriver.Extent{1, 1, 2}
	return dnndriver.Conv{
		DType: dtype, Batch: 1, InChannels: 3, OutChannels: 2, Groups: 1, Bias: true,
		Window: dnndriver.Window{In: pixels, Out: pixels, Size: ones, Stride: ones, Dilation: ones},
	}
}

func TestPointwiseConvIsAProduct(t *testing.T) {
	dev, s := openMock(t, "cuda")
	blas, p := dev.Driver().(*device).blas, pointwise(executor.F32)
	p.Residual, p.Activation = true, dnndriver.Relu
	candidates := blas.Conv(p)
	require.Len(t, candidates, 1)
	assert.True(t, candidates[0].MayDropNaN)
	x, w := []float32{1, 2, 3, 4, 5, 6}, []float32{1, 0, 1, 0, -1, 0}
	got := runCandidate(t, s, candidates[0], [][]float32{x, w, {10, 3}, {100, 0, 200, 0}, make([]float32, 4)})
	assert.Equal(t, []float32{114, 1, 220, 0}, got[4])

	p.Layout = dnndriver.NCHW
	assert.Empty(t, blas.Conv(p))
}

func TestEnginesAreFilteredByTheirNotes(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	dnn, p := dev.Driver().(*device).dnn, pointwise(executor.F32)
	p.Bias = false
	assert.Equal(t, []string{"cudnn/eng3_k2=13", "cudnn/eng4_k2=14"}, names(dnn.Conv(p)))

	p.AllowTF32 = true
	var summary []string
	for _, c := range dnn.Conv(p) {
		op := must(c.Build(t.Context(), nil))
		summary = append(summary, fmt.Sprint(c.Name, " ", op.Workspace, c.Nondeterministic, c.Fallback))
		assert.NoError(t, op.Close())
	}
	assert.Equal(t, []string{
		"cudnn/eng0_k2=10 10 false false", "cudnn/eng3_k2=13 3013 true false", "cudnn/eng4_k2=14 4014 false true",
	}, summary)
}

func TestOnlyASearchThatSucceededIsRemembered(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	dnn, p := dev.Driver().(*device).dnn, pointwise(executor.F32)
	failing := func(p dnndriver.Conv) (offered []string) {
		during("cudnnBackendFinalize", 3002, func() { offered = names(dnn.Conv(p)) })
		return offered
	}
	assert.Equal(t, []string{"cudnn"}, failing(p))
	found := names(dnn.Conv(p))
	assert.Greater(t, len(found), 1)
	assert.Equal(t, found, failing(p))
	p.Batch++
	assert.Equal(t, []string{"cudnn"}, failing(p))
}

func TestEngineGetsEachOperand(t *testing.T) {
	dev, s := openMock(t, "cuda")
	p := pointwise(executor.F32)
	p.Residual = true
	got := runCandidate(t, s, dev.Driver().(*device).dnn.Conv(p)[0], [][]float32{{0}, {0}, {0}, {0}, {0}})
	assert.Equal(t, [][]float32{{4}, {5}, {2}, {1}, {7}}, got, "tensor IDs, in the order that the graph made them")
}

func TestDecliningGivesTheReason(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	p := pointwise(executor.F16)
	p.Layout, p.Activation = dnndriver.NCHW, dnndriver.Relu
	during("cudnnBackendFinalize", 3002, func() {
		candidates := dev.Driver().(dnndriver.ConvProvider).Conv(p)
		require.Equal(t, []string{"cudnn"}, names(candidates))
		_, err := candidates[0].Build(t.Context(), nil)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "cudnnBackendFinalize: CUDNN_STATUS_MOCK")
	})
}

func TestCaptureCreatesNoHandle(t *testing.T) {
	dev, s := openMock(t, "cuda")
	op := must(dev.NewOperation("conv", must(dev.Driver().(*device).dnn.Conv(pointwise(executor.F32))[0].Build(t.Context(), nil))))
	b := must(s.Alloc(64))
	operands := []*executor.Buffer{b, b, b, nil, b}
	must(dev.Capture(func(capturing *executor.Stream) (err error) {
		assert.Equal(t, 1, during("", 0, func() { err = s.Submit(op, operands) })["cudnnCreate"], "another stream needs its own")
		assert.Zero(t, during("", 0, func() { err = errors.Join(err, capturing.Submit(op, operands)) })["cudnnCreate"])
		return err
	}))
}
