package rocm

import (
	"sync"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

type event struct {
	*gpuhost.Event[hip.Event]

	mu sync.Mutex
	on *queue // where it was last recorded
}

func (d *device) NewEvent(timing bool) (driver.Event, error) {
	e, err := hip.Events.New(d.id.Select, timing)
	if err != nil {
		return nil, err
	}
	return &event{Event: e.(*gpuhost.Event[hip.Event])}, nil
}

func (e *event) record(s *stream) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := s.Do(func() error { return hip.EventRecord(e.Handle, s.handle) }); err != nil {
		return err
	}
	s.queue.hold()
	e.on.drop()
	e.on = s.queue
	return nil
}

func (e *event) Since(start driver.Event) (time.Duration, error) {
	return e.Event.Since(start.(*event).Event)
}

func (e *event) Close() error {
	defer e.on.drop()
	return e.Event.Close()
}
