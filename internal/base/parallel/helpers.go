package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a goroutine polls before it gives up its processor. Waking a thread takes about as long as a
	// small model's whole step, and the steps come one straight after another.
	patience = 500 * time.Microsecond
	// turn is how long it polls before it lets other goroutines run, after which it may be on another processor.
	turn = 50 * time.Microsecond
)

var (
	// latest is the newest loop, until it ends.
	latest atomic.Pointer[loop]
	// polling counts the helpers that are watching latest. Counting must not disturb their watch.
	polling struct {
		_ [cacheLine]byte
		atomic.Int64
		_ [cacheLine]byte
	}
)

// recruit brings a helper for each share but the first, and starts only those that are not already looking for a loop.
func (l *loop) recruit() {
	wanted := len(l.shares) - 1
	l.vacancies.Store(int64(wanted))
	latest.Store(l)
	for i := range wanted - int(polling.Load()) {
		go help(l, wanted-i)
	}
}

// help works on a loop, and then on each that follows soon enough. It keeps to one share if it can, since the last loop
// has probably left that share's data in this processor's cache.
func help(l *loop, share int) {
	for l != nil {
		if l.vacancies.Add(-1) >= 0 {
			share = l.claim(share)
			l.work(share)
		}
		polling.Add(1)
		poll(func() bool { return vacant() != nil })
		polling.Add(-1)
		// A loop may have counted on this helper just as it gave up.
		l = vacant()
	}
}

// claim returns a share that no other helper has: the preferred one, if it is free.
func (l *loop) claim(preferred int) int {
	for i := preferred - 1; ; i++ {
		if share := 1 + i%(len(l.shares)-1); l.shares[share].claimed.CompareAndSwap(false, true) {
			return share
		}
	}
}

func vacant() *loop {
	if l := latest.Load(); l != nil && l.vacancies.Load() > 0 {
		return l
	}
	return nil
}

// poll waits a short while for a condition. Reading the clock each time leaves a shared core mostly to its other thread.
func poll(done func() bool) {
	start, yieldAt := time.Now(), turn
	for !done() {
		switch waited := time.Since(start); {
		case waited > patience:
			return
		case waited > yieldAt:
			runtime.Gosched()
			yieldAt += turn
		}
	}
}
