package gpu

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// gemm is a product of strided matrices, for src/gemm.h.
type gemm struct{ blasdriver.GEMM }

func (g gemm) program(files ...string) program {
	// An axis of one stands first, since an array cannot be empty.
	counts, a, b, c := []int{1}, []int{0}, []int{0}, []int{0}
	for _, x := range g.Batch {
		counts, a, b, c = append(counts, x.Count), append(a, x.A), append(b, x.B), append(c, x.C)
	}
	spanA, spanB, spanC := g.Spans()
	return program{
		files:     append([]string{"numbers.h", "gemm.h"}, files...),
		signature: signature{operands: 5, scalars: 4, double: doublePrecision(g.DType)},
		fallback:  true,
		constants: csource.Constants{
			"T": g.DType, "Index": csource.Index(spanA, spanB, spanC), "BATCH": g.Products(), "M": g.M, "N": g.N, "K": g.K,
			"COUNTS": counts, "STRIDES_A": a, "STRIDES_B": b, "STRIDES_C": c,
			"TRANSPOSE_A": g.TransposeA, "CONJUGATE_A": g.ConjugateA, "LEADING_A": g.LeadingA,
			"TRANSPOSE_B": g.TransposeB, "CONJUGATE_B": g.ConjugateB, "LEADING_B": g.LeadingB, "LEADING_C": g.LeadingC,
			"BIAS": g.Bias, "RESIDUAL": g.Residual, "ACTIVATION": int(g.Activation), "UNSCALED": g.Unscaled,
		},
	}
}

// runs returns a number for each operand, such that a power of two that divides it also divides the length and the
// offset of every stored row.
func (g gemm) runs() (a, b, c int) {
	a, b, c = g.K, g.N, g.N
	if g.TransposeA {
		a = g.M
	}
	if g.TransposeB {
		b = g.K
	}
	for _, x := range g.Batch {
		a, b, c = a|x.A, b|x.B, c|x.C
	}
	return a | g.LeadingA, b | g.LeadingB, c | g.LeadingC
}

// thin gives each result a team of its own, for products in which a tile would reuse nothing.
func (g gemm) thin(desc driver.Description) program {
	const termsEach = 4
	results := g.Products() * g.M * g.N
	t := team{threads: blockSize, stride: 1}
	// Adjacent threads read adjacent elements of the matrix, whether those are for one result or for several.
	fewest := 32
	if g.M > 1 && g.TransposeA || g.N > 1 && !g.TransposeB {
		t.stride, fewest = min(ceilPow2(results), 16), 1
	}
	toFill := max(ceilDiv(desc.ComputeUnits*2048, results), fewest)
	t.lanes = min(ceilPow2(min(ceilDiv(max(g.K, 1), termsEach), toFill)), blockSize/t.stride)
	p := g.program("gemm_thin.cu")
	p.name, p.constants, p.launches = "thin", merge(p.constants, t.constants()), t.launch("gemm_thin", results)
	return p
}

// The parts of C that src/gemm_square.cu can update.
const (
	wholeSquare = iota
	upperTriangle
	lowerTriangle
)

// square is a plain tiled product, for any type.
func (g gemm) square(part int) program {
	const side = 32
	p := g.program("gemm_square.cu")
	p.name = "square"
	p.constants = merge(p.constants, csource.Constants{"SIDE": side, "UPPER": part == upperTriangle, "LOWER": part == lowerTriangle})
	p.launches = []launch{{"gemm_square", g.Products() * ceilDiv(g.M, side) * ceilDiv(g.N, side), blockSize}}
	return p
}

// GEMMEpilogue returns a pass that applies a product's epilogue to C, in place.
func GEMMEpilogue(p blasdriver.GEMM) driver.Candidate {
	g := gemm{p}
	_, _, run := g.runs()
	vec := packLength(p.DType, run)
	pass := g.program("gemm_epilogue.cu")
	pass.name = "epilogue"
	pass.constants = merge(pass.constants, csource.Constants{"THREADS": blockSize, "VEC": vec})
	pass.launches = []launch{{"gemm_epilogue", ceilDiv(p.Products()*p.M*p.N/vec, blockSize), blockSize}}
	// A dense C is one matrix, whatever its batch.
	if _, _, span := g.Spans(); p.LeadingC == p.N && span == p.Products()*p.M*p.N {
		pass.general = func() program {
			rows := pass
			rows.constants = merge(gemm{blasdriver.GEMM{DType: p.DType, N: p.N, LeadingC: p.N, Epilogue: p.Epilogue}}.program().constants,
				csource.Constants{"Index": pass.constants["Index"], "M": span / p.N, "THREADS": blockSize, "VEC": vec})
			return rows.withSizes("M")
		}
	}
	return pass.candidate()
}
