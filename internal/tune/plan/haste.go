package plan

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning"
)

// standBy returns one of the problem's standby candidates if tuning will follow, and otherwise nil.
func (t *tuner) standBy(ctx context.Context) *entry {
	if t.problem.Standby == nil || !haste.Borrows(ctx) || t.list(t.problem.Standby) != nil {
		return nil
	}
	return t.firstAtHand(ctx, false)
}

// chooseInHaste takes the likeliest candidate that needs neither a trial nor a compiler, and remembers nothing.
// Where tuning will follow, that may be a fallback. If there is none, it takes the likeliest of all.
func (t *tuner) chooseInHaste(ctx context.Context) (*executor.Operation, tuning.Report, error) {
	t.autotune = false
	_, offline := t.dev.Driver().(Target)
	winner := t.firstAtHand(ctx, false)
	if winner == nil && haste.Borrows(ctx) {
		winner = t.firstAtHand(ctx, true)
	}
	if winner == nil {
		for _, e := range t.entries {
			// A kernel for any size may need a workspace where the exact one needs none.
			if errors.Is(e.result.Err, haste.ErrCompiles) || e.result.Workspace > t.workspaceLimit {
				e.result.Err = nil
			}
		}
		if ctx = haste.With(ctx, false); offline {
			return t.precompile(ctx, nil)
		}
		winner = t.search(ctx)
	}
	if err := errors.Join(ctx.Err(), t.lost(), t.trial.endErr, t.missed()); err != nil {
		if winner != nil {
			winner.discard()
		}
		return nil, tuning.Report{}, err
	}
	if winner == nil {
		return nil, tuning.Report{}, t.failure()
	}
	return winner.op, t.report(winner, false), nil
}

// firstAtHand returns the first that builds in haste, among the fallbacks or else the others.
func (t *tuner) firstAtHand(ctx context.Context, fallbacks bool) (winner *entry) {
	_, offline := t.dev.Driver().(Target)
	for _, e := range t.entries {
		allowed := (t.forced == "" || e.Name == t.forced) && (!t.deterministic || !e.Nondeterministic)
		switch {
		case !allowed || e.Fallback != fallbacks || e.MayDropNaN || !t.build(ctx, e):
		case winner == nil:
			winner = e
		default:
			e.discard()
		}
		// A stand-in cannot know which candidates the real device will decline.
		if winner != nil && !offline {
			break
		}
	}
	return winner
}

// missed returns the failure of a strict cache to supply a kernel, which another candidate must not hide.
func (t *tuner) missed() error {
	if i := slices.IndexFunc(t.entries, func(e *entry) bool { return errors.Is(e.result.Err, cache.ErrMiss) }); i >= 0 {
		return t.entries[i].result.Err
	}
	return nil
}

// Modules keeps the kernels for any size loaded, since loading one takes time and unloading one waits for the device.
// Its zero value is empty.
type Modules struct {
	mu     sync.Mutex
	loaded map[moduleKey]*sharedModule
	// holds are its own uses of the modules. As operations, they end with their device.
	holds []*executor.Operation
}

type moduleKey struct {
	dev  *executor.Device
	code string
}

// sharedModule is unloaded by the last of its users to close it.
type sharedModule struct {
	driver.Module
	owner *Modules
	users int
}

type modulesKey struct{}

// InHaste makes the plans under a context hasty ones, which share m.
func (m *Modules) InHaste(ctx context.Context) context.Context {
	return haste.With(context.WithValue(ctx, modulesKey{}, m), true)
}

// open makes the caller a user of a source's module, and calls load if that is new.
func (m *Modules) open(dev *executor.Device, src driver.Source, load func() (driver.Module, error)) (driver.Module, error) {
	key := moduleKey{dev, src.Code}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.loaded[key] == nil {
		m.mu.Unlock()
		module, err := load()
		m.mu.Lock()
		if err == nil {
			err = m.adopt(key, module)
		}
		if err != nil {
			return nil, err
		}
	}
	m.loaded[key].users++
	return m.loaded[key], nil
}

func (m *Modules) adopt(key moduleKey, module driver.Module) error {
	if m.loaded[key] != nil {
		return module.Close()
	}
	shared := &sharedModule{module, m, 1}
	hold, err := key.dev.NewOperation("kernels for any size", driver.Operation{Run: func(*driver.Call) error { return nil }, Close: shared.Close})
	if err != nil {
		return errors.Join(err, module.Close())
	}
	if m.loaded == nil {
		m.loaded = map[moduleKey]*sharedModule{}
	}
	m.loaded[key], m.holds = shared, append(m.holds, hold)
	return nil
}

func (s *sharedModule) Close() error {
	s.owner.mu.Lock()
	s.users--
	last := s.users == 0
	s.owner.mu.Unlock()
	if last {
		return s.Module.Close()
	}
	return nil
}

// Close leaves each module to the plans that still use it.
func (m *Modules) Close() (err error) {
	m.mu.Lock()
	holds := m.holds
	m.loaded, m.holds = nil, nil
	m.mu.Unlock()
	for _, hold := range holds {
		err = errors.Join(err, hold.Close())
	}
	return err
}

// Deterministic reports whether some options, or else the environment, ask for results that repeat bit for bit.
func Deterministic(opts tuning.Options) bool {
	s, _ := resolve(opts) // Planning reports a bad variable.
	return s.deterministic
}
