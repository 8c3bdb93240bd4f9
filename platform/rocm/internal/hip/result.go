package hip

import (
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

// Result is hipError_t.
type Result int32

// The results that are told apart.
const (
	OutOfMemory        Result = 2   // hipErrorOutOfMemory
	NoDevice           Result = 100 // hipErrorNoDevice
	InvalidDevice      Result = 101 // hipErrorInvalidDevice
	InvalidImage       Result = 200 // hipErrorInvalidImage
	NoBinaryForGPU     Result = 209 // hipErrorNoBinaryForGpu
	ECCNotCorrectable  Result = 214 // hipErrorECCNotCorrectable
	InvalidKernelFile  Result = 218 // hipErrorInvalidKernelFile
	NotReady           Result = 600 // hipErrorNotReady
	IllegalAddress     Result = 700 // hipErrorIllegalAddress
	LaunchTimeOut      Result = 702 // hipErrorLaunchTimeOut
	PeerAccessEnabled  Result = 704 // hipErrorPeerAccessAlreadyEnabled
	ContextIsDestroyed Result = 709 // hipErrorContextIsDestroyed
	Assert             Result = 710 // hipErrorAssert
	LaunchFailure      Result = 719 // hipErrorLaunchFailure
	CaptureInvalidated Result = 901 // hipErrorStreamCaptureInvalidated
	NotSupported       Result = 801 // hipErrorNotSupported
)

// Is reports whether err is a runtime call's failure with one of the results.
func Is(err error, results ...Result) bool {
	return err != nil && slices.Contains(results, Result(cabi.Code(err)))
}

// kind leaves out ContextIsDestroyed, which is HIP's answer to any unknown stream or event.
func (r Result) kind() error {
	switch r {
	case OutOfMemory:
		return driver.ErrOutOfMemory
	case CaptureInvalidated:
		return driver.ErrCaptureSpoiled
	case NoDevice, InvalidDevice:
		return driver.ErrNoDevice
	case NotSupported, NoBinaryForGPU:
		return errors.ErrUnsupported
	case ECCNotCorrectable, IllegalAddress, LaunchTimeOut, Assert, LaunchFailure:
		return driver.ErrDeviceLost
	}
	return nil
}

var (
	getErrorName   = cabi.Value[func(Result) (string, error)](API, "hipGetErrorName")
	getErrorString = cabi.Value[func(Result) (string, error)](API, "hipGetErrorString")
	getLastError   = cabi.Value[func() (Result, error)](API, "hipGetLastError")
)

func init() {
	API.Explain = func(status int) (string, error) {
		r := Result(status)
		// HIP also keeps the failure for the thread, where a library that checks its own launch would find it.
		_, _ = getLastError()
		// The status alone still tells what happened.
		name, _ := getErrorName(r)
		meaning, _ := getErrorString(r)
		return name + ": " + meaning, r.kind()
	}
}
