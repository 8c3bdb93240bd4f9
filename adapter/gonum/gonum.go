// Package gonum runs gonum's large matrix operations on a device, so that code written with package mat needs no change.
//
// It takes over Gemm, Syrk and Trsm in float32 and float64, which do most of the work of products, factorisations and
// solves. Each call copies its operands to the device and its result back. Calls too small to repay that, and all other
// routines, run on gonum's own code.
package gonum

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/blas/blas64"
	native "gonum.org/v1/gonum/blas/gonum"

	"github.com/streamexec/streamexec/adapter/internal/plans"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning"
)

// keptPlans covers the shrinking panels of a blocked factorisation with several thousand rows.
const keptPlans = 256

// Options steers a [BLAS].
type Options struct {
	// Threshold is measured on the device if it is nil, as [Measure] does.
	Threshold *Threshold
	// Tuning applies to every plan, but candidates are timed only if Autotune is tuning.On.
	Tuning tuning.Options
}

// Stats counts the calls that reached the threshold.
type Stats struct {
	// Offloaded ran on the device. Failed could not, as when its memory was full, and ran on gonum's code.
	Offloaded, Failed int
	// Err is the cause of the latest failure.
	Err error
}

type fallback = native.Implementation

// BLAS is an implementation for blas32.Use and blas64.Use. Any goroutine may call it; calls take turns on the device.
//
// The BLAS interface has no errors. Bad arguments panic as they do in gonum. A call that the device fails runs on
// gonum's code, and is counted in [BLAS.Stats]; the first is also logged.
type BLAS struct {
	fallback
	threshold Threshold
	tuning    tuning.Options
	closed    atomic.Bool

	mu     sync.Mutex
	stream *executor.Stream
	plans  *plans.Cache[problem, io.Closer]
	stats  Stats
}

// Use makes a [BLAS] and installs it with blas32.Use and blas64.Use. Like them, it must not be called while other
// goroutines use gonum.
func Use(ctx context.Context, dev *executor.Device, opts Options) (*BLAS, error) {
	b, err := New(ctx, dev, opts)
	if err != nil {
		return nil, err
	}
	blas32.Use(b)
	blas64.Use(b)
	return b, nil
}

// New makes a [BLAS] and does not install it. ctx bounds only the measuring of the threshold.
func New(ctx context.Context, dev *executor.Device, opts Options) (*BLAS, error) {
	if dev == nil {
		return nil, errs.Invalid("gonum: the device is nil")
	}
	if opts.Threshold == nil {
		measured, err := Measure(ctx, dev)
		if err != nil {
			return nil, err
		}
		opts.Threshold = &measured
	}
	b := &BLAS{threshold: *opts.Threshold, tuning: plans.Untimed(opts.Tuning)}
	if min(b.threshold.Float32, b.threshold.Float64) < 0 {
		return nil, errs.Invalid("gonum: threshold %+v is negative", b.threshold)
	}
	var err error
	if b.plans, err = plans.New[problem, io.Closer](keptPlans); err != nil {
		return nil, errs.In("gonum", err)
	}
	if b.stream, err = dev.NewStream(); err != nil {
		return nil, errs.In("gonum", err)
	}
	return b, nil
}

// Threshold returns the threshold that was given or measured.
func (b *BLAS) Threshold() Threshold { return b.threshold }

// Stats returns the counts so far.
func (b *BLAS) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stats
}

// Close releases the plans and the stream. Later calls run on gonum's code, so b may stay installed.
func (b *BLAS) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Swap(true) {
		return fmt.Errorf("gonum: %w", executor.ErrClosed)
	}
	return errors.Join(b.stream.Synchronize(context.Background()), b.plans.Close(), b.stream.Close())
}
