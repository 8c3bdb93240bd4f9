// Package rocrand offers rocRAND's default generator as a source of random words.
package rocrand

import (
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// API is librocrand.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "rocRAND",
		Remedy: "install rocrand or amdrocm-rand, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "librocrand.so.1"}},
	},
	Status:  "rocrand_status",
	Explain: explain,
}

type (
	// handle is rocrand_generator.
	handle uintptr
	// status is rocrand_status.
	status int32
	// algorithm is rocrand_rng_type.
	algorithm int32
)

const (
	versionMismatch  status = 100 // ROCRAND_STATUS_VERSION_MISMATCH
	notCreated       status = 101 // ROCRAND_STATUS_NOT_CREATED
	allocationFailed status = 102 // ROCRAND_STATUS_ALLOCATION_FAILED
	launchFailure    status = 107 // ROCRAND_STATUS_LAUNCH_FAILURE
	internalError    status = 108 // ROCRAND_STATUS_INTERNAL_ERROR

	pseudoDefault algorithm = 400 // ROCRAND_RNG_PSEUDO_DEFAULT
)

var (
	getVersion = cabi.Func1[*int32](API, "rocrand_get_version")
	create     = cabi.Func2[*handle, algorithm](API, "rocrand_create_generator")
	destroy    = cabi.Func1[handle](API, "rocrand_destroy_generator")
	setSeed    = cabi.Func2[handle, uint64](API, "rocrand_set_seed")
	setStream  = cabi.Func2[handle, hip.Stream](API, "rocrand_set_stream")
	generate   = cabi.Func3[handle, driver.Ptr, uint64](API, "rocrand_generate")
)

// explain stands in for a function that names a status, which rocRAND lacks.
func explain(code int) (message string, kind error) {
	switch status(code) {
	case versionMismatch:
		return "the library's version does not match", nil
	case notCreated:
		return "the generator was not created", nil
	case allocationFailed:
		return "an allocation failed", driver.ErrOutOfMemory
	case launchFailure:
		return "a kernel could not be launched: the library may have no code for this GPU", nil
	case internalError:
		return "an internal error", nil
	}
	return "", nil
}

// Version returns the version of rocRAND, such as "3.1.0".
func Version() (string, error) {
	var v int32
	err := getVersion(&v)
	return fmt.Sprintf("%d.%d.%d", v/100000, v/100%1000, v%100), err
}
