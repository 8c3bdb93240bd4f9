package cu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

// Result is CUresult.
type Result int32

// The results that are told apart.
const (
	InvalidValue          Result = 1   // CUDA_ERROR_INVALID_VALUE
	OutOfMemory           Result = 2   // CUDA_ERROR_OUT_OF_MEMORY
	StubLibrary           Result = 34  // CUDA_ERROR_STUB_LIBRARY
	NoDevice              Result = 100 // CUDA_ERROR_NO_DEVICE
	InvalidDevice         Result = 101 // CUDA_ERROR_INVALID_DEVICE
	InvalidImage          Result = 200 // CUDA_ERROR_INVALID_IMAGE
	InvalidContext        Result = 201 // CUDA_ERROR_INVALID_CONTEXT
	NoBinaryForGPU        Result = 209 // CUDA_ERROR_NO_BINARY_FOR_GPU
	ECCUncorrectable      Result = 214 // CUDA_ERROR_ECC_UNCORRECTABLE
	InvalidPTX            Result = 218 // CUDA_ERROR_INVALID_PTX
	NVLinkUncorrectable   Result = 220 // CUDA_ERROR_NVLINK_UNCORRECTABLE
	UnsupportedPTXVersion Result = 222 // CUDA_ERROR_UNSUPPORTED_PTX_VERSION
	Contained             Result = 226 // CUDA_ERROR_CONTAINED
	InvalidHandle         Result = 400 // CUDA_ERROR_INVALID_HANDLE
	NotFound              Result = 500 // CUDA_ERROR_NOT_FOUND
	NotReady              Result = 600 // CUDA_ERROR_NOT_READY
	IllegalAddress        Result = 700 // CUDA_ERROR_ILLEGAL_ADDRESS
	LaunchTimeout         Result = 702 // CUDA_ERROR_LAUNCH_TIMEOUT
	PeerAccessEnabled     Result = 704 // CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
	ContextIsDestroyed    Result = 709 // CUDA_ERROR_CONTEXT_IS_DESTROYED
	Assert                Result = 710 // CUDA_ERROR_ASSERT
	HardwareStackError    Result = 714 // CUDA_ERROR_HARDWARE_STACK_ERROR
	IllegalInstruction    Result = 715 // CUDA_ERROR_ILLEGAL_INSTRUCTION
	MisalignedAddress     Result = 716 // CUDA_ERROR_MISALIGNED_ADDRESS
	InvalidAddressSpace   Result = 717 // CUDA_ERROR_INVALID_ADDRESS_SPACE
	InvalidPC             Result = 718 // CUDA_ERROR_INVALID_PC
	LaunchFailed          Result = 719 // CUDA_ERROR_LAUNCH_FAILED
	TensorMemoryLeak      Result = 721 // CUDA_ERROR_TENSOR_MEMORY_LEAK
	NotSupported          Result = 801 // CUDA_ERROR_NOT_SUPPORTED
	MPSClientTerminated   Result = 810 // CUDA_ERROR_MPS_CLIENT_TERMINATED
	CaptureInvalidated    Result = 901 // CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
	ExternalDevice        Result = 911 // CUDA_ERROR_EXTERNAL_DEVICE
)

// Is reports whether err is a driver call's failure with one of the results.
func Is(err error, results ...Result) bool {
	return err != nil && slices.Contains(results, Result(cabi.Code(err)))
}

func (r Result) kind() error {
	switch r {
	case OutOfMemory:
		return driver.ErrOutOfMemory
	case CaptureInvalidated:
		return driver.ErrCaptureSpoiled
	case NoDevice, InvalidDevice:
		return driver.ErrNoDevice
	case NotSupported, NoBinaryForGPU, UnsupportedPTXVersion:
		return errors.ErrUnsupported
	case ECCUncorrectable, NVLinkUncorrectable, Contained, IllegalAddress, LaunchTimeout, Assert, HardwareStackError,
		IllegalInstruction, MisalignedAddress, InvalidAddressSpace, InvalidPC, LaunchFailed, TensorMemoryLeak,
		MPSClientTerminated, ExternalDevice, ContextIsDestroyed:
		return driver.ErrDeviceLost // Every later call in the context fails too.
	}
	return nil
}

// NoticingFaults improves a library's cabi.API.Explain. Once a kernel has faulted, the libraries say only that their own
// work failed, or that they could not start, so the driver is asked whether the current context is still sound.
func NoticingFaults(explain func(status int) (string, error)) func(status int) (string, error) {
	return func(status int) (string, error) {
		message, kind := explain(status)
		if errors.Is(kind, errors.ErrUnsupported) {
			return message, kind
		}
		// This call neither waits nor disturbs a capture.
		if err := MemGetInfo(new(uint64), new(uint64)); errors.Is(err, driver.ErrDeviceLost) {
			return fmt.Sprintf("%s, on a device that has faulted: %v", message, err), driver.ErrDeviceLost
		}
		return message, kind
	}
}

// These are declared by Value so that their own failures need no explaining.
var (
	getErrorName   = cabi.Value[func(Result, **byte) (Result, error)](API, "cuGetErrorName")
	getErrorString = cabi.Value[func(Result, **byte) (Result, error)](API, "cuGetErrorString")
)

func init() {
	API.Explain = func(status int) (string, error) {
		var name, meaning *byte
		r := Result(status)
		// A failure leaves the pointer nil.
		_, _ = getErrorName(r, &name)
		_, _ = getErrorString(r, &meaning)
		if name == nil {
			return "unknown error", r.kind()
		}
		return cabi.GoString(name) + ": " + cabi.GoString(meaning), r.kind()
	}
}
