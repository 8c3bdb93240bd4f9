package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

// patience is how long a goroutine polls before it gives up its processor. Waking a thread takes about as long as a
// small model's whole step, and the steps come one straight after another.
const patience = 100 * time.Microsecond

var (
	// latest is the newest loop, until it ends.
	latest atomic.Pointer[loop]
	// polling counts the helpers that are watching latest.
	polling atomic.Int64
)

// recruit brings n helpers to a loop, and starts only those that are not already looking for one.
func (l *loop) recruit(n int) {
	l.vacancies.Store(int64(n))
	latest.Store(l)
	for range n - int(polling.Load()) {
		go help(l)
	}
}

// help works on a loop, and then on each that follows soon enough.
func help(l *loop) {
	for l != nil {
		if l.vacancies.Add(-1) >= 0 {
			l.work()
		}
		polling.Add(1)
		poll(func() bool { return vacant() != nil })
		polling.Add(-1)
		// A loop may have counted on this helper just as it gave up.
		l = vacant()
	}
}

func vacant() *loop {
	if l := latest.Load(); l != nil && l.vacancies.Load() > 0 {
		return l
	}
	return nil
}

// poll waits a short while for a condition, and lets other goroutines run meanwhile.
func poll(done func() bool) {
	const checksPerYield = 1000
	for start := time.Now(); time.Since(start) < patience; runtime.Gosched() {
		for range checksPerYield {
			if done() {
				return
			}
		}
	}
}
