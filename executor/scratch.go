package executor

import (
	"errors"
	"sync"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Scratch lends temporary device memory on one stream, up to a limit, and frees it all at once.
type Scratch struct {
	stream *Stream
	limit  int

	mu      sync.Mutex
	used    int
	buffers []*Buffer
}

// NewScratch returns an allocator that lends at most limit bytes between one Release and the next.
func (s *Stream) NewScratch(limit int) (*Scratch, error) {
	if limit < 0 {
		return nil, fail("new scratch", errs.Invalid("limit %d is negative", limit))
	}
	if err := s.hold(); err != nil {
		return nil, fail("new scratch", err)
	}
	defer s.res.drop()
	return &Scratch{stream: s, limit: limit}, nil
}

// Alloc lends size bytes, as [Stream.Alloc] does. Passing the limit is an [OutOfMemoryError].
func (sc *Scratch) Alloc(size int) (*Buffer, error) {
	if sc == nil {
		return nil, fail("alloc scratch", errNil("scratch"))
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if left := sc.limit - sc.used; size > left {
		return nil, fail("alloc scratch", &OutOfMemoryError{Requested: size, InUse: sc.used, Available: left, Limit: sc.limit})
	}
	b, err := sc.stream.Alloc(size)
	if err != nil {
		return nil, err
	}
	sc.used += size
	sc.buffers = append(sc.buffers, b)
	view := b.slice(0, size)
	return &view, nil
}

// Release frees all that was lent, in stream order. The allocator can then be used again.
func (sc *Scratch) Release() error {
	if sc == nil || sc.stream == nil {
		return fail("release scratch", errNil("scratch"))
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	var failures []error
	for _, b := range sc.buffers {
		failures = append(failures, b.Free())
	}
	sc.used, sc.buffers = 0, nil
	return errors.Join(failures...)
}
