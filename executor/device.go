package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Device is an open GPU, or the host's processors.
type Device struct {
	drv            driver.Device
	desc           Description
	memory, pinned pool
	adversarial    bool // poisons the memory that it hands out

	calls   atomic.Int64 // in progress
	scopes  atomic.Int64 // those of the calls that run the user's code, which Close cannot wait for
	closed  atomic.Bool
	closing sync.Mutex
	lost    atomic.Pointer[error]

	mu          sync.Mutex
	streams     map[*Stream]struct{} // its own, and those of peers that have used its memory
	handles     map[*resource]struct{}
	retired     []retiree
	fenceEvents []driver.Event // all that were made
	spareEvents []driver.Event
}

func newDevice(platform string, ordinal int, drv driver.Device) *Device {
	d := &Device{drv: drv, desc: drv.Description(), streams: map[*Stream]struct{}{}, handles: map[*resource]struct{}{}}
	d.desc.Platform, d.desc.Ordinal = platform, ordinal
	d.memory.init(d, driver.DeviceMemory)
	d.pinned.init(d, driver.PinnedMemory)
	return d
}

// Description returns the fixed facts about the device.
func (d *Device) Description() Description {
	desc := d.desc
	desc.Versions = maps.Clone(desc.Versions)
	return desc
}

// String returns the name that opens the device, such as "cuda:0".
func (d *Device) String() string {
	if d == nil {
		return "no device"
	}
	return fmt.Sprintf("%s:%d", d.desc.Platform, d.desc.Ordinal)
}

// Driver returns the platform's side of the device, through which libraries find its optional interfaces.
func (d *Device) Driver() driver.Device { return d.drv }

// Do calls fn on a locked thread whose current device is this one, so that fn can call the vendor's libraries itself.
// The device stays open until fn returns: meanwhile [Device.Close] returns [ErrBusy].
func (d *Device) Do(fn func() error) error {
	if fn == nil {
		return fail("do", errNil("function"))
	}
	if err := d.enter(); err != nil {
		return fail("do", err)
	}
	defer d.leave()
	d.scopes.Add(1)
	defer d.scopes.Add(-1)
	if interop, ok := d.drv.(driver.Interop); ok {
		return interop.Do(fn)
	}
	return fn()
}

// Synchronize waits for the work enqueued so far on all of the device's streams, or until ctx ends.
func (d *Device) Synchronize(ctx context.Context) error {
	if err := d.enter(); err != nil {
		return fail("synchronize", err)
	}
	defer d.leave()
	var failures []error
	for _, s := range d.allStreams() {
		failures = append(failures, d.await(ctx, s))
	}
	d.reap(false)
	return fail("synchronize", errors.Join(failures...))
}

// await waits for a stream, but leaves the errors of a peer's work for the peer to collect.
func (d *Device) await(ctx context.Context, s *Stream) error {
	if s.dev == d {
		return s.drain(ctx)
	}
	end := fences{{s, s.mark()}}
	defer end.recycle()
	end.wait(ctx)
	if !end.done() {
		return ctx.Err()
	}
	return nil
}

// Close releases the device with all of its memory, streams, modules and plans.
// While work is in flight it returns [ErrBusy] and leaves the device open: call [Device.Synchronize] first.
// So it does during [Device.Do], [Device.Capture] and [Stream.Fork], and when an operation's Run calls it.
// On a GPU it can wait for the work and the captures of other Devices.
func (d *Device) Close() error {
	if err := d.enterToRelease(); err != nil {
		return fail("close device", err)
	}
	if d.scopes.Load() > 0 {
		d.leave()
		return fail("close device", errs.Of(ErrBusy, "%v is in use by Do, Capture or Fork: close it when that has returned", d))
	}
	if slices.ContainsFunc(d.allStreams(), func(s *Stream) bool { return s.dev == d && s.lentToCaller() }) {
		d.leave()
		return fail("close device", errClosedIn)
	}
	d.closing.Lock()
	busy := slices.ContainsFunc(d.allStreams(), (*Stream).busy)
	first := !busy && d.closed.CompareAndSwap(false, true)
	d.closing.Unlock()
	d.leave()
	switch {
	case busy:
		return fail("close device", errs.Of(ErrBusy, "work is in flight on %v: synchronize first", d))
	case !first:
		return fail("close device", d.errClosed())
	}
	for d.calls.Load() > 0 {
		time.Sleep(100 * time.Microsecond)
	}
	return fail("close device", d.destroy())
}

func (d *Device) destroy() error {
	// A call that raced with Close may have enqueued more. If the device is lost, its work has stopped.
	for _, s := range d.allStreams() {
		_ = d.await(context.Background(), s)
	}
	d.mu.Lock()
	handles := slices.SortedFunc(maps.Keys(d.handles), func(a, b *resource) int { return int(a.kind) - int(b.kind) })
	d.handles, d.retired = nil, nil
	d.mu.Unlock()

	var failures []error
	for _, r := range handles {
		failures = append(failures, r.destroy())
	}
	for _, event := range d.fenceEvents {
		failures = append(failures, event.Close())
	}
	return errors.Join(append(failures, d.memory.destroy(), d.pinned.destroy(), d.drv.Close())...)
}

// enterToRelease is enter for a call that must work on a lost device too.
func (d *Device) enterToRelease() error {
	if d == nil || d.drv == nil {
		return errNil("device")
	}
	d.calls.Add(1)
	if d.closed.Load() {
		d.leave()
		return d.errClosed()
	}
	return nil
}

func (d *Device) leave() { d.calls.Add(-1) }

func (d *Device) errClosed() error { return errs.Of(ErrClosed, "device %v is closed", d) }

// isPeer reports whether the two devices can address each other's memory and wait for each other's events.
func (d *Device) isPeer(other *Device) bool { return d.desc.Platform == other.desc.Platform }

func (d *Device) allStreams() []*Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.streams))
}

func (d *Device) watch(s *Stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streams[s] = struct{}{}
}

func (d *Device) unwatch(s *Stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.streams, s)
}
