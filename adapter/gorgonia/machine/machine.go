// Package machine runs an expression graph of gorgonia.org/gorgonia, with its gradients, as one program on a device.
//
// A [Machine] takes the place of gorgonia's tape machine. Values and gradients stay in Go's memory between runs, so Let,
// Read and the solvers work as before.
package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia"
	"github.com/streamexec/streamexec/adapter/internal/plans"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

// keptPrograms covers training and evaluation, and a slice that moves along a short sequence.
const keptPrograms = 128

// Options are those of a [Machine]. The zero value suits a graph that is trained one batch at a time.
type Options struct {
	// Program steers compilation.
	Program program.Options
	// DualValues is gorgonia's BindDualValues: each run adds to these inputs' gradients, until a solver clears them.
	// It replaces those of other inputs.
	DualValues G.Nodes
	// Watch lists further nodes that each run gives a value.
	Watch G.Nodes
	// Evaluate is gorgonia's EvalMode, which turns dropout off.
	Evaluate bool
}

// Machine is a gorgonia.VM. It is for one goroutine at a time.
//
// A run gives values to the graph's roots, to its costs, to its inputs' gradients, to what Read names, and to the nodes
// in [Options.Watch]. Other nodes may never exist in memory.
type Machine struct {
	dev      *executor.Device
	opts     Options
	engine   *gorgonia.Engine
	programs *plans.Cache[string, *program.Program]
	// nodes are those that the results depend on, each after its children.
	nodes, inputs, results G.Nodes
	reads                  G.Nodes
}

var _ G.VM = (*Machine)(nil)

// New compiles a graph, which must have its gradients by now. An error names every operation that cannot be compiled.
func New(ctx context.Context, dev *executor.Device, g *G.ExprGraph, opts Options) (_ *Machine, err error) {
	if g == nil || slices.Contains(opts.DualValues, nil) || slices.Contains(opts.Watch, nil) {
		return nil, errs.Invalid("machine: the graph is nil, or a node in the options is")
	}
	m := &Machine{dev: dev, opts: opts}
	m.opts.DualValues = slices.Clone(opts.DualValues).Set()
	if err := m.survey(g); err != nil {
		return nil, errs.In("machine", err)
	}
	if m.programs, err = plans.New[string, *program.Program](keptPrograms); err != nil {
		return nil, errs.In("machine", err)
	}
	if m.engine, err = gorgonia.NewEngine(dev, program.Options{}); err != nil {
		return nil, errs.In("machine", err)
	}
	if _, err := m.program(ctx); err != nil {
		return nil, errs.In("machine", errors.Join(err, m.Close()))
	}
	return m, nil
}

// survey finds the results, and what they depend on.
func (m *Machine) survey(g *G.ExprGraph) error {
	for _, n := range slices.Concat(m.opts.Watch, m.opts.DualValues) {
		if n.Graph() != g {
			return errs.Invalid("node %s of the options belongs to another graph", n.Name())
		}
	}
	wanted, read := slices.Clone(m.opts.Watch), map[*G.Node]bool{}
	for _, n := range g.AllNodes() {
		for _, child := range children(n) {
			read[child] = true
		}
	}
	for _, n := range g.AllNodes() {
		if op, ok := n.Op().(G.TrainModeOp); ok {
			if err := op.SetTraining(!m.opts.Evaluate); err != nil {
				return err
			}
		}
		switch {
		case kindOf(n) == "readOp":
			m.reads, wanted = append(m.reads, n), append(wanted, children(n)...)
		case n.Op() == nil && n.Deriv() != nil:
			wanted = append(wanted, n.Deriv())
		case n.Op() == nil:
		// Grad leaves behind the gradients at nodes that nobody asked about.
		case !read[n] && !isGradient(n), n.IsScalar() && n.Deriv() != nil:
			wanted = append(wanted, n)
		}
	}
	if len(wanted) == 0 {
		return errs.Invalid("the graph computes nothing")
	}
	seen := map[*G.Node]bool{}
	var visit func(*G.Node)
	visit = func(n *G.Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, child := range children(n) {
			visit(child)
		}
		if m.nodes = append(m.nodes, n); n.Op() == nil || kindOf(n) == "constantTensor" {
			m.inputs = append(m.inputs, n)
		}
	}
	listed := map[*G.Node]bool{}
	for _, n := range wanted {
		if visit(n); !listed[n] {
			listed[n], m.results = true, append(m.results, n)
		}
	}
	return checkOperations(m.nodes)
}

// program compiles the graph again if UnsafeLet has moved a slice, or SetTraining has changed a mode.
func (m *Machine) program(ctx context.Context) (*program.Program, error) {
	return m.programs.Get(settings(m.nodes), func() (*program.Program, error) {
		g, err := translate(m.nodes, m.results)
		if err != nil {
			return nil, err
		}
		return program.Compile(ctx, m.dev, g, m.opts.Program)
	})
}

// RunAll uploads the inputs, runs the program, and waits for the results.
func (m *Machine) RunAll() error { return m.Run(context.Background()) }

// Run is [Machine.RunAll], but gives up once ctx ends. It then changes no value.
func (m *Machine) Run(ctx context.Context) error {
	values := map[*G.Node]G.Value{}
	err := m.engine.Scope(func() error {
		p, err := m.program(ctx)
		if err != nil {
			return err
		}
		inputs := make([]tensor.Tensor, len(m.inputs))
		for i, n := range m.inputs {
			if inputs[i], err = m.upload(n); err != nil {
				return fmt.Errorf("input %s: %w", n.Name(), err)
			}
		}
		outputs, err := m.engine.Run(ctx, p, inputs...)
		for i := 0; i < len(outputs) && err == nil; i++ {
			values[m.results[i]], err = download(ctx, outputs[i], m.results[i])
		}
		return err
	})
	if err == nil {
		err = m.bind(values)
	}
	return errs.In("machine", err)
}

// Reset does nothing, since each run starts afresh.
func (m *Machine) Reset() {}

// Close releases the programs.
func (m *Machine) Close() error { return errors.Join(m.engine.Close(), m.programs.Close()) }
