package executor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Timer measures the time between two points of a stream, on the device's own clock. It can be used again and again.
type Timer struct {
	start, stop *Event

	mu               sync.Mutex
	started, stopped bool
}

// NewTimer returns a timer for the device's streams.
func (d *Device) NewTimer() (*Timer, error) {
	start, err := d.newEvent(true)
	if err != nil {
		return nil, fail("new timer", err)
	}
	stop, err := d.newEvent(true)
	if err != nil {
		return nil, fail("new timer", errors.Join(err, start.Close()))
	}
	return &Timer{start: start, stop: stop}, nil
}

// Start marks the beginning, after the work enqueued so far on s.
func (t *Timer) Start(s *Stream) error {
	if t == nil {
		return fail("start timer", errNil("timer"))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := s.Record(t.start)
	t.started, t.stopped = err == nil, false
	return err
}

// Stop marks the end, after the work enqueued so far on s.
func (t *Timer) Stop(s *Stream) error {
	if t == nil {
		return fail("stop timer", errNil("timer"))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.started {
		return fail("stop timer", errs.Invalid("timer was not started"))
	}
	err := s.Record(t.stop)
	t.stopped = err == nil
	return err
}

// Elapsed waits for the end to be reached, or until ctx ends, and returns the time since the beginning.
func (t *Timer) Elapsed(ctx context.Context) (time.Duration, error) {
	if t == nil {
		return 0, fail("read timer", errNil("timer"))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		return 0, fail("read timer", errs.Invalid("timer was not started and stopped"))
	}
	for _, e := range [...]*Event{t.start, t.stop} {
		if err := e.hold(); err != nil {
			return 0, fail("read timer", err)
		}
		defer e.res.drop()
		if err := e.res.dev.note(e.drv.Synchronize(ctx)); err != nil {
			return 0, fail("read timer", err)
		}
	}
	elapsed, err := t.stop.drv.Since(t.start.drv)
	return elapsed, fail("read timer", err)
}

// Close releases the timer.
func (t *Timer) Close() error {
	if t == nil {
		return fail("close timer", errNil("timer"))
	}
	return errors.Join(t.start.Close(), t.stop.Close())
}
