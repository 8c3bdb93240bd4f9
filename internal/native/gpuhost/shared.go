package gpuhost

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/internal/base/captures"
)

// Shared is a device's only handle on a vendor library, which callers take in turn. It takes the place of a [Pool] where
// no handle may be made during a capture: work that is being recorded could not wait for that to end.
// The device must be current for every method.
type Shared[H any] struct {
	Gate    *captures.Gate
	Create  func() (H, error)
	Destroy func(H) error

	mu     sync.Mutex
	made   atomic.Bool
	handle H
}

// Open makes the handle between captures, unless it is there already.
func (s *Shared[H]) Open(ctx context.Context) error {
	if s.made.Load() {
		return nil
	}
	return s.Gate.Between(ctx, func() (err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.made.Load() {
			s.handle, err = s.Create()
			s.made.Store(err == nil)
		}
		return err
	})
}

// Use lends fn the handle, which Open has made.
func (s *Shared[H]) Use(fn func(H) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fn(s.handle)
}

// Close destroys the handle between captures, since that waits for the whole device.
func (s *Shared[H]) Close() error {
	if !s.made.Swap(false) {
		return nil
	}
	return s.Gate.Release(func() error { return s.Use(s.Destroy) })
}
