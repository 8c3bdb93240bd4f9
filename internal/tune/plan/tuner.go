package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning"
)

const defaultWorkspaceLimit = 4096 << 20

// settings are tuning.Options with the variables applied.
type settings struct {
	autotune, deterministic bool
	workspaceLimit          int
	forced                  string
	// skipped are the beginnings of the names of candidates to leave out.
	skipped []string
}

func resolve(opts tuning.Options) (settings, error) {
	s := settings{workspaceLimit: max(opts.WorkspaceLimit, 0), forced: opts.Candidate}
	s.skipped = strings.FieldsFunc(env.String("STREAMEXEC_SKIP_CANDIDATES"), func(r rune) bool { return r == ',' || r == ' ' })
	var err error
	if s.autotune, err = env.Switch(opts.Autotune, "TF_CUDNN_USE_AUTOTUNE", true); err != nil {
		return s, err
	}
	if s.deterministic, err = env.Switch(opts.Deterministic, "TF_DETERMINISTIC_OPS", false); err != nil {
		return s, err
	}
	s.autotune = s.autotune && !s.deterministic
	if opts.WorkspaceLimit == 0 {
		s.workspaceLimit, err = env.Int("TF_CUDNN_WORKSPACE_LIMIT_IN_MB", defaultWorkspaceLimit>>20, 0, 1<<32)
		s.workspaceLimit <<= 20
	}
	return s, err
}

// entry is a candidate on its way through the tuner.
type entry struct {
	driver.Candidate
	result tuning.Result
	op     *executor.Operation // while it is built
	// step is what op runs, and taken says that closing op leaves that open for [Step]'s caller.
	step  driver.Operation
	taken *bool
	// solution is what a cache needs to build it again.
	solution cache.Solution
}

func (e *entry) reject(err error) {
	e.result.Err = err
	e.discard()
}

func (e *entry) discard() {
	if e.op == nil {
		return
	}
	if err := e.op.Close(); err != nil {
		logs.Log(logs.Warning, "could not release a candidate", "candidate", e.Name, "reason", err)
	}
	e.op = nil
}

type tuner struct {
	settings
	dev     *executor.Device
	cache   *cache.Set
	problem Problem
	entries []*entry
	trial   trial

	compilerMissing atomic.Bool
}

func newTuner(dev *executor.Device, problem Problem, opts tuning.Options) (*tuner, error) {
	s, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(problem.Operands, Operand.written) {
		problem.Candidates, problem.Standby = Nothing, nil
	}
	return &tuner{settings: s, dev: dev, cache: cache.Or((*cache.Set)(opts.Cache)), problem: problem, trial: trial{dev: dev, problem: problem}}, nil
}

// list makes some candidates the entries.
func (t *tuner) list(offered func() []driver.Candidate) error {
	t.entries = nil
	return t.dev.Do(func() error {
		candidates := slices.DeleteFunc(slices.Clone(offered()), func(c driver.Candidate) bool {
			return slices.ContainsFunc(t.skipped, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) })
		})
		settled := slices.ContainsFunc(candidates, func(c driver.Candidate) bool { return c.Sure })
		for _, c := range candidates {
			c.Fallback = c.Fallback || settled && !c.Sure
			t.entries = append(t.entries, &entry{Candidate: c, result: tuning.Result{Name: c.Name, Fallback: c.Fallback}})
		}
		return nil
	})
}

func (t *tuner) find(name string) *entry {
	if i := slices.IndexFunc(t.entries, func(e *entry) bool { return e.Name == name }); i >= 0 {
		return t.entries[i]
	}
	return nil
}

func (t *tuner) search(ctx context.Context) *entry {
	var preferred, fallbacks []*entry
	for _, e := range t.entries {
		switch {
		case t.forced != "" && e.Name != t.forced:
		case t.deterministic && e.Nondeterministic:
			e.reject(errs.Unsupported("its results are not deterministic"))
		case e.Fallback:
			fallbacks = append(fallbacks, e)
		default:
			preferred = append(preferred, e)
		}
	}
	for _, tier := range [][]*entry{preferred, fallbacks} {
		pick := t.first
		if t.autotune && len(tier) > 1 {
			pick = t.fastest
		}
		if winner := pick(ctx, tier); winner != nil {
			return winner
		}
	}
	if library, _, _ := strings.Cut(t.forced, "/"); t.find(t.forced) == nil {
		// A library that could list no candidate is there under its bare name, and building that says why.
		if e := t.find(library); e != nil && t.build(ctx, e) {
			e.discard()
		}
	}
	return nil
}

// lost returns the failure by which the device was seen to be lost, if any. A choice made since then means nothing.
func (t *tuner) lost() error {
	for _, err := range append(t.reasons(), t.trial.err) {
		if errors.Is(err, executor.ErrDeviceLost) {
			return err
		}
	}
	return nil
}

func (t *tuner) first(ctx context.Context, tier []*entry) *entry {
	for _, e := range tier {
		if t.fastest(ctx, []*entry{e}) != nil {
			return e
		}
	}
	return nil
}

func (t *tuner) fastest(ctx context.Context, tier []*entry) (best *entry) {
	t.buildAll(ctx, tier)
	defer t.trial.end(ctx)
	tier = slices.DeleteFunc(tier, func(e *entry) bool { return e.op == nil || !t.probe(ctx, e) })

	switch {
	case len(tier) == 0:
		return nil
	case len(tier) == 1 || t.trial.prepare(ctx) != nil:
		// With no room for trial operands, the likeliest candidate is still better than none.
		best = tier[0]
	default:
		best = t.trial.race(ctx, tier)
	}
	for _, e := range tier {
		if e != best {
			e.discard()
		}
	}
	return best
}

// probe reports whether a built entry can be trusted with NaN.
func (t *tuner) probe(ctx context.Context, e *entry) bool {
	if e.MayDropNaN {
		if err := t.trial.keepsNaN(ctx, e.op); err != nil {
			e.reject(err)
		}
	}
	return e.op != nil
}

func (t *tuner) reasons() (reasons []error) {
	for _, e := range t.entries {
		if e.result.Err != nil {
			reasons = append(reasons, errs.In(e.Name, e.result.Err))
		}
	}
	return reasons
}

func (t *tuner) failure() error {
	var names []string
	for _, e := range t.entries {
		names = append(names, e.Name)
	}
	reasons := t.reasons()
	switch {
	case len(t.entries) == 0 && len(t.skipped) > 0:
		return errs.Unsupported("%v has no implementation of it but those that STREAMEXEC_SKIP_CANDIDATES leaves out", t.dev)
	case len(t.entries) == 0:
		return errs.Unsupported("%v has no implementation of it", t.dev)
	case len(reasons) == 0:
		return errs.Invalid("there is no candidate %q: %v offers %s", t.forced, t.dev, strings.Join(names, ", "))
	}
	return fmt.Errorf("every candidate was rejected: %w", errors.Join(reasons...))
}
