package compute

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
)

func TestGEMMMatchesItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
		size := rapid.SampledFrom([][3]int{{1, 1, 0}, {3, 5, 7}, {270, 17, 3}, {2, 200, 130}, {5, 3, 700}, {8, 150, 270}}).Draw(t, "size")
		p := blasdriver.GEMM{
			DType: rapid.SampledFrom(append([]executor.DType{executor.F64}, floatTypes...)).Draw(t, "type"),
			M:     size[0], N: size[1], K: size[2], TransposeA: flag("transpose A"), TransposeB: flag("transpose B"), FrozenB: flag("frozen"),
			LeadingA: max(size[0], size[2]), LeadingB: max(size[1], size[2]) + 1, LeadingC: size[1] + 2,
			Batch: []blasdriver.Axis{{Count: rapid.IntRange(1, 2).Draw(t, "batch"), A: rapid.IntRange(0, 9).Draw(t, "step"), B: 3, C: size[0] * (size[1] + 2)}},
		}
		spanA, spanB, spanC := p.Spans()
		a, b, c := random(p.DType, spanA, 1), random(p.DType, spanB, 2), random(p.DType, spanC, 3)
		as, bs, want := a.values(), b.values(), c.values()
		GEMM(p, productArgs(argsOf(a, b, c), 0.5, 2))
		at := func(i, j, leading int, transposed bool) int {
			if transposed {
				i, j = j, i
			}
			return i*leading + j
		}
		for e := range p.Products() * p.M * p.N {
			startA, startB, startC := p.Offsets(e / p.N / p.M)
			i, j := e/p.N%p.M, e%p.N
			sum := &want[startC+i*p.LeadingC+j]
			*sum *= 2
			for l := range p.K {
				*sum += 0.5 * as[startA+at(i, l, p.LeadingA, p.TransposeA)] * bs[startB+at(l, j, p.LeadingB, p.TransposeB)]
			}
		}
		requireClose(t, want, c)
	})
}

func TestGEMMMultipliesZerosAndIgnoresOldC(t *testing.T) {
	for transpose, leading := range map[bool]int{false: 3, true: 1} {
		c := poisoned(executor.F32, 3)
		p := blasdriver.GEMM{DType: executor.F32, M: 1, N: 3, K: 1, TransposeB: transpose, LeadingA: 1, LeadingB: leading, LeadingC: 3}
		GEMM(p, productArgs(argsOf(given(0), given(nan, inf, 1), c), 1, 0))
		requireClose(t, []float64{nan, nan, 0}, c)
	}
}

// productArgs adds the factors, and an absent bias and residual.
func productArgs(args Args, alpha, beta float64) Args {
	args.Operands, args.Scalars = append(args.Operands, 0, 0), []float64{alpha, 0, beta, 0}
	return args
}

func TestFrozenWeightsArePackedOnceForEachAddress(t *testing.T) {
	p := blasdriver.GEMM{DType: executor.F32, M: 7, N: 1, K: 1, LeadingA: 1, LeadingB: 1, LeadingC: 1, FrozenB: true}
	a, first, second, c := given(1, 1, 1, 1, 1, 1, 1), given(2), given(3), poisoned(executor.F32, 7)
	packs := new(Packs)
	check := func(b *operand, want float64) {
		args := productArgs(argsOf(a, b, c), 1, 0)
		args.Packs = packs
		GEMM(p, args)
		requireClose(t, slices.Repeat([]float64{want}, 7), c)
	}
	check(first, 2)
	check(second, 3)
	clear(first.data)
	check(first, 2)
	p.FrozenB = false
	check(first, 0)
}

func TestPackedWeightsServeAnyRowsOnAnyProcessors(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const n, k = 70, 260
	for _, dtype := range floatTypes[:2] {
		b, shared := random(dtype, k*n, 2), new(Packs)
		for _, m := range []int{1, 50, 3, 7} {
			p := blasdriver.GEMM{DType: dtype, M: m, N: n, K: k, LeadingA: k, LeadingB: n, LeadingC: n, FrozenB: true}
			multiply := func(packs *Packs, processors int) []byte {
				runtime.GOMAXPROCS(processors)
				c := poisoned(dtype, m*n)
				args := productArgs(argsOf(random(dtype, m*k, 1), b, c), 1, 0)
				args.Packs = packs
				GEMM(p, args)
				return c.data
			}
			require.Equal(t, multiply(new(Packs), 1), multiply(shared, 5), "%d rows of %v", m, dtype)
		}
	}
}

func BenchmarkGEMM(b *testing.B) {
	for _, size := range [][3]int{{2048, 2048, 2048}, {128, 1536, 384}, {128, 128, 32}, {12544, 96, 16}, {1, 3072, 768}} {
		for _, form := range []string{"plain", "transposed", "frozen"} {
			p := blasdriver.GEMM{DType: executor.F32, M: size[0], N: size[1], K: size[2], LeadingA: size[2], LeadingB: size[1], LeadingC: size[1]}
			if p.FrozenB, p.TransposeB = form == "frozen", form == "transposed"; p.TransposeB {
				p.LeadingB = p.K
			}
			b.Run(fmt.Sprintf("%dx%dx%d/%s", p.M, p.N, p.K, form), func(b *testing.B) {
				args := productArgs(argsOf(random(p.DType, p.M*p.K, 1), random(p.DType, p.K*p.N, 2), poisoned(p.DType, p.M*p.N)), 1, 0)
				measure(b, 2*p.M*p.N*p.K, func() { GEMM(p, args) })
			})
		}
	}
}

// measure reports the speed of the quickest run, which other programs have disturbed least.
func measure(b *testing.B, operations int, run func()) {
	least := time.Duration(math.MaxInt64)
	for b.Loop() {
		start := time.Now()
		run()
		least = min(least, time.Since(start))
	}
	b.ReportMetric(float64(operations)/float64(least), "GFLOP/s")
}
