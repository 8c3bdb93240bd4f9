package executor

import (
	"context"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Copy enqueues a copy between two buffers of equal size that do not overlap.
// Each may be pinned or device memory, of this device or of another on the same platform.
func (s *Stream) Copy(dst, src *Buffer) error {
	if err := s.begin(); err != nil {
		return fail("copy", err)
	}
	defer s.end()
	for _, b := range [...]*Buffer{dst, src} {
		if b == nil || b.res == nil {
			return fail("copy", errNil("buffer"))
		}
		if err := s.useShared(b.res); err != nil {
			return fail("copy", err)
		}
	}
	switch {
	case dst.size != src.size:
		return fail("copy", errSizes(dst.size, src.size))
	case dst.Overlaps(src):
		return fail("copy", errs.Invalid("source and destination overlap"))
	case dst.size == 0:
		return nil
	}
	return fail("copy", s.traced("copy", func() error { return s.drv.Copy(dst.ptr, src.ptr, dst.size) }))
}

// Write enqueues a copy of src to a buffer of the same size. It returns once src may be changed.
func (s *Stream) Write(dst *Buffer, src []byte) error {
	if err := s.beginRunning(); err != nil {
		return fail("write", err)
	}
	defer s.end()
	switch err := s.useBuffer(dst); {
	case err != nil:
		return fail("write", err)
	case dst.size != len(src):
		return fail("write", errSizes(dst.size, len(src)))
	case dst.size == 0:
		return nil
	}
	return fail("write", s.traced("write", func() error { return s.drv.Write(dst.ptr, src) }))
}

// Read waits for the stream, as Synchronize does, and fills dst from a buffer of the same size.
func (s *Stream) Read(ctx context.Context, dst []byte, src *Buffer) error {
	if err := src.check(); err != nil {
		return fail("read", err)
	}
	if src.size != len(dst) {
		return fail("read", errSizes(len(dst), src.size))
	}
	// The copy itself cannot be abandoned, since it writes to dst, so the long wait comes first.
	if err := s.synchronize(ctx); err != nil {
		return fail("read", err)
	}
	if err := s.beginRunning(); err != nil {
		return fail("read", err)
	}
	defer s.end()
	if err := s.useBuffer(src); err != nil || src.size == 0 {
		return fail("read", err)
	}
	defer s.timeline.flush()
	return fail("read", s.traced("read", func() error { return s.dev.note(s.drv.Read(dst, src.ptr)) }))
}

// Memset enqueues setting every byte of dst.
func (s *Stream) Memset(dst *Buffer, value byte) error { return s.fill(dst, uint32(value), 1) }

// Memset16 enqueues setting every 16-bit word of dst, whose address and size are multiples of 2.
func (s *Stream) Memset16(dst *Buffer, value uint16) error { return s.fill(dst, uint32(value), 2) }

// Memset32 enqueues setting every 32-bit word of dst, whose address and size are multiples of 4.
func (s *Stream) Memset32(dst *Buffer, value uint32) error { return s.fill(dst, value, 4) }

func (s *Stream) fill(dst *Buffer, pattern uint32, width int) error {
	if err := s.begin(); err != nil {
		return fail("memset", err)
	}
	defer s.end()
	switch err := s.useBuffer(dst); {
	case err != nil:
		return fail("memset", err)
	case dst.size%width != 0 || int(dst.ptr)%width != 0:
		return fail("memset", errs.Invalid("%d bytes at %#x are not whole, aligned words of %d", dst.size, dst.ptr, width))
	case dst.size == 0:
		return nil
	}
	return fail("memset", s.traced("memset", func() error { return s.drv.Fill(dst.ptr, pattern, width, dst.size/width) }))
}

func errSizes(dst, src int) error {
	return errs.Invalid("destination has %d bytes, but source has %d", dst, src)
}
