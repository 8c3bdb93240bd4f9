// Package compiler makes a graph a schedule for one device, and runs it. Package program is its public face.
package compiler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/trace"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/tuning"
)

// Options is program.Options, which says what each field does.
type Options struct {
	Fusion       fuse.Options
	Tuning       tuning.Options
	AllowTF32    bool
	Precision    executor.DType
	Weights      string
	Products     string
	KeepFloat32  []string
	ChannelsLast tuning.Switch
	Dims         map[string]int
	Variables    variables
	Streams      int
	Devices      map[string]*executor.Device
	Ranges       Ranges

	// shared is set for the programs of a [Family], and passes with the options to those nested in them.
	shared *shared
}

// OptionsOf converts a program.Options. That package sets it, for the other faces of the compiler.
var OptionsOf func(programOptions any) Options

func (o Options) check(dev *executor.Device) error {
	switch {
	case dev == nil:
		return errs.Invalid("device is nil")
	case o.Streams < 0 || o.Streams > maxStreams:
		return errs.Invalid("Streams is %d: want from 1 to %d, or 0 for the default", o.Streams, maxStreams)
	}
	return nil
}

func (o Options) passes(dev *executor.Device) (chosen passes.Options) {
	if dev.Description().Accelerator {
		chosen = passes.ForAccelerator()
	}
	chosen.Layout = passes.ChannelsLastIfFaster
	chosen.Precision, chosen.Products, chosen.AllowTF32 = o.Precision, o.Products, o.AllowTF32
	if o.ChannelsLast > 0 {
		chosen.Layout = passes.ChannelsLast
	} else if o.ChannelsLast < 0 {
		chosen.Layout = passes.KeepLayout
	}
	return chosen
}

// Compile makes a program. It does not change g or keep it.
func Compile(ctx context.Context, dev *executor.Device, g *ir.Graph, opts Options) (*Program, error) {
	return compile(ctx, dev, g, false, opts)
}

func compile(ctx context.Context, dev *executor.Device, g *ir.Graph, redrawn bool, opts Options) (*Program, error) {
	if err := opts.check(dev); err != nil {
		return nil, err
	}
	if len(g.Outputs()) == 0 {
		return nil, errs.Invalid("the graph has no outputs: declare one with Output")
	}
	defer trace.Begin("program", "compile")("device", dev)
	p := &Program{dev: dev, redrawn: redrawn}
	if opts.shared != nil {
		p.share = &share{shared: opts.shared, dev: dev}
	}
	planner := newPlanner(dev, opts, p.share)
	err := p.compile(ctx, g, opts, planner)
	if err = errors.Join(err, planner.closeExcept(p.kernels)); err != nil {
		return nil, errors.Join(err, p.release())
	}
	return p, nil
}

// rewrite is the first half of the pipeline, in which only predicates and fusion ask the device anything. Each stage heeds ctx.
func (p *planner) rewrite(ctx context.Context, g *ir.Graph, opts Options) (none fuse.Proposal, err error) {
	if g, err = g.Bind(ctx, opts.Dims); err != nil {
		return none, err
	}
	if g, err = passes.KeepFloat32(ctx, g, opts.KeepFloat32); err != nil {
		return none, err
	}
	if g, err = resolveControl(ctx, g, p.dev, opts); err != nil {
		return none, err
	}
	if g, err = passes.NarrowWeights(ctx, g, opts.Weights); err != nil {
		return none, err
	}
	if g, err = place(ctx, g, p.dev, opts); err != nil {
		return none, err
	}
	if g, err = passes.SplitSums(ctx, g); err != nil {
		return none, err
	}
	if g, err = passes.Run(ctx, g, opts.passes(p.dev)); err != nil {
		return none, err
	}
	return fuse.Propose(ctx, g, opts.Fusion, p.device(ctx))
}

// compile is the pipeline. A graph that a stencil has redrawn is past its first half.
func (p *Program) compile(ctx context.Context, g *ir.Graph, opts Options, planner *planner) (err error) {
	fused := fuse.Proposal{Graph: g}
	if !p.redrawn {
		if fused, err = planner.rewrite(ctx, g, opts); err != nil {
			return err
		}
	}
	if g, p.Report.Fusion, err = fused.Settle(ctx, opts.Fusion, planner.device(ctx)); err != nil {
		return err
	}
	if g, err = passes.WidenSums(ctx, g); err != nil {
		return err
	}

	// Its nodes become tasks, each with a kernel.
	tasks, err := planner.planGraph(ctx, g)
	if err != nil {
		return err
	}
	if tasks, err = planner.join(ctx, g, tasks); err != nil {
		return err
	}
	if tasks, err = planner.recompute(ctx, g, tasks); err != nil {
		return err
	}

	// Those that depend on no input run now.
	tasks, constants, err := p.foldConstants(ctx, g, tasks)
	if err != nil {
		return err
	}

	// The others move no more than they must, get lanes and memory, and are bound to the variables.
	tasks = spareMoves(ctx, g, tasks, opts.Fusion.Chains() && !haste.On(ctx), p.dev.Description().Accelerator)
	if err = planner.planBundles(ctx, tasks); err != nil {
		return err
	}
	lanes := stager{cmp.Or(opts.Streams, defaultStreams), p.dev.Description().ComputeUnits}
	if p.schedule, err = newSchedule(ctx, tasks, constants, g.Inputs(), g.Outputs(), lanes); err != nil {
		return err
	}
	if p.replayer, err = newReplayer(p.dev, p.schedule, g); err != nil {
		return err
	}
	if err = p.bindState(ctx, g, opts); err != nil {
		return err
	}
	if p.share == nil {
		p.kernels = kernelsOf(tasks)
	}
	return p.describe(ctx, tasks)
}

// spareMoves has tasks work in each other's memory and, if they may fuse, in each other's launches.
func spareMoves(ctx context.Context, g *ir.Graph, tasks []*task, fuses, accelerator bool) []*task {
	if patchVariables(ctx, g, tasks); fuses {
		tasks = writeThrough(ctx, g, tasks, accelerator)
	}
	if tasks = slices.DeleteFunc(shareMemory(g, tasks), (*task).idle); fuses && accelerator {
		tasks = bundleSiblings(ctx, tasks)
	}
	return tasks
}

// CountLaunches returns how many steps a run of a fused graph takes, as far as that can be told without a device.
func CountLaunches(ctx context.Context, g *ir.Graph, opts fuse.Options, accelerator bool) int {
	var tasks []*task
	unplanned := &ir.Kernel{InPlace: func(_, in int) bool { return in == 0 }}
	for _, n := range slices.DeleteFunc(g.LiveNodes(), func(n *ir.Node) bool { return !n.Varies }) {
		calls, _ := n.Lower(ir.Target{}) // A branch or a loop has none of its own.
		for _, call := range calls {
			tasks = append(tasks, &task{Call: call, node: n, kernel: unplanned})
		}
	}
	return len(spareMoves(ctx, g, tasks, opts.Chains(), accelerator))
}
