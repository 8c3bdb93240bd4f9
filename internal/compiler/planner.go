package compiler

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// maxPlanners bounds how many problems are tuned at once, since each holds trial operands on the device.
const maxPlanners = 8

// task is a call with its kernel.
type task struct {
	ir.Call
	node *ir.Node
	// parts are the tasks that it joins, among them its node's own. Most tasks have none.
	parts []*task
	// overwrites is the value, in a variable's memory, whose place its result takes. assigns names the output, if there
	// is one, that this spares a copy to the variable.
	overwrites ir.Value
	assigns    string
	// key is the call's Key as bytes.
	key string
	// The planner sets one of these.
	kernel *ir.Kernel
	err    error
	// shared says that the planner does not own the kernel.
	shared bool
}

// planner gives tasks their kernels, and plans each distinct problem once. It owns the kernels until it is closed.
type planner struct {
	dev    *executor.Device
	target ir.Target
	tuning tuning.Options
	// first is, by key, the task that was planned.
	first map[string]*task
	// share, if it is set, has the kernels of other shapes, and takes over the new ones.
	share *share
	// latest is the graph that planLive was last given, and tasks what it made of it.
	latest *ir.Graph
	tasks  []*task
}

func newPlanner(dev *executor.Device, opts Options, share *share) *planner {
	// No GPU would keep a copy of its weights, and there the promise would only change the key of its stored tuning.
	target := ir.Target{AllowTF32: opts.AllowTF32, FreezeWeights: !dev.Description().Accelerator}
	return &planner{dev: dev, target: target, tuning: opts.Tuning, first: map[string]*task{}, share: share}
}

// plan lowers nodes and plans their tasks in parallel. A task that cannot be planned holds its own error.
func (p *planner) plan(ctx context.Context, nodes []*ir.Node) (tasks []*task, err error) {
	for _, n := range nodes {
		calls, err := n.Lower(p.target)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, call := range calls {
			tasks = append(tasks, &task{Call: call, node: n})
		}
	}
	return tasks, p.build(ctx, tasks)
}

func (p *planner) build(ctx context.Context, tasks []*task) error {
	var workers errgroup.Group
	workers.SetLimit(min(runtime.GOMAXPROCS(0), maxPlanners))
	firsts, fresh := make([]*task, len(tasks)), []*task{}
	var key []byte
	for i := 0; i < len(tasks) && ctx.Err() == nil; i++ {
		t := tasks[i]
		key = ident.Append(key[:0], t.Key)
		if firsts[i] = p.first[string(key)]; firsts[i] != nil {
			t.key = firsts[i].key
			continue
		}
		t.key = string(key)
		p.first[t.key], firsts[i] = t, t
		if known, ok := p.share.takeKernel(t.key, haste.On(ctx)); ok {
			t.kernel, t.shared = known.kernel, true
			continue
		}
		fresh = append(fresh, t)
		workers.Go(func() error {
			t.kernel, t.err = t.Plan(ctx, p.dev, p.tuning)
			return nil
		})
	}
	if err := errors.Join(workers.Wait(), p.handOver(fresh, haste.On(ctx)), ctx.Err()); err != nil {
		return err
	}
	for i, t := range tasks {
		t.kernel, t.err = firsts[i].kernel, firsts[i].err
	}
	return nil
}

// handOver offers new kernels to the programs for other shapes.
func (p *planner) handOver(tasks []*task, hasty bool) (err error) {
	for _, t := range tasks {
		if p.share != nil && t.err == nil {
			known, closing := p.share.putKernel(t.key, hasty, &planned{t.kernel, t.node.Op})
			t.kernel, t.shared, err = known.kernel, true, errors.Join(err, closing)
		}
	}
	return err
}

// planLive plans the nodes that the outputs need. Fusion has usually asked for the same already.
func (p *planner) planLive(ctx context.Context, g *ir.Graph) ([]*task, error) {
	if g != p.latest {
		tasks, err := p.plan(ctx, g.LiveNodes())
		if err != nil {
			return nil, err
		}
		p.latest, p.tasks = g, tasks
	}
	return p.tasks, nil
}

// planGraph returns the tasks that the outputs need, in order, each with a kernel.
func (p *planner) planGraph(ctx context.Context, g *ir.Graph) ([]*task, error) {
	tasks, err := p.planLive(ctx, g)
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		if t.err != nil {
			return nil, errs.In(t.node.String(), t.err)
		}
	}
	return tasks, nil
}

// closeExcept closes the kernels that the program does not take over.
func (p *planner) closeExcept(taken []*ir.Kernel) (err error) {
	skip := map[*ir.Kernel]bool{nil: true}
	for _, k := range taken {
		skip[k] = true
	}
	for _, t := range p.first {
		if !skip[t.kernel] && !t.shared {
			err = errors.Join(err, t.kernel.Close())
		}
	}
	return err
}

// kernelsOf lists each kernel once.
func kernelsOf(tasks []*task) (kernels []*ir.Kernel) {
	seen := map[*ir.Kernel]bool{}
	for _, t := range tasks {
		if !seen[t.kernel] {
			seen[t.kernel], kernels = true, append(kernels, t.kernel)
		}
	}
	return kernels
}
