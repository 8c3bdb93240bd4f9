package gpu

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// TRSM offers triangular solves.
func TRSM(_ driver.Description, p blasdriver.TRSM) []driver.Candidate {
	// The systems are B's columns, or on the right, its rows, for which the matrix is transposed once more.
	order, systems, unknownStep, systemStep := p.Order(), p.N, p.LeadingB, 1
	t := team{threads: blockSize, stride: min(ceilPow2(systems), 16)}
	if p.Right {
		systems, unknownStep, systemStep, t.stride = p.M, 1, p.LeadingB, 1
	}
	t.lanes = min(ceilPow2(ceilDiv(order, 16)), blockSize/t.stride)
	rowStep, columnStep, transposed := p.LeadingA, 1, p.Transpose != p.Right
	if transposed {
		rowStep, columnStep = columnStep, rowStep
	}
	return []driver.Candidate{program{
		name: "substitution", files: []string{"numbers.h", "trsm.cu"}, fallback: true,
		signature: signature{operands: 2, scalars: 2, double: doublePrecision(p.DType)},
		constants: merge(t.constants(), csource.Constants{
			"T": p.DType, "Index": csource.Index(order*p.LeadingA, p.M*p.LeadingB), "ORDER": order, "SYSTEMS": systems,
			"ROW_STEP": rowStep, "COLUMN_STEP": columnStep, "UNKNOWN_STEP": unknownStep, "SYSTEM_STEP": systemStep,
			"BACKWARD": p.Upper != transposed, "CONJUGATE": p.Conjugate, "UNIT": p.UnitDiagonal,
		}),
		launches: t.launch("trsm", systems),
	}.candidate()}
}

// SYRK offers symmetric rank-k updates.
func SYRK(_ driver.Description, p blasdriver.SYRK) []driver.Candidate {
	part := lowerTriangle
	if p.Upper {
		part = upperTriangle
	}
	prog := gemm{p.Product()}.square(part)
	// The product's operands are A, A again and C, with no bias or residual.
	params := prog.signature.params()
	copy(params, []launcher.Param{{At: 0}, {At: 0}, {At: 1}, {At: -1}, {At: -1}})
	return []driver.Candidate{prog.candidateTaking(params)}
}
