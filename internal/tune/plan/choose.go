package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/canon"
	"github.com/streamexec/streamexec/tuning"
)

// choice is what a process remembers of a problem, so that planning it again gives the same plan and the same report.
type choice struct {
	report   tuning.Report
	solution cache.Solution
}

// choose asks this process's memory, then the cache, and only then the candidates themselves.
func (t *tuner) choose(ctx context.Context) (*executor.Operation, tuning.Report, error) {
	if e := t.standBy(ctx); e != nil {
		return e.op, t.report(e, false), nil
	}
	if err := t.list(t.problem.Candidates); err != nil {
		return nil, tuning.Report{}, err
	}
	if haste.On(ctx) {
		return t.chooseInHaste(ctx)
	}
	device, key := cache.DeviceOf(t.dev.Description()), t.key()
	if target, ok := t.dev.Driver().(Target); ok {
		return t.precompile(ctx, target.Chosen(key))
	}
	memo := fmt.Sprint(device, cache.Canonical(key), t.settings)
	if known, ok := t.cache.Reports().Get(memo); ok {
		if e := t.restore(ctx, known.(choice).solution); e != nil {
			return e.op, known.(choice).report, nil
		}
	}

	var winner *entry
	cached, worthCaching := false, t.forced == "" && len(t.skipped) == 0 && (len(t.entries) > 1 || (len(t.entries) == 1 && t.entries[0].MayDropNaN))
	if worthCaching {
		var err error
		cached, err = t.cache.FindSolution(device, key, t.deterministic, func(s cache.Solution) bool {
			winner = t.restore(ctx, s)
			return winner != nil
		})
		if err != nil {
			return nil, tuning.Report{}, errors.Join(append([]error{err}, t.reasons()...)...)
		}
	}
	if !cached {
		winner = t.search(ctx)
	}
	if err := errors.Join(ctx.Err(), t.lost(), t.trial.endErr); err != nil {
		if winner != nil {
			winner.discard()
		}
		return nil, tuning.Report{}, err
	}
	if winner == nil {
		return nil, tuning.Report{}, t.failure()
	}

	report := t.report(winner, cached)
	tuned := worthCaching && !cached && t.autotune
	if !t.handicapped() {
		t.cache.Reports().Add(memo, choice{report, winner.solution})
		if tuned {
			t.cache.SaveSolution(device, key, winner.solution)
		}
	} else if tuned {
		t.cache.Withhold("a choice that was made short of memory, during a capture or with no compiler is not saved", errors.Join(append(t.reasons(), t.trial.err)...))
	}
	logs.Log(logs.Debug, "planned", "operation", key.Name, "problem", string(key.Problem.Config), "chosen", winner.Name, "cached", cached)
	return winner.op, report, nil
}

func (t *tuner) key() cache.Key {
	p := cache.Problem{
		Version: cache.KeyVersion, Platform: t.dev.Description().Platform, Libraries: map[string]string{},
		Config: []byte(canon.Encode(canon.Of(t.problem.Key))),
	}
	if t.workspaceLimit != defaultWorkspaceLimit {
		p.WorkspaceLimit = &t.workspaceLimit
	}
	if versioner, ok := t.dev.Driver().(driver.Versioner); ok {
		for _, e := range t.entries {
			if library, _, _ := strings.Cut(e.Name, "/"); p.Libraries[library] == "" {
				if version := versioner.LibraryVersion(library); version != "" {
					p.Libraries[library] = version
				}
			}
		}
	}
	return cache.Key{Name: t.problem.Name, Problem: p}
}

// restore builds the candidate that a solution names, if it is still offered, allowed and able.
func (t *tuner) restore(ctx context.Context, s cache.Solution) *entry {
	e := t.find(s.Candidate)
	if e == nil || (t.deterministic && e.Nondeterministic) {
		return nil
	}
	if e.solution = s; t.build(ctx, e) {
		return e
	}
	if len(s.Plans) > 0 {
		// The fault may lie with what was stored, so the candidate gets another chance without it.
		e.result.Err, e.solution = nil, cache.Solution{}
	}
	return nil
}

// handicapped reports whether the choice was made without memory or a compiler, or with a capture in the way, and so
// may not be the best later.
func (t *tuner) handicapped() bool {
	why := errors.Join(append(t.reasons(), t.trial.err)...)
	return t.compilerMissing.Load() || errors.Is(why, executor.ErrOutOfMemory) || errors.Is(why, executor.ErrCapturing)
}

func (t *tuner) report(winner *entry, cached bool) tuning.Report {
	report := tuning.Report{Chosen: winner.Name, Cached: cached}
	for _, e := range t.entries {
		report.Candidates = append(report.Candidates, e.result)
	}
	return report
}

// Target is a driver.Device that stands for a GPU which is not here. Planning on it only fills the kernel cache.
type Target interface {
	// Chosen returns the candidates that tuning chose for a problem, under any library versions.
	Chosen(cache.Key) []string
}

// precompile builds the chosen candidates, or where none is known, all that tuning might choose.
func (t *tuner) precompile(ctx context.Context, chosen []string) (*executor.Operation, tuning.Report, error) {
	wanted := slices.DeleteFunc(slices.Clone(t.entries), func(e *entry) bool { return len(chosen) > 0 && !slices.Contains(chosen, e.Name) })
	t.buildAll(ctx, wanted)
	for _, e := range wanted {
		e.discard()
	}
	if failures := slices.DeleteFunc(t.reasons(), func(err error) bool { return errors.Is(err, errors.ErrUnsupported) }); len(failures) > 0 {
		return nil, tuning.Report{}, errors.Join(failures...)
	}
	op, err := t.dev.NewOperation(t.problem.Name, driver.Operation{Run: func(*driver.Call) error { return nil }})
	return op, tuning.Report{}, err
}
