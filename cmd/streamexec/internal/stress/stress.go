// Package stress loads a device from many goroutines at once, under forced garbage collections and signals. It checks
// every result, and that no memory keeps growing.
package stress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

const (
	// Goroutines is how many work at once.
	Goroutines = 256
	// Laps is how many parts a run has. After each, all work stops and memory is measured.
	Laps = 8
)

// Report says what a run did and measured.
type Report struct {
	Elapsed time.Duration `json:"elapsed_ns"`
	// Jobs counts those whose results were right, by kind.
	Jobs        map[string]int `json:"jobs"`
	Collections int            `json:"forced_collections"`
	// Signals counts those that were sent to the process's threads, which is done on Linux only.
	Signals int `json:"signals"`
	// Rests has an entry for each lap that was finished.
	Rests []Rest `json:"rests"`
}

// Run loads dev, which nothing else may use, for about the duration: each goroutine does at least one job in each lap.
// It calls progress after each lap. The report holds what was done before any error.
func Run(ctx context.Context, dev *executor.Device, duration time.Duration, progress func()) (report Report, err error) {
	report.Jobs = map[string]int{}
	shared, err := newWorkload(ctx, dev)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, shared.close()) }()

	start := time.Now()
	for lap := range Laps {
		err := report.lap(ctx, shared, lap, start.Add(duration/Laps*time.Duration(lap+1)))
		if report.Elapsed = time.Since(start); err != nil {
			return report, fmt.Errorf("lap %d: %w", lap+1, err)
		}
		progress()
	}
	return report, checkFlat(report.Rests)
}

func (r *Report) lap(ctx context.Context, shared *workload, lap int, end time.Time) error {
	disturbing, stop := context.WithCancel(ctx)
	var disturbers sync.WaitGroup
	disturbers.Go(func() {
		repeat(disturbing, func() {
			runtime.GC()
			r.Collections++
		})
	})
	disturbers.Go(func() { r.Signals += signalThreads(disturbing) })
	err := r.work(ctx, shared, lap, end)
	stop()
	disturbers.Wait()
	if err != nil {
		return err
	}
	rest, err := measure(ctx, shared.dev)
	if err == nil {
		r.Rests = append(r.Rests, rest)
	}
	return err
}

func (r *Report) work(ctx context.Context, shared *workload, lap int, end time.Time) error {
	var counting sync.Mutex
	workers, ctx := errgroup.WithContext(ctx)
	for i := range Goroutines {
		workers.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(lap), uint64(i)))
			for first := true; first || time.Now().Before(end); first = false {
				kind := pick(random)
				if err := shared.do(ctx, random, kind.run); err != nil {
					return errs.In(kind.name, err)
				}
				counting.Lock()
				r.Jobs[kind.name]++
				counting.Unlock()
			}
			return nil
		})
	}
	return workers.Wait()
}

// repeat calls disturb at once, and then often until ctx ends.
func repeat(ctx context.Context, disturb func()) {
	for {
		disturb()
		select {
		case <-ctx.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}
