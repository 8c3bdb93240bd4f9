// Package cudnn offers convolutions through the backend graph API of cuDNN 9.
package cudnn

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
)

// API is libcudnn.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "cuDNN",
		Remedy: "install cuDNN 9, from conda's libcudnn or pip's nvidia-cudnn-cu12 or -cu13, or set STREAMEXEC_LIBRARY_PATH",
		Files: []dl.File{{Name: "libcudnn.so.9", Companions: []string{
			"libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9", "libcudnn_engines_*.so.9", "libcudnn_heuristic.so.9",
		}}},
		Uses: []*dl.Library{nvrtc.API.Library, cublas.LtAPI.Library},
	},
	Status: "cudnnStatus_t",
}

var (
	getVersion         = cabi.Value[func() (uint64, error)](API, "cudnnGetVersion")
	getErrorString     = cabi.Value[func(status) (string, error)](API, "cudnnGetErrorString")
	getLastErrorString = cabi.Value[func(*byte, uint64) error](API, "cudnnGetLastErrorString")

	create            = cabi.Func1[*handle](API, "cudnnCreate")
	destroy           = cabi.Func1[handle](API, "cudnnDestroy")
	setStream         = cabi.Func2[handle, cu.Stream](API, "cudnnSetStream")
	createDescriptor  = cabi.Func2[descriptorType, *descriptor](API, "cudnnBackendCreateDescriptor")
	destroyDescriptor = cabi.Func1[descriptor](API, "cudnnBackendDestroyDescriptor")
	finalize          = cabi.Func1[descriptor](API, "cudnnBackendFinalize")
	execute           = cabi.Func3[handle, descriptor, descriptor](API, "cudnnBackendExecute")
	setAttribute      = cabi.Func5[descriptor, attribute, attributeType, int64, unsafe.Pointer](API, "cudnnBackendSetAttribute")
	getAttribute      = cabi.Func6[descriptor, attribute, attributeType, int64, *int64, unsafe.Pointer](API, "cudnnBackendGetAttribute")
)

func init() {
	API.Explain = cu.NoticingFaults(func(code int) (string, error) { return status(code).message(), status(code).kind() })
}

func (s status) message() string {
	// If these fail, the status alone still tells what happened.
	var detail [512]byte
	_ = getLastErrorString(&detail[0], uint64(len(detail)-1))
	message, _ := getErrorString(s)
	if detail[0] != 0 {
		message += ": " + cabi.GoString(&detail[0])
	}
	return message
}

func (s status) kind() error {
	switch {
	case s >= statusNotSupported && s < statusInternalError:
		return errors.ErrUnsupported
	case s == statusDeviceAllocationFailed:
		return driver.ErrOutOfMemory
	}
	return nil
}

// Version returns the library's version, such as "9.12.0".
func Version() (string, error) {
	v, err := getVersion()
	return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100), err
}
