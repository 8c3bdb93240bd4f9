package compiler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

const (
	// recomputeShare bounds the memory traffic that recomputing adds, as a fraction of the program's.
	recomputeShare = 0.02
	// leastRecomputed is the fewest bytes that are worth a launch.
	leastRecomputed = 1 << 20
)

// idle is a stretch of a schedule through which nothing reads a task's result.
type idle struct {
	of *task
	// readers are the places of the tasks that read it afterwards.
	readers []int
}

// recompute lets the largest results of activations, and of training normalisations that are fused with one, die after
// the forward pass. It computes them again for the backward pass, which keeps their inputs anyway.
func (p *planner) recompute(ctx context.Context, g *ir.Graph, tasks []*task) ([]*task, error) {
	if !slices.ContainsFunc(tasks, worthRecomputing) {
		return tasks, nil
	}
	budget := 0.0
	for _, t := range tasks {
		budget += recomputeShare * float64(t.bytes())
	}
	var chosen []idle
	var again []*task
	for _, r := range findIdle(g, tasks) {
		if cost := 2 * float64(r.size()); cost <= budget {
			budget, chosen, again = budget-cost, append(chosen, r), append(again, p.again(r.of.node))
		}
	}
	if err := p.build(ctx, again); err != nil {
		return nil, err
	}
	before := map[*task][]*task{}
	for i, r := range chosen {
		if errors.Is(again[i].err, tuning.ErrCacheMiss) {
			return nil, again[i].err
		} else if again[i].err == nil {
			first := tasks[r.readers[0]]
			before[first] = append(before[first], again[i])
			for _, place := range r.readers {
				tasks[place].redirect(r.of.node.Result(0), again[i].node.Result(0))
			}
		}
	}
	var all []*task
	for _, t := range tasks {
		all = append(append(all, before[t]...), t)
	}
	return all, nil
}

func worthRecomputing(t *task) bool {
	norm, _ := t.node.Op.(ir.BatchNormTraining)
	activates := norm.Activation != dnn.Identity || ir.Is[ir.Elementwise](t.node) && len(t.node.Args) == 1
	return activates && t.node.Varies && t.node.Shapes[0].Size() >= leastRecomputed
}

func (r idle) size() int { return r.of.node.Shapes[0].Size() }

// findIdle returns those that span the middle of the time for which the task's input is kept, largest first.
func findIdle(g *ir.Graph, tasks []*task) (stretches []idle) {
	touches := map[ir.Value][]int{}
	for place, t := range tasks {
		for _, o := range t.Operands {
			touches[o.Value.Storage()] = append(touches[o.Value.Storage()], place)
		}
	}
	for _, out := range g.Outputs() {
		delete(touches, out.Value.Storage())
	}
	for place, t := range tasks {
		if !worthRecomputing(t) {
			continue
		}
		x, y := touches[t.node.Args[0].Storage()], touches[t.node.Result(0)]
		if len(x) == 0 {
			continue
		}
		end := x[len(x)-1]
		if late, _ := slices.BinarySearch(y, (place+end)/2+1); late > 1 && late < len(y) && y[late] <= end && y[late] > y[late-1]+1 {
			stretches = append(stretches, idle{t, y[late:]})
		}
	}
	slices.SortStableFunc(stretches, func(a, b idle) int { return cmp.Compare(b.size(), a.size()) })
	return stretches
}

// again returns a task that repeats a node's result: a normalisation's from the statistics that it wrote.
// Its own node is in no graph.
func (p *planner) again(n *ir.Node) *task {
	again := &ir.Node{Varies: n.Varies, Name: n.Name + "/again", Op: n.Op, Args: n.Args, Shapes: n.Shapes[:1]}
	if training, ok := n.Op.(ir.BatchNormTraining); ok {
		again.Op, again.Args = ir.BatchNorm(training), append(slices.Clone(n.Args), n.Result(1), n.Result(2))
	}
	calls, _ := again.Lower(p.target) // Both have a lowering.
	return &task{Call: calls[0], node: again}
}

// redirect makes a task read another value's memory in place of that of from.
func (t *task) redirect(from, to ir.Value) {
	for i, o := range t.Operands {
		if o.Value.Storage() == from {
			t.Operands[i].Value = to
		}
	}
}
