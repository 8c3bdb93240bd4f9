package compiler

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

const (
	defaultStreams, maxStreams = 4, 16
	// maxStage bounds the search for dependencies, and the memory that a stage keeps from reuse.
	maxStage = 24
	// A compute unit gets through about this much in the few microseconds that a launch takes to start and to drain.
	bytesPerUnit, operationsPerUnit = 64 << 10, 4 << 20
)

// stage is a run of tasks, dealt into lanes that do not depend on each other.
type stage [][]*task

// stager cuts a list of tasks into stages. Its zero value makes a single lane.
type stager struct{ streams, units int }

// small reports whether a task leaves most of the device idle. Workspace counts because each lane needs its own.
func (s stager) small(t *task) bool {
	if s.streams < 2 || nestedOf(t.kernel) != nil {
		return false
	}
	bytes, report := t.bytes(), t.kernel.Report()
	for _, c := range report.Candidates {
		if c.Name == report.Chosen {
			bytes += c.Workspace
		}
	}
	return bytes <= s.units*bytesPerUnit && t.operations() <= float64(s.units*operationsPerUnit)
}

// cut stops short if ctx ends.
func (s stager) cut(ctx context.Context, tasks []*task) (stages []stage) {
	var open stage
	restart := func(next stage) {
		if len(open) > 0 && len(open[0]) > 0 {
			stages = append(stages, open)
		}
		open = next
	}
	for _, t := range tasks {
		if ctx.Err() != nil {
			return nil
		}
		if !s.small(t) {
			restart(stage{{t}})
			restart(nil)
			continue
		}
		lanes, last := open.awaited(t)
		switch {
		case len(open) == 0, len(lanes) > 1, open.size() >= maxStage, len(lanes) == 0 && len(open) == s.streams:
			restart(stage{{t}})
		case len(lanes) == 0:
			open = append(open, []*task{t})
		case len(open) == 1 && last < len(open[0])-1:
			// The chain divides after the task that t waits for.
			branch := slices.Clone(open[0][last+1:])
			open[0] = open[0][:last+1]
			restart(stage{branch, {t}})
		default:
			open[lanes[0]] = append(open[lanes[0]], t)
		}
	}
	restart(nil)
	return stages
}

func (st stage) size() (tasks int) {
	for _, lane := range st {
		tasks += len(lane)
	}
	return tasks
}

// awaited returns the lanes that t must follow, and in the last of them, the last task that it must follow.
func (st stage) awaited(t *task) (lanes []int, last int) {
	for i, lane := range st {
		for j, earlier := range slices.Backward(lane) {
			if t.conflicts(earlier) {
				lanes, last = append(lanes, i), j
				break
			}
		}
	}
	return lanes, last
}

// conflicts reports whether either task writes memory that the other uses.
func (t *task) conflicts(other *task) bool {
	for _, mine := range t.Operands {
		for _, theirs := range other.Operands {
			if mine.Overlaps(theirs) && (t.writes(mine) || other.writes(theirs)) {
				return true
			}
		}
	}
	return false
}

func (t *task) writes(o ir.Operand) bool {
	if t.assignsInPlace() && o.Value.Storage() == t.overwrites {
		return true
	}
	return o.Value.Node == t.node || slices.ContainsFunc(t.parts, func(part *task) bool { return part.writes(o) })
}

// shared returns the values that more than one lane uses.
func (st stage) shared() map[ir.Value]bool {
	if len(st) == 1 {
		return nil
	}
	user, shared := map[ir.Value]int{}, map[ir.Value]bool{}
	for i, lane := range st {
		for _, t := range lane {
			for _, o := range t.Operands {
				v := o.Memory()
				if earlier, used := user[v]; used && earlier != i {
					shared[v] = true
				}
				user[v] = i
			}
		}
	}
	return shared
}
