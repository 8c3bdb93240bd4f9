// Package parallel spreads a loop over the processors.
package parallel

import (
	"errors"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// rangesPerWorker lets workers that start late, or share a core, do less than the others.
const rangesPerWorker = 8

var errExited = errors.New("a parallel worker called runtime.Goexit")

// For calls fn, concurrently, on ranges that together cover [0, n) once, and returns when all calls have.
// Each range starts at a multiple of grain, which should be enough work to pay for a goroutine: if n is no more than
// grain, fn runs on the caller's. A panic or memory fault in fn skips the remaining ranges and panics in the caller.
func For(n, grain int, fn func(start, end int)) {
	if n <= 0 {
		return
	}
	grain = max(grain, 1)
	grains := ceilDiv(n, grain)
	workers := 1
	if grains > 1 {
		workers = min(runtime.GOMAXPROCS(0), grains)
	}
	if workers == 1 {
		fn(0, n)
		return
	}
	l := &loop{fn: fn, n: n, size: ceilDiv(grains, workers*rangesPerWorker) * grain}
	l.ranges = ceilDiv(n, l.size)
	// Counting ranges, not workers, spares the caller from waiting for a goroutine that has yet to be scheduled.
	l.unfinished.Add(l.ranges)
	l.recruit(workers - 1)
	l.work()
	latest.CompareAndSwap(l, nil)
	poll(func() bool { return l.working.Load() == 0 })
	l.unfinished.Wait()
	if p := l.panicked.Load(); p != nil {
		panic(*p)
	}
}

type loop struct {
	fn              func(start, end int)
	n, size, ranges int
	next            atomic.Int64
	// vacancies is the number of helpers that may still join, and working that of goroutines which are taking ranges.
	vacancies, working atomic.Int64
	unfinished         sync.WaitGroup
	panicked           atomic.Pointer[any]
}

func (l *loop) work() {
	l.working.Add(1)
	defer l.working.Add(-1)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for i := l.take(); i < l.ranges; i = l.take() {
		l.run(i * l.size)
	}
}

func (l *loop) take() int { return int(l.next.Add(1)) - 1 }

func (l *loop) run(start int) {
	returned := false
	defer func() {
		if !returned {
			l.abandon(recover())
		}
		l.unfinished.Done()
	}()
	l.fn(start, start+min(l.size, l.n-start))
	returned = true
}

func (l *loop) abandon(reason any) {
	if reason == nil {
		reason = errExited
	}
	l.panicked.CompareAndSwap(nil, &reason)
	for l.take() < l.ranges {
		l.unfinished.Done()
	}
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }
