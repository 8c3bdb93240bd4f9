package compiler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// state connects a program to its variables.
//
// The schedule takes variables for inputs, and writes new values and gradients to outputs that the program owns. The
// variables change only after its last step, so no step can read a new value, and an optimiser has fixed tensors to bind.
// Only those that [patchVariables] has found change earlier.
type state struct {
	// inputs and outputs are the schedule's, with nil for each that the caller gives.
	inputs, outputs tensors
	// patched are those of the variables that steps write.
	variables, patched bufferSet
	updates            []func(*executor.Stream) error
	optimizers         []*dnn.Optimizer
	// donated names the outputs that are left in inputs.
	donated map[string]bool
	// routine enqueues the updates, if there are any.
	routine *executor.Routine
}

// bindState makes ports of the inputs and outputs that the caller gives, binds the others, and plans the updates.
func (p *Program) bindState(ctx context.Context, g *ir.Graph, opts Options) error {
	opts.Variables = g.State().Resolve(opts.Variables)
	if g.State().Draws > 0 && opts.Variables[ir.RunsVariable] == nil {
		runs, err := p.newCounter(ctx)
		if err != nil {
			return errs.In(ir.RunsVariable, err)
		}
		opts.Variables[ir.RunsVariable] = runs
	}
	if err := p.bindVariables(g, opts.Variables); err != nil {
		return err
	}
	staged, err := p.stageOutputs(g)
	if err != nil {
		return err
	}
	st := &p.state
	for _, a := range g.State().Assignments {
		to, from := opts.Variables[a.Variable], staged[a.Output]
		if p.schedule.assigned[a.Output] {
			st.patched = append(st.patched, namedBuffer{a.Variable, to.Buffer()})
			continue
		}
		if !to.Shape().Equal(from.Shape()) {
			return errs.Invalid("variable %q is %v, but is assigned %v", a.Variable, to.Shape(), from.Shape())
		}
		st.updates = append(st.updates, func(s *executor.Stream) error { return s.Copy(to.Buffer(), from.Buffer()) })
	}
	st.patched.sort()
	for _, o := range g.State().Optimizers {
		planned, err := planOptimizer(ctx, p.dev, o, opts.Variables, staged, opts.Tuning)
		if err != nil {
			return err
		}
		args := dnn.OptimizerArgs{
			LearningRate: staged[o.LearningRate], GradientScale: staged[o.GradientScale], Skip: staged[o.Skip], Steps: named(opts.Variables, o.Steps),
		}
		st.optimizers = append(st.optimizers, planned)
		st.updates = append(st.updates, func(s *executor.Stream) error { return planned.Step(s, args) })
	}
	if len(st.updates) > 0 {
		st.routine, err = p.dev.NewRoutine(st.enqueue)
	}
	return err
}

// newCounter returns a U64 of 0 that the program owns, ready for any stream.
func (p *Program) newCounter(ctx context.Context) (*executor.Tensor, error) {
	return p.own(ir.RunsVariable, executor.U64.Shape(), func(b *executor.Buffer) error {
		s, err := p.dev.NewStream()
		if err != nil {
			return err
		}
		return cmp.Or(s.Memset(b, 0), s.Synchronize(ctx), s.Close())
	})
}

func (p *Program) bindVariables(g *ir.Graph, given variables) error {
	st := &p.state
	st.inputs = make(tensors, len(g.Inputs()))
	for i, n := range g.Inputs() {
		port := Port{n.Op.(ir.Input).Name, n.Shapes[0]}
		if !n.Op.(ir.Input).Variable {
			p.Inputs = append(p.Inputs, port)
			continue
		}
		if st.inputs[i] = given[port.Name]; st.inputs[i] == nil {
			return errs.Invalid("Options.Variables has no %q, which is %v: add it, or call Variables.Allocate", port.Name, port.Shape)
		}
		if err := p.checkTensor(st.inputs[i], port.Shape); err != nil {
			return fmt.Errorf("variable %q: %w", port.Name, err)
		}
		st.variables = append(st.variables, namedBuffer{port.Name, st.inputs[i].Buffer()})
	}
	if first, second, ok := st.variables.sort(); ok {
		return errs.Invalid("variable %q overlaps variable %q", first, second)
	}
	return nil
}

// stageOutputs allocates the outputs that only the updates read, whose names are in the graph's order.
func (p *Program) stageOutputs(g *ir.Graph) (map[string]*executor.Tensor, error) {
	st, names, staged := &p.state, g.State().Outputs, map[string]*executor.Tensor{}
	st.outputs, st.donated = make(tensors, len(g.Outputs())), map[string]bool{}
	for i, out := range g.Outputs() {
		port := Port{out.Name, out.Value.Shape()}
		if len(staged) == len(names) || names[len(staged)] != port.Name {
			if p.schedule.assigned[port.Name] {
				port.Shape, st.donated[port.Name] = port.Shape.DType.Shape(0), true
			}
			p.Outputs = append(p.Outputs, port)
			continue
		}
		if p.schedule.assigned[port.Name] {
			port.Shape = port.Shape.DType.Shape(0)
		}
		var err error
		if st.outputs[i], err = p.own(port.Name, port.Shape, nil); err != nil {
			return nil, errs.In(port.Name, err)
		}
		staged[port.Name] = st.outputs[i]
	}
	return staged, nil
}

// variables holds their tensors by name.
type variables = map[string]*executor.Tensor

// named returns nil for the empty name, whatever the caller has stored under it.
func named(v variables, name string) *executor.Tensor {
	if name == "" {
		return nil
	}
	return v[name]
}

func planOptimizer(ctx context.Context, dev *executor.Device, o ir.Optimizer, v variables, staged map[string]*executor.Tensor,
	opts tuning.Options,
) (*dnn.Optimizer, error) {
	parameters := make([]dnn.Parameter, len(o.Parameters))
	for i, p := range o.Parameters {
		parameters[i] = dnn.Parameter{
			Value: v[p.Value], Gradient: staged[p.Gradient], NoDecay: p.NoDecay,
			Moment: named(v, p.Moment), SecondMoment: named(v, p.SecondMoment), Half: named(v, p.Half),
		}
	}
	if o.SGD != nil {
		c := *o.SGD
		c.Parameters, c.ScaleGradients, c.Skippable, c.Tuning = parameters, o.GradientScale != "", o.Skip != "", opts
		return dnn.NewSGD(ctx, dev, c)
	}
	c := *o.AdamW
	c.Parameters, c.ScaleGradients, c.Skippable, c.Tuning = parameters, o.GradientScale != "", o.Skip != "", opts
	return dnn.NewAdamW(ctx, dev, c)
}

// complete puts the caller's tensors in the gaps among the program's own.
func complete(own, given tensors) tensors {
	if len(own) == len(given) {
		return given
	}
	all := slices.Clone(own)
	for i := range all {
		if all[i] == nil {
			all[i], given = given[0], given[1:]
		}
	}
	return all
}

// around gives run all the operands of the schedule, and then updates the variables.
func (st *state) around(s *executor.Stream, inputs, outputs tensors, run func(*executor.Stream, tensors, tensors) error) error {
	for i := 0; i < len(inputs) && len(st.patched) > 0; i++ {
		if _, changes := st.patched.overlap(inputs[i].Buffer()); changes && inputs[i].Buffer().Size() > 0 {
			return st.aroundCopy(s, inputs, i, outputs, run)
		}
	}
	if err := run(s, complete(st.inputs, inputs), complete(st.outputs, outputs)); err != nil || st.routine == nil {
		return err
	}
	_, err := s.Call(st.routine, nil)
	return errs.In("updating the variables", err)
}

// aroundCopy is around with a copy of input i, which shares memory with a variable that changes during the run.
func (st *state) aroundCopy(s *executor.Stream, inputs tensors, i int, outputs tensors, run func(*executor.Stream, tensors, tensors) error) error {
	before, err := executor.NewTensor(s, inputs[i].Shape())
	if err != nil {
		return err
	}
	if err = s.Copy(before.Buffer(), inputs[i].Buffer()); err == nil {
		inputs = slices.Clone(inputs)
		inputs[i] = before
		err = st.around(s, inputs, outputs, run)
	}
	return errors.Join(err, before.Free())
}

func (st *state) enqueue(s *executor.Stream, _ []*executor.Buffer) error {
	for _, update := range st.updates {
		if err := update(s); err != nil {
			return err
		}
	}
	return nil
}

func (st *state) close() (err error) {
	if st.routine != nil {
		err = st.routine.Close()
	}
	for _, o := range st.optimizers {
		err = errors.Join(err, o.Close())
	}
	*st = state{}
	return err
}
