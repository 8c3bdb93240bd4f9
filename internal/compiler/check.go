package compiler

import (
	"cmp"
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func (p *Program) checkStream(s *executor.Stream) error {
	switch {
	case s == nil:
		return errs.Invalid("stream is nil")
	case s.Device() != p.dev:
		return errs.Invalid("the stream belongs to another Device (%v) than the program (%v)", s.Device(), p.dev)
	}
	return nil
}

// checkRun finds the caller's mistakes before anything is enqueued.
func (p *Program) checkRun(s *executor.Stream, inputs, outputs []*executor.Tensor) error {
	err := cmp.Or(p.checkStream(s), p.checkPorts("input", p.Inputs, inputs), p.checkPorts("output", p.Outputs, outputs))
	if err != nil {
		return err
	}
	for i, out := range outputs {
		for j, in := range inputs {
			if out.Buffer().Overlaps(in.Buffer()) {
				return errs.Invalid("output %q overlaps input %q", p.Outputs[i].Name, p.Inputs[j].Name)
			}
		}
		for j, other := range outputs[:i] {
			if out.Buffer().Overlaps(other.Buffer()) {
				return errs.Invalid("output %q overlaps output %q", p.Outputs[i].Name, p.Outputs[j].Name)
			}
		}
	}
	return p.state.checkOutputs(p.Outputs, outputs)
}

func (p *Program) checkPorts(role string, ports []Port, tensors []*executor.Tensor) error {
	if len(tensors) != len(ports) {
		return errs.Invalid("got %d %ss, but the program has %d", len(tensors), role, len(ports))
	}
	for i, t := range tensors {
		if err := p.checkTensor(t, ports[i].Shape); err != nil {
			return fmt.Errorf("%s %q: %w", role, ports[i].Name, err)
		}
	}
	return nil
}

func (p *Program) checkTensor(t *executor.Tensor, want executor.Shape) error {
	switch {
	case t == nil:
		return errs.Invalid("got nil, want %v", want)
	case !t.Shape().Equal(want):
		return errs.Invalid("got %v, want %v", t.Shape(), want)
	case !t.Contiguous():
		return errs.Invalid("it has strides %v, but must be contiguous", t.Strides())
	case t.Device() != p.dev:
		return errs.Invalid("it belongs to another Device (%v) than the program (%v)", t.Device(), p.dev)
	}
	_, err := t.Buffer().View(0, 0) // fails if it was freed
	return err
}
