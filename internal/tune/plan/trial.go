package plan

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// stopwatch admits one trial at a time. Two would slow each other, and both hold operands.
// It is never held while a candidate is built, which is slow and may itself plan.
var stopwatch = make(chan struct{}, 1)

// trial runs candidates on random operands of its own, which it allocates when they are first needed.
type trial struct {
	dev     *executor.Device
	problem Problem

	// err is why the operands could not be allocated, and endErr why they could not be freed.
	err, endErr error

	prepared bool
	stream   *executor.Stream
	timer    *executor.Timer
	operands []*executor.Buffer
}

func (t *trial) prepare(ctx context.Context) error {
	if t.prepared || t.err != nil {
		return t.err
	}
	select {
	case stopwatch <- struct{}{}:
		t.prepared, t.err = true, t.allocate()
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *trial) allocate() (err error) {
	if t.stream, err = t.dev.NewStream(); err != nil {
		return err
	}
	if t.timer, err = t.dev.NewTimer(); err != nil {
		return err
	}
	t.operands = make([]*executor.Buffer, len(t.problem.Operands))
	for i, o := range t.problem.Operands {
		if !o.present() {
			continue
		}
		if t.operands[i], err = t.stream.Alloc(o.size()); err != nil {
			return err
		}
		if err := t.randomize(i); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) randomize(i int) error {
	return sample.Fill(t.stream, t.operands[i], t.problem.Operands[i].Shape.DType, sample.Normal(uint64(i), 0, 1))
}

// end gives up the operands and the stopwatch, until the trial is next needed.
func (t *trial) end(ctx context.Context) {
	if t.prepared {
		t.endErr = errors.Join(t.endErr, t.free(ctx))
		t.prepared, t.stream, t.timer, t.operands = false, nil, nil, nil
		<-stopwatch
	}
}

// free waits only briefly once ctx has ended. The executor keeps whatever any unfinished work uses.
func (t *trial) free(ctx context.Context) error {
	if t.stream == nil {
		return nil
	}
	failures := []error{t.stream.Synchronize(ctx)}
	if ctx.Err() != nil {
		brief, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = t.stream.Synchronize(brief) // Planning fails with ctx's error, whatever else goes wrong.
	}
	for _, b := range t.operands {
		if b != nil {
			failures = append(failures, b.Free())
		}
	}
	if t.timer != nil {
		failures = append(failures, t.timer.Close())
	}
	if err := t.stream.Close(); ctx.Err() == nil {
		return errors.Join(append(failures, err)...)
	}
	return nil
}

func (t *trial) submit(s *executor.Stream, op *executor.Operation) error {
	return s.Submit(op, t.operands, t.problem.Scalars...)
}

// keepsNaN runs op with a first operand of NaN, and looks for one in the middle of its first output.
func (t *trial) keepsNaN(ctx context.Context, op *executor.Operation) error {
	if err := t.prepare(ctx); err != nil {
		return errs.In("testing it with NaN", err)
	}
	i := slices.IndexFunc(t.problem.Operands, Operand.written)
	dtype, out := t.problem.Operands[i].Shape.DType, t.operands[i]
	size := min(out.Size(), 64<<10)
	middle, err := out.View((out.Size()-size)/2&^15, size)
	if err != nil {
		return err
	}
	// All ones is a NaN in every floating-point format.
	err = errors.Join(t.stream.Memset(out, 0), t.stream.Memset(t.operands[0], 0xff), t.submit(t.stream, op))
	got := make([]byte, size)
	if err = errors.Join(err, t.stream.Read(ctx, got, middle), t.randomize(0)); err != nil {
		return err
	}
	if !slices.ContainsFunc(sample.Decode(dtype, got), math.IsNaN) {
		return errs.Unsupported("it turns NaN into a number")
	}
	return nil
}

// race times the entries and returns the fastest. Those that fail to run are rejected.
func (t *trial) race(ctx context.Context, entries []*entry) (best *entry) {
	toBeat := time.Hour
	for _, e := range entries {
		if ctx.Err() != nil {
			return nil
		}
		elapsed, err := t.time(ctx, e.op, toBeat)
		if err != nil {
			// What it enqueued before failing must not be charged to the next.
			e.reject(errors.Join(err, t.stream.Synchronize(ctx)))
			continue
		}
		if e.result.Time = elapsed; best == nil || elapsed < toBeat {
			best, toBeat = e, elapsed
		}
	}
	return best
}

// time returns the duration of one run: roughly if it has no chance against toBeat, and otherwise carefully.
func (t *trial) time(ctx context.Context, op *executor.Operation, toBeat time.Duration) (elapsed time.Duration, err error) {
	const (
		launchCost = 50 * time.Microsecond // the most that a vendor call adds to a lone run
		long       = 20 * time.Millisecond // past which noise is too small to repeat for
		batch      = 500 * time.Microsecond
		rounds     = 3
	)
	once := func() error { return t.submit(t.stream, op) }
	if err := once(); err != nil { // The first run loads code.
		return 0, err
	}
	rough, err := t.measure(ctx, once)
	if err != nil || rough > 2*toBeat+launchCost || rough > long {
		return rough, err
	}

	// A replay leaves the host's launch cost out, as a compiled program does.
	runs := min(int(batch/max(rough, 1))+1, 16)
	cb, err := t.capture(ctx, op, runs)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cb.Close()) }()
	replay := func() error { return t.stream.Replay(cb) }
	if err := replay(); err != nil {
		return 0, err
	}
	times := make([]time.Duration, rounds)
	for i := range times {
		if times[i], err = t.measure(ctx, replay); err != nil {
			return 0, err
		}
	}
	return slices.Min(times) / time.Duration(runs), nil
}

func (t *trial) capture(ctx context.Context, op *executor.Operation, runs int) (*executor.CommandBuffer, error) {
	gate := captures.Of(t.dev.Driver()) // Capture would wait there too, but not heed ctx.
	if err := gate.Enter(ctx); err != nil {
		return nil, err
	}
	defer gate.Leave()
	return t.dev.Capture(func(s *executor.Stream) (err error) {
		for i := 0; i < runs && err == nil; i++ {
			err = t.submit(s, op)
		}
		return err
	})
}

func (t *trial) measure(ctx context.Context, enqueue func() error) (time.Duration, error) {
	if err := errors.Join(t.timer.Start(t.stream), enqueue(), t.timer.Stop(t.stream)); err != nil {
		return 0, err
	}
	elapsed, err := t.timer.Elapsed(ctx)
	return elapsed, errors.Join(err, t.stream.Synchronize(ctx))
}
