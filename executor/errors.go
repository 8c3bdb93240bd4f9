package executor

import (
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Conditions to test for with [errors.Is]. Something valid that a device cannot do matches [errors.ErrUnsupported].
var (
	// ErrInvalid is a wrong size, type, shape or device, or an overlap that is not allowed.
	ErrInvalid = errs.ErrInvalid
	// ErrClosed is a use of something that was closed or freed, which includes closing it again.
	ErrClosed = errors.New("closed")
	// ErrBusy is closing a stream or device whose work has not finished.
	ErrBusy = errors.New("work is in flight")
	// ErrCapturing is a call that a command buffer cannot record.
	ErrCapturing = errs.ErrCapturing
	// ErrNoDevice is a platform or device that this machine or program does not have.
	ErrNoDevice = driver.ErrNoDevice
	// ErrOutOfMemory is an allocation that does not fit. See [OutOfMemoryError].
	ErrOutOfMemory = driver.ErrOutOfMemory
	// ErrDeviceLost is a fault, such as a kernel's illegal access, after which the device can do nothing more.
	// The next wait returns it at the latest, and then every call but Close and Free does. Those still release what
	// they can. AMD's runtime may end the process on a memory fault instead.
	ErrDeviceLost = driver.ErrDeviceLost
)

type (
	// LibraryError reports a vendor library that could not be loaded, with the names and folders tried.
	LibraryError = driver.LibraryError
	// VendorError reports a call into a vendor library that failed, with its status code.
	VendorError = driver.VendorError
)

// OutOfMemoryError reports an allocation that did not fit, even after cached memory was released.
// Its sizes are in bytes.
type OutOfMemoryError struct {
	Requested int
	InUse     int
	// Available is what the device or the limit, whichever is tighter, had left.
	Available int
	// Limit is 0 where there is none.
	Limit int
}

func (e *OutOfMemoryError) Error() string {
	msg := fmt.Sprintf("out of memory: asked for %d bytes, with %d in use and %d free", e.Requested, e.InUse, e.Available)
	if e.Limit > 0 {
		msg += fmt.Sprintf(" under a limit of %d", e.Limit)
	}
	return msg
}

func (e *OutOfMemoryError) Unwrap() error { return ErrOutOfMemory }

func fail(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("executor: %s: %w", action, err)
}

func errNil(what string) error { return errs.Invalid("%s is nil", what) }
