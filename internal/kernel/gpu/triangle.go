package gpu

import (
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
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
	c := prog.candidate()
	c.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		op, err := prog.build(ctx, load)
		multiply := op.Run
		op.Run = func(call *driver.Call) error {
			a, c := orZero(call.Operands, 0), orZero(call.Operands, 1)
			call.Operands = append(call.Operands[:0], a, a, c)
			defer func() { call.Operands = append(call.Operands[:0], a, c) }()
			return multiply(call)
		}
		return op, err
	}
	return []driver.Candidate{c}
}
