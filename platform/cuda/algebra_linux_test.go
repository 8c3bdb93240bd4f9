package cuda

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	reference "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/platform/cuda/internal/cufft"
	"github.com/streamexec/streamexec/tuning"
)

// twin is a view of device memory, and a copy of all that memory for gonum to work on.
type twin struct {
	*executor.Tensor
	memory *executor.Tensor
	host   []float32
}

// newTwin returns an operand in memory of its own, which holds no zero.
func newTwin(s *executor.Stream, seed int, strides []int, dims ...int) twin {
	values := make([]float32, 256)
	for i := range values {
		values[i] = float32((i*i+seed)%11) - 4.5
	}
	memory := must(executor.Upload(s, values, len(values)))
	return twin{must(memory.Buffer().Tensor(executor.F32.Shape(dims...), strides...)), memory, values}
}

func assertAlike(t *testing.T, s *executor.Stream, twins ...twin) {
	t.Helper()
	for _, w := range twins {
		assert.InDeltaSlice(t, w.host, download[float32](t, s, w.memory), 1e-2)
	}
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

var (
	classic = tuning.Options{Candidate: "cublas"}
	light   = tuning.Options{Candidate: "cublaslt/algo0_tile0_stages0_split0_swizzle0_option0_cluster0"}
)

func TestTrianglesAreRowMajor(t *testing.T) {
	dev, s := openMock(t, "cuda")
	for bits := range 16 {
		upper, transpose, right, unit := bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&8 != 0
		uplo, op := pick(upper, reference.Upper, reference.Lower), pick(transpose, reference.Trans, reference.NoTrans)
		order, n := pick(right, 3, 2), pick(transpose, 3, 2)
		a, b, c := newTwin(s, 0, []int{5, 1}, order, order), newTwin(s, 1, []int{4, 1}, 2, 3), newTwin(s, 2, []int{6, 1}, n, n)

		require.NoError(t, must(blas.NewSYRK(t.Context(), dev, blas.SYRKConfig{
			A: b.Shape(), StridesA: b.Strides(), StridesC: c.Strides(), Upper: upper, Transpose: transpose, Tuning: classic,
		})).Run(s, blas.SYRKArgs{A: b.Tensor, C: c.Tensor, Scale: &blas.Scale{Alpha: 2, Beta: 3}}))
		gonum.Implementation{}.Ssyrk(uplo, op, n, 5-n, 2, b.host, 4, 3, c.host, 6)

		require.NoError(t, must(blas.NewTRSM(t.Context(), dev, blas.TRSMConfig{
			A: a.Shape(), B: b.Shape(), StridesA: a.Strides(), StridesB: b.Strides(),
			Upper: upper, Transpose: transpose, Right: right, UnitDiagonal: unit, Tuning: classic,
		})).Run(s, blas.TRSMArgs{Alpha: 0.5, A: a.Tensor, B: b.Tensor}))
		gonum.Implementation{}.Strsm(pick(right, reference.Right, reference.Left), uplo, op, pick(unit, reference.Unit, reference.NonUnit),
			2, 3, 0.5, a.host, 5, b.host, 4)
		assertAlike(t, s, a, b, c)
	}
}

func TestVectorsKeepTheirIncrements(t *testing.T) {
	dev, s := openMock(t, "cuda")
	ctx, impl := t.Context(), gonum.Implementation{}
	a, x, y, z := newTwin(s, 0, []int{7, 1}, 4, 4), newTwin(s, 1, []int{2}, 4), newTwin(s, 2, []int{3}, 4), newTwin(s, 3, nil)
	c := blas.VectorConfig{X: x.Shape(), StridesX: x.Strides(), StridesY: y.Strides(), Tuning: classic}
	gemv := blas.GEMVConfig{A: a.Shape(), StridesA: a.Strides(), StridesX: c.StridesX, StridesY: c.StridesY, Transpose: true, Tuning: classic}
	ger := blas.GERConfig{A: a.Shape(), StridesA: a.Strides(), StridesX: c.StridesX, StridesY: c.StridesY, Tuning: classic}
	require.NoError(t, errors.Join(
		must(blas.NewDot(ctx, dev, c)).Run(s, blas.ReductionArgs{X: x.Tensor, Y: y.Tensor, Result: z.Tensor}),
		must(blas.NewAxpy(ctx, dev, c)).Run(s, blas.AxpyArgs{Alpha: 2, X: x.Tensor, Y: y.Tensor}),
		must(blas.NewGER(ctx, dev, ger)).Run(s, blas.GERArgs{Alpha: -1, X: x.Tensor, Y: y.Tensor, A: a.Tensor}),
		must(blas.NewGEMV(ctx, dev, gemv)).Run(s, blas.GEMVArgs{A: a.Tensor, X: x.Tensor, Y: y.Tensor})))
	z.host[0] = impl.Sdot(4, x.host, 2, y.host, 3)
	impl.Saxpy(4, 2, x.host, 2, y.host, 3)
	impl.Sger(4, 4, -1, x.host, 2, y.host, 3, a.host, 7)
	impl.Sgemv(reference.Trans, 4, 4, 1, a.host, 7, x.host, 2, 0, y.host, 3)
	assertAlike(t, s, a, x, y, z)
}

func TestFusedProductLoopsOverHeads(t *testing.T) {
	dev, s := openMock(t, "cuda")
	heads := []int{96, 4, 12, 1}
	a, c, residual := newTwin(s, 0, heads, 2, 3, 5, 4), newTwin(s, 1, heads, 2, 3, 5, 4), newTwin(s, 2, heads, 2, 3, 5, 4)
	b, bias := newTwin(s, 3, nil, 3, 4, 4), newTwin(s, 4, nil, 4)
	gemm := must(blas.NewGEMM(t.Context(), dev, blas.GEMMConfig{
		A: a.Shape(), B: b.Shape(), StridesA: heads, StridesC: heads, Bias: true, Residual: true, Activation: blas.Relu,
		Tuning: tuning.Options{Candidate: light.Candidate + "+loop"},
	}))
	run := func() error {
		return gemm.Run(s, blas.GEMMArgs{A: a.Tensor, B: b.Tensor, C: c.Tensor, Bias: bias.Tensor, Residual: residual.Tensor})
	}
	require.NoError(t, run())
	for i := range 2 * 3 * 5 * 4 {
		row, head, column := i/60*96+i%60/4*4, i%12/4, i%4
		sum := gonum.Implementation{}.Sdot(4, a.host[row:], 1, b.host[head*16+column:], 4)
		c.host[row+column] = max(sum+bias.host[column]+residual.host[row+column], 0)
	}
	assertAlike(t, s, c)
	assertNoAllocations(t, func() { _ = run() })
}

func TestDeepProductsAreSplit(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	splits := func(m, n, k int) (found []string) {
		g := blasdriver.GEMM{DType: executor.F16, M: m, N: n, K: k, LeadingA: k, LeadingB: n, LeadingC: n}
		for _, c := range dev.Driver().(blasdriver.GEMMProvider).GEMM(g)[2:] {
			op := must(c.Build(t.Context(), nil))
			found = append(found, fmt.Sprint(strings.Split(c.Name, "_")[3], " ", op.Workspace/(4*m*n)))
			assert.NoError(t, op.Close())
		}
		return found
	}
	assert.Equal(t, []string{"split8 8", "split4 4"}, splits(16, 512, 4096), "the library refuses 16")
	assert.Empty(t, splits(4096, 4096, 4096))
	assert.Empty(t, splits(512, 512, 64))
	assert.Empty(t, splits(16, 512, 4104))
}

func TestFourierPlanningWaitsForItsCopies(t *testing.T) {
	dev, _ := openMock(t, "cuda")
	var calls []string
	defer cabi.Intercept(func(function string) int {
		calls = append(calls, function)
		return 0
	})()
	must(fft.New(t.Context(), dev, fft.Config{X: executor.C64.Shape(8), Tuning: tuning.Options{Candidate: "cufft"}}))
	assert.Contains(t, strings.Join(calls, " "), "cufftMakePlanMany64 cuStreamSynchronize")
}

func TestFourierPlans(t *testing.T) {
	kerneltest.Require(t)
	dev, s := openMock(t, "cuda")
	type request struct {
		kind, batch int64
		lengths     [3]int64
		direction   int64
	}
	for want, c := range map[request]fft.Config{
		{0x29, 5, [3]int64{12}, -1}:     {X: executor.C64.Shape(5, 12)},
		{0x69, 1, [3]int64{2, 3, 4}, 1}: {X: executor.C128.Shape(2, 3, 4), Rank: 3, Inverse: true, Norm: fft.Forward},
		{0x2a, 2, [3]int64{3, 7}, 0}:    {X: executor.F32.Shape(2, 3, 1, 7), Rank: 3, Real: true},
		{0x6a, 6, [3]int64{8}, 0}:       {X: executor.F64.Shape(2, 3, 8), Real: true},
		{0x2c, 3, [3]int64{4, 9}, 0}:    {X: executor.C64.Shape(3, 4, 5), Rank: 2, Real: true, Inverse: true, Length: 9},
		{0x6c, 3, [3]int64{8}, 0}:       {X: executor.C128.Shape(3, 5), Real: true, Inverse: true},
	} {
		transform := must(fft.New(t.Context(), dev, c))
		require.Equal(t, "cufft", transform.Report().Chosen, "%+v", transform.Report())
		assert.Equal(t, 1, askMock(t, cufft.API, "mockSignalIsOnStack"), "Go dies of a signal on any other stack")
		args := fft.Args{X: must(executor.NewTensor(s, c.X)), Y: must(executor.NewTensor(s, must(c.Output())))}
		var works []uintptr
		for _, stream := range []*executor.Stream{s, must(dev.NewStream())} {
			require.NoError(t, transform.Run(stream, args))
			got := make([]struct {
				request
				input, work, stream uintptr
			}, 1)
			require.NoError(t, stream.Read(t.Context(), hostmem.Bytes(got), must(args.Y.Buffer().View(0, int(unsafe.Sizeof(got[0]))))))
			assert.Equal(t, want, got[0].request)
			assert.NotZero(t, got[0].stream)
			if c.Real && c.Inverse {
				assert.NotEqual(t, args.X.Buffer().Pointer(), got[0].input, "the library gets a copy")
				assert.GreaterOrEqual(t, int(got[0].work-got[0].input), c.X.Size())
			} else {
				assert.Equal(t, args.X.Buffer().Pointer(), got[0].input)
			}
			works = append(works, got[0].work)
		}
		assert.NotEqual(t, works[0], works[1], "each stream has its own work area")
		assertNoAllocations(t, func() { _ = transform.Run(s, args) })
		require.NoError(t, transform.Close())
	}
	during("cufftMakePlanMany64", 8, func() {
		_, err := fft.New(t.Context(), dev, fft.Config{X: executor.C64.Shape(7), Tuning: tuning.Options{Candidate: "cufft"}})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "CUFFT_INVALID_SIZE")
	})
}
