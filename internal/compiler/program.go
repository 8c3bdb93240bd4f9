package compiler

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/streamexec/streamexec/executor"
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
	// share, if it is set, has the kernels and the constants instead.
	share *share
	// redrawn says that it was fused as suits the sizes of a stencil's samples.
	redrawn bool
}

// For is [Ranged.For] for a program that has one shape.
func (p *Program) For(_ context.Context, _ []*executor.Tensor, use func(*Program) error) error {
	return use(p)
}

func (p *Program) NewOutputs(s *executor.Stream) ([]*executor.Tensor, error) {
	return NewTensors(p.dev, s, p.Outputs)
}

// NewTensors allocates a tensor for each port of a program on a device.
func NewTensors(dev *executor.Device, s *executor.Stream, ports []Port) ([]*executor.Tensor, error) {
	if err := checkStream(dev, s); err != nil {
		return nil, err
	}
	tensors := make([]*executor.Tensor, 0, len(ports))
	for _, port := range ports {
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

// Call is Run with outputs that it allocates.
func (p *Program) Call(ctx context.Context, s *executor.Stream, inputs []*executor.Tensor) ([]*executor.Tensor, error) {
	outputs, err := p.NewOutputs(s)
	if err != nil {
		return nil, err
	}
	if err := p.Run(ctx, s, inputs, outputs); err != nil {
		for _, t := range outputs {
			err = errors.Join(err, t.Free())
		}
		return nil, err
	}
	return outputs, nil
}

// admit says why a run cannot begin. The caller holds mu.
func (p *Program) admit(ctx context.Context, s *executor.Stream, inputs, outputs tensors) error {
	if p.schedule == nil {
		return errClosed
	}
	return cmp.Or(p.checkRun(s, inputs, outputs), ctx.Err())
}

func (p *Program) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.schedule == nil {
		return errClosed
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
	if p.share != nil {
		err = errors.Join(err, p.share.release())
	}
	p.schedule, p.replayer, p.kernels, p.constants = nil, nil, nil, nil
	return err
}
