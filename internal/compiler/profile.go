package compiler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
)

func (p *Program) Profile(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) ([]time.Duration, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	err := p.admit(ctx, s, inputs, outputs)
	if err != nil {
		return nil, err
	}
	var w stopwatch
	err = p.state.around(s, inputs, outputs, func(s *executor.Stream, inputs, outputs tensors) error {
		return withArena(s, p.schedule.arena, inputs, outputs, func(s *executor.Stream, m memory) error { return w.enqueue(ctx, p.schedule, s, m) })
	})
	times, err := w.read(ctx, s, err)
	return times, err
}

// stopwatch holds a timer for each step that it has enqueued.
type stopwatch struct{ timers []*executor.Timer }

func (w *stopwatch) enqueue(ctx context.Context, s *schedule, stream *executor.Stream, m memory) error {
	// A driver's queue takes only so much before the host must wait.
	const batch = 32
	views, err := s.open(m)
	if err != nil {
		return err
	}
	for steps := range slices.Chunk(s.steps, batch) {
		if err := w.time(ctx, stream, steps, views); err != nil {
			return err
		}
	}
	return s.deliver(stream, m, views)
}

// time holds the stream back until the steps are enqueued, so that no timer counts a wait for the host.
func (w *stopwatch) time(ctx context.Context, stream *executor.Stream, steps []step, views tensors) error {
	// Loading a kernel can itself wait for the stream.
	const longestHold = 20 * time.Millisecond
	enqueued := make(chan struct{})
	defer close(enqueued)
	err := stream.Callback(func() error {
		select {
		case <-enqueued:
		case <-time.After(longestHold):
		}
		return nil
	})
	for i := 0; i < len(steps) && err == nil; i++ {
		var timer *executor.Timer
		if timer, err = stream.Device().NewTimer(); err == nil {
			w.timers = append(w.timers, timer)
			err = errors.Join(timer.Start(stream), runSteps(ctx, stream, steps[i:i+1], views), timer.Stop(stream))
		}
	}
	return err
}

// read closes the timers, and returns their times unless enqueuing failed.
func (w *stopwatch) read(ctx context.Context, s *executor.Stream, err error) ([]time.Duration, error) {
	if err == nil {
		err = s.Synchronize(ctx)
	}
	times := make([]time.Duration, len(w.timers))
	for i, timer := range w.timers {
		if err == nil {
			times[i], err = timer.Elapsed(ctx)
		}
		err = errors.Join(err, timer.Close())
	}
	if err != nil {
		return nil, err
	}
	return times, nil
}
