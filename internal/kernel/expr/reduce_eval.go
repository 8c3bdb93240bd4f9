package expr

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// reducer evaluates a simplified program that has reduced axes.
type reducer struct {
	*Program
	passes []pass
	sweeps []*sweep
	// rows stores the outputs that have an element for each row.
	rows *sweep
	// results gives each reduction's place among the views, after the operands and counters.
	results map[Ref]int
	places  int
}

func newReducer(p *Program) *reducer {
	passes, rows := p.passes()
	r, views := &reducer{Program: p, passes: passes, results: map[Ref]int{}}, p.views()
	for _, s := range passes {
		for _, x := range s.reductions {
			r.results[x] = len(views)
			views = append(views, p.PerRow(unrounded(p.Type(x)).Shape(r.rowCount())))
		}
	}
	r.places = len(views)
	for _, s := range passes {
		r.sweeps = append(r.sweeps, p.newSweep(s, p.Dims, views, r.results))
	}
	if len(rows.outputs) > 0 {
		dims := slices.Clone(p.Dims)
		for d := range dims {
			dims[d] = pick(p.reduces(d), 1, dims[d])
		}
		r.rows = p.newSweep(rows, dims, views, r.results)
	}
	return r
}

// unrounded returns the type that stores a value of type t as it is held.
func unrounded(t executor.DType) executor.DType {
	return pick(laneOf(t) == float32Lane, executor.F32, t)
}

func (p *Program) rowCount() int { return p.Points() / p.RowLength() }

func (r *reducer) run(operands [][]byte) {
	memory := make([][]byte, r.places)
	copy(memory, operands)
	for i, s := range r.passes {
		if len(s.reductions) == 0 {
			r.sweeps[i].run(memory)
			continue
		}
		for j, total := range r.reduce(s, r.sweeps[i], memory) {
			x := s.reductions[j]
			memory[r.results[x]] = stored(unrounded(r.Type(x)), total.result())
		}
	}
	if r.rows != nil {
		r.rows.run(memory)
	}
}

// reduce shares a pass among threads in a way that does not depend on how many there are.
func (r *reducer) reduce(s pass, e *sweep, memory [][]byte) []totals {
	t := &e.tiling
	if !r.reduces(0) {
		// No row spans two indices of the first axis.
		all, together := r.newTotals(s), pick(t.axis == 0, 1, t.many/r.Dims[0])
		parallel.For(t.many, roundUp(e.grain(), together), func(first, end int) { r.fold(s, e, memory, first, end, all) })
		return all
	}
	const mostParts, pointsPerTotal = 32, 16
	share := max(e.grain(), ceilDiv(t.many, min(mostParts, ceilDiv(r.RowLength(), pointsPerTotal))))
	parts := make([][]totals, ceilDiv(t.many, share))
	parallel.For(len(parts), 1, func(first, end int) {
		for i := first; i < end; i++ {
			parts[i] = r.newTotals(s)
			r.fold(s, e, memory, i*share, min((i+1)*share, t.many), parts[i])
		}
	})
	for _, part := range parts[1:] {
		for j, total := range part {
			parts[0][j].merge(total)
		}
	}
	return parts[0]
}

func (r *reducer) newTotals(s pass) (all []totals) {
	for _, x := range s.reductions {
		n := r.Nodes[x]
		all = append(all, newTotals(n.Op, r.Type(n.Args[0]), r.rowCount()))
	}
	return all
}

// fold adds some tiles to the totals, a stretch of the last axis at a time.
func (r *reducer) fold(s pass, e *sweep, memory [][]byte, first, end int, all []totals) {
	rows, last := &e.accesses[r.results[s.reductions[0]]], len(r.Dims)-1
	e.runTiles(memory, first, end, func(w *worker, n int) {
		corner, length := rows.start(w.corner)/rows.width, min(n, r.Dims[last])
		for j, term := range e.terms {
			values, places := w.values[term.Args[0]], w.values[term.Args[len(term.Args)-1]]
			for k := 0; k < n; k += length {
				all[j].fold(stretch{values, places, k, k + length, corner + rows.offset(k), r.reduces(last)})
			}
		}
	})
}
