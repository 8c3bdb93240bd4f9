// Package curand offers cuRAND's default generator as a source of random words.
package curand

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// API is libcurand, whose soname is the same in CUDA 12 and 13.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "cuRAND",
		Remedy: "install the CUDA toolkit, conda's libcurand or pip's nvidia-curand (with -cu12 for CUDA 12), or set STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libcurand.so.10"}},
	},
	Status:  "curandStatus_t",
	Explain: cu.NoticingFaults(explain),
}

type (
	// handle is curandGenerator_t.
	handle uintptr
	// status is curandStatus_t.
	status int32
	// algorithm is curandRngType_t.
	algorithm int32
	// property is libraryPropertyType.
	property int32
)

const (
	versionMismatch      status = 100 // CURAND_STATUS_VERSION_MISMATCH
	notInitialized       status = 101 // CURAND_STATUS_NOT_INITIALIZED
	allocationFailed     status = 102 // CURAND_STATUS_ALLOCATION_FAILED
	launchFailure        status = 201 // CURAND_STATUS_LAUNCH_FAILURE
	preexistingFailure   status = 202 // CURAND_STATUS_PREEXISTING_FAILURE
	initializationFailed status = 203 // CURAND_STATUS_INITIALIZATION_FAILED
	archMismatch         status = 204 // CURAND_STATUS_ARCH_MISMATCH

	pseudoDefault algorithm = 100 // CURAND_RNG_PSEUDO_DEFAULT

	majorVersion property = 0 // MAJOR_VERSION
	minorVersion property = 1 // MINOR_VERSION
	patchLevel   property = 2 // PATCH_LEVEL
)

var (
	getProperty = cabi.Func2[property, *int32](API, "curandGetProperty")
	create      = cabi.Func2[*handle, algorithm](API, "curandCreateGenerator")
	destroy     = cabi.Func1[handle](API, "curandDestroyGenerator")
	setSeed     = cabi.Func2[handle, uint64](API, "curandSetPseudoRandomGeneratorSeed")
	setStream   = cabi.Func2[handle, cu.Stream](API, "curandSetStream")
	generate    = cabi.Func3[handle, driver.Ptr, uint64](API, "curandGenerate")
)

// explanations stand in for a function that names a status, which cuRAND lacks.
var explanations = map[status]struct {
	message string
	kind    error
}{
	versionMismatch:      {"the library's version does not match", nil},
	notInitialized:       {"the generator is not initialised", nil},
	allocationFailed:     {"an allocation failed", driver.ErrOutOfMemory},
	launchFailure:        {"a kernel could not be launched", nil},
	preexistingFailure:   {"earlier work on the device had failed", nil},
	initializationFailed: {"CUDA could not be initialised: the library may be newer than the driver", nil},
	archMismatch:         {"the GPU is not supported", errors.ErrUnsupported},
}

func explain(code int) (message string, kind error) {
	e := explanations[status(code)]
	return e.message, e.kind
}

// Version returns the version of cuRAND, such as "10.4.0".
func Version() (string, error) {
	var major, minor, patch int32
	err := cmp.Or(getProperty(majorVersion, &major), getProperty(minorVersion, &minor), getProperty(patchLevel, &patch))
	return fmt.Sprintf("%d.%d.%d", major, minor, patch), err
}
