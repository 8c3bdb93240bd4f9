// Package hipblaslt offers products of half types, with their epilogues, through hipBLASLt.
package hipblaslt

import (
	"errors"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// API is libhipblaslt: version 1 belongs to ROCm 7, and version 0 to ROCm 6.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "hipBLASLt",
		Remedy: "install hipblaslt or amdrocm-blas, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libhipblaslt.so.1"}, {Name: "libhipblaslt.so.0"}},
	},
	Status: "hipblasStatus_t",
}

type (
	// handle is hipblasLtHandle_t.
	handle uintptr
	// matmulDesc is hipblasLtMatmulDesc_t.
	matmulDesc uintptr
	// layout is hipblasLtMatrixLayout_t.
	layout uintptr
	// preference is hipblasLtMatmulPreference_t.
	preference uintptr
	// status is hipblasStatus_t.
	status int32
	// operation is hipblasOperation_t.
	operation int32
	// dataType is hipDataType.
	dataType int32
	// computeType is hipblasComputeType_t.
	computeType int32
	// epilogue is hipblasLtEpilogue_t.
	epilogue int32
	// matmulAttribute is hipblasLtMatmulDescAttributes_t.
	matmulAttribute int32
	// layoutAttribute is hipblasLtMatrixLayoutAttribute_t.
	layoutAttribute int32
	// preferenceAttribute is hipblasLtMatmulPreferenceAttributes_t.
	preferenceAttribute int32
)

// algorithm is hipblasLtMatmulAlgo_t.
type algorithm struct {
	Data          [16]uint8 `c:"data"`
	MostWorkspace uint64    `c:"max_workspace_bytes"`
}

// suggestion is hipblasLtMatmulHeuristicResult_t.
type suggestion struct {
	Algorithm algorithm `c:"algo"`
	Workspace uint64    `c:"workspaceSize"`
	State     status    `c:"state"`
	_         [5]uint32
}

const (
	statusAllocFailed  status = 2 // HIPBLAS_STATUS_ALLOC_FAILED
	statusNotSupported status = 7 // HIPBLAS_STATUS_NOT_SUPPORTED
	statusArchMismatch status = 8 // HIPBLAS_STATUS_ARCH_MISMATCH

	asStored   operation = 111 // HIPBLAS_OP_N
	transposed operation = 112 // HIPBLAS_OP_T

	dataF32    dataType    = 0  // HIP_R_32F
	dataF16    dataType    = 2  // HIP_R_16F
	dataBF16   dataType    = 14 // HIP_R_16BF
	computeF32 computeType = 2  // HIPBLAS_COMPUTE_32F

	epilogueNone     epilogue = 1  // HIPBLASLT_EPILOGUE_DEFAULT
	epilogueRelu     epilogue = 2  // HIPBLASLT_EPILOGUE_RELU
	epilogueBias     epilogue = 4  // HIPBLASLT_EPILOGUE_BIAS
	epilogueReluBias epilogue = 6  // HIPBLASLT_EPILOGUE_RELU_BIAS
	epilogueGELU     epilogue = 32 // HIPBLASLT_EPILOGUE_GELU
	epilogueGELUBias epilogue = 36 // HIPBLASLT_EPILOGUE_GELU_BIAS

	matmulTransposeA matmulAttribute     = 0 // HIPBLASLT_MATMUL_DESC_TRANSA
	matmulTransposeB matmulAttribute     = 1 // HIPBLASLT_MATMUL_DESC_TRANSB
	matmulEpilogue   matmulAttribute     = 2 // HIPBLASLT_MATMUL_DESC_EPILOGUE
	matmulBias       matmulAttribute     = 3 // HIPBLASLT_MATMUL_DESC_BIAS_POINTER
	matmulBiasType   matmulAttribute     = 4 // HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE
	layoutBatch      layoutAttribute     = 0 // HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT
	layoutStride     layoutAttribute     = 1 // HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
	preferWorkspace  preferenceAttribute = 1 // HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
)

var (
	create            = cabi.Func1[*handle](API, "hipblasLtCreate")
	destroy           = cabi.Func1[handle](API, "hipblasLtDestroy")
	matmulDescCreate  = cabi.Func3[*matmulDesc, computeType, dataType](API, "hipblasLtMatmulDescCreate")
	matmulDescDestroy = cabi.Func1[matmulDesc](API, "hipblasLtMatmulDescDestroy")
	matmulDescSet     = cabi.Func4[matmulDesc, matmulAttribute, unsafe.Pointer, uint64](API, "hipblasLtMatmulDescSetAttribute")
	layoutCreate      = cabi.Func5[*layout, dataType, uint64, uint64, int64](API, "hipblasLtMatrixLayoutCreate")
	layoutDestroy     = cabi.Func1[layout](API, "hipblasLtMatrixLayoutDestroy")
	layoutSet         = cabi.Func4[layout, layoutAttribute, unsafe.Pointer, uint64](API, "hipblasLtMatrixLayoutSetAttribute")
	preferenceCreate  = cabi.Func1[*preference](API, "hipblasLtMatmulPreferenceCreate")
	preferenceDestroy = cabi.Func1[preference](API, "hipblasLtMatmulPreferenceDestroy")
	preferenceSet     = cabi.Func4[preference, preferenceAttribute, unsafe.Pointer, uint64](API, "hipblasLtMatmulPreferenceSetAttribute")

	getHeuristic = cabi.Func10[
		handle, matmulDesc,
		layout, layout, layout, layout, // A, B, C and D
		preference, int32, *suggestion, *int32,
	](API, "hipblasLtMatmulAlgoGetHeuristic")

	matmul = cabi.Func16[
		handle, matmulDesc,
		unsafe.Pointer, driver.Ptr, layout, driver.Ptr, layout, // alpha, A and B
		unsafe.Pointer, driver.Ptr, layout, driver.Ptr, layout, // beta, C and D, the output
		*algorithm, driver.Ptr, uint64, hip.Stream,
	](API, "hipblasLtMatmul")
)

func init() {
	API.Explain = func(code int) (message string, kind error) {
		switch status(code) {
		case statusAllocFailed:
			return "allocation failed", driver.ErrOutOfMemory
		case statusNotSupported, statusArchMismatch:
			return "not supported", errors.ErrUnsupported
		}
		return "", nil
	}
}

// Version returns the end of the library's file name, such as "0.10.60303". Its own answer would need a handle.
func Version() (string, error) {
	path, err := API.Library.Load()
	if err != nil {
		return "", err
	}
	if file, err := filepath.EvalSymlinks(path); err == nil {
		path = file
	}
	_, version, _ := strings.Cut(filepath.Base(path), ".so.")
	return version, nil
}
