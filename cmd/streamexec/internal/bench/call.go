package bench

import (
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// runnable is what is timed: a graph's program, or a library's plan.
type runnable interface {
	Inputs() []program.Port
	Outputs() []program.Port
	Run(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) error
	Close() error
}

// call is a workload of one library operation, which has nothing to fuse.
type call struct {
	inputs     []executor.Shape
	output     executor.Shape
	operations float64 // in products
	plan       func(context.Context, *executor.Stream, tuning.Options) (planned, error)
}

type planned struct {
	run   func(s *executor.Stream, inputs []*executor.Tensor, output *executor.Tensor) error
	close func() error
}

type plannedCall struct {
	*call
	planned
}

func (c plannedCall) Inputs() (ports []program.Port) {
	for _, shape := range c.inputs {
		ports = append(ports, program.Port{Shape: shape})
	}
	return ports
}

func (c plannedCall) Outputs() []program.Port { return []program.Port{{Shape: c.output}} }

func (c plannedCall) Run(_ context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) error {
	return c.run(s, inputs, outputs[0])
}

func (c plannedCall) Close() error { return c.close() }

// compiled is a graph's program, with variables of its own.
type compiled struct {
	*program.Program
	variables program.Variables
}

// compile plans a call, or compiles a graph with fusion on or off.
func (w Workload) compile(ctx context.Context, held *closers, s *executor.Stream, opts tuning.Options, enable fusion.Switch) (runnable, error) {
	if w.call != nil {
		p, err := w.call.plan(ctx, s, opts)
		if err != nil {
			return nil, err
		}
		held.add(p.close)
		return plannedCall{w.call, p}, nil
	}
	variables := program.Variables{}
	held.add(variables.Free)
	if err := variables.Allocate(s, w.Graph); err != nil {
		return nil, err
	}
	prog, err := program.Compile(ctx, s.Device(), w.Graph,
		program.Options{Fusion: fusion.Options{Enable: enable}, Tuning: opts, Precision: w.precision, Products: w.products, Variables: variables})
	if err != nil {
		return nil, err
	}
	held.add(prog.Close)
	return compiled{prog, variables}, w.initialise(s, variables)
}

// initialise gives variables the values that they have before the first run.
func (w Workload) initialise(s *executor.Stream, variables program.Variables) error {
	for name, t := range variables {
		var err error
		if data, ok := w.initial[name]; ok {
			err = sample.Repeat(s, t.Buffer(), data)
		} else {
			err = s.Memset(t.Buffer(), 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
