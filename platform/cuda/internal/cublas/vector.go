package cublas

import (
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

var (
	axpyEx = cabi.Func11[
		handle, int32, unsafe.Pointer, dataType, // n, alpha
		driver.Ptr, dataType, int32, driver.Ptr, dataType, int32, // X and Y, with their increments
		dataType, // of the arithmetic
	](API, "cublasAxpyEx")

	declareDot = cabi.Func11[
		handle, int32,
		driver.Ptr, dataType, int32, driver.Ptr, dataType, int32, // X and Y
		driver.Ptr, dataType, dataType, // the result, and the type of the arithmetic
	]
	dotEx, dotcEx = declareDot(API, "cublasDotEx"), declareDot(API, "cublasDotcEx")
)

// Vector returns cuBLAS's axpy or dot product. Its other routines do not promise package blas's results for NaN.
//
// They are fallbacks, for a device with no compiler: the portable kernels also read each element once, and choosing
// between the two by time would let the order of a sum differ from one process to the next.
func (l *Library) Vector(p blasdriver.Vector) []driver.Candidate {
	types, n, incX, incY := precisions[p.DType], int32(p.N), int32(p.IncX), int32(p.IncY)
	var enqueue func(*session, *driver.Call) error
	mode := hostPointers
	switch p.Routine {
	case blasdriver.Axpy:
		enqueue = func(s *session, call *driver.Call) error {
			if factor(call, 0) == 0 {
				return nil
			}
			return axpyEx(s.handle, n, s.alpha.set(types.scale, factor(call, 0)), types.scale,
				call.Operands[0], types.data, incX, call.Operands[1], types.data, incY, types.scale)
		}
	case blasdriver.Dot, blasdriver.Dotc:
		dot := dotEx
		if p.Routine == blasdriver.Dotc {
			dot = dotcEx
		}
		mode = devicePointers
		enqueue = func(s *session, call *driver.Call) error {
			return dot(s.handle, n, call.Operands[0], types.data, incX, call.Operands[1], types.data, incY, call.Operands[2], types.data, types.scale)
		}
	default:
		return nil
	}
	candidates := []driver.Candidate{l.classic(smallWorkspace, mode, enqueue)}
	if err := fits32(p.N, p.N*p.IncX, p.N*p.IncY); err != nil {
		candidates = gpuhost.Declined("cublas", err)
	}
	candidates[0].Fallback = true
	return candidates
}
