package executor

import (
	"errors"
	"strconv"

	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// Routine is work that is enqueued again and again on buffers that the caller chooses each time. When it meets the same
// memory a second time it records a command buffer, and from then on it replays that. The pool hands freed memory out
// again, so this also serves callers who allocate new buffers for each call.
//
// Unlike a [CommandBuffer], a routine holds no operand and no workspace between calls.
type Routine struct {
	res        *resource
	enqueue    func(*Stream, []*Buffer) error
	recordings recordings
}

// NewRoutine returns a routine whose work is what enqueue puts on the stream that it is given. That work must be fit for
// [Device.Capture], and the same whenever the operands are. Many goroutines may call enqueue at once.
//
// enqueue must use no other stream. While it records, the one that [Stream.Call] was called on waits for it to return:
// if enqueue uses that one, Call fails, and any other goroutine that does waits too.
func (d *Device) NewRoutine(enqueue func(s *Stream, operands []*Buffer) error) (*Routine, error) {
	if enqueue == nil {
		return nil, fail("new routine", errNil("function"))
	}
	if err := d.enter(); err != nil {
		return nil, fail("new routine", err)
	}
	defer d.leave()
	return &Routine{res: &resource{dev: d, kind: kindRoutine}, enqueue: enqueue}, nil
}

// Call enqueues a routine's work on the operands, and reports whether one replay did it all.
func (s *Stream) Call(r *Routine, operands []*Buffer) (replayed bool, err error) {
	if r == nil || r.res == nil {
		return false, fail("call", errNil("routine"))
	}
	if replayed, err = s.replayRoutine(r, operands); replayed || err != nil {
		return replayed && err == nil, fail("call", err)
	}
	if err := r.enqueue(s, operands); err != nil || !s.replays() {
		return false, err
	}
	// Only now is the workspace as large as the work needs.
	s.mu.Lock()
	defer s.mu.Unlock()
	r.recordings.note(s.memoryKey(operands))
	return false, nil
}

// Capturing reports whether the stream records its work for [Device.Capture].
func (s *Stream) Capturing() bool { return s != nil && s.capture != nil }

// replays reports whether routines are recorded for this stream. A timeline is of more use with each operation on it.
func (s *Stream) replays() bool { return s.capture == nil && s.timeline == nil }

// replayRoutine is one submission, so that nobody replaces the workspace between finding a recording and replaying it.
func (s *Stream) replayRoutine(r *Routine, operands []*Buffer) (bool, error) {
	if err := s.begin(); err != nil {
		return false, err
	}
	defer s.end()
	if err := s.use(r.res); err != nil {
		return false, err
	}
	for i, b := range operands {
		if err := s.useBuffer(b); err != nil {
			return false, errs.In("operand "+strconv.Itoa(i), err)
		}
	}
	if !s.replays() {
		return false, nil
	}
	key := s.memoryKey(operands)
	cb, due, err := r.recordings.use(s, key)
	if due {
		cb, err = s.recordRoutine(r, key, operands)
	}
	if cb == nil || err != nil {
		return false, err
	}
	if s.workspace != nil {
		if err := s.use(s.workspace.res); err != nil {
			return false, err
		}
	}
	return true, s.drv.Replay(cb.drv)
}

// recordRoutine returns a recording that the submission holds, or nil if the work cannot be recorded now.
func (s *Stream) recordRoutine(r *Routine, key []byte, operands []*Buffer) (*CommandBuffer, error) {
	// What keeps a capture waiting may itself be waiting for this work.
	gate := captures.Of(s.dev.drv)
	if !gate.TryEnter() {
		return nil, nil
	}
	defer gate.Leave()
	c := newCapture()
	for _, b := range operands {
		c.borrowed[b.res] = struct{}{}
	}
	s.lend()
	cb, err := s.dev.captureInto(c, func(recorder *Stream) error {
		if s.workspace != nil {
			// A copy with a lifetime of its own, since the recorder frees its workspace when it ends.
			recorder.workspace = &Buffer{res: &resource{dev: s.dev, kind: kindBuffer}, ptr: s.workspace.ptr, size: s.workspace.size}
		}
		return r.enqueue(recorder, operands)
	})
	if s.reentered {
		if err == nil {
			return nil, errors.Join(errReentered, cb.Close())
		}
		return nil, errReentered
	}
	if err != nil {
		// Plain enqueuing reports the failure if it is the work's own.
		logs.Log(logs.Debug, "could not record a routine", "device", s.dev, "reason", err)
		r.recordings.refuse()
		return nil, nil
	}
	return cb, errors.Join(s.use(cb.res), r.recordings.add(key, cb))
}

// Close releases the routine's command buffers, once their replays have finished.
func (r *Routine) Close() error {
	if r == nil || r.res == nil {
		return fail("close routine", errNil("routine"))
	}
	if err := r.res.close(); err != nil {
		return fail("close routine", err)
	}
	return fail("close routine", r.recordings.close())
}
