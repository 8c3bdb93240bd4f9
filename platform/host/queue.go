package host

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/streamexec/streamexec/internal/base/errs"
)

const (
	// maxFailures bounds the message of a Synchronize that follows a loop of failing launches.
	maxFailures = 8
	// lateness is how long a late queue holds work that nobody waits for. A caller may be polling, or expect a callback.
	lateness = 50 * time.Millisecond
)

type task struct {
	name string
	fn   func() error
}

// run turns a panic, or a fault on a bad pointer, into an error.
func (t task) run() (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		err = errs.In(t.name, err)
	}()
	return t.fn()
}

type entry struct {
	task
	number int
	end    *mark // made when somebody first asks for it
	next   *entry
}

// queue runs tasks in order, on a goroutine that exists only while there are any.
type queue struct {
	// late holds each task back until somebody waits for it, so that any dependency that was left out is broken.
	late bool

	mu         sync.Mutex
	head, tail *entry
	running    bool // whether head is
	// enqueued is the number of the last task, and released that of the last which may run.
	enqueued, released int
	overdue            *time.Timer
	capturing          *commandBuffer
	failures           []error
}

func (q *queue) enqueue(t task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.capturing != nil {
		q.capturing.tasks = append(q.capturing.tasks, t)
		return
	}
	q.enqueued++
	e := &entry{task: t, number: q.enqueued}
	if q.head == nil {
		q.head = e
	} else {
		q.tail.next = e
	}
	q.tail = e
	if !q.late {
		q.releaseLocked(e.number)
		return
	}
	if q.overdue != nil {
		q.overdue.Stop()
	}
	q.overdue = time.AfterFunc(lateness, func() { q.release(e.number) })
}

// release lets the tasks up to the given one run.
func (q *queue) release(number int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.releaseLocked(number)
}

func (q *queue) releaseLocked(number int) {
	q.released = max(q.released, number)
	if !q.running && q.ready() {
		q.running = true
		go q.work(q.head)
	}
}

func (q *queue) ready() bool { return q.head != nil && q.head.number <= q.released }

func (q *queue) work(e *entry) {
	defer func() {
		// A task can end its goroutine, as a failed assertion in a test's callback does.
		if e != nil {
			go q.work(q.finish(fmt.Errorf("%s: called runtime.Goexit", e.name)))
		}
	}()
	for e != nil {
		e = q.finish(e.run())
	}
}

// finish retires the running task and returns the next. Its mark is reached under the lock,
// so that whoever waited for the last task finds the queue idle.
func (q *queue) finish(failure error) *entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	if failure != nil && len(q.failures) < maxFailures {
		q.failures = append(q.failures, failure)
	}
	if m := q.head.end; m != nil {
		m.at = time.Now()
		close(m.reached)
	}
	if q.head = q.head.next; q.head == nil {
		q.tail = nil
	}
	if q.running = q.ready(); !q.running {
		return nil
	}
	return q.head
}

// mark returns the end of the work enqueued so far.
func (q *queue) mark() *mark {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.tail == nil {
		return &mark{at: time.Now()}
	}
	if q.tail.end == nil {
		q.tail.end = &mark{queue: q, number: q.tail.number, reached: make(chan struct{})}
	}
	return q.tail.end
}

func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.head == nil
}

func (q *queue) takeFailure() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	failure := errors.Join(q.failures...)
	q.failures = nil
	return failure
}

// divert sends later tasks to cb, or with nil, to be run again.
func (q *queue) divert(cb *commandBuffer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.capturing = cb
}
