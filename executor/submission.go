package executor

import (
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Every enqueue is a submission: begin, use for each thing that the work touches, the driver's call, end.

func (s *Stream) hold() error {
	if s == nil || s.res == nil {
		return errNil("stream")
	}
	return s.res.hold()
}

// holdRunning is hold for a call that a command buffer cannot record.
func (s *Stream) holdRunning() error {
	if err := s.hold(); err != nil {
		return err
	}
	if s.capture != nil {
		s.res.drop()
		return ErrCapturing
	}
	return nil
}

func (s *Stream) begin() error {
	if err := s.hold(); err != nil {
		return err
	}
	return s.open()
}

func (s *Stream) beginRunning() error {
	if err := s.holdRunning(); err != nil {
		return err
	}
	return s.open()
}

// open starts the submission of a stream that is held, or else drops it.
func (s *Stream) open() error {
	err := s.lock()
	if err != nil {
		s.res.drop()
	}
	return err
}

// use keeps a resource of this device alive for the work being submitted.
func (s *Stream) use(r *resource) error {
	if r.dev != s.dev {
		return errs.Invalid("%v belongs to another Device (%v) than the stream (%v)", r.kind, r.dev, s.dev)
	}
	err := r.pinOpen() // The stream's own hold keeps the device open.
	if err == nil {
		s.held = append(s.held, r)
	}
	return err
}

// useShared is use for a resource that may belong to a peer.
func (s *Stream) useShared(r *resource) error {
	switch {
	case r.dev == s.dev:
		return s.use(r)
	case !s.dev.isPeer(r.dev):
		return errs.Invalid("%v is on %v, which a stream of %v cannot reach: go through a Go slice", r.kind, r.dev, s.dev)
	case s.capture != nil:
		return errs.Of(ErrCapturing, "a command buffer cannot use a %v of another Device", r.kind)
	}
	s.visit(r.dev)
	err := r.hold()
	if err == nil {
		s.held = append(s.held, r)
	}
	return err
}

// visit makes a peer wait for this stream before it closes.
func (s *Stream) visit(peer *Device) {
	if s.peers == nil {
		s.peers = map[*Device]struct{}{}
	}
	s.peers[peer] = struct{}{}
	peer.watch(s)
}

func (s *Stream) useBuffer(b *Buffer) error {
	if b == nil || b.res == nil {
		return errNil("buffer")
	}
	return s.use(b.res)
}

func (s *Stream) end() {
	number := s.submitted.Add(1)
	for _, r := range s.held {
		if s.capture != nil {
			s.capture.keep(r)
		} else {
			r.usedBy(s, number)
		}
		r.unpin()
		if r.dev != s.dev {
			r.dev.leave()
		}
	}
	clear(s.held)
	s.held = s.held[:0]
	s.unlock()
	s.res.drop()
}
