package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/trace"
)

// Priority orders the streams of a device when they compete for it.
type Priority = driver.Priority

// The priorities. A platform with fewer levels maps each to the nearest.
const (
	LowPriority    = driver.LowPriority
	NormalPriority = driver.NormalPriority
	HighPriority   = driver.HighPriority
)

// Stream is an ordered queue of work on a device.
type Stream struct {
	dev      *Device
	drv      driver.Stream
	res      *resource
	capture  *capture  // set on the stream that Device.Capture makes
	timeline *timeline // set while STREAMEXEC_TRACE is, unless the stream captures

	submitted, completed atomic.Uint64
	// shared says that other code has the vendor's stream, so those counts may miss some work.
	shared atomic.Bool

	// alive guards drv for fences, which outlive the owner's Close.
	alive     sync.RWMutex
	destroyed bool

	// mu is held for a whole submission, so that an operation's kernels and workspace are not shared with another's.
	mu        sync.Mutex
	held      []*resource
	call      driver.Call
	args      []uint64
	key       []byte
	workspace *Buffer
	peers     map[*Device]struct{}
	// borrower is the goroutine that holds mu and runs the user's code, or 0. reentered says that it asked for mu again.
	borrower  atomic.Int64
	reentered bool

	failureMu sync.Mutex
	failure   error // of host callbacks, since the last Synchronize
}

// NewStream returns a stream of normal priority.
func (d *Device) NewStream() (*Stream, error) { return d.NewPriorityStream(NormalPriority) }

// NewPriorityStream returns a stream of the given priority.
func (d *Device) NewPriorityStream(p Priority) (*Stream, error) {
	if p < LowPriority || p > HighPriority {
		return nil, fail("new stream", errs.Invalid("priority %d is not low, normal or high", p))
	}
	s, err := d.newStream(nil, func() (driver.Stream, error) { return d.drv.NewStream(p) })
	return s, fail("new stream", err)
}

// WrapStream adopts a stream that other code made on this device: a CUstream or a hipStream_t. That code must keep it
// until the Stream is closed, and must not capture it meanwhile. Closing the Stream leaves the vendor's stream open.
func (d *Device) WrapStream(handle uintptr) (*Stream, error) {
	s, err := d.newStream(nil, func() (driver.Stream, error) {
		interop, ok := d.drv.(driver.Interop)
		if !ok {
			return nil, errs.Unsupported("%v has no vendor streams", d)
		}
		return interop.WrapStream(handle)
	})
	if err == nil {
		s.shared.Store(true)
	}
	return s, fail("wrap stream", err)
}

func (d *Device) newStream(c *capture, open func() (driver.Stream, error)) (*Stream, error) {
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	drv, err := withRoom(d, open)
	if err != nil {
		return nil, err
	}
	s := &Stream{dev: d, drv: drv, capture: c}
	s.call.Stream = drv
	s.res = d.newHandle(kindStream, s.destroy)
	if c == nil {
		s.res.usedBy(s, always)
		if trace.Enabled() {
			s.timeline = &timeline{stream: s}
		}
		d.watch(s)
	}
	return s, nil
}

// Device returns the device that the stream runs on.
func (s *Stream) Device() *Device { return s.dev }

// Handle returns the vendor's stream, a CUstream or a hipStream_t, for other code to enqueue on. It is 0 on the host.
func (s *Stream) Handle() uintptr {
	if s == nil || s.drv == nil {
		return 0
	}
	s.shared.Store(true)
	return s.drv.Handle()
}

// Synchronize waits for the work enqueued so far, or until ctx ends, which does not stop the work.
// It returns the errors of that work, once.
func (s *Stream) Synchronize(ctx context.Context) error {
	return fail("synchronize", s.synchronize(ctx))
}

func (s *Stream) synchronize(ctx context.Context) error {
	if err := s.holdRunning(); err != nil {
		return err
	}
	defer s.res.drop()
	err := s.drain(ctx)
	s.dev.reap(false)
	return err
}

// Done reports, without waiting, whether all of the stream's work has finished.
func (s *Stream) Done() (bool, error) {
	if err := s.holdRunning(); err != nil {
		return false, fail("query stream", err)
	}
	defer s.res.drop()
	done, err := s.drv.Done()
	return err == nil && (done || s.settled()), fail("query stream", s.dev.note(err))
}

// settled reports whether all that was submitted is known to have finished. The driver may still call the stream busy,
// since any goroutine that frees memory can record a fence on it just after a wait.
func (s *Stream) settled() bool { return !s.shared.Load() && s.completed.Load() >= s.submitted.Load() }

// Callback runs fn on the host after the work enqueued so far; later work waits for it. fn must not use any device,
// as the vendors' drivers forbid that. Its error or panic is returned by the next Synchronize.
// If the device is lost first, fn may never run.
func (s *Stream) Callback(fn func() error) error {
	if fn == nil {
		return fail("callback", errNil("function"))
	}
	if err := s.beginRunning(); err != nil {
		return fail("callback", err)
	}
	defer s.end()
	run := func() {
		if err := recovering(fn); err != nil {
			s.failureMu.Lock()
			defer s.failureMu.Unlock()
			s.failure = errors.Join(s.failure, errs.In("callback", err))
		}
	}
	return fail("callback", s.traced("callback", func() error { return s.drv.Callback(run) }))
}

// recovering calls the user's code where a panic would have no caller to reach.
func recovering(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return fn()
}

// Close releases the stream. If work is in flight the stream still closes and the work still runs,
// but nobody can learn its outcome, so Close returns [ErrBusy].
func (s *Stream) Close() error {
	busy := false
	switch err := s.holdRunning(); {
	case err == nil:
		busy = s.busy() && !s.settled()
		s.res.drop()
	case !errors.Is(err, ErrDeviceLost) || s.capture != nil:
		return fail("close stream", err)
	}
	if err := s.res.close(); err != nil || !busy {
		return fail("close stream", err)
	}
	return fail("close stream", errs.Of(ErrBusy, "work is in flight: synchronize first"))
}

func (s *Stream) destroy() error {
	s.alive.Lock()
	s.destroyed = true
	s.completed.Store(always)
	s.alive.Unlock()
	s.dev.unwatch(s)
	for peer := range s.peers {
		peer.unwatch(s)
	}
	if s.workspace != nil {
		_ = s.workspace.res.close() // It fails only on a closing device, which frees all memory.
	}
	return errors.Join(s.timeline.close(), s.drv.Close())
}

// whileAlive calls fn unless the driver's stream is gone, in which case all of its work has finished.
func (s *Stream) whileAlive(fn func()) {
	s.alive.RLock()
	defer s.alive.RUnlock()
	if !s.destroyed {
		fn()
	}
}

func (s *Stream) busy() (busy bool) {
	s.whileAlive(func() {
		submitted := s.submitted.Load()
		if busy = !s.dev.finished(s.drv.Done()); !busy {
			s.reached(submitted)
		}
	})
	return busy
}

func (s *Stream) drain(ctx context.Context) (err error) {
	s.whileAlive(func() {
		submitted := s.submitted.Load()
		if err = s.dev.note(s.drv.Synchronize(ctx)); err == nil {
			s.reached(submitted)
		}
		s.timeline.flush()
	})
	s.failureMu.Lock()
	defer s.failureMu.Unlock()
	if s.failure != nil {
		err, s.failure = errors.Join(err, s.failure), nil
	}
	return err
}

func (s *Stream) reached(submitted uint64) {
	for {
		completed := s.completed.Load()
		if completed >= submitted || s.completed.CompareAndSwap(completed, submitted) {
			return
		}
	}
}
