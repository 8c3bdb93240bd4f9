package rocblas

import (
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

var (
	trsm = typed(cabi.Func12[
		handle, side, triangle, operation, diagonal,
		int32, int32, unsafe.Pointer, // m, n, alpha
		driver.Ptr, int32, driver.Ptr, int32, // A and B, with their leading dimensions
	], "strsm", "dtrsm", "ctrsm", "ztrsm")

	syrk = typed(cabi.Func11[
		handle, triangle, operation, int32, int32, // n, k
		unsafe.Pointer, driver.Ptr, int32, // alpha, A
		unsafe.Pointer, driver.Ptr, int32, // beta, C
	], "ssyrk", "dsyrk", "csyrk", "zsyrk")
)

// triangleOf names a row-major triangle as rocBLAS sees it, which is transposed.
func triangleOf(isUpper bool) triangle {
	if isUpper {
		return lower
	}
	return upper
}

// TRSM returns rocBLAS's solve of the transposed equation, which has A on the other side.
func (l *Library) TRSM(p blasdriver.TRSM) []driver.Candidate {
	if p.Conjugate && !p.Transpose {
		return gpuhost.Declined(name, errConjugate)
	}
	if err := fits32(p.M, p.N, p.LeadingA, p.LeadingB); err != nil {
		return gpuhost.Declined(name, err)
	}
	solve, compute, where, diag := trsm[p.DType], dataTypes[p.DType].compute, onRight, storedDiagonal
	if p.Right {
		where = onLeft
	}
	if p.UnitDiagonal {
		diag = unitDiagonal
	}
	return []driver.Candidate{l.candidate("trsm", func(s *session, call *driver.Call) error {
		alpha, _ := s.scalars(compute, call.Scalars)
		return solve(s.handle, where, triangleOf(p.Upper), operationOf(p.Transpose, p.Conjugate), diag, int32(p.N), int32(p.M),
			alpha, call.Operands[0], int32(p.LeadingA), call.Operands[1], int32(p.LeadingB))
	})}
}

// SYRK returns rocBLAS's update.
func (l *Library) SYRK(p blasdriver.SYRK) []driver.Candidate {
	if err := fits32(p.N, p.K, p.LeadingA, p.LeadingC); err != nil {
		return gpuhost.Declined(name, err)
	}
	update, compute := syrk[p.DType], dataTypes[p.DType].compute
	return []driver.Candidate{l.candidate("syrk", func(s *session, call *driver.Call) error {
		alpha, beta := s.scalars(compute, call.Scalars)
		return update(s.handle, triangleOf(p.Upper), operationOf(!p.Transpose, false), int32(p.N), int32(p.K),
			alpha, call.Operands[0], int32(p.LeadingA), beta, call.Operands[1], int32(p.LeadingC))
	})}
}
