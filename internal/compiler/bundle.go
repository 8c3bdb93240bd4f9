package compiler

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

const (
	// siblingReach is how many tasks ahead a sibling is looked for, which bounds how much longer its operands live.
	siblingReach = 6
	// Beyond bundledBytes a launch is a small share of a lone program's time, and its own tuning is worth more.
	bundledBytes = 32 << 20
	// A longer row than bundledRow may need several launches. The others bound a bundle's source.
	bundledRow, bundledParts, bundledOperands = 4096, 16, 64
)

// apart returns the tasks that a list of them joins, or else is.
func apart(tasks []*task) (all []*task) {
	for _, t := range tasks {
		if t.parts == nil {
			all = append(all, t)
		} else {
			all = append(all, t.parts...)
		}
	}
	return all
}

// replace puts one task in the place of two, after what the later needs and before what needs the earlier. It fails if
// a task in between is both.
func replace(tasks []*task, first, second int, whole *task) ([]*task, bool) {
	var ready []*task
	waiting := []*task{tasks[first]}
	for _, t := range tasks[first+1 : second] {
		switch {
		case !slices.ContainsFunc(waiting, t.conflicts):
			ready = append(ready, t)
		case t.conflicts(tasks[second]):
			return tasks, false
		default:
			waiting = append(waiting, t)
		}
	}
	return slices.Replace(tasks, first, second+1, slices.Concat(ready, []*task{whole}, waiting[1:])...), true
}

// bundleSiblings makes one launch of generated programs that are near each other and independent.
func bundleSiblings(ctx context.Context, tasks []*task) []*task {
	for i := 0; i < len(tasks) && ctx.Err() == nil; i++ {
		for j := i + 1; j < min(i+1+siblingReach, len(tasks)); j++ {
			whole := beside(tasks[i], tasks[j])
			if whole == nil {
				continue
			}
			var ok bool
			if tasks, ok = replace(tasks, i, j, whole); ok {
				j = i
			}
		}
	}
	return tasks
}

// beside returns a task that does the work of two at once, or nil.
func beside(a, b *task) *task {
	first, ok := a.bundle()
	if !ok {
		return nil
	}
	second, ok := b.bundle()
	if !ok || a.conflicts(b) || len(first.Parts)+len(second.Parts) > bundledParts || len(a.Operands)+len(b.Operands) > bundledOperands {
		return nil
	}
	m, n := len(first.Inputs), len(second.Inputs)
	operands := slices.Concat(a.Operands[:m], b.Operands[:n], a.Operands[m:], b.Operands[n:])
	return &task{Call: ir.BundleCall(first.Beside(second), operands), node: a.node, parts: apart([]*task{a, b})}
}

// bundle returns a task's programs, if they may share a launch with others.
func (t *task) bundle() (expr.Bundle, bool) {
	b, ok := expr.AsBundle(t.Key)
	long := func(part expr.Part) bool { return part.Program.RowLength() > bundledRow }
	_, untuned := t.Key.(expr.Bundle)
	return b, ok && !b.Idle() && (untuned || t.bytes() <= bundledBytes) && !slices.ContainsFunc(b.Parts, long)
}

// idle reports whether a task is a generated program that has nothing to write.
func (t *task) idle() bool {
	b, ok := expr.AsBundle(t.Key)
	return ok && !t.assignsInPlace() && t.parts == nil && b.Idle()
}

// planBundles plans the tasks that have no kernel yet.
func (p *planner) planBundles(ctx context.Context, tasks []*task) error {
	if err := p.build(ctx, slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.kernel != nil })); err != nil {
		return err
	}
	for _, t := range tasks {
		if t.err != nil {
			return errs.In(t.node.String(), t.err)
		}
	}
	return nil
}
