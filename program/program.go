// Package program compiles a graph for a device, and runs it.
//
// [Compile] does all the slow work: it fuses the graph, chooses an implementation for each node, uploads the constants,
// computes whatever depends on nothing else, and plans the memory. [Program.Run] then only enqueues work.
package program

import (
	"context"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// Options steers compilation. The zero value follows the environment.
type Options struct {
	Fusion fusion.Options
	// Tuning applies to every step.
	Tuning tuning.Options
	// AllowTF32 lets convolutions, matrix products and attention round F32 operands to 10 bits of mantissa, which tensor
	// cores run several times faster.
	AllowTF32 bool
	// Precision, if it is F16 or BF16, runs F32 convolutions and matrix products, and what lies between them, in that
	// type. Inputs and outputs keep their types, and statistics, losses, positions and angles stay F32.
	Precision executor.DType
	// Weights, unless it is empty, is "fp8", "int8" or "int4". Matrix products then keep their constant weights as codes of
	// that format, which changes results slightly. Matrices with fewer than 64 rows or columns stay as they are, as do
	// those that are embeddings too, and a last product that scores a vocabulary gets int8.
	Weights string
	// Products, unless it is empty, is "fp8". Products of at least 128 rows with a constant matrix then round both factors to
	// that format, with a scale for each column of the matrix and one for each row, which is found as the program runs.
	// That changes their results by a few percent. A last product that scores a vocabulary stays as it is.
	Products string
	// KeepFloat32 names nodes that those three leave alone. A name also covers the nodes whose names continue it with
	// a slash. One that covers no node is an error.
	KeepFloat32 []string
	// ChannelsLast runs NCHW convolutions, and the nodes that follow them, in NHWC. Its zero value does so
	// where that saves transposes. Inputs and outputs keep their layout.
	ChannelsLast tuning.Switch
	// Dims gives sizes to the graph's named dimensions. One that is left out keeps the size it was declared with.
	Dims map[string]int
	// Ranges lets named dimensions change from run to run. Each must be an axis of an input, which gives it its size.
	// The program then keeps a copy of the graph, and specialises it for each new shape. All shapes share the weights.
	// A new shape is not tuned until it has recurred, and then in the background.
	Ranges map[string]Range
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

// Range holds the sizes from Low to High, or with a High of 0, all from Low on. Its zero value holds every size.
type Range struct{ Low, High int }

func (o Options) internal() compiler.Options {
	ranges := compiler.Ranges{}
	for name, r := range o.Ranges {
		ranges[name] = compiler.Range(r)
	}
	return compiler.Options{
		Fusion: fuse.Options(o.Fusion), Tuning: o.Tuning, AllowTF32: o.AllowTF32, Precision: o.Precision, Weights: o.Weights,
		KeepFloat32: o.KeepFloat32, ChannelsLast: o.ChannelsLast, Dims: o.Dims, Ranges: ranges, Variables: o.Variables,
		Streams: o.Streams, Devices: o.Devices, Products: o.Products,
	}
}

func init() {
	compiler.OptionsOf = func(o any) compiler.Options { return o.(Options).internal() }
}

// Port is an input or an output of a program.
type Port struct {
	Name  string
	Shape executor.Shape
}

// Program is a graph compiled for one device. Any number of goroutines may run it at once, on any of the device's streams,
// unless it updates variables: then each run must be ordered after the last, as it is on one stream.
type Program struct {
	compiled        compiled
	dev             *executor.Device
	inputs, outputs []compiler.Port
	report          Report
}

// compiled finds the schedule for some inputs.
type compiled interface {
	For(ctx context.Context, inputs []*executor.Tensor, use func(*compiler.Program) error) error
	WaitForTuning(ctx context.Context) error
	Close() error
}

// Compile makes a program. It does not change g or keep it, so a graph can be compiled many times.
func Compile(ctx context.Context, dev *executor.Device, g *graph.Graph, opts Options) (*Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	if len(opts.Ranges) > 0 {
		r, err := compiler.CompileRanged(ctx, dev, (*ir.Graph)(g), opts.internal())
		if err != nil {
			return nil, errs.In("program: compile", err)
		}
		return &Program{r, dev, r.Inputs, r.Outputs, newReport(r.Report)}, nil
	}
	p, err := compiler.Compile(ctx, dev, (*ir.Graph)(g), opts.internal())
	if err != nil {
		return nil, errs.In("program: compile", err)
	}
	return &Program{p, dev, p.Inputs, p.Outputs, newReport(p.Report)}, nil
}

// Inputs lists what a run reads, in the order of declaration. With [Options.Ranges], this and all else that describes the
// program is for its first sizes: those in [Options.Dims], or else the nearest to the declared ones.
func (p *Program) Inputs() []Port { return clonePorts(p.inputs) }

// Outputs lists what a run writes, in the order of declaration.
func (p *Program) Outputs() []Port { return clonePorts(p.outputs) }

func clonePorts(ports []compiler.Port) (clones []Port) {
	for _, port := range ports {
		clones = append(clones, Port{port.Name, port.Shape.DType.Shape(port.Shape.Dims...)})
	}
	return clones
}

// Report says how the program runs. The caller must not change it.
func (p *Program) Report() Report { return p.report }

// NewOutputs allocates a tensor for each output, in stream order. The caller frees them.
func (p *Program) NewOutputs(s *executor.Stream) ([]*executor.Tensor, error) {
	if !p.made() {
		return nil, errNilProgram
	}
	outputs, err := compiler.NewTensors(p.dev, s, p.outputs)
	return outputs, errs.In("program: new outputs", err)
}

// Run enqueues the program on a stream, which may be capturing, and does not wait for it.
//
// inputs and outputs are contiguous tensors of the shapes that [Program.Inputs] and [Program.Outputs] list, in that
// order, or of those at other sizes in [Options.Ranges]. No output may overlap an input or another output. If ctx has ended, Run enqueues nothing.
//
// Once a run meets the same memory as an earlier one, it is replayed as one command buffer.
//
// Run does wait for the predicates of [graph.Graph.If] and [graph.Graph.While], and now and then in a long
// [graph.Graph.Scan]. If ctx ends there, the outputs are undefined. No variable is updated, except that scatters which
// [graph.Graph.Assign] applies in place may have been applied.
func (p *Program) Run(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) error {
	if !p.made() {
		return errNilProgram
	}
	if static, ok := p.compiled.(*compiler.Program); ok {
		return errs.In("program: run", static.Run(ctx, s, inputs, outputs)) // This path allocates no closure.
	}
	return errs.In("program: run", p.compiled.For(ctx, inputs, func(c *compiler.Program) error { return c.Run(ctx, s, inputs, outputs) }))
}

// Call is [Program.Run] with outputs that it allocates in stream order, in the shapes that follow from the inputs'.
// The caller frees them.
func (p *Program) Call(ctx context.Context, s *executor.Stream, inputs []*executor.Tensor) (outputs []*executor.Tensor, err error) {
	if !p.made() {
		return nil, errNilProgram
	}
	err = p.compiled.For(ctx, inputs, func(c *compiler.Program) (err error) {
		outputs, err = c.Call(ctx, s, inputs)
		return err
	})
	return outputs, errs.In("program: call", err)
}

// WaitForTuning waits until the shapes that have recurred are tuned. With [Options.Ranges] that goes on in the background, and
// no run waits for it.
func (p *Program) WaitForTuning(ctx context.Context) error {
	if !p.made() {
		return errNilProgram
	}
	return errs.In("program: wait for tuning", p.compiled.WaitForTuning(ctx))
}

// Profile is [Program.Run] with a timer round each step. It waits for the run, and returns the device time of each of
// the report's Steps. The steps run one after another, and on a GPU a timer adds a few microseconds to each.
func (p *Program) Profile(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) ([]time.Duration, error) {
	if !p.made() {
		return nil, errNilProgram
	}
	var times []time.Duration
	err := p.compiled.For(ctx, inputs, func(c *compiler.Program) (err error) {
		times, err = c.Profile(ctx, s, inputs, outputs)
		return err
	})
	return times, errs.In("program: profile", err)
}

// Close releases the program's plans and constants, once the work that uses them has finished.
func (p *Program) Close() error {
	if !p.made() {
		return errNilProgram
	}
	return errs.In("program: close", p.compiled.Close())
}

var errNilProgram = errs.Invalid("program: the program is nil")

func (p *Program) made() bool { return p != nil && p.compiled != nil }

// Report says how a program runs.
type Report struct {
	// Fusion is the pass's report, except that a group which the device runs unfused has moved to Skipped.
	Fusion fusion.Report
	// Steps lists what each run enqueues, in order, apart from copies to the outputs and the updates of variables.
	Steps []Step
	// ArenaBytes is the memory that each run takes for intermediate values, and ConstantBytes what the program holds:
	// its constants, and the gradients and new values that wait for the end of a run.
	ArenaBytes, ConstantBytes int
}

// Step is one planned operation.
type Step struct {
	// Name is that of the node, or of the last node in a fused group.
	Name string
	// Operation is the node's, such as "Conv", or the pattern of a fused group, such as "cba". Where the device
	// runs several as one kernel, it joins theirs with "+".
	Operation string
	Tuning    tuning.Report
	// DType is that of its first operand.
	DType executor.DType
	// Bytes is the size of all that it reads and writes, and Operations the multiplications and additions in its
	// convolutions and matrix products.
	Bytes      int
	Operations float64
	// Lane is 0, unless the step runs on another stream beside those of lane 0.
	Lane int
	// Part is set if the step is a program on another device, with the copies to and from it, or a branch or a loop.
	// It then lists the steps of both branches, or of one turn of the loop.
	Part *Report
}

func newReport(r compiler.Report) Report {
	fused := fusion.Report{Enabled: r.Fusion.Enabled, Fusions: r.Fusion.Fusions, Groups: []fusion.Group{}, Skipped: []fusion.Skip{}}
	for _, group := range r.Fusion.Groups {
		fused.Groups = append(fused.Groups, fusion.Group(group))
	}
	for _, skip := range r.Fusion.Skipped {
		fused.Skipped = append(fused.Skipped, fusion.Skip{Group: fusion.Group(skip.Group), Reason: skip.Reason})
	}
	report := Report{Fusion: fused, ArenaBytes: r.ArenaBytes, ConstantBytes: r.ConstantBytes}
	for _, s := range r.Steps {
		step := Step{s.Name, s.Operation, s.Tuning, s.DType, s.Bytes, s.Operations, s.Lane, nil}
		if s.Part != nil {
			step.Part = new(newReport(*s.Part))
		}
		report.Steps = append(report.Steps, step)
	}
	return report
}
