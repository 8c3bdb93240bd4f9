package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/tuning"
)

// resolveControl replaces each branch whose predicate depends on no input with the nodes that it takes, and makes a
// [control] of each other branch and loop.
func resolveControl(ctx context.Context, g *ir.Graph, dev *executor.Device, opts Options) (_ *ir.Graph, err error) {
	// A branch that is taken may hold others, and measures.
	for err == nil {
		if g, err = passes.KeepMeasures(ctx, g, opts.Precision); err != nil || !slices.ContainsFunc(g.Nodes(), ir.Is[ir.Control]) {
			break
		}
		g, err = resolveOutermost(ctx, g, dev, opts.nested())
	}
	return g, err
}

// nested returns the options of a program within this one.
func (o Options) nested() Options {
	o.Dims, o.Variables, o.KeepFloat32 = nil, nil, nil
	return o
}

func resolveOutermost(ctx context.Context, g *ir.Graph, dev *executor.Device, opts Options) (*ir.Graph, error) {
	live, read := g.Live(true), map[ir.Value]bool{}
	for _, out := range g.Outputs() {
		read[out.Value] = true
	}
	for _, n := range g.Nodes() {
		for _, v := range n.Reads() {
			read[v] = read[v] || live[n.ID]
		}
	}
	r := ir.NewRewriter(g)
	for _, n := range g.Nodes() {
		switch {
		case r.Stopped(ctx), !live[n.ID] && !ir.Is[ir.Input](n):
		case ir.Is[ir.If](n) && !n.Args[0].Varies():
			predicate, err := evaluate(ctx, g, n.Args[0], dev, opts)
			if err != nil {
				return nil, errs.In(n.String(), err)
			}
			r.Take(n, predicate)
		case ir.Is[ir.Control](n):
			op, args, results := r.Detached(n, read)
			c := &control{op, opts}
			if n.KeepFloat32 {
				c.opts.Precision, c.opts.Weights, c.opts.Products = 0, "", ""
			}
			r.Add(ir.Node{Name: n.Name, Device: n.Device, Op: c, Args: args}, results...)
		default:
			r.Copy(n)
		}
	}
	return r.Finish()
}

// evaluate computes a predicate that depends on no input.
func evaluate(ctx context.Context, g *ir.Graph, v ir.Value, dev *executor.Device, opts Options) (_ bool, err error) {
	values := []ir.Value{v}
	sub, _, err := g.Subgraph(ir.Ancestors(values, func(ir.Value) bool { return false }), values)
	if err != nil {
		return false, err
	}
	p, err := Compile(ctx, dev, sub, opts)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	s, err := dev.NewStream()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	outputs, err := p.NewOutputs(s)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, outputs[0].Free()) }()
	if err := p.Run(ctx, s, nil, outputs); err != nil {
		return false, err
	}
	return readPredicate(ctx, s, outputs[0].Buffer())
}

func readPredicate(ctx context.Context, s *executor.Stream, predicate *executor.Buffer) (bool, error) {
	if s.Capturing() {
		return false, errs.Of(executor.ErrCapturing, "a command buffer cannot hold a branch or a loop whose predicate depends on an input")
	}
	var value [1]byte
	err := s.Read(ctx, value[:], predicate)
	return value[0] != 0, err
}

// control is a branch or a loop, with the options for its bodies.
type control struct {
	op   ir.Control
	opts Options
}

func (c *control) Kind() string { return (&ir.Node{Op: c.op}).Kind() }

// GoString tells it from all others, for the passes and the planner.
func (c *control) GoString() string { return fmt.Sprintf("control %p", c) }

func (c *control) Infer(args []executor.Shape, dims ir.Dims) ([]executor.Shape, error) {
	return c.op.Infer(args, dims)
}

func (c *control) Lower(n *ir.Node, _ ir.Target) []ir.Call {
	plan := func(ctx context.Context, dev *executor.Device, _ tuning.Options) (*ir.Kernel, error) {
		var compiled bodies
		for _, body := range c.op.Bodies() {
			p, err := Compile(ctx, dev, body, c.opts)
			if err != nil {
				return nil, errors.Join(err, compiled.Close())
			}
			compiled = append(compiled, p)
		}
		switch op := c.op.(type) {
		case ir.ScanLoop:
			steps := n.Args[op.States].Shape().Dims[0]
			return &ir.Kernel{Planned: &scan{compiled, op.States, op.Inputs, steps, op.Reverse}}, nil
		case ir.While:
			return &ir.Kernel{Planned: while{compiled}}, nil
		}
		return &ir.Kernel{Planned: branch{compiled}}, nil
	}
	return []ir.Call{{Operands: n.Operands(), Key: c, Plan: plan}}
}
