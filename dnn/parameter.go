package dnn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Parameter is what an [Optimizer] reads and writes for one tensor of a model.
// Its tensors are contiguous and have the same dimensions, and none may overlap another of any parameter.
type Parameter struct {
	// Value is F32. Gradient is F16, BF16 or F32, and of the same type for all parameters.
	Value, Gradient *executor.Tensor
	// The moments are the optimiser's state. They are F32, and start as zeros.
	Moment, SecondMoment *executor.Tensor
	// Half, if it is given, receives the new Value too. It is F16 or BF16, and of the same type for all that have one.
	Half *executor.Tensor
	// NoDecay exempts the parameter from weight decay, as is usual for a bias or a norm's scale.
	NoDecay bool
}

// pieceLength is small enough to spread one layer over a GPU, and large enough to hide the cost of finding a piece.
const pieceLength = 4096

// parameterSet checks parameters and cuts them into pieces. It completes its problem as it goes.
type parameterSet struct {
	dev     *executor.Device
	problem dnndriver.Optimizer
	pieces  []dnndriver.Piece
	members []member
}

// member is one tensor of a parameter.
type member struct {
	parameter int
	field     string
	tensor    *executor.Tensor
}

func (m member) String() string { return fmt.Sprintf("%s of parameter %d", m.field, m.parameter) }

func (s *parameterSet) addAll(parameters []Parameter, decay float32) error {
	switch {
	case s.dev == nil:
		return errs.Invalid("device is nil")
	case len(parameters) == 0:
		return errs.Invalid("there are no parameters")
	}
	for i, p := range parameters {
		if err := s.check(i, p); err != nil {
			return err
		}
		s.cut(p, decay)
	}
	if len(s.pieces) == 0 { // A step still has to be counted.
		s.pieces = make([]dnndriver.Piece, 1)
	}
	s.problem.Pieces = len(s.pieces)
	return s.checkOverlap()
}

func (s *parameterSet) check(i int, p Parameter) error {
	if p.Value == nil || p.Gradient == nil {
		return errs.Invalid("parameter %d needs both a Value and a Gradient", i)
	}
	if err := checkFloat(member{i, "Gradient", nil}.String(), p.Gradient.Shape()); err != nil {
		return err
	}
	s.problem.Gradients = cmp.Or(s.problem.Gradients, p.Gradient.Shape().DType)
	if p.Half != nil {
		if s.problem.Half = cmp.Or(s.problem.Half, p.Half.Shape().DType); s.problem.Half != executor.F16 && s.problem.Half != executor.BF16 {
			return errs.Invalid("Half of parameter %d is %v: want f16 or bf16", i, p.Half.Shape())
		}
	}
	dims := p.Value.Shape().Dims
	return cmp.Or(
		s.admit(member{i, "Value", p.Value}, true, executor.F32.Shape(dims...)),
		s.admit(member{i, "Gradient", p.Gradient}, true, s.problem.Gradients.Shape(dims...)),
		s.admit(member{i, "Moment", p.Moment}, s.problem.HasMoment(), executor.F32.Shape(dims...)),
		s.admit(member{i, "SecondMoment", p.SecondMoment}, s.problem.AdamW, executor.F32.Shape(dims...)),
		s.admit(member{i, "Half", p.Half}, p.Half != nil, s.problem.Half.Shape(dims...)),
	)
}

func (s *parameterSet) admit(m member, needed bool, want executor.Shape) error {
	switch t := m.tensor; {
	case t == nil && needed:
		return errs.Invalid("%v is nil, but must be %v", m, want)
	case t == nil:
	case !needed:
		return errs.Invalid("%v was given, but this optimiser has no use for it", m)
	case !t.Shape().Equal(want):
		return errs.Invalid("%v is %v, but must be %v", m, t.Shape(), want)
	case !t.Contiguous():
		return errs.Invalid("%v has strides %v, but must be contiguous", m, t.Strides())
	case t.Device() != s.dev:
		return errs.Invalid("%v belongs to another Device (%v) than the plan (%v)", m, t.Device(), s.dev)
	case want.Len() > 0:
		s.members = append(s.members, m)
	}
	return nil
}

func (s *parameterSet) cut(p Parameter, decay float32) {
	if p.NoDecay {
		decay = 0
	}
	length := p.Value.Shape().Len()
	for start := 0; start < length; start += pieceLength {
		at := func(t *executor.Tensor) driver.Ptr {
			if t == nil {
				return 0
			}
			return driver.Ptr(t.Buffer().Pointer()) + driver.Ptr(start*t.Shape().DType.Size())
		}
		s.pieces = append(s.pieces, dnndriver.Piece{
			Value: at(p.Value), Gradient: at(p.Gradient), Moment: at(p.Moment), SecondMoment: at(p.SecondMoment), Half: at(p.Half),
			Length: uint32(min(pieceLength, length-start)), WeightDecay: decay,
		})
	}
}

// checkOverlap sorts by address, after which any overlap shows between neighbours.
func (s *parameterSet) checkOverlap() error {
	slices.SortStableFunc(s.members, func(a, b member) int {
		return cmp.Compare(a.tensor.Buffer().Pointer(), b.tensor.Buffer().Pointer())
	})
	for i := 1; i < len(s.members); i++ {
		if a, b := s.members[i-1], s.members[i]; a.tensor.Buffer().Overlaps(b.tensor.Buffer()) {
			return errs.Invalid("%v overlaps %v", a, b)
		}
	}
	return nil
}

func (s *parameterSet) buffers() []*executor.Buffer {
	buffers := make([]*executor.Buffer, len(s.members))
	for i, m := range s.members {
		buffers[i] = m.tensor.Buffer()
	}
	return buffers
}
