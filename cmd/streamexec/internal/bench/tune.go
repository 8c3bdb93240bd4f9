package bench

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning"
)

// Tune plans workloads under each fusion setting and keeps nothing but what the cache does. It takes several at once,
// since most of the time goes to compiling, and calls done after each, from any goroutine.
func Tune(ctx context.Context, dev *executor.Device, workloads []Workload, opts tuning.Options, settings []fusion.Switch, done func(Workload)) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for _, w := range workloads {
		workers.Go(func() error {
			defer done(w)
			return errs.In(w.String(), w.tune(ctx, dev, opts, settings))
		})
	}
	return workers.Wait()
}

func (w Workload) tune(ctx context.Context, dev *executor.Device, opts tuning.Options, settings []fusion.Switch) (err error) {
	var held closers
	defer held.close(&err)
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	held.add(s.Close)
	if w.call != nil {
		settings = settings[:1]
	}
	for _, enable := range settings {
		if _, err = w.compile(ctx, &held, s, opts, enable); err != nil {
			return err
		}
	}
	return s.Synchronize(ctx)
}
