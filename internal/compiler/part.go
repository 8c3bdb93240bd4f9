package compiler

import (
	"context"
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// part is an operation that runs a graph on another device.
type part struct {
	dev  *executor.Device
	body *ir.Graph
	opts Options
}

func (p *part) Kind() string { return "On " + p.dev.String() }

func (p *part) Infer([]executor.Shape, ir.Dims) ([]executor.Shape, error) {
	return p.body.OutputShapes(), nil
}

func (p *part) Lower(n *ir.Node, _ ir.Target) []ir.Call {
	plan := func(ctx context.Context, _ *executor.Device, _ tuning.Options) (*ir.Kernel, error) {
		opts := p.opts.nested()
		opts.Devices = nil
		prog, err := Compile(ctx, p.dev, p.body, opts)
		if err != nil {
			return nil, err
		}
		stream, err := p.dev.NewStream()
		if err != nil {
			return nil, errors.Join(err, prog.Close())
		}
		return &ir.Kernel{Planned: &remote{bodies{prog}, stream}}, nil
	}
	return []ir.Call{{Operands: n.Operands(), Key: fmt.Sprintf("part %p", p), Plan: plan}}
}

// remote is a compiled part, with a stream of its device.
type remote struct {
	bodies
	stream *executor.Stream
}

func (r *remote) Close() error {
	err := r.stream.Close()
	if errors.Is(err, executor.ErrBusy) {
		err = nil // The work still runs, and the caller's stream waits for it.
	}
	return errors.Join(err, r.bodies.Close())
}

func (r *remote) run(ctx context.Context, s *executor.Stream, operands tensors) (err error) {
	if s.Capturing() {
		return errs.Of(executor.ErrCapturing, "a command buffer cannot hold work on another device")
	}
	copies := make(tensors, len(operands))
	for i, t := range operands {
		if copies[i], err = executor.NewTensor(r.stream, t.Shape()); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, copies[i].Free()) }()
	}
	inputs := len(r.bodies[0].Inputs)
	if err := transfer(ctx, r.stream, copies[:inputs], s, operands[:inputs]); err != nil {
		return err
	}
	if err := r.bodies[0].Run(ctx, r.stream, copies[:inputs], copies[inputs:]); err != nil {
		return err
	}
	return transfer(ctx, s, operands[inputs:], r.stream, copies[inputs:])
}

// transfer copies tensors between two streams' devices, in the order of both. Between platforms it waits for the source.
func transfer(ctx context.Context, to *executor.Stream, dst tensors, from *executor.Stream, src tensors) (err error) {
	peers := to.Device().Description().Platform == from.Device().Description().Platform
	if peers {
		err = to.WaitStream(from)
	}
	for i := 0; i < len(src) && err == nil; i++ {
		if peers {
			err = to.Copy(dst[i].Buffer(), src[i].Buffer())
			continue
		}
		data := make([]byte, src[i].Buffer().Size())
		if err = from.Read(ctx, data, src[i].Buffer()); err == nil {
			err = to.Write(dst[i].Buffer(), data)
		}
	}
	return err
}
