// Package bench times a graph fused and unfused. docs/performance.md describes the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/tuning"
)

// Result is one row of the report. A spread is the interquartile range of the batches over their median.
// A call of a library has one side, whose figures stand for both.
type Result struct {
	Workload        string         `json:"workload"`
	Shape           string         `json:"shape"`
	DType           executor.DType `json:"dtype"`
	UnfusedUS       float64        `json:"unfused_us"`
	FusedUS         float64        `json:"fused_us"`
	FloorUS         float64        `json:"floor_us"`
	UnfusedSpread   float64        `json:"unfused_spread"`
	FusedSpread     float64        `json:"fused_spread"`
	UnfusedLaunches int            `json:"unfused_launches"`
	FusedLaunches   int            `json:"fused_launches"`
	// MaxError is the largest difference between the two sides, over the largest magnitude in that output.
	MaxError float64 `json:"max_error"`
	// PeakBytes is the device memory that one run of a fused graph needs, with its weights and operands.
	PeakBytes int `json:"peak_bytes,omitempty"`
	// Fusions counts what the fused side fused, by pattern. It is nil for a call of a library.
	Fusions map[string]int `json:"fusions"`
	Problem *Problem       `json:"problem,omitempty"`
	Method  Method         `json:"method"`
	// Steps is the fused side's profile, if one was asked for.
	Steps []Step `json:"steps,omitempty"`
}

// Runner times workloads on one device, one at a time.
type Runner struct {
	// Profile makes Run time each step of a graph too.
	Profile bool
	// FusedOnly leaves out the unfused side of each graph, and so the check against it.
	FusedOnly bool
	// Save, if it is set, is given the tensors of one run of each fused graph, as docs/command-line.md names them.
	Save func(map[string]npy.Array) error

	dev      *executor.Device
	stream   *executor.Stream
	timer    *executor.Timer
	flush    *executor.Buffer // writing it evicts everything else from the cache
	tuning   tuning.Options
	ceilings Ceilings
}

// NewRunner returns a runner whose resources last until dev closes.
func NewRunner(dev *executor.Device, opts tuning.Options) (*Runner, error) {
	const leastFlush, mostFlush = 32 << 20, 1 << 30
	stream, errStream := dev.NewStream()
	timer, errTimer := dev.NewTimer()
	flush, errFlush := dev.Alloc(min(max(4*dev.Description().Cache, leastFlush), mostFlush))
	if err := errors.Join(errStream, errTimer, errFlush); err != nil {
		return nil, err
	}
	return &Runner{dev: dev, stream: stream, timer: timer, flush: flush, tuning: opts, ceilings: Ceilings{GEMM: map[executor.DType]float64{}}}, nil
}

// Ceilings returns the rates that the floors so far came from.
func (r *Runner) Ceilings() Ceilings {
	return Ceilings{Copy: r.ceilings.Copy, GEMM: maps.Clone(r.ceilings.GEMM)}
}

// Run checks a workload's fused program against its unfused one, and times both. It names each stage as it begins.
func (r *Runner) Run(ctx context.Context, w Workload, stage func(string)) (Result, error) {
	result, err := r.run(ctx, w, stage)
	if err != nil {
		return result, fmt.Errorf("%v: %w", w, err)
	}
	if err := r.stream.Synchronize(ctx); err != nil {
		return result, err
	}
	return result, r.dev.TrimMemory()
}

func (r *Runner) run(ctx context.Context, w Workload, stage func(string)) (result Result, err error) {
	var held closers
	defer held.close(&err)
	result = Result{Workload: w.Name, Shape: w.Shape, DType: w.DType, Problem: w.Problem}

	stage("measuring ceilings")
	if result.FloorUS, err = r.floor(ctx, w); err != nil {
		return result, err
	}

	stage("tuning")
	var sides []runnable
	if w.call == nil && !r.FusedOnly {
		unfused, err := w.compile(ctx, &held, r.stream, r.tuning, fusion.Off)
		if err != nil {
			return result, err
		}
		sides = append(sides, unfused)
	}
	others, err := r.memoryInUse(ctx)
	if err != nil {
		return result, err
	}
	last, err := w.compile(ctx, &held, r.stream, r.tuning, fusion.On)
	if err != nil {
		return result, err
	}
	sides = append(sides, last)
	fused, isGraph := last.(compiled)

	stage("checking")
	first, err := r.newOperands(ctx, &held, w, last)
	if err != nil {
		return result, err
	}
	atRest, err := r.memoryInUse(ctx)
	if err != nil {
		return result, err
	}
	if isGraph {
		result.Fusions = fused.Report().Fusion.Fusions
	}
	if len(sides) > 1 {
		if result.MaxError, err = r.compare(ctx, w, sides, first); err != nil {
			return result, err
		}
	}

	stage("timing")
	method, timings, err := r.measure(ctx, sides, first)
	if err != nil {
		return result, err
	}
	result.Method = method
	if !isGraph || !r.FusedOnly {
		result.UnfusedUS, result.UnfusedSpread, result.UnfusedLaunches = timings[0].summary()
	}
	result.FusedUS, result.FusedSpread, result.FusedLaunches = timings[len(sides)-1].summary()
	if !isGraph {
		return result, nil
	}

	// A command buffer holds all the memory that its run takes. The stream has a workspace of its own by now.
	before, err := r.memoryInUse(ctx)
	if err != nil {
		return result, err
	}
	once, err := r.record(ctx, fused, []operands{first}, 1)
	if err != nil {
		return result, err
	}
	held.add(once.Close)
	after, err := r.memoryInUse(ctx)
	if err != nil {
		return result, err
	}
	result.PeakBytes = atRest - others + after - before
	if r.Save != nil {
		stage("saving")
		if err := r.save(ctx, w, fused, first, once); err != nil {
			return result, err
		}
	}
	if r.Profile {
		stage("profiling")
		result.Steps, err = r.profile(ctx, fused.Program, first)
	}
	return result, err
}

// memoryInUse waits first, since what is freed stays in use until its work has finished.
func (r *Runner) memoryInUse(ctx context.Context) (int, error) {
	err := r.dev.Synchronize(ctx)
	return r.dev.MemoryStats().InUse, err
}

// closers collects what a function must release when it returns.
type closers []func() error

func (c *closers) add(fn func() error) { *c = append(*c, fn) }

func (c *closers) close(err *error) {
	for _, fn := range slices.Backward(*c) {
		if failure := fn(); *err == nil {
			*err = failure
		}
	}
}
