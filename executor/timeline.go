package executor

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/base/trace"
)

// timeline times a stream's submissions for STREAMEXEC_TRACE. A nil one does nothing.
type timeline struct {
	stream *Stream

	mu      sync.Mutex
	track   *trace.Track // made for the first span
	pending []timed
	// last is the latest submission that was written, and end when it finished.
	last  timed
	end   time.Time
	spare []driver.Event
}

type timed struct {
	name        string
	start, stop driver.Event
	// began is the host's time if the stream was idle. Otherwise the device's clock counts on from the previous stop.
	began time.Time
}

// traced makes a driver's call, which enqueues the submission's work. A launch tests for a timeline itself.
func (s *Stream) traced(name string, enqueue func() error) error {
	if s.timeline == nil {
		return enqueue()
	}
	return s.timeline.time(name, enqueue)
}

func (t *timeline) time(name string, enqueue func() error) error {
	// Writing is left to waits where it can be, since it would open a gap between submissions.
	const backlog = 1024
	next := timed{name: name}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending)%backlog == backlog-1 {
		t.writeFinished()
	}
	if len(t.pending) == 0 || finished(t.pending[len(t.pending)-1]) {
		next.began = time.Now()
	}
	var errStart, errStop error
	next.start, errStart = t.mark()
	err := enqueue()
	next.stop, errStop = t.mark()
	if failure := errors.Join(errStart, errStop); failure != nil {
		logs.Log(logs.Warning, "a submission is missing from the timeline", "name", name, "reason", failure)
	} else if err == nil {
		t.pending = append(t.pending, next)
		return nil
	}
	t.recycle(next)
	return err
}

func (t *timeline) mark() (e driver.Event, err error) {
	if last := len(t.spare) - 1; last >= 0 {
		e, t.spare = t.spare[last], t.spare[:last]
	} else if e, err = t.stream.dev.drv.NewEvent(true); err != nil {
		return nil, err
	}
	return e, t.stream.drv.Record(e)
}

func (t *timeline) recycle(s timed) {
	for _, e := range [...]driver.Event{s.start, s.stop} {
		if e != nil {
			t.spare = append(t.spare, e)
		}
	}
}

func finished(s timed) bool {
	done, err := s.stop.Done()
	return done && err == nil
}

// flush writes the submissions that have finished.
func (t *timeline) flush() {
	// A submission in progress may be waiting for the device, which this caller must not. A later flush catches up.
	if t != nil && t.mu.TryLock() {
		defer t.mu.Unlock()
		t.writeFinished()
	}
}

func (t *timeline) writeFinished() {
	var spans []trace.Span
	for _, s := range t.pending {
		if !finished(s) {
			break
		}
		spans = append(spans, t.place(s))
	}
	t.pending = slices.Delete(t.pending, 0, len(spans))
	if t.track == nil && len(spans) > 0 {
		t.track = trace.NewTrack(t.stream.dev.String() + " stream")
	}
	if t.track != nil {
		t.track.Add(spans...)
	}
}

// place puts a finished submission on the host's clock. If the device is lost, its times count as zero.
func (t *timeline) place(s timed) trace.Span {
	start := s.began
	if start.IsZero() {
		gap, _ := s.start.Since(t.last.stop)
		start = t.end.Add(gap)
	}
	if start.Before(t.end) {
		start = t.end
	}
	elapsed, _ := s.stop.Since(s.start)
	t.recycle(t.last)
	t.last, t.end = s, start.Add(max(elapsed, 0))
	return trace.Span{Name: s.name, Start: start, End: t.end}
}

func (t *timeline) close() (err error) {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writeFinished()
	for _, s := range append(t.pending, t.last) {
		t.recycle(s)
	}
	for _, e := range t.spare {
		err = errors.Join(err, e.Close())
	}
	t.pending, t.last, t.spare = nil, timed{}, nil
	return err
}
