// Package captures keeps captures apart from the vendors' calls that wait for the whole device. When the two meet,
// the runtime fails the call and discards the capture, and NVIDIA's driver can crash.
package captures

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamexec/streamexec/internal/base/errs"
)

const (
	poll = 100 * time.Microsecond
	// courtesy is how long a new capture gives way to a call that is waiting. It cannot do so for good, because the
	// capture that is in the call's way may be waiting for this one.
	courtesy = 20 * time.Millisecond
)

// patience bounds a call's wait for captures to end, since one of them may be the caller's own.
var patience = 5 * time.Second

// Gate admits any number of captures, which may nest, or one call. A nil Gate admits every capture.
type Gate struct {
	mu      sync.RWMutex // Nobody blocks on it, so that every wait can end early.
	waiting atomic.Int32 // calls
}

// Of returns the gate of a driver's device, or nil if it has none.
func Of(device any) *Gate {
	if d, ok := device.(interface{ Captures() *Gate }); ok {
		return d.Captures()
	}
	return nil
}

// TryEnter admits a capture if no call is running or waiting.
func (g *Gate) TryEnter() bool { return g == nil || (g.waiting.Load() == 0 && g.mu.TryRLock()) }

// Enter waits to admit a capture. It fails only when ctx ends.
func (g *Gate) Enter(ctx context.Context) error {
	for since := time.Now(); !g.TryEnter(); time.Sleep(poll) {
		if time.Since(since) > courtesy && g.mu.TryRLock() {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Leave ends what Enter or TryEnter admitted.
func (g *Gate) Leave() {
	if g != nil {
		g.mu.RUnlock()
	}
}

// Between runs call alone, when nothing is being captured. If it runs out of patience, its error is ErrCapturing.
func (g *Gate) Between(ctx context.Context, call func() error) error {
	if err := g.lock(ctx); err != nil {
		return err
	}
	defer g.mu.Unlock()
	return call()
}

// Release is Between for a call that frees something, and so must run even if the captures never end.
func (g *Gate) Release(call func() error) error {
	if g.lock(context.Background()) == nil {
		defer g.mu.Unlock()
	}
	return call()
}

func (g *Gate) lock(ctx context.Context) error {
	g.waiting.Add(1)
	defer g.waiting.Add(-1)
	for since := time.Now(); !g.mu.TryLock(); time.Sleep(poll) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !g.mu.TryRLock() { // It is another call's turn, and no capture's.
			since = time.Now()
			continue
		}
		g.mu.RUnlock()
		if time.Since(since) > patience {
			return errs.Of(errs.ErrCapturing, "it waits for the whole device, and captures have gone on without a break for %v", patience)
		}
	}
	return nil
}
