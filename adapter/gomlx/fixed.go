package gomlx

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor"
	tuned "github.com/streamexec/streamexec/internal/tune/plan"
)

const (
	// Variables that have changed must stay for leastPatience runs before they are fixed again. That doubles each time
	// that a fixing ends within worthwhileRuns, too soon to have repaid its compiling.
	leastPatience, worthwhileRuns = 32, 1024
	// A fixing may hold its variables a second time, rearranged. All those of a device may take one part in fixedShare of it.
	fixedShare = 4
)

// fixing is a computation's programs for certain buffers of its variables. GoMLX passes weights as parameters, but to
// these programs they are constants, which can be folded, merged and rearranged once. Only donating a buffer changes it.
type fixing struct {
	programs *programs
	// serials has those of the buffers, by their places among the parameters.
	serials map[int]uint64
	// bytes is its claim on the device, which the lock of the [fixings] guards.
	bytes int
	ended atomic.Bool
}

// isVariable reports whether a parameter is worth fixing. GoMLX names a variable by its path. A scalar, as a learning
// rate is, changes often and costs nothing to pass.
func isVariable(name string, parameter *value) bool {
	return strings.HasPrefix(name, "/") && !parameter.shape.IsDynamic() && parameter.shape.Size() > 1
}

// watch decides which variables of a computation to fix on one device. At first that is all but the donated ones.
type watch struct {
	mu     sync.Mutex
	fixing *fixing
	// seen has each variable's latest buffer, by its place among the parameters.
	seen []sighting
	// changed is the run at which the latest fixing began or ended.
	runs, changed, patience int
}

type sighting struct {
	serial uint64
	since  int
}

// choose returns the fixing for a run, or nil.
func (w *watch) choose(e *executable, d *device, inputs []*buffer, donated func(int) bool) *fixing {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs++
	if w.fixing != nil {
		if w.fixing.fits(inputs, donated) {
			return w.fixing
		}
		_ = d.fixings.end(w.fixing) // The run does not depend on it.
		if w.runs-w.changed >= worthwhileRuns {
			w.patience = 0
		}
		w.fixing, w.changed, w.patience = nil, w.runs, max(2*w.patience, leastPatience)
	}
	var still []int
	for _, i := range e.variables {
		if seen := &w.seen[i]; seen.serial != inputs[i].serial {
			*seen = sighting{inputs[i].serial, w.runs}
		}
		if w.runs-max(w.seen[i].since, w.changed) >= w.patience && !donated(i) {
			still = append(still, i)
		}
	}
	if len(still) > 0 {
		w.fixing, w.changed = e.fix(d, inputs, still), w.runs
	}
	if w.fixing == nil {
		w.patience = max(w.patience, leastPatience)
	}
	return w.fixing
}

func (f *fixing) fits(inputs []*buffer, donated func(int) bool) bool {
	for i, serial := range f.serials {
		if inputs[i].serial != serial || donated(i) {
			return false
		}
	}
	return !f.ended.Load()
}

// fix returns nil if the device has no room, or the executable is finalized.
func (e *executable) fix(d *device, inputs []*buffer, places []int) *fixing {
	f := &fixing{programs: e.programs.another(), serials: map[int]uint64{}}
	for _, i := range places {
		f.programs.fixed[e.main.parameters[i]], f.serials[i] = inputs[i].tensor, inputs[i].serial
		f.bytes += inputs[i].tensor.Shape().Size()
	}
	// Compiling reads the variables on a stream of its own. If this one has failed, the run will say so.
	if d.stream.Synchronize(context.Background()) != nil || !d.fixings.add(f) {
		return nil
	}
	// Finalizing ends only the fixings that it finds.
	if e.programs.closed() {
		_ = d.fixings.end(f) // It has nothing to close.
		return nil
	}
	return f
}

// variablesOf lists the places of the parameters to watch. Programs with other constants would round differently.
func variablesOf(main *function, p *programs) (places []int) {
	for i, parameter := range main.parameters {
		if isVariable(main.names[i], parameter) && !tuned.Deterministic(p.options.Tuning) {
			places = append(places, i)
		}
	}
	return places
}

// fixings are those of a device that have not ended.
type fixings struct {
	dev   *executor.Device
	mu    sync.Mutex
	all   map[*fixing]bool
	bytes int
	// readers counts those that hold each tensor.
	readers map[*executor.Tensor]int
}

func (s *fixings) room() int {
	return cmp.Or(s.dev.MemoryStats().Limit, s.dev.Description().Memory)/fixedShare - s.bytes
}

func (s *fixings) add(f *fixing) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.bytes > s.room() {
		return false
	}
	if s.all == nil {
		s.all, s.readers = map[*fixing]bool{}, map[*executor.Tensor]int{}
	}
	s.all[f], s.bytes = true, s.bytes+f.bytes
	for _, t := range f.programs.fixed {
		s.readers[t]++
	}
	return true
}

// claim raises a fixing's claim if there is room. What is computed from variables alone can be far larger than they are.
func (s *fixings) claim(f *fixing, bytes int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if more := bytes - f.bytes; more > 0 && s.all[f] && more <= s.room() {
		f.bytes, s.bytes = bytes, s.bytes+more
	}
	return bytes <= f.bytes
}

// endIf closes the programs of some fixings, once the calls in progress have returned.
func (s *fixings) endIf(chosen func(*fixing) bool) (err error) {
	s.mu.Lock()
	ending := slices.DeleteFunc(slices.Collect(maps.Keys(s.all)), func(f *fixing) bool { return !chosen(f) })
	for _, f := range ending {
		f.ended.Store(true)
		delete(s.all, f)
		s.bytes -= f.bytes
		for _, t := range f.programs.fixed {
			if s.readers[t]--; s.readers[t] == 0 {
				delete(s.readers, t)
			}
		}
	}
	s.mu.Unlock()
	for _, f := range ending {
		err = errors.Join(err, f.programs.close())
	}
	return err
}

func (s *fixings) end(f *fixing) error {
	return s.endIf(func(other *fixing) bool { return other == f })
}

// forget ends those that hold a tensor, which is to be freed or has changed.
func (s *fixings) forget(t *executor.Tensor) error {
	s.mu.Lock()
	held := s.readers[t] > 0
	s.mu.Unlock()
	if !held {
		return nil
	}
	return s.endIf(func(f *fixing) bool { return slices.Contains(slices.Collect(maps.Values(f.programs.fixed)), t) })
}
