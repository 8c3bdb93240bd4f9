// Package gpuhost is the host-side plumbing that the CUDA and HIP runtimes both need: the current device, events,
// graphs, peers, waiting that a context can end, host callbacks, pools of library handles, and keeping Go's signal
// handlers intact across a compilation.
package gpuhost

import (
	"context"
	"runtime"
	"time"
)

// Wait returns when the device's work has finished or ctx ends. The vendor's blocking call wakes soonest but cannot be
// interrupted, so it serves only a ctx that cannot end; for any other, Wait polls.
func Wait(ctx context.Context, block func() error, poll func() (done bool, err error)) error {
	const (
		// Go's timers can oversleep by a millisecond, which would swamp a shorter wait.
		spin         = 2 * time.Millisecond
		longestSleep = 2 * time.Millisecond
	)
	if ctx.Done() == nil {
		return block()
	}
	for start := time.Now(); ; {
		if done, err := poll(); done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if waited := time.Since(start); waited < spin {
			runtime.Gosched()
		} else {
			time.Sleep(min(waited/16, longestSleep))
		}
	}
}
