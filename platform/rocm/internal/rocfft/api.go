// Package rocfft offers Fourier transforms through rocFFT.
package rocfft

import (
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// API is librocfft.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "rocFFT",
		Remedy: "install rocfft or amdrocm-fft, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "librocfft.so.0"}},
	},
	Status:  "rocfft_status",
	Explain: explain,
}

type (
	// plan is rocfft_plan.
	plan uintptr
	// description is rocfft_plan_description.
	description uintptr
	// execution is rocfft_execution_info.
	execution uintptr
	// status is rocfft_status.
	status int32
	// kind is rocfft_transform_type.
	kind int32
	// precision is rocfft_precision.
	precision int32
	// placement is rocfft_result_placement.
	placement int32
)

const (
	failure           status = 1 // rocfft_status_failure
	invalidValue      status = 2 // rocfft_status_invalid_arg_value
	invalidDimensions status = 3 // rocfft_status_invalid_dimensions
	invalidWorkBuffer status = 8 // rocfft_status_invalid_work_buffer

	complexForward kind = 0 // rocfft_transform_type_complex_forward
	complexInverse kind = 1 // rocfft_transform_type_complex_inverse
	realForward    kind = 2 // rocfft_transform_type_real_forward
	realInverse    kind = 3 // rocfft_transform_type_real_inverse

	single precision = 0 // rocfft_precision_single
	double precision = 1 // rocfft_precision_double

	inPlace    placement = 0 // rocfft_placement_inplace
	outOfPlace placement = 1 // rocfft_placement_notinplace
)

var (
	setup            = cabi.Func0(API, "rocfft_setup")
	getVersionString = cabi.Func2[*byte, uint64](API, "rocfft_get_version_string")

	createDescription  = cabi.Func1[*description](API, "rocfft_plan_description_create")
	destroyDescription = cabi.Func1[description](API, "rocfft_plan_description_destroy")
	setScale           = cabi.Func2[description, float64](API, "rocfft_plan_description_set_scale_factor")

	createPlan = cabi.Func8[
		*plan, placement, kind, precision,
		uint64, *uint64, // the rank, and the lengths with the innermost first
		uint64, description, // batch
	](API, "rocfft_plan_create")
	destroyPlan = cabi.Func1[plan](API, "rocfft_plan_destroy")
	getWorkSize = cabi.Func2[plan, *uint64](API, "rocfft_plan_get_work_buffer_size")

	createExecution  = cabi.Func1[*execution](API, "rocfft_execution_info_create")
	destroyExecution = cabi.Func1[execution](API, "rocfft_execution_info_destroy")
	setStream        = cabi.Func2[execution, uintptr](API, "rocfft_execution_info_set_stream")
	setWorkBuffer    = cabi.Func3[execution, driver.Ptr, uint64](API, "rocfft_execution_info_set_work_buffer")
	execute          = cabi.Func4[plan, *driver.Ptr, *driver.Ptr, execution](API, "rocfft_execute")
)

// explain stands in for a function that names a status, which rocFFT lacks.
func explain(code int) (string, error) {
	switch status(code) {
	case failure:
		return "rocfft_status_failure: ROCFFT_LAYER=1 makes rocFFT log the cause", nil
	case invalidValue:
		return "rocfft_status_invalid_arg_value", nil
	case invalidDimensions:
		return "rocfft_status_invalid_dimensions", errors.ErrUnsupported
	case invalidWorkBuffer:
		return "rocfft_status_invalid_work_buffer", nil
	}
	return "", nil
}

// Version returns the version of rocFFT, such as "1.0.29.b520bc8".
func Version() (string, error) {
	text := make([]byte, 256)
	err := getVersionString(&text[0], uint64(len(text)-1))
	return cabi.GoString(&text[0]), err
}
