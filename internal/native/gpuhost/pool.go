package gpuhost

import (
	"errors"
	"sync"
)

// Pool lends a device's handles on a vendor library, each of which serves one call at a time.
// The device must be current for every method. Calls for one stream must not overlap, except for NoStream.
//
// A stream that captures keeps its handle to the end: the library may have drawn the handle's own side streams into
// the capture, and another user's work on them would be captured too.
type Pool[H comparable] struct {
	Create  func() (H, error)
	Destroy func(H) error

	mu        sync.Mutex
	all, idle []H
	capturing map[uintptr]H // the zero H until the stream has one
}

// NoStream is the stream of a call that enqueues nothing. It is never captured.
const NoStream uintptr = 0

// Use lends fn a handle for a call on a stream.
func (p *Pool[H]) Use(stream uintptr, fn func(H) error) error {
	h, err := p.get(stream)
	if err != nil {
		return err
	}
	defer p.put(stream, h)
	return fn(h)
}

func (p *Pool[H]) get(stream uintptr) (H, error) {
	if h, ok := p.reuse(stream); ok {
		return h, nil
	}
	h, err := p.Create()
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.all = append(p.all, h)
	}
	return h, err
}

func (p *Pool[H]) reuse(stream uintptr) (h H, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if kept := p.capturing[stream]; kept != h {
		return kept, true
	}
	if last := len(p.idle) - 1; last >= 0 {
		h, p.idle, ok = p.idle[last], p.idle[:last], true
	}
	return h, ok
}

func (p *Pool[H]) put(stream uintptr, h H) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.capturing[stream]; ok {
		p.capturing[stream] = h
	} else {
		p.idle = append(p.idle, h)
	}
}

func (p *Pool[H]) inUse() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.all) > 0
}

// BeginCapture sets a handle aside if the library is in use, so that none need be created while the stream captures.
func (p *Pool[H]) BeginCapture(stream uintptr) (err error) {
	var h H
	if p.inUse() {
		if h, err = p.get(stream); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.capturing == nil {
		p.capturing = map[uintptr]H{}
	}
	p.capturing[stream] = h
	return nil
}

// EndCapture takes back the stream's handle, if it has one.
func (p *Pool[H]) EndCapture(stream uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var none H
	if h := p.capturing[stream]; h != none {
		p.idle = append(p.idle, h)
	}
	delete(p.capturing, stream)
}

// Close destroys the handles, none of which is lent.
func (p *Pool[H]) Close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.all {
		err = errors.Join(err, p.Destroy(h))
	}
	p.all, p.idle = nil, nil
	return err
}
