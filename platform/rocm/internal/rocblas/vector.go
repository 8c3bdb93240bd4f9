package rocblas

import (
	"cmp"
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

var (
	setPointerMode = cabi.Func2[handle, pointerMode](API, "rocblas_set_pointer_mode")

	axpyEx = cabi.Func11[
		handle, int32, unsafe.Pointer, dataType, // n, alpha
		driver.Ptr, dataType, int32, driver.Ptr, dataType, int32, // X and Y, with their increments
		dataType, // of the arithmetic
	](API, "rocblas_axpy_ex")

	scalEx = cabi.Func8[handle, int32, unsafe.Pointer, dataType, driver.Ptr, dataType, int32, dataType](API, "rocblas_scal_ex")

	declareDot = cabi.Func11[
		handle, int32,
		driver.Ptr, dataType, int32, driver.Ptr, dataType, int32, // X and Y
		driver.Ptr, dataType, dataType, // the result, and the type of the arithmetic
	]
	dots = map[blasdriver.Routine]func(handle, int32, driver.Ptr, dataType, int32, driver.Ptr, dataType, int32, driver.Ptr, dataType, dataType) error{
		blasdriver.Dot: declareDot(API, "rocblas_dot_ex"), blasdriver.Dotc: declareDot(API, "rocblas_dotc_ex"),
	}

	asum = typed(cabi.Func5[handle, int32, driver.Ptr, int32, driver.Ptr], "sasum", "dasum", "scasum", "dzasum")
)

// Vector returns rocBLAS's routine as a fallback, for a device with no compiler: the portable kernels also read each
// element once, and choosing between the two by time would let the order of a sum differ from one process to the next.
func (l *Library) Vector(p blasdriver.Vector) []driver.Candidate {
	candidates := []driver.Candidate{l.candidate(string(p.Routine), vectorRoutine(p))}
	if err := cmp.Or(checkVector(p), fits32(p.N*p.IncX, p.N*p.IncY)); err != nil {
		candidates = gpuhost.Declined(name, err)
	}
	candidates[0].Fallback = true
	return candidates
}

func checkVector(p blasdriver.Vector) error {
	switch {
	case p.Routine == blasdriver.Nrm2:
		return errs.Unsupported("rocBLAS's nrm2 overflows and underflows where the squares do")
	case p.Routine == blasdriver.Iamax:
		return errs.Unsupported("rocBLAS's iamax passes over NaN")
	case p.Routine == blasdriver.Scal && p.IncX != 1:
		return errs.Unsupported("rocBLAS's scal by 0 keeps NaN, and a strided vector cannot be filled instead")
	case p.Routine == blasdriver.Asum && asum[p.DType] == nil:
		return errs.Unsupported("rocBLAS has no asum in %v", p.DType)
	}
	return nil
}

// vectorRoutine returns nil for one that is not bound.
func vectorRoutine(p blasdriver.Vector) routine {
	types, n, incX, incY := dataTypes[p.DType], int32(p.N), int32(p.IncX), int32(p.IncY)
	switch p.Routine {
	case blasdriver.Axpy:
		return func(s *session, call *driver.Call) error {
			alpha, _ := s.scalars(types.compute, call.Scalars)
			return axpyEx(s.handle, n, alpha, types.compute, call.Operands[0], types.data, incX, call.Operands[1], types.data, incY, types.compute)
		}
	case blasdriver.Scal:
		return func(s *session, call *driver.Call) error {
			if complex(call.Scalars[0], call.Scalars[1]) == 0 {
				return call.Stream.Fill(call.Operands[0], 0, 1, p.N*p.DType.Size())
			}
			alpha, _ := s.scalars(types.compute, call.Scalars)
			return scalEx(s.handle, n, alpha, types.compute, call.Operands[0], types.data, incX, types.compute)
		}
	case blasdriver.Dot, blasdriver.Dotc:
		return resultOnDevice(func(s *session, call *driver.Call) error {
			o := call.Operands
			return dots[p.Routine](s.handle, n, o[0], types.data, incX, o[1], types.data, incY, o[2], types.data, types.compute)
		})
	case blasdriver.Asum:
		return resultOnDevice(func(s *session, call *driver.Call) error {
			return asum[p.DType](s.handle, n, call.Operands[0], incX, call.Operands[2])
		})
	default:
		return nil
	}
}

func resultOnDevice(enqueue routine) routine {
	return func(s *session, call *driver.Call) error {
		if err := setPointerMode(s.handle, devicePointers); err != nil {
			return err
		}
		s.resultsOnDevice = true
		return enqueue(s, call)
	}
}
