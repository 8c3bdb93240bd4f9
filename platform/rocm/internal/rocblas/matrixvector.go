package rocblas

import (
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

var (
	gemv = typed(cabi.Func12[
		handle, operation, int32, int32, // the rows and columns of A as it is stored
		unsafe.Pointer, driver.Ptr, int32, // alpha, A
		driver.Ptr, int32, // X and its increment
		unsafe.Pointer, driver.Ptr, int32, // beta, Y
	], "sgemv", "dgemv", "cgemv", "zgemv")

	ger = typed(cabi.Func10[
		handle, int32, int32, unsafe.Pointer, // m, n, alpha
		driver.Ptr, int32, driver.Ptr, int32, // X and Y
		driver.Ptr, int32, // A
	], "sger", "dger", "cgeru", "zgeru")
)

// increment returns the distance between the elements of a matrix that is stored as one row, or else as one column.
func increment(leading int, isRow bool) int32 {
	if isRow {
		return 1
	}
	return int32(leading)
}

// matrixVector offers gemv for one product with one column. rocBLAS sees A transposed.
func (l *Library) matrixVector(g blasdriver.GEMM) []driver.Candidate {
	multiply := gemv[g.DType]
	expressible := !g.ConjugateB && (!g.ConjugateA || !g.TransposeA) && fits32(g.M, g.K, g.LeadingA, g.LeadingB, g.LeadingC) == nil
	if multiply == nil || g.N != 1 || g.K == 0 || len(g.Batch) > 0 || !expressible {
		return nil
	}
	op, rows, columns, compute := operationOf(!g.TransposeA, g.ConjugateA), int32(g.K), int32(g.M), dataTypes[g.DType].compute
	if g.TransposeA {
		rows, columns = columns, rows
	}
	return []driver.Candidate{l.candidate("gemv", func(s *session, call *driver.Call) error {
		alpha, beta := s.scalars(compute, call.Scalars)
		return multiply(s.handle, op, rows, columns, alpha, call.Operands[0], int32(g.LeadingA),
			call.Operands[1], increment(g.LeadingB, g.TransposeB), beta, call.Operands[2], int32(g.LeadingC))
	})}
}

// rankOne offers ger for one product with one term. That routine has no beta, so a call with any but 1 goes to GEMM.
func (l *Library) rankOne(g blasdriver.GEMM, p *product) []driver.Candidate {
	update := ger[g.DType]
	if update == nil || g.K != 1 || len(g.Batch) > 0 || g.ConjugateA || g.ConjugateB {
		return nil
	}
	return []driver.Candidate{l.candidate("ger", func(s *session, call *driver.Call) error {
		if complex(call.Scalars[2], call.Scalars[3]) != 1 {
			return p.multiply(s, call)
		}
		alpha, _ := s.scalars(p.compute, call.Scalars)
		return update(s.handle, p.m, p.n, alpha, call.Operands[1], increment(g.LeadingB, !g.TransposeB),
			call.Operands[0], increment(g.LeadingA, g.TransposeA), call.Operands[2], p.out.leading)
	})}
}
