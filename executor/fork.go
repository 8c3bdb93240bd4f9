package executor

import (
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
)

// branch is a stream that takes part in another's capture.
type branch struct {
	drv    driver.Branch
	stream *Stream
}

// Fork enqueues pieces of work that do not depend on each other: none may write what another uses. They all follow the
// stream's earlier work, and its later work follows them all. Each function must use only the stream that it is given,
// and only until it returns.
//
// In a command buffer the pieces may run side by side. On a stream that is not capturing they run in order.
func (s *Stream) Fork(pieces ...func(*Stream) error) error {
	if slices.ContainsFunc(pieces, func(piece func(*Stream) error) bool { return piece == nil }) {
		return fail("fork", errNil("function"))
	}
	if err := s.hold(); err != nil {
		return fail("fork", err)
	}
	defer s.res.drop()
	s.dev.scopes.Add(1)
	defer s.dev.scopes.Add(-1)
	// A fork within a fork runs in order.
	if brancher, ok := s.drv.(driver.Brancher); ok && len(pieces) > 1 && s.capture != nil && s.capture.forking.TryLock() {
		defer s.capture.forking.Unlock()
		return s.fork(brancher, pieces)
	}
	for _, piece := range pieces {
		if err := piece(s); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) fork(brancher driver.Brancher, pieces []func(*Stream) error) (err error) {
	c := s.capture
	for len(c.branches) < len(pieces)-1 {
		if err := c.addBranch(s.dev, brancher); err != nil {
			return fail("fork", err)
		}
	}
	defer s.handBack()
	streams := []*Stream{s}
	for _, b := range c.branches[:len(pieces)-1] {
		if err := s.between(b.drv.Fork); err != nil {
			return fail("fork", err)
		}
		// A capture can end, even in failure, only once every branch is back.
		defer func() { err = errors.Join(err, fail("fork", s.between(b.drv.Join))) }()
		streams = append(streams, b.stream)
	}
	for i, piece := range pieces {
		if err := piece(streams[i]); err != nil {
			return err
		}
	}
	return nil
}

// between makes a driver's call that must not fall within another goroutine's submission.
func (s *Stream) between(call func() error) error {
	if err := s.lock(); err != nil {
		return err
	}
	defer s.unlock()
	return call()
}

func (c *capture) addBranch(d *Device, brancher driver.Brancher) error {
	var b branch
	var err error
	b.stream, err = d.newStream(c, func() (driver.Stream, error) {
		drv, err := brancher.NewBranch()
		if err != nil {
			return nil, err
		}
		b.drv = drv
		return drv.Stream(), nil
	})
	if err == nil {
		c.branches = append(c.branches, b)
	}
	return err
}

// closeBranches follows the end of the capture.
func (c *capture) closeBranches() {
	for _, b := range c.branches {
		logRelease(b.stream.res, errors.Join(b.drv.Close(), b.stream.res.close()))
	}
	c.branches = nil
}
