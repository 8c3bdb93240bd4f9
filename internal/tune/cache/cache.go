// Package cache layers the stores of tuning results and compiled kernels. It is the inside of tuning.Cache.
package cache

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/tuning/store"
)

// ErrMiss is tuning.ErrCacheMiss.
var ErrMiss = errors.New("cache miss")

// Config is tuning.CacheConfig.
type Config struct {
	Problems     []store.File
	SaveProblems store.File
	Kernels      []store.File
	SaveKernels  store.File
	Strict       bool
}

// Stats is tuning.CacheStats.
type Stats struct {
	ProblemHits, ProblemMisses, KernelHits, KernelMisses, Unsaved int
}

// Set is an open cache. Its fields are hidden because tuning.Cache has them too.
type Set struct {
	strict   bool
	problems layers[problemStore]
	kernels  layers[kernelStore]
	reports  *lru.Cache[string, any]

	// use is shared by each lookup and save, and held to close.
	use    sync.RWMutex
	closed bool
	warned atomic.Bool

	problemHits, problemMisses, kernelHits, kernelMisses, unsaved atomic.Int64
}

// Open opens the stores that c names. The default ones are opened when they are first needed.
func Open(c Config) (*Set, error) {
	s := &Set{strict: c.Strict, reports: newRecent[string, any](RecentProblems)}
	s.problems = layers[problemStore]{
		set: s, damageFails: true, standard: store.File{Path: "problems.json"},
		open:   func(f store.File, write bool) (problemStore, error) { return store.OpenProblems(f, write) },
		memory: unsavedProblems{newRecent[[2]string, string](RecentProblems)},
	}
	s.kernels = layers[kernelStore]{
		set: s, standard: store.File{Path: "kernels", Backend: "folder"},
		open:   func(f store.File, write bool) (kernelStore, error) { return store.OpenKernels(f, write) },
		memory: unsavedKernels{newRecent[KernelKey, store.Kernel](recentKernels)},
	}
	if err := cmp.Or(s.problems.start(c.Problems, c.SaveProblems), s.kernels.start(c.Kernels, c.SaveKernels)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

var defaults sync.Map // from a value of STREAMEXEC_CACHE_DIR

// Or returns s, or if that is nil or zero, the process's default.
func Or(s *Set) *Set {
	if s.Opened() {
		return s
	}
	setting := env.String(dirVariable)
	if known, ok := defaults.Load(setting); ok {
		return known.(*Set)
	}
	s, _ = Open(Config{}) // It names no file.
	known, _ := defaults.LoadOrStore(setting, s)
	return known.(*Set)
}

// Opened reports whether s came from Open.
func (s *Set) Opened() bool { return s != nil && s.problems.set != nil }

// Reports holds what the planner remembers of its latest problems, which is more than a store does.
func (s *Set) Reports() *lru.Cache[string, any] { return s.reports }

// Stats returns the counts so far.
func (s *Set) Stats() Stats {
	return Stats{int(s.problemHits.Load()), int(s.problemMisses.Load()), int(s.kernelHits.Load()), int(s.kernelMisses.Load()), int(s.unsaved.Load())}
}

// Close closes the stores. Afterwards every lookup is an error.
func (s *Set) Close() error {
	s.use.Lock()
	defer s.use.Unlock()
	if s.closed {
		return errClosed
	}
	s.closed = true
	return errors.Join(s.problems.close(), s.kernels.close())
}

var errClosed = errs.Invalid("the cache is closed")

// Withhold counts a result that is not saved, and warns of why.
func (s *Set) Withhold(msg string, reason error) {
	s.unsaved.Add(1)
	s.warn(msg, reason)
}

// warn reports only the first trouble, since a full disk would otherwise be reported for every kernel.
func (s *Set) warn(msg string, err error) {
	if !s.warned.Swap(true) {
		logs.Log(logs.Warning, msg, "reason", err)
	}
}
