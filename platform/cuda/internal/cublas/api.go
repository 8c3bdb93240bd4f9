// Package cublas offers linear algebra through cuBLAS and cuBLASLt, and the convolutions that are matrix products.
package cublas

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

const remedy = "install the CUDA toolkit, conda's libcublas or pip's nvidia-cublas (with -cu12 for CUDA 12), or set STREAMEXEC_LIBRARY_PATH"

// API is libcublas.
var API = &cabi.API{
	Library: &dl.Library{Name: "cuBLAS", Remedy: remedy, Files: []dl.File{
		{Name: "libcublas.so.13", Companions: []string{"libcublasLt.so.13"}},
		{Name: "libcublas.so.12", Companions: []string{"libcublasLt.so.12"}},
	}},
	Status: "cublasStatus_t",
}

// LtAPI is libcublasLt.
var LtAPI = &cabi.API{
	Library: &dl.Library{Name: "cuBLASLt", Remedy: remedy, Files: []dl.File{
		{Name: "libcublasLt.so.13"},
		{Name: "libcublasLt.so.12"},
	}},
	Status: "cublasStatus_t",
}

var (
	getStatusName  = cabi.Value[func(status) (string, error)](API, "cublasGetStatusName")
	getProperty    = cabi.Func2[property, *int32](API, "cublasGetProperty")
	create         = cabi.Func1[*handle](API, "cublasCreate_v2")
	destroy        = cabi.Func1[handle](API, "cublasDestroy_v2")
	setMathMode    = cabi.Func2[handle, mathMode](API, "cublasSetMathMode")
	setStream      = cabi.Func2[handle, cu.Stream](API, "cublasSetStream_v2")
	setWorkspace   = cabi.Func3[handle, driver.Ptr, uint64](API, "cublasSetWorkspace_v2")
	setPointerMode = cabi.Func2[handle, pointerMode](API, "cublasSetPointerMode_v2")

	gemmEx = cabi.Func19[
		handle, operation, operation,
		int32, int32, int32, // m, n, k
		unsafe.Pointer,              // alpha
		driver.Ptr, dataType, int32, // A and its leading dimension
		driver.Ptr, dataType, int32, // B
		unsafe.Pointer,              // beta
		driver.Ptr, dataType, int32, // C
		computeType, gemmAlgorithm,
	](API, "cublasGemmEx")

	gemmStridedBatchedEx = cabi.Func23[
		handle, operation, operation,
		int32, int32, int32, // m, n, k
		unsafe.Pointer,                     // alpha
		driver.Ptr, dataType, int32, int64, // A, its leading dimension and its stride
		driver.Ptr, dataType, int32, int64, // B
		unsafe.Pointer,                     // beta
		driver.Ptr, dataType, int32, int64, // C
		int32, // batch
		computeType, gemmAlgorithm,
	](API, "cublasGemmStridedBatchedEx")
)

var (
	ltGetStatusName   = cabi.Value[func(status) (string, error)](LtAPI, "cublasLtGetStatusName")
	ltGetProperty     = cabi.Func2[property, *int32](LtAPI, "cublasLtGetProperty")
	ltCreate          = cabi.Func1[*ltHandle](LtAPI, "cublasLtCreate")
	ltDestroy         = cabi.Func1[ltHandle](LtAPI, "cublasLtDestroy")
	matmulDescCreate  = cabi.Func3[*matmulDesc, computeType, dataType](LtAPI, "cublasLtMatmulDescCreate")
	matmulDescDestroy = cabi.Func1[matmulDesc](LtAPI, "cublasLtMatmulDescDestroy")
	matmulDescSet     = cabi.Func4[matmulDesc, matmulAttribute, unsafe.Pointer, uint64](LtAPI, "cublasLtMatmulDescSetAttribute")
	layoutCreate      = cabi.Func5[*layout, dataType, uint64, uint64, int64](LtAPI, "cublasLtMatrixLayoutCreate")
	layoutDestroy     = cabi.Func1[layout](LtAPI, "cublasLtMatrixLayoutDestroy")
	layoutSet         = cabi.Func4[layout, layoutAttribute, unsafe.Pointer, uint64](LtAPI, "cublasLtMatrixLayoutSetAttribute")
	preferenceCreate  = cabi.Func1[*preference](LtAPI, "cublasLtMatmulPreferenceCreate")
	preferenceDestroy = cabi.Func1[preference](LtAPI, "cublasLtMatmulPreferenceDestroy")
	preferenceSet     = cabi.Func4[preference, preferenceAttribute, unsafe.Pointer, uint64](LtAPI, "cublasLtMatmulPreferenceSetAttribute")
	algorithmGet      = cabi.Func5[*algorithm, algorithmAttribute, unsafe.Pointer, uint64, *uint64](LtAPI, "cublasLtMatmulAlgoConfigGetAttribute")

	getHeuristic = cabi.Func10[
		ltHandle, matmulDesc,
		layout, layout, layout, layout, // A, B, C, D
		preference,
		int32, *suggestion, *int32, // room, results, their number
	](LtAPI, "cublasLtMatmulAlgoGetHeuristic")

	matmul = cabi.Func16[
		ltHandle, matmulDesc,
		unsafe.Pointer,                         // alpha
		driver.Ptr, layout, driver.Ptr, layout, // A, B
		unsafe.Pointer,                         // beta
		driver.Ptr, layout, driver.Ptr, layout, // C, D
		*algorithm,
		driver.Ptr, uint64, // workspace
		cu.Stream,
	](LtAPI, "cublasLtMatmul")
)

func init() { API.Explain, LtAPI.Explain = explainWith(getStatusName), explainWith(ltGetStatusName) }

func explainWith(name func(status) (string, error)) func(int) (string, error) {
	return cu.NoticingFaults(func(code int) (message string, kind error) {
		message, _ = name(status(code)) // The status alone still tells what happened.
		switch status(code) {
		case statusAllocFailed:
			kind = driver.ErrOutOfMemory
		case statusArchMismatch, statusNotSupported:
			kind = errors.ErrUnsupported
		}
		return message, kind
	})
}

// Version returns the version of cuBLAS, such as "13.1.0".
func Version() (string, error) { return version(getProperty) }

// LtVersion returns the version of cuBLASLt.
func LtVersion() (string, error) { return version(ltGetProperty) }

func version(get func(property, *int32) error) (string, error) {
	var major, minor, patch int32
	err := cmp.Or(get(majorVersion, &major), get(minorVersion, &minor), get(patchLevel, &patch))
	return fmt.Sprintf("%d.%d.%d", major, minor, patch), err
}
