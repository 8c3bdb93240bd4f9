package cublas

import (
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// typed declares the four forms of a routine, whose names differ in one letter.
func typed[F any](declare func(*cabi.API, string) F, routine string) map[executor.DType]F {
	form := func(letter string) F { return declare(API, "cublas"+letter+routine+"_v2") }
	return map[executor.DType]F{executor.F32: form("S"), executor.F64: form("D"), executor.C64: form("C"), executor.C128: form("Z")}
}

var (
	trsm = typed(cabi.Func12[
		handle, side, triangle, operation, diagonal,
		int32, int32, // m, n
		unsafe.Pointer,                       // alpha
		driver.Ptr, int32, driver.Ptr, int32, // A and B, with their leading dimensions
	], "trsm")

	syrk = typed(cabi.Func11[
		handle, triangle, operation,
		int32, int32, // n, k
		unsafe.Pointer, driver.Ptr, int32, // alpha, A
		unsafe.Pointer, driver.Ptr, int32, // beta, C
	], "syrk")
)

// triangleOf names a row-major triangle as cuBLAS sees it, which is transposed.
func triangleOf(isUpper bool) triangle {
	if isUpper {
		return lower
	}
	return upper
}

// TRSM returns cuBLAS's solve. It sees the transposed equation, which has A on the other side.
func (l *Library) TRSM(p blasdriver.TRSM) []driver.Candidate {
	if p.Conjugate && !p.Transpose {
		return nil
	}
	if err := fits32(p.M, p.N, p.LeadingA, p.LeadingB); err != nil {
		return gpuhost.Declined("cublas", err)
	}
	solve, scale, where, diag := trsm[p.DType], precisions[p.DType].scale, onRight, storedDiagonal
	if p.Right {
		where = onLeft
	}
	if p.UnitDiagonal {
		diag = unitDiagonal
	}
	return []driver.Candidate{l.classic(workspaceFor(p.M, p.N, p.Order()), hostPointers, func(s *session, call *driver.Call) error {
		return solve(s.handle, where, triangleOf(p.Upper), operationOf(p.Transpose, p.Conjugate), diag, int32(p.N), int32(p.M),
			s.alpha.set(scale, factor(call, 0)), call.Operands[0], int32(p.LeadingA), call.Operands[1], int32(p.LeadingB))
	})}
}

// SYRK returns cuBLAS's update.
func (l *Library) SYRK(p blasdriver.SYRK) []driver.Candidate {
	if err := fits32(p.N, p.K, p.LeadingA, p.LeadingC); err != nil {
		return gpuhost.Declined("cublas", err)
	}
	update, scale := syrk[p.DType], precisions[p.DType].scale
	return []driver.Candidate{l.classic(workspaceFor(p.N, p.N, p.K), hostPointers, func(s *session, call *driver.Call) error {
		return update(s.handle, triangleOf(p.Upper), operationOf(!p.Transpose, false), int32(p.N), int32(p.K),
			s.alpha.set(scale, factor(call, 0)), call.Operands[0], int32(p.LeadingA),
			s.beta.set(scale, factor(call, 1)), call.Operands[1], int32(p.LeadingC))
	})}
}
