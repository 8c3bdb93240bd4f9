package gpu

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// GEMM offers matrix products.
func GEMM(desc driver.Description, p blasdriver.GEMM) []driver.Candidate {
	candidates := gemm{p}.candidates(desc)
	// That kernel is compiled for its sizes, so it is for weights, whose sizes stay.
	if p.ConstantB && joined.IsDense(p) {
		return append(fewRows(desc, joined.LayerOf(p)), candidates...)
	}
	return candidates
}

func (g gemm) candidates(desc driver.Description) []driver.Candidate {
	p := g.GEMM
	switch {
	case min(p.M, p.N, p.K) == 1:
		return []driver.Candidate{g.thin(desc).candidate()}
	case p.DType.IsComplex():
		return []driver.Candidate{g.square(wholeSquare).candidate()}
	}
	prod := product{dtype: p.DType, batch: p.Products(), m: p.M, n: p.N, k: p.K}
	a, b, c := g.runs()
	base := g.program("product.h", "gemm_tiled.cu")
	base.constants["A_VEC"], base.constants["B_VEC"], base.constants["OUT_VEC"] = prod.vec(a), prod.vec(b), prod.vec(c)
	return prod.candidates(desc, "gemm", base)
}

// doublePrecision reports whether a type's parts are f64.
func doublePrecision(t executor.DType) bool { return t == executor.F64 || t == executor.C128 }
