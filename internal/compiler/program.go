package compiler

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

type tensors = []*executor.Tensor

// Port is an input or an output of a program.
type Port struct {
	Name  string
	Shape executor.Shape
}

// Program is a graph compiled for one device. Its methods are those of program.Program.
type Program struct {
	dev             *executor.Device
	Inputs, Outputs []Port
	Report          Report

	// mu keeps Close from stopping a run half-way.
	mu        sync.RWMutex
	schedule  *schedule // nil once closed
	replayer  *replayer
	kernels   []*ir.Kernel
	constants []*executor.Buffer
	state     state
}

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

func (p *Program) Run(ctx context.Context, s *executor.Stream, inputs, outputs []*executor.Tensor) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if err := p.admit(ctx, s, inputs, outputs); err != nil {
		return err
	}
	return p.state.around(s, inputs, outputs, func(s *executor.Stream, inputs, outputs tensors) error {
		return p.replayer.run(ctx, s, inputs, outputs)
	})
}

// admit says why a run cannot begin. The caller holds mu.
func (p *Program) admit(ctx context.Context, s *executor.Stream, inputs, outputs tensors) error {
	if p.schedule == nil {
		return errs.Of(executor.ErrClosed, "program is closed")
	}
	return cmp.Or(p.checkRun(s, inputs, outputs), ctx.Err())
}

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
