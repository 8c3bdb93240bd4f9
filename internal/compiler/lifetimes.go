package compiler

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// lifetimes places values in an arena, task by task.
type lifetimes struct {
	arena
	homes   map[ir.Value]home
	lastUse map[ir.Value]*task
	// shared is what another lane may be reading.
	shared map[ir.Value]bool
}

// planArena gives each value that has no home a span, from the first task that touches it to the last.
// It stops short if ctx ends.
func (s *scheduler) planArena(ctx context.Context, tasks []*task, stages []stage) {
	l := lifetimes{homes: s.homes, lastUse: make(map[ir.Value]*task, len(s.homes)+len(tasks))}
	for _, t := range tasks {
		for _, o := range t.Operands {
			l.lastUse[o.Memory()] = t
		}
	}
	for _, st := range stages {
		if ctx.Err() != nil {
			return
		}
		l.shared = st.shared()
		members := slices.Concat(st...)
		for _, t := range members {
			if l.house(t); len(st) == 1 {
				l.retire(t)
			}
		}
		// Lanes run in any order, so what one has finished with is not free for another.
		for _, t := range members {
			l.retire(t)
		}
	}
	s.arena = l.size
}

func (l *lifetimes) house(t *task) {
	for i, o := range t.Operands {
		v := o.Memory()
		if _, housed := l.homes[v]; housed {
			continue
		}
		if donor, ok := l.donor(t, i); ok {
			l.homes[v] = l.homes[donor]
			delete(l.lastUse, donor)
		} else {
			l.homes[v] = home{region: inArena, span: l.take(v.Shape().Size())}
		}
	}
}

func (l *lifetimes) retire(t *task) {
	for _, o := range t.Operands {
		if v := o.Memory(); l.lastUse[v] == t {
			l.release(l.homes[v].span)
			delete(l.lastUse, v)
		}
	}
}

// donor finds a value that t reads for the last time, and may overwrite with its operand out.
func (l *lifetimes) donor(t *task, out int) (ir.Value, bool) {
	size := t.Operands[out].Memory().Shape().Size()
	if t.Operands[out].Within.Node != nil {
		return ir.Value{}, false
	}
	for _, o := range t.Operands[:out] {
		v := o.Memory()
		h, housed := l.homes[v]
		if housed && h.region == inArena && l.lastUse[v] == t && !l.shared[v] && v.Shape().Size() == size && t.mayOverwrite(v, out) {
			return v, true
		}
	}
	return ir.Value{}, false
}

// mayOverwrite reports whether operand out may be the memory of v, in every way that the task reads v.
func (t *task) mayOverwrite(v ir.Value, out int) bool {
	for in, o := range t.Operands {
		if o.Memory() == v && (o.Shape.Size() != t.Operands[out].Shape.Size() || t.kernel.InPlace == nil || !t.kernel.InPlace(out, in)) {
			return false
		}
	}
	return true
}
