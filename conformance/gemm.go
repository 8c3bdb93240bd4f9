package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
)

type product struct {
	name                   string
	m, n, k                int
	aBatch, bBatch         ints
	transposeA, transposeB bool
	alpha, beta            float64
	special, tf32          bool
	mode                   mode
}

var products = []product{
	{name: "odd", m: 13, n: 7, k: 19},
	{name: "aligned", m: 32, n: 48, k: 64},
	{name: "transpose-a", m: 9, n: 17, k: 11, transposeA: true},
	{name: "transpose-b", m: 24, n: 16, k: 40, transposeB: true},
	{name: "transpose-both", m: 16, n: 5, k: 24, transposeA: true, transposeB: true},
	{name: "batch", m: 5, n: 8, k: 16, aBatch: ints{2, 3}, bBatch: ints{2, 3}, transposeB: true},
	{name: "shared-a", m: 7, n: 9, k: 5, bBatch: ints{3}},
	{name: "shared-b", m: 8, n: 8, k: 24, aBatch: ints{3}},
	{name: "shared-b-transpose-a", m: 6, n: 11, k: 8, aBatch: ints{4}, transposeA: true, alpha: 1, beta: 1},
	{name: "alpha", m: 13, n: 7, k: 19, alpha: -0.375},
	{name: "alpha-beta", m: 32, n: 48, k: 64, alpha: 0.75, beta: -1.5},
	{name: "no-terms", m: 5, n: 8},
	{name: "no-terms-beta", m: 5, n: 8, alpha: 2, beta: 0.5},
	{name: "no-rows", n: 8, k: 4},
	{name: "row", m: 1, n: 100, k: 72, transposeB: true},
	{name: "long-sum", m: 8, n: 8, k: 4096},
	{name: "many-tiles", m: 264, n: 200, k: 136},
	{name: "nan", m: 13, n: 7, k: 19, special: true},
	{name: "aligned", m: 32, n: 48, k: 64, mode: captured},
	{name: "aligned", m: 32, n: 48, k: 64, mode: tuned},
	{name: "long-sum", m: 8, n: 8, k: 4096, mode: noWorkspace},
	{name: "alpha-beta", m: 32, n: 48, k: 64, alpha: 0.75, beta: -1.5, mode: misaligned},
}

func gemmCases() (cases []Case) {
	for _, p := range products {
		size := sizeOf(max(reference.Count(p.aBatch), reference.Count(p.bBatch))*p.m*p.n*p.k, smallProducts)
		for _, dtype := range slices.Concat(floats, []executor.DType{executor.F64}) {
			cases = append(cases, flat("blas/gemm", dtype, p.name, p.mode, size, p.run))
		}
	}
	for _, p := range []product{
		{name: "tf32", m: 70, n: 132, k: 68, special: true, tf32: true},
		{name: "tf32-transpose-a", m: 132, n: 76, k: 200, transposeA: true, tf32: true, mode: captured},
	} {
		cases = append(cases, flat("blas/gemm", executor.F32, p.name, p.mode, Small, p.run))
	}
	return cases
}

func (p product) run(r *rig, dtype executor.DType) {
	a := exactIn(p.tf32, r.normal(dtype, 0, 1, slices.Concat(p.aBatch, ints{p.m, p.k})...))
	b := exactIn(p.tf32, r.normal(dtype, 0, 1, slices.Concat(p.bBatch, ints{p.k, p.n})...))
	if p.special {
		plant(a, math.NaN(), math.Inf(1))
	}
	stored := func(name string, a reference.Array, transpose bool) *executor.Tensor {
		if transpose {
			a = reference.Transpose(a)
		}
		return r.input(name, dtype, a)
	}
	args := blas.GEMMArgs{A: stored("A", a, p.transposeA), B: stored("B", b, p.transposeB)}
	if p.alpha != 0 {
		args.Scale = &blas.Scale{Alpha: complex(p.alpha, 0), Beta: complex(p.beta, 0)}
	}
	if want := reference.GEMM(formats[dtype], cmp.Or(p.alpha, 1), a, b, 0, reference.Array{}); p.beta == 0 {
		args.C = r.output("C", dtype, want)
	} else {
		c := r.normal(dtype, 0, 4, want.Dims...)
		args.C = r.updated("C", dtype, c, reference.GEMM(formats[dtype], p.alpha, a, b, p.beta, c))
	}
	config := blas.GEMMConfig{A: args.A.Shape(), B: args.B.Shape(), TransposeA: p.transposeA, TransposeB: p.transposeB}
	config.AllowTF32, config.Unscaled = p.tf32, p.tf32
	everyCandidate(r, blas.NewGEMM, &config, &config.Tuning, (*blas.GEMM).Run, args)
}
