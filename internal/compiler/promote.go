package compiler

import (
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

const (
	// A shape recurs once it has had recurringRuns. So do the kernels that recurringShapes have in common.
	recurringRuns, recurringShapes = 3, 16
	// mostWaiting bounds the shapes that wait to be tuned.
	mostWaiting = mostMembers
)

// promoter compiles the shapes that recur again, with tuning and in the background. The family's mu guards it.
type promoter struct {
	waiting []promotion
	// idle is closed when the worker ends, and nil while there is none. cancel makes it end.
	idle   chan struct{}
	cancel context.CancelFunc
}

type promotion struct {
	key    string
	of     *member
	source Source
}

// provisional reports whether tuning might improve on a program that was planned in haste.
func (f *Family) provisional(p *Program) bool {
	chooses := slices.ContainsFunc(p.Report.Steps, func(s Step) bool { return len(s.Tuning.Candidates) > 1 })
	// Other kernels would round differently.
	return (Compiles(f.dev) || chooses || p.redrawn) && !plan.Deterministic(f.opts.Tuning)
}

// count notes a run of a member, and has it tuned if that is due. The caller holds mu.
func (f *Family) count(key string, m *member, source Source) {
	m.runs++
	// The shapes of a growing cache never recur, but most of their steps do.
	recurs := m.runs >= recurringRuns || 2*m.share.recurring > len(m.share.kernelKeys) && f.idle == nil
	if !m.provisional || !recurs || m.dropped || f.closed || len(f.waiting) == mostWaiting {
		return
	}
	m.provisional, f.waiting = false, append(f.waiting, promotion{key, m, source})
	if f.idle == nil {
		var ctx context.Context
		ctx, f.cancel = context.WithCancel(context.Background())
		f.idle = make(chan struct{})
		f.busy.Go(func() {
			for next, ok := f.nextPromotion(); ok; next, ok = f.nextPromotion() {
				if err := f.Tune(ctx, next.key, next.source); err != nil {
					logs.Log(logs.Debug, "a shape keeps its untuned plans", "shape", next.key, "reason", err)
				}
			}
		})
	}
}

// nextPromotion returns the waiting shape that has run most, or else marks the worker as ended.
func (f *Family) nextPromotion() (promotion, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = slices.DeleteFunc(f.waiting, func(p promotion) bool { return p.of.dropped || f.closed })
	if len(f.waiting) == 0 {
		f.cancel()
		close(f.idle)
		f.idle = nil
		return promotion{}, false
	}
	next := slices.MaxFunc(f.waiting, func(a, b promotion) int { return a.of.runs - b.of.runs })
	f.waiting = slices.DeleteFunc(f.waiting, func(p promotion) bool { return p.of == next.of })
	return next, true
}

// Tune makes a tuned program the one for a key.
func (f *Family) Tune(ctx context.Context, key string, source Source) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.busy.Done()
	p, err := f.compile(haste.With(ctx, false), source)
	if err != nil {
		return err
	}
	m := &member{Program: p, users: 1}
	return errors.Join(closeAll(f.add(key, m)), f.leave(m))
}

// WaitForTuning waits until no shape is being tuned.
func (f *Family) WaitForTuning(ctx context.Context) error {
	f.mu.Lock()
	idle := f.idle
	f.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// WaitForTuning is [Family.WaitForTuning] for a program that has one shape.
func (*Program) WaitForTuning(ctx context.Context) error { return ctx.Err() }
