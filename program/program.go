// Package program compiles a graph for a device, and runs it.
//
// [Compile] does all the slow work: it fuses the graph, chooses an implementation for each node, uploads the constants,
// computes whatever depends on nothing else, and plans the memory. [Program.Run] then only enqueues work.
package program

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/trace"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/tuning"
)

// Options steers compilation. The zero value follows the environment.
type Options struct {
	Fusion fusion.Options
	// Tuning applies to every step.
	Tuning tuning.Options
	// AllowTF32 lets convolutions and matrix products round F32 operands to 10 bits of mantissa, which tensor cores
	// run several times faster.
	AllowTF32 bool
	// Precision, if it is F16 or BF16, runs F32 convolutions and matrix products, and what lies between them, in that
	// type. Inputs and outputs keep their types, and statistics, losses, positions and angles stay F32.
	Precision executor.DType
	// KeepFloat32 names nodes that Precision leaves in F32. A name also covers the nodes whose names continue it with
	// a slash. One that covers no node is an error.
	KeepFloat32 []string
	// ChannelsLast runs NCHW convolutions, and the nodes that follow them, in NHWC. Its zero value does so on a GPU,
	// where that saves transposes. Inputs and outputs keep their layout.
	ChannelsLast tuning.Switch
	// Dims gives sizes to the graph's named dimensions. One that is left out keeps the size it was declared with.
	Dims map[string]int
	// Variables has a contiguous tensor for each of the graph's variables, and may have others. The program uses those
	// very tensors until it is closed. They may not overlap each other, or a run's outputs.
	Variables Variables
	// Streams is the most steps that run side by side, where they are independent and too small to fill the device.
	// 0 means 4.
	Streams int
	// Devices holds the other devices that nodes are placed on, by the names given to [graph.Value.On]. They must stay
	// open for as long as the program does.
	Devices map[string]*executor.Device
}

func (o Options) passes(dev *executor.Device) (chosen passes.Options) {
	if dev.Description().Accelerator {
		chosen = passes.ForAccelerator()
	}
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
	inputs, outputs []Port
	report          Report

	// mu keeps Close from stopping a run half-way.
	mu        sync.RWMutex
	schedule  *schedule // nil once closed
	replayer  *replayer
	kernels   []*kernel
	constants []*executor.Buffer
	state     state
}

// Compile makes a program. It does not change g or keep it, so a graph can be compiled many times.
func Compile(ctx context.Context, dev *executor.Device, g *graph.Graph, opts Options) (*Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	if dev == nil {
		return nil, errs.Invalid("program: compile: device is nil")
	}
	defer trace.Begin("program", "compile")("device", dev)
	p := &Program{dev: dev}
	planner := newPlanner(dev, opts)
	err := p.compile(ctx, (*ir.Graph)(g), planner)
	if err == nil {
		err = p.bindState(ctx, (*ir.Graph)(g), opts)
	}
	if err = errors.Join(err, planner.closeExcept(p.kernels)); err != nil {
		return nil, errs.In("program: compile", errors.Join(err, p.release()))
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
	fused, report, err := fusion.Apply((*graph.Graph)(g), planner.opts.Fusion)
	if err != nil {
		return err
	}
	if g, err = planner.settle(ctx, (*ir.Graph)(fused), &report); err != nil {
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
		p.inputs = append(p.inputs, Port{n.Op.(ir.Input).Name, n.Shapes[0]})
	}
	for _, out := range g.Outputs() {
		p.outputs = append(p.outputs, Port{out.Name, out.Value.Shape()})
	}
	p.kernels = kernelsOf(eachRun)
	p.schedule = newSchedule(eachRun, constants, g.Inputs(), g.Outputs(), lanes)
	p.report = newReport(report, eachRun, p.schedule, p.constants)
	p.replayer, err = newReplayer(p.dev, p.schedule, slices.Concat(p.inputs, p.outputs))
	return err
}

// Inputs lists what a run reads, in the order of declaration.
func (p *Program) Inputs() []Port { return clonePorts(p.inputs) }

// Outputs lists what a run writes, in the order of declaration.
func (p *Program) Outputs() []Port { return clonePorts(p.outputs) }

func clonePorts(ports []Port) []Port {
	ports = slices.Clone(ports)
	for i := range ports {
		ports[i].Shape.Dims = slices.Clone(ports[i].Shape.Dims)
	}
	return ports
}

// Report says how the program runs. The caller must not change it.
func (p *Program) Report() Report { return p.report }

// NewOutputs allocates a tensor for each output, in stream order. The caller frees them.
func (p *Program) NewOutputs(s *executor.Stream) ([]*executor.Tensor, error) {
	if p == nil {
		return nil, errNilProgram
	}
	if err := p.checkStream(s); err != nil {
		return nil, errs.In("program: new outputs", err)
	}
	tensors := make([]*executor.Tensor, 0, len(p.outputs))
	for _, port := range p.outputs {
		t, err := executor.NewTensor(s, port.Shape)
		if err != nil {
			for _, made := range tensors {
				err = errors.Join(err, made.Free())
			}
			return nil, errs.In("program: new outputs", err)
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
	if p == nil {
		return errNilProgram
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if err := p.admit(ctx, s, inputs, outputs); err != nil {
		return errs.In("program: run", err)
	}
	return errs.In("program: run", p.state.around(s, inputs, outputs, p.replayer.run))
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
	if p == nil {
		return errNilProgram
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.schedule == nil {
		return errs.Of(executor.ErrClosed, "program: close: program is closed")
	}
	return errs.In("program: close", p.release())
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
