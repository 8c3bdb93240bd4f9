package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
)

// Method says how a result was timed, so that a peer can be timed alike. Each batch writes FlushBytes to empty the
// cache, and then times Replays of a command buffer that holds Runs, which rotate through Sets of operands.
type Method struct {
	Sets       int `json:"sets"`
	Runs       int `json:"runs"`
	Replays    int `json:"replays"`
	Batches    int `json:"batches"`
	FlushBytes int `json:"flush_bytes"`
}

// newMethod never lets a run find its operands in the cache: either no set is used twice in a batch,
// or as much as a flush passes between two uses.
func newMethod(run time.Duration, operandBytes, flushBytes int) Method {
	const (
		batchTime = 5 * time.Millisecond
		maxSets   = 256
		// Each run of a command buffer holds its own intermediate values, so there are only enough to hide a replay's cost.
		leastRuns = 4
	)
	m := Method{Replays: 1, Batches: 9, FlushBytes: flushBytes}
	wanted := int(batchTime/max(run, 1)) + 1
	cover := max(flushBytes/max(operandBytes, 1), 1) + 1
	if m.Sets = min(cover, wanted, maxSets); m.Sets < cover {
		m.Runs = m.Sets
		return m
	}
	m.Runs = m.Sets * ((min(leastRuns, wanted)-1)/m.Sets + 1)
	m.Replays = (wanted-1)/m.Runs + 1
	return m
}

// timing is one side's measurements.
type timing struct {
	launches int
	batches  []float64 // microseconds for one run
}

func (t timing) summary() (median, spread float64, launches int) {
	sorted := slices.Sorted(slices.Values(t.batches))
	quartile := func(q int) float64 { return sorted[q*(len(sorted)-1)/4] }
	if median = quartile(2); median > 0 {
		spread = (quartile(3) - quartile(1)) / median
	}
	return median, spread, t.launches
}

func (r *Runner) measure(ctx context.Context, sides []runnable, first operands) (m Method, timings []timing, err error) {
	var held closers
	defer held.close(&err)
	timings = make([]timing, len(sides))
	flush := func() error { return r.stream.Memset(r.flush, 0) }
	run := func() error { return sides[len(sides)-1].Run(ctx, r.stream, first.inputs, first.outputs) }
	once, err := r.time(ctx, func() error { return errors.Join(run(), flush()) }, run)
	if err != nil {
		return m, timings, err
	}
	m = newMethod(once, first.size(), r.flush.Size())
	sets := []operands{first}
	for len(sets) < m.Sets {
		set, err := r.clone(&held, first)
		if err != nil {
			return m, timings, err
		}
		sets = append(sets, set)
	}

	recorded := make([]*executor.CommandBuffer, len(sides))
	for side, prog := range sides {
		if recorded[side], err = r.record(ctx, prog, sets, m.Runs); err != nil {
			return m, timings, err
		}
		held.add(recorded[side].Close)
		timings[side].launches = recorded[side].Launches() / m.Runs
	}
	// The sides alternate, so that a drifting clock speed touches both. The first batch only warms up.
	for batch := range 1 + m.Batches {
		for side, cb := range recorded {
			elapsed, err := r.time(ctx, flush, func() (err error) {
				for i := 0; i < m.Replays && err == nil; i++ {
					err = r.stream.Replay(cb)
				}
				return err
			})
			if err != nil {
				return m, timings, err
			}
			if batch > 0 {
				timings[side].batches = append(timings[side].batches, elapsed.Seconds()*1e6/float64(m.Replays*m.Runs))
			}
		}
	}
	return m, timings, nil
}

func (r *Runner) record(ctx context.Context, prog runnable, sets []operands, runs int) (*executor.CommandBuffer, error) {
	return r.dev.Capture(func(s *executor.Stream) (err error) {
		for i := 0; i < runs && err == nil; i++ {
			set := sets[i%len(sets)]
			err = prog.Run(ctx, s, set.inputs, set.outputs)
		}
		return err
	})
}

// time returns the device time of timed, which follows untimed with no pause.
func (r *Runner) time(ctx context.Context, untimed, timed func() error) (time.Duration, error) {
	if err := errors.Join(untimed(), r.timer.Start(r.stream), timed(), r.timer.Stop(r.stream)); err != nil {
		return 0, err
	}
	elapsed, err := r.timer.Elapsed(ctx)
	if err != nil {
		return 0, err
	}
	return elapsed, r.stream.Synchronize(ctx)
}
