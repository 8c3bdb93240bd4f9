package compiler

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// maxPlanners bounds how many problems are tuned at once, since each holds trial operands on the device.
const maxPlanners = 8

// planner gives tasks their kernels, and plans each distinct problem once. It owns the kernels until it is closed.
type planner struct {
	dev  *executor.Device
	opts Options
	// first is, by key, the task that was planned.
	first map[string]*task
	// constant has the nodes lowered so far that depend on no input.
	constant map[*ir.Node]bool
}

func newPlanner(dev *executor.Device, opts Options) *planner {
	return &planner{dev, opts, map[string]*task{}, map[*ir.Node]bool{}}
}

// plan lowers nodes and plans their tasks in parallel. A task that cannot be planned holds its own error.
func (p *planner) plan(ctx context.Context, nodes []*ir.Node) (tasks []*task, err error) {
	for _, n := range nodes {
		if _, input := n.Op.(ir.Input); !input && p.areConstant(n.Args) {
			p.constant[n] = true
		}
		lowered, err := p.lower(n)
		if err != nil {
			return nil, errs.In(n.String(), err)
		}
		tasks = append(tasks, lowered...)
	}
	return tasks, p.build(ctx, tasks)
}

func (p *planner) build(ctx context.Context, tasks []*task) error {
	var workers errgroup.Group
	workers.SetLimit(min(runtime.GOMAXPROCS(0), maxPlanners))
	for _, t := range tasks {
		if p.first[t.key] == nil {
			p.first[t.key] = t
			workers.Go(func() error {
				t.kernel, t.err = t.build(ctx)
				return nil
			})
		}
	}
	err := errors.Join(workers.Wait(), ctx.Err())
	for _, t := range tasks {
		t.kernel, t.err = p.first[t.key].kernel, p.first[t.key].err
	}
	return err
}

func (p *planner) areConstant(values []ir.Value) bool {
	return !slices.ContainsFunc(values, func(v ir.Value) bool { return !p.constant[v.Node] })
}

// freezesWeights reports whether a product may keep its own copy of its second argument. No GPU would, and there the
// promise would only change the key of its stored tuning.
func (p *planner) freezesWeights(n *ir.Node) bool {
	return !p.dev.Description().Accelerator && p.hasConstantWeights(n, false)
}

// hasConstantWeights reports whether a product's second argument, and any bias after it, are ready before it first runs.
func (p *planner) hasConstantWeights(n *ir.Node, bias bool) bool {
	return !p.constant[n] && p.constant[n.Args[1].Node] && (!bias || p.constant[n.Args[2].Node])
}

// planGraph returns the tasks that the outputs need, in order, each with a kernel.
func (p *planner) planGraph(ctx context.Context, g *ir.Graph) ([]*task, error) {
	tasks, err := p.plan(ctx, liveNodes(g))
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		if t.err != nil {
			return nil, errs.In(t.node.String(), t.err)
		}
	}
	if tasks, err = p.join(ctx, g, tasks); err != nil {
		return nil, err
	}
	return p.recompute(ctx, g, tasks)
}

// closeExcept closes the kernels that the program does not take over.
func (p *planner) closeExcept(taken []*kernel) (err error) {
	skip := map[*kernel]bool{nil: true}
	for _, k := range taken {
		skip[k] = true
	}
	for _, t := range p.first {
		if !skip[t.kernel] {
			err = errors.Join(err, t.kernel.Close())
		}
	}
	return err
}

func liveNodes(g *ir.Graph) []*ir.Node {
	live := g.Live(false)
	return slices.DeleteFunc(slices.Clone(g.Nodes()), func(n *ir.Node) bool { return !live[n.ID] })
}

// kernelsOf lists each kernel once.
func kernelsOf(tasks []*task) (kernels []*kernel) {
	seen := map[*kernel]bool{}
	for _, t := range tasks {
		if !seen[t.kernel] {
			seen[t.kernel], kernels = true, append(kernels, t.kernel)
		}
	}
	return kernels
}
