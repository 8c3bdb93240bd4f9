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

const cacheLine = 64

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
	l := newLoop(fn, n, ceilDiv(grains, workers*rangesPerWorker)*grain, workers)
	l.recruit()
	l.work(0)
	latest.CompareAndSwap(l, nil)
	poll(func() bool { return l.unfinished.Load() == 0 })
	l.ended.Wait()
	if p := l.panicked.Load(); p != nil {
		panic(*p)
	}
}

type loop struct {
	fn       func(start, end int)
	n, size  int
	shares   []share
	panicked atomic.Pointer[any]
	_        [cacheLine]byte
	// vacancies is the number of helpers that may still join.
	vacancies atomic.Int64
	_         [cacheLine]byte
	// Counting ranges, not workers, spares the caller from waiting for a goroutine that has yet to be scheduled.
	unfinished atomic.Int64
	ended      sync.WaitGroup
}

// share is the neighbouring ranges with which one worker starts. Those that finish first take from the others' too.
type share struct {
	next    atomic.Int64
	end     int64
	claimed atomic.Bool
	_       [cacheLine - 24]byte
}

func newLoop(fn func(start, end int), n, size, workers int) *loop {
	l, ranges := &loop{fn: fn, n: n, size: size, shares: make([]share, workers)}, ceilDiv(n, size)
	for i := range l.shares {
		l.shares[i].next.Store(int64(i * ranges / workers))
		l.shares[i].end = int64((i + 1) * ranges / workers)
	}
	l.unfinished.Store(int64(ranges))
	l.ended.Add(1)
	return l
}

// work runs ranges, from a share's on, until none is left.
func (l *loop) work(first int) {
	taken, returned := 0, false
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if !returned {
			reason := recover()
			if reason == nil {
				reason = errExited
			}
			l.panicked.CompareAndSwap(nil, &reason)
			l.take(first, func(int) { taken++ })
		}
		if taken > 0 && l.unfinished.Add(-int64(taken)) == 0 {
			l.ended.Done()
		}
	}()
	l.take(first, func(start int) {
		taken++
		l.fn(start, start+min(l.size, l.n-start))
	})
	returned = true
}

// take gives the start of each range that nobody else has taken.
func (l *loop) take(first int, give func(start int)) {
	for i := range l.shares {
		for s := &l.shares[(first+i)%len(l.shares)]; s.next.Load() < s.end; {
			if next := s.next.Add(1) - 1; next < s.end {
				give(int(next) * l.size)
			}
		}
	}
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }
