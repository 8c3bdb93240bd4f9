package host

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
)

// mark is a point in a queue. A nil one is done.
type mark struct {
	queue   *queue
	number  int
	reached chan struct{} // nil if the queue was idle
	at      time.Time
}

func (m *mark) done() bool {
	if m == nil || m.reached == nil {
		return true
	}
	select {
	case <-m.reached:
		return true
	default:
		return false
	}
}

func (m *mark) wait(ctx context.Context) error {
	if m.done() {
		return nil
	}
	m.queue.release(m.number)
	select {
	case <-m.reached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type event struct{ latest atomic.Pointer[mark] }

func (e *event) Done() (bool, error) { return e.latest.Load().done(), nil }

func (e *event) Synchronize(ctx context.Context) error { return e.latest.Load().wait(ctx) }

func (e *event) Since(start driver.Event) (time.Duration, error) {
	return e.latest.Load().at.Sub(start.(*event).latest.Load().at), nil
}

func (*event) Close() error { return nil }
