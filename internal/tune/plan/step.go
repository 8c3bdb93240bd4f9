package plan

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning"
)

type posedKey struct{}

var errPosed = errors.New("the problem was only posed")

// Posed returns the checked problem that a library's New function makes of a config, and plans nothing.
func Posed[Config, P any](dev *executor.Device, newPlan func(context.Context, *executor.Device, Config) (P, error), c Config) (p Problem, err error) {
	if _, err := newPlan(context.WithValue(context.Background(), posedKey{}, &p), dev, c); !errors.Is(err, errPosed) {
		return Problem{}, err
	}
	return p, nil
}

// Step chooses as [New] does, and returns the choice as one step of a larger candidate, which must close it.
func Step(ctx context.Context, dev *executor.Device, problem Problem, opts tuning.Options) (driver.Operation, error) {
	opts.Candidate = "" // It names the larger one.
	t, err := newTuner(dev, problem, opts)
	if err != nil {
		return driver.Operation{}, errs.In(problem.Name, err)
	}
	op, report, err := t.choose(ctx)
	if err != nil {
		return driver.Operation{}, errs.In(problem.Name, err)
	}
	// A stand-in for a GPU chooses nothing.
	step := driver.Operation{Run: func(*driver.Call) error { return nil }}
	if winner := t.find(report.Chosen); winner != nil {
		step, *winner.taken = winner.step, true
	}
	return step, op.Close()
}

// hold returns the operation for the tuner to run and close. It does not keep the entry alive.
func (e *entry) hold(op driver.Operation) driver.Operation {
	step, taken := op, new(false)
	e.step, e.taken = step, taken
	op.Close = func() error {
		if *taken {
			return nil
		}
		return step.Close()
	}
	return op
}
