// Package conformance checks that a device does what the executor, the libraries and the fusion pass promise.
// "go test", "streamexec selftest" and the authors of other platforms all run this one list of cases.
//
// Results are compared with plain float64 loops that share no code with any platform. Outputs are poisoned before each
// run and lie between guard bytes, and inputs must come back unchanged. A library's case runs every candidate that the
// device offers for it, so that a fallback cannot hide a broken one.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/streamexec/streamexec/executor"
)

// Size says what a case costs.
type Size string

// The sizes.
const (
	// Small cases are cheap enough for a sanitizer or an instruction-level simulator.
	Small Size = "small"
	// Medium cases fill a GPU, and take the host's processors up to a few seconds.
	Medium Size = "medium"
	// Huge cases have more than 2³¹ elements, or are whole models. They are skipped on the host, and where memory is short.
	Huge Size = "huge"
)

// Status is how a case ended.
type Status string

// The ways to end.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Case is one check. Any number may run on a device at once.
type Case struct {
	// Name is unique, such as "dnn/conv/nhwc/f16/groups".
	Name string
	// Operation is what the case covers, and begins its name, such as "dnn/conv".
	Operation string
	// DType is the type of the elements. It is 0 where no one type is covered.
	DType executor.DType
	Size  Size

	run func(*trial)
}

// Result is the outcome of a case.
type Result struct {
	// Name is the case's.
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason says why the case failed or was skipped.
	Reason string `json:"reason,omitempty"`
	// Candidates names the implementations that ran.
	Candidates []string `json:"candidates,omitempty"`
	// Declined has the name and the reason of each candidate that does not support the problem.
	Declined []string `json:"declined,omitempty"`
	// WorstError is the largest finite distance from the reference, beyond the rounding of the output itself,
	// as a share of the tolerance: over 1 fails.
	WorstError float64       `json:"worst_error"`
	Elapsed    time.Duration `json:"elapsed_ns"`
}

// Run runs the case and releases all that it made. A case that changes a device's limits, or reads its statistics,
// opens the device again by name and leaves dev alone.
func (c Case) Run(ctx context.Context, dev *executor.Device) Result {
	start := time.Now()
	t := &trial{ctx: ctx, dev: dev, result: Result{Name: c.Name}}
	err := attempt(func() {
		expect(c.run != nil, "the case did not come from Cases")
		expect(dev != nil, "the device is nil")
		check(ctx.Err())
		t.start(c)
		c.run(t)
	})
	if c.Size == Huge && errors.Is(err, executor.ErrOutOfMemory) {
		err = skipped(err.Error())
	}
	t.finish(err)
	t.result.Elapsed = time.Since(start)
	return t.result
}

// Options steers [Run].
type Options struct {
	// Parallel is the most cases that run at once. 0 means GOMAXPROCS.
	Parallel int
	// Progress, if set, receives each result as its case ends. Calls do not overlap.
	Progress func(Result)
}

// Run runs cases on a device, and returns their results in the same order. Huge cases run one at a time, so that they
// do not take each other's memory. Once ctx ends, the cases that are left fail with its error.
func Run(ctx context.Context, dev *executor.Device, cases []Case, opts Options) []Result {
	if opts.Parallel <= 0 {
		opts.Parallel = runtime.GOMAXPROCS(0)
	}
	var (
		results   = make([]Result, len(cases))
		slots     = make(chan struct{}, opts.Parallel)
		running   sync.WaitGroup
		reporting sync.Mutex
	)
	run := func(i int) {
		defer func() { <-slots }()
		results[i] = cases[i].Run(ctx, dev)
		if opts.Progress != nil {
			reporting.Lock()
			defer reporting.Unlock()
			opts.Progress(results[i])
		}
	}
	for i, c := range cases {
		if c.Size != Huge {
			slots <- struct{}{}
			running.Go(func() { run(i) })
		}
	}
	running.Wait()
	for i, c := range cases {
		if c.Size == Huge {
			slots <- struct{}{}
			run(i)
		}
	}
	return results
}

// String returns a line such as "failed dnn/conv/nhwc/f16/groups: ...".
func (r Result) String() string {
	if r.Reason == "" {
		return fmt.Sprintf("%s %s", r.Status, r.Name)
	}
	return fmt.Sprintf("%s %s: %s", r.Status, r.Name, r.Reason)
}
