// Package compiler makes a graph a schedule for one device, and runs it. Package program is its public face.
package compiler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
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
	KeepFloat32  []string
	ChannelsLast tuning.Switch
	Dims         map[string]int
	Variables    variables
	Streams      int
	Devices      map[string]*executor.Device
}

func (o Options) passes(dev *executor.Device) (chosen passes.Options) {
	if dev.Description().Accelerator {
		chosen = passes.ForAccelerator()
	}
	chosen.Layout = passes.ChannelsLastIfFaster
	chosen.Precision = o.Precision
	if o.ChannelsLast > 0 {
		chosen.Layout = passes.ChannelsLast
	} else if o.ChannelsLast < 0 {
		chosen.Layout = passes.KeepLayout
	}
	return chosen
}

// Port is an input or an output of a program.
type Port struct {
	Name  string
	Shape executor.Shape
}

// Program is a graph compiled for one device. Any number of goroutines may run it at once, on any of the device's streams,
// unless it updates variables: then each run must be ordered after the last, as it is on one stream.
type Program struct {
	dev             *executor.Device
	Inputs, Outputs []Port
	Report          Report

	// mu keeps Close from stopping a run half-way.
	mu        sync.RWMutex
	schedule  *schedule // nil once closed
	replayer  *replayer
	kernels   []*kernel
	constants []*executor.Buffer
	state     state
}

// Compile makes a program. It does not change g or keep it, so a graph can be compiled many times.
func Compile(ctx context.Context, dev *executor.Device, g *ir.Graph, opts Options) (*Program, error) {
	if dev == nil {
		return nil, errs.Invalid("device is nil")
	}
	defer trace.Begin("program", "compile")("device", dev)
	p := &Program{dev: dev}
	planner := newPlanner(dev, opts)
	err := p.compile(ctx, g, planner)
	if err == nil {
		err = p.bindState(ctx, g, opts)
	}
	if err = errors.Join(err, planner.closeExcept(p.kernels)); err != nil {
		return nil, errors.Join(err, p.release())
	}
	return p, nil
}

func (p *Program) compile(ctx context.Context, g *ir.Graph, planner *planner) error {
	lanes, err := newStager(p.dev, planner.opts.Streams)
	if err != nil {
		return err
	}
	if g, err = prepare(g, p.dev, planner.opts); err != nil {
		return err
	}
	if g, err = passes.Run(g, planner.opts.passes(p.dev)); err != nil {
		return err
	}
	fused, report, err := fuse.Apply(g, planner.opts.Fusion)
	if err != nil {
		return err
	}
	if g, err = planner.settle(ctx, fused, &report); err != nil {
		return err
	}
	if g, err = passes.WidenSums(g); err != nil {
		return err
	}
	tasks, err := planner.planGraph(ctx, g)
	if err != nil {
		return err
	}
	once, eachRun := splitConstant(g, tasks)
	constants, err := makeConstants(ctx, p.dev, g, once, eachRun)
	p.constants = slices.Collect(maps.Values(constants))
	if err != nil {
		return err
	}
	for _, n := range g.Inputs() {
		p.Inputs = append(p.Inputs, Port{n.Op.(ir.Input).Name, n.Shapes[0]})
	}
	for _, out := range g.Outputs() {
		p.Outputs = append(p.Outputs, Port{out.Name, out.Value.Shape()})
	}
	p.kernels = kernelsOf(eachRun)
	p.schedule = newSchedule(eachRun, constants, g.Inputs(), g.Outputs(), lanes)
	p.Report = newReport(report, eachRun, p.schedule, p.constants)
	p.replayer, err = newReplayer(p.dev, p.schedule, slices.Concat(p.Inputs, p.Outputs))
	return err
}

// NewOutputs allocates a tensor for each output, in stream order. The caller frees them.
func (p *Program) NewOutputs(s *executor.Stream) ([]*executor.Tensor, error) {
	if err := p.checkStream(s); err != nil {
		return nil, err
	}
	tensors := make([]*executor.Tensor, 0, len(p.Outputs))
	for _, port := range p.Outputs {
		t, err := executor.NewTensor(s, port.Shape)
		if err != nil {
			for _, made := range tensors {
				err = errors.Join(err, made.Free())
			}
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// Run enqueues the program on a stream, which may be capturing, and does not wait for it.
//
// inputs and outputs are contiguous tensors of the shapes that [Program.Inputs] and [Program.Outputs] list, in that
// order. No output may overlap an input or another output. If ctx has ended, Run enqueues nothing.
//
// Once a run meets the same memory as an earlier one, it is replayed as one command buffer.
func (p *Program) Run(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if err := p.admit(ctx, s, inputs, outputs); err != nil {
		return err
	}
	return p.state.around(s, inputs, outputs, p.replayer.run)
}

// admit says why a run cannot begin. The caller holds mu.
func (p *Program) admit(ctx context.Context, s *executor.Stream, inputs, outputs tensors) error {
	if p.schedule == nil {
		return errs.Of(executor.ErrClosed, "program is closed")
	}
	return cmp.Or(p.checkRun(s, inputs, outputs), ctx.Err())
}

// Close releases the program's plans and constants, once the work that uses them has finished.
func (p *Program) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.schedule == nil {
		return errs.Of(executor.ErrClosed, "program is closed")
	}
	return p.release()
}

func (p *Program) release() error {
	err := errors.Join(p.replayer.close(), p.state.close())
	for _, k := range p.kernels {
		err = errors.Join(err, k.Close())
	}
	for _, b := range p.constants {
		err = errors.Join(err, b.Free())
	}
	p.schedule, p.replayer, p.kernels, p.constants = nil, nil, nil, nil
	return err
}
