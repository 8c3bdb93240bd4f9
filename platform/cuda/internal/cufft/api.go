// Package cufft offers Fourier transforms through cuFFT.
package cufft

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// API is libcufft. Its version is one behind the toolkit's.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "cuFFT",
		Remedy: "install the CUDA toolkit, conda's libcufft or pip's nvidia-cufft (with -cu12 for CUDA 12), or set STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libcufft.so.12"}, {Name: "libcufft.so.11"}},
	},
	Status:  "cufftResult",
	Explain: cu.NoticingFaults(explain),
}

type (
	// handle is cufftHandle.
	handle int32
	// status is cufftResult.
	status int32
	// kind is cufftType.
	kind int32
	// property is libraryPropertyType.
	property int32
)

const (
	allocFailed       status = 0x2  // CUFFT_ALLOC_FAILED
	invalidValue      status = 0x4  // CUFFT_INVALID_VALUE
	internalError     status = 0x5  // CUFFT_INTERNAL_ERROR
	execFailed        status = 0x6  // CUFFT_EXEC_FAILED
	setupFailed       status = 0x7  // CUFFT_SETUP_FAILED
	invalidSize       status = 0x8  // CUFFT_INVALID_SIZE
	notImplemented    status = 0xE  // CUFFT_NOT_IMPLEMENTED
	notSupported      status = 0x10 // CUFFT_NOT_SUPPORTED
	missingDependency status = 0x11 // CUFFT_MISSING_DEPENDENCY
	nvrtcFailure      status = 0x12 // CUFFT_NVRTC_FAILURE
	linkerFailure     status = 0x13 // CUFFT_NVJITLINK_FAILURE

	kindC2C kind = 0x29 // CUFFT_C2C
	kindR2C kind = 0x2a // CUFFT_R2C
	kindC2R kind = 0x2c // CUFFT_C2R
	kindZ2Z kind = 0x69 // CUFFT_Z2Z
	kindD2Z kind = 0x6a // CUFFT_D2Z
	kindZ2D kind = 0x6c // CUFFT_Z2D

	forward = -1 // CUFFT_FORWARD
	inverse = 1  // CUFFT_INVERSE

	majorVersion property = 0 // MAJOR_VERSION
	minorVersion property = 1 // MINOR_VERSION
	patchLevel   property = 2 // PATCH_LEVEL
)

var (
	getProperty       = cabi.Func2[property, *int32](API, "cufftGetProperty")
	create            = cabi.Func1[*handle](API, "cufftCreate")
	destroy           = cabi.Func1[handle](API, "cufftDestroy")
	setAutoAllocation = cabi.Func2[handle, int32](API, "cufftSetAutoAllocation")
	setWorkArea       = cabi.Func2[handle, driver.Ptr](API, "cufftSetWorkArea")
	setStream         = cabi.Func2[handle, cu.Stream](API, "cufftSetStream")

	makePlan = cabi.Func12[
		handle, int32, *int64, // rank and lengths
		*int64, int64, int64, // the input's layout
		*int64, int64, int64, // the output's
		kind, int64, *uint64, // batch, workspace
	](API, "cufftMakePlanMany64")

	execC2C = cabi.Func4[handle, driver.Ptr, driver.Ptr, int32](API, "cufftExecC2C")
	execZ2Z = cabi.Func4[handle, driver.Ptr, driver.Ptr, int32](API, "cufftExecZ2Z")
	execR2C = cabi.Func3[handle, driver.Ptr, driver.Ptr](API, "cufftExecR2C")
	execD2Z = cabi.Func3[handle, driver.Ptr, driver.Ptr](API, "cufftExecD2Z")
	execC2R = cabi.Func3[handle, driver.Ptr, driver.Ptr](API, "cufftExecC2R")
	execZ2D = cabi.Func3[handle, driver.Ptr, driver.Ptr](API, "cufftExecZ2D")
)

// explanations stands in for a function that the library lacks.
var explanations = map[status]struct {
	message string
	kind    error
}{
	allocFailed:       {"CUFFT_ALLOC_FAILED", driver.ErrOutOfMemory},
	invalidValue:      {"CUFFT_INVALID_VALUE", nil},
	internalError:     {"CUFFT_INTERNAL_ERROR", nil},
	execFailed:        {"CUFFT_EXEC_FAILED", nil},
	setupFailed:       {"CUFFT_SETUP_FAILED", nil},
	invalidSize:       {"CUFFT_INVALID_SIZE", errors.ErrUnsupported},
	notImplemented:    {"CUFFT_NOT_IMPLEMENTED", errors.ErrUnsupported},
	notSupported:      {"CUFFT_NOT_SUPPORTED", errors.ErrUnsupported},
	missingDependency: {"CUFFT_MISSING_DEPENDENCY", errors.ErrUnsupported},
	nvrtcFailure:      {"CUFFT_NVRTC_FAILURE", nil},
	linkerFailure:     {"CUFFT_NVJITLINK_FAILURE", nil},
}

func explain(code int) (string, error) {
	e := explanations[status(code)]
	return e.message, e.kind
}

// Version returns the version of cuFFT, such as "12.0.0".
func Version() (string, error) {
	var major, minor, patch int32
	err := cmp.Or(getProperty(majorVersion, &major), getProperty(minorVersion, &minor), getProperty(patchLevel, &patch))
	return fmt.Sprintf("%d.%d.%d", major, minor, patch), err
}
