package rocm

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// queues holds a device's HIP streams, which are used again rather than destroyed until the device closes.
// A handle of rocBLAS or MIOpen looks at its last stream when it is given the next, and so would read freed memory.
type queues struct {
	mu   sync.Mutex
	all  []*queue
	idle map[driver.Priority][]*queue
}

// queue is a HIP stream. Its users are the stream that it serves and the events that were last recorded on it:
// while it captures, HIP refuses those events and discards the capture.
type queue struct {
	dev      *device
	handle   hip.Stream
	priority driver.Priority
	users    atomic.Int32
}

func (d *device) takeQueue(p driver.Priority) (*queue, error) {
	q := d.queues.reuse(p)
	if q == nil {
		q = &queue{dev: d, priority: p}
		if err := d.Do(q.create); err != nil {
			return nil, err
		}
	}
	q.hold()
	return q, nil
}

func (q *queue) create() error {
	priority, err := gpuhost.Priority(q.priority, hip.DeviceGetStreamPriorityRange)
	if err != nil {
		return err
	}
	if err := hip.StreamCreateWithPriority(&q.handle, hip.StreamNonBlocking, priority); err != nil {
		return err
	}
	qs := &q.dev.queues
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.all = append(qs.all, q)
	return nil
}

// hold and drop do nothing to the nil queue of a wrapped stream.
func (q *queue) hold() {
	if q != nil {
		q.users.Add(1)
	}
}

func (q *queue) drop() {
	// HIP never takes a stream out of a capture that ended badly, and then fails every query of it.
	if q != nil && q.users.Add(-1) == 0 && q.dev.Do(func() error { return hip.StreamQuery(q.handle) }) == nil {
		q.dev.queues.shelve(q)
	}
}

func (qs *queues) shelve(q *queue) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.idle == nil {
		qs.idle = map[driver.Priority][]*queue{}
	}
	qs.idle[q.priority] = append(qs.idle[q.priority], q)
}

func (qs *queues) reuse(p driver.Priority) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	idle := qs.idle[p]
	if len(idle) == 0 {
		return nil
	}
	qs.idle[p] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

// close needs the device to be current.
func (qs *queues) close() (err error) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.all {
		err = errors.Join(err, hip.StreamDestroy(q.handle))
	}
	qs.all, qs.idle = nil, nil
	return err
}
