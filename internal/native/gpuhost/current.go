package gpuhost

import "runtime"

// Current makes one device the calling thread's current one.
type Current func() error

// Do calls fn with the device current. It does not let fn escape, so a closure costs no allocation.
func (c Current) Do(fn func() error) error {
	// The current device belongs to the OS thread, so the goroutine must not move until fn returns.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c(); err != nil {
		return err
	}
	return fn()
}
