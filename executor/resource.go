package executor

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// kind is what a resource is. A closing device destroys them in this order, users before what they use.
type kind uint8

const (
	kindCommandBuffer kind = iota
	kindOperation
	kindModule
	kindEvent
	kindStream
	kindBuffer
	kindRoutine
)

func (k kind) String() string {
	return [...]string{"command buffer", "operation", "module", "event", "stream", "buffer", "routine"}[k]
}

// resource is the lifetime of anything that enqueued work can use. It is released when three things have happened:
// its owner closed it, no call or command buffer holds it, and the work that used it has finished.
type resource struct {
	dev  *Device
	kind kind
	// A buffer has a block, which goes back to its pool. Everything else has destroy.
	block   *block
	destroy func() error

	// A launch pays for every atomic operation, so in the usual case it takes no lock here.
	state    atomic.Int64 // closedBit, plus oneHold for each hold
	released atomic.Bool
	latest   atomic.Pointer[use]

	mu   sync.Mutex
	uses []*use
}

const (
	closedBit = 1 << iota
	oneHold
)

// use says that a stream's first upTo submissions may touch a resource.
// upTo is written during a submission, under the stream's lock, and read only once the resource has no holds.
type use struct {
	stream *Stream
	upTo   uint64
}

// always is the upTo of a stream that may touch a resource unseen, as through a raw pointer.
const always = math.MaxUint64

// retiree is a closed resource that waits for its last work.
type retiree struct {
	res    *resource
	fences fences
}

func (d *Device) newHandle(k kind, destroy func() error) *resource {
	r := &resource{dev: d, kind: k, destroy: destroy}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handles[r] = struct{}{}
	return r
}

func (r *resource) errClosed() error {
	if r.kind == kindBuffer {
		return errs.Of(ErrClosed, "buffer was freed")
	}
	return errs.Of(ErrClosed, "%v is closed", r.kind)
}

// hold keeps the resource and its device from being released until drop.
func (r *resource) hold() error {
	if err := r.dev.enter(); err != nil {
		return err
	}
	err := r.pinOpen()
	if err != nil {
		r.dev.leave()
	}
	return err
}

// pinOpen is hold for a caller that already keeps the device open. It ends with unpin.
func (r *resource) pinOpen() error {
	if r.state.Add(oneHold)&closedBit != 0 {
		r.unpin()
		return r.errClosed()
	}
	return nil
}

func (r *resource) drop() {
	r.unpin()
	r.dev.leave()
}

// pin extends a hold on the resource alone, so that its device can still close.
func (r *resource) pin() { r.state.Add(oneHold) }

func (r *resource) unpin() {
	if r.state.Add(-oneHold) == closedBit {
		logRelease(r, r.release())
	}
}

func (r *resource) usedBy(s *Stream, upTo uint64) {
	u := r.latest.Load()
	if u == nil || u.stream != s {
		u = r.useOf(s)
	}
	u.upTo = max(u.upTo, upTo)
}

func (r *resource) useOf(s *Stream) *use {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.uses, func(u *use) bool { return u.stream == s })
	if i < 0 {
		// Weights outlive many short-lived streams.
		r.uses = append(slices.DeleteFunc(r.uses, func(u *use) bool { return u.stream.completed.Load() == always }), &use{stream: s})
		i = len(r.uses) - 1
	}
	r.latest.Store(r.uses[i])
	return r.uses[i]
}

// close is the owner giving the resource up.
func (r *resource) close() error {
	if err := r.dev.enterToRelease(); err != nil {
		return err
	}
	defer r.dev.leave()
	switch before := r.state.Or(closedBit); {
	case before&closedBit != 0:
		return r.errClosed()
	case before == 0:
		return r.release()
	}
	return nil
}

func (r *resource) release() error {
	// An attempt to use a closed resource also ends with no holds.
	if r.released.Swap(true) {
		return nil
	}
	if r.block == nil && r.destroy == nil {
		return nil // It owns nothing, as with an empty buffer or somebody else's memory.
	}
	pending := fencesFor(r.uses)
	d := r.dev
	switch {
	case r.block != nil:
		r.block.pool.put(r.block, pending)
		return nil
	case len(pending) == 0:
		return d.destroyHandle(r)
	}
	d.reap(false)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired = append(d.retired, retiree{r, pending})
	return nil
}

func (d *Device) destroyHandle(r *resource) error {
	d.mu.Lock()
	_, live := d.handles[r]
	delete(d.handles, r)
	d.mu.Unlock()
	if !live {
		return nil
	}
	return r.destroy()
}

// reap destroys the retirees whose work has finished, or with wait, all of them.
func (d *Device) reap(wait bool) {
	d.mu.Lock()
	retired := d.retired
	d.retired = nil
	d.mu.Unlock()
	retired = slices.DeleteFunc(retired, func(r retiree) bool {
		if wait {
			r.fences.wait(context.Background())
		}
		if !r.fences.done() {
			return false
		}
		r.fences.recycle()
		logRelease(r.res, d.destroyHandle(r.res))
		return true
	})
	if len(retired) > 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.retired = append(d.retired, retired...)
	}
}

// logRelease reports a failure that comes after the owner's Close has returned.
func logRelease(r *resource, err error) {
	if err != nil {
		logs.Log(logs.Warning, "could not release a "+r.kind.String(), "device", r.dev, "reason", err)
	}
}
