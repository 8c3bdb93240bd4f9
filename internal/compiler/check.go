package compiler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func checkStream(dev *executor.Device, s *executor.Stream) error {
	switch {
	case s == nil:
		return errs.Invalid("stream is nil")
	case s.Device() != dev:
		return errs.Invalid("the stream belongs to another Device (%v) than the program (%v)", s.Device(), dev)
	}
	return nil
}

// checkRun finds the caller's mistakes before anything is enqueued.
func (p *Program) checkRun(s *executor.Stream, inputs, outputs tensors) error {
	err := cmp.Or(checkStream(p.dev, s), p.checkPorts("input", p.Inputs, inputs), p.checkPorts("output", p.Outputs, outputs))
	if err != nil {
		return err
	}
	written := make(bufferSet, len(outputs))
	for i, t := range outputs {
		written[i] = namedBuffer{p.Outputs[i].Name, t.Buffer()}
	}
	if first, second, ok := written.sort(); ok {
		return errs.Invalid("output %q overlaps output %q", second, first)
	}
	for i, t := range inputs {
		if name, ok := written.overlap(t.Buffer()); ok {
			return errs.Invalid("output %q overlaps input %q", name, p.Inputs[i].Name)
		}
	}
	for _, v := range p.state.variables {
		if name, ok := written.overlap(v.Buffer); ok {
			return errs.Invalid("output %q overlaps variable %q", name, v.name)
		}
	}
	return nil
}

type namedBuffer struct {
	name string
	*executor.Buffer
}

// bufferSet holds buffers of one device. In the order of their addresses, any overlap shows between neighbours.
type bufferSet []namedBuffer

// sort puts them in that order, without the empty ones, and names two that overlap if any do.
func (all *bufferSet) sort() (first, second string, overlap bool) {
	*all = slices.DeleteFunc(*all, func(b namedBuffer) bool { return b.Size() == 0 })
	slices.SortStableFunc(*all, func(a, b namedBuffer) int { return cmp.Compare(a.Pointer(), b.Pointer()) })
	for i := 1; i < len(*all); i++ {
		if a, b := (*all)[i-1], (*all)[i]; a.Overlaps(b.Buffer) {
			return a.name, b.name, true
		}
	}
	return "", "", false
}

// overlap names one that other overlaps. They are sorted and disjoint, so only the last that starts before its end can.
func (all bufferSet) overlap(other *executor.Buffer) (name string, ok bool) {
	end := other.Pointer() + uintptr(other.Size())
	i, _ := slices.BinarySearchFunc(all, end, func(b namedBuffer, end uintptr) int { return cmp.Compare(b.Pointer(), end) })
	if i == 0 {
		return "", false
	}
	return all[i-1].name, all[i-1].Overlaps(other)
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
