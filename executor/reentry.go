package executor

import (
	"github.com/petermattis/goid"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// An operation's Run and a routine's recording are the user's code, and run within a submission. Other goroutines wait
// for that to end, but the one that runs it would wait for itself.

var (
	errReentered = errs.Invalid("an operation or a routine used the stream that is waiting for it: enqueue only on the one that it is given")
	errClosedIn  = errs.Of(ErrBusy, "an operation cannot close the device that runs it: close it when Submit has returned")
)

// lend marks the rest of a submission as running the user's code on this goroutine.
func (s *Stream) lend() { s.borrower.Store(goid.Get()) }

func (s *Stream) lentToCaller() bool {
	id := s.borrower.Load()
	return id != 0 && id == goid.Get()
}

func (s *Stream) lock() error {
	if s.lentToCaller() {
		s.reentered = true
		return errReentered
	}
	s.mu.Lock()
	return nil
}

func (s *Stream) unlock() {
	// A launch lends nothing, and so is spared the store.
	if s.borrower.Load() != 0 {
		s.borrower.Store(0)
		s.reentered = false
	}
	s.mu.Unlock()
}
