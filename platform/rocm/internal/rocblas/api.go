// Package rocblas offers linear algebra through rocBLAS.
package rocblas

import (
	"errors"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// API is librocblas: version 5 belongs to ROCm 7, and version 4 to ROCm 6.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "rocBLAS",
		Remedy: "install rocblas or amdrocm-blas, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "librocblas.so.5"}, {Name: "librocblas.so.4"}},
	},
	Status:  "rocblas_status",
	Answers: map[int]error{int(statusSizeIncreased): nil, int(statusSizeUnchanged): nil},
}

type (
	// handle is rocblas_handle.
	handle uintptr
	// status is rocblas_status.
	status int32
	// operation is rocblas_operation.
	operation int32
	// dataType is rocblas_datatype.
	dataType int32
	// algorithm is rocblas_gemm_algo.
	algorithm int32
	// atomicsMode is rocblas_atomics_mode.
	atomicsMode int32
	// pointerMode is rocblas_pointer_mode.
	pointerMode int32
	// side is rocblas_side.
	side int32
	// triangle is rocblas_fill.
	triangle int32
	// diagonal is rocblas_diagonal.
	diagonal int32
)

const (
	statusNotImplemented status = 2  // rocblas_status_not_implemented
	statusMemoryError    status = 5  // rocblas_status_memory_error
	statusSizeIncreased  status = 9  // rocblas_status_size_increased
	statusSizeUnchanged  status = 10 // rocblas_status_size_unchanged
	statusExcluded       status = 14 // rocblas_status_excluded_from_build
	statusArchMismatch   status = 15 // rocblas_status_arch_mismatch

	asStored   operation = 111 // rocblas_operation_none
	transposed operation = 112 // rocblas_operation_transpose
	adjoint    operation = 113 // rocblas_operation_conjugate_transpose

	upper          triangle = 121 // rocblas_fill_upper
	lower          triangle = 122 // rocblas_fill_lower
	storedDiagonal diagonal = 131 // rocblas_diagonal_non_unit
	unitDiagonal   diagonal = 132 // rocblas_diagonal_unit
	onLeft         side     = 141 // rocblas_side_left
	onRight        side     = 142 // rocblas_side_right

	hostPointers   pointerMode = 0 // rocblas_pointer_mode_host
	devicePointers pointerMode = 1 // rocblas_pointer_mode_device

	dataF16  dataType = 150 // rocblas_datatype_f16_r
	dataF32  dataType = 151 // rocblas_datatype_f32_r
	dataF64  dataType = 152 // rocblas_datatype_f64_r
	dataC64  dataType = 154 // rocblas_datatype_f32_c
	dataC128 dataType = 155 // rocblas_datatype_f64_c
	dataBF16 dataType = 168 // rocblas_datatype_bf16_r

	standardAlgorithm algorithm   = 0 // rocblas_gemm_algo_standard
	noAtomics         atomicsMode = 0 // rocblas_atomics_not_allowed
)

var (
	statusToString   = cabi.Value[func(status) (string, error)](API, "rocblas_status_to_string")
	getVersionString = cabi.Func2[*byte, uint64](API, "rocblas_get_version_string")
	create           = cabi.Func1[*handle](API, "rocblas_create_handle")
	destroy          = cabi.Func1[handle](API, "rocblas_destroy_handle")
	setAtomicsMode   = cabi.Func2[handle, atomicsMode](API, "rocblas_set_atomics_mode")
	setStream        = cabi.Func2[handle, hip.Stream](API, "rocblas_set_stream")
	setWorkspace     = cabi.Func3[handle, driver.Ptr, uint64](API, "rocblas_set_workspace")
	startSizeQuery   = cabi.Func1[handle](API, "rocblas_start_device_memory_size_query")
	stopSizeQuery    = cabi.Func2[handle, *uint64](API, "rocblas_stop_device_memory_size_query")

	gemmEx = cabi.Func24[
		handle, operation, operation,
		int32, int32, int32, // m, n, k
		unsafe.Pointer,              // alpha
		driver.Ptr, dataType, int32, // A and its leading dimension
		driver.Ptr, dataType, int32, // B
		unsafe.Pointer,              // beta
		driver.Ptr, dataType, int32, // C
		driver.Ptr, dataType, int32, // D, the output
		dataType, algorithm, int32, uint32, // the sum's type, and the algorithm with its solution and flags
	](API, "rocblas_gemm_ex")

	gemmStridedBatchedEx = cabi.Func29[
		handle, operation, operation,
		int32, int32, int32, // m, n, k
		unsafe.Pointer,                     // alpha
		driver.Ptr, dataType, int32, int64, // A, its leading dimension and its stride
		driver.Ptr, dataType, int32, int64, // B
		unsafe.Pointer,                     // beta
		driver.Ptr, dataType, int32, int64, // C
		driver.Ptr, dataType, int32, int64, // D
		int32, // batch
		dataType, algorithm, int32, uint32,
	](API, "rocblas_gemm_strided_batched_ex")
)

// typed declares the four forms of a routine.
func typed[F any](declare func(*cabi.API, string) F, f32, f64, c64, c128 string) map[executor.DType]F {
	form := func(routine string) F { return declare(API, "rocblas_"+routine) }
	return map[executor.DType]F{executor.F32: form(f32), executor.F64: form(f64), executor.C64: form(c64), executor.C128: form(c128)}
}

func init() {
	API.Explain = func(code int) (message string, kind error) {
		message, _ = statusToString(status(code)) // The status alone still tells what happened.
		switch status(code) {
		case statusMemoryError:
			kind = driver.ErrOutOfMemory
		case statusNotImplemented, statusExcluded, statusArchMismatch:
			kind = errors.ErrUnsupported
		}
		return message, kind
	}
}

// Version returns the version of rocBLAS, such as "4.2.1.b520bc8".
func Version() (string, error) {
	text := make([]byte, 256)
	err := getVersionString(&text[0], uint64(len(text)-1))
	return cabi.GoString(&text[0]), err
}
