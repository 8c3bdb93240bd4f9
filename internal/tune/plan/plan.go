// Package plan is what every library operation shares: choosing among candidates, and checking and running operands.
package plan

import (
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/trace"
	"github.com/streamexec/streamexec/tuning"
)

// Problem is a checked operation, ready to be planned.
type Problem struct {
	// Name begins its errors, as in "dnn: conv".
	Name string
	// Key tells it apart from other problems of the same name. It is stored as canon.Of spells it,
	// so renaming one of its fields makes users tune again.
	Key any
	// Operands are in the order that candidates expect.
	Operands []Operand
	// Scalars are typical run-time numbers, for timing.
	Scalars []float64
	// Candidates lists the ways to solve it, likeliest first. It is not called if every output is empty.
	Candidates func() []driver.Candidate
	// Standby, if it is set, lists ways that will do until the problem is tuned. If one builds, Candidates is not called.
	Standby func() []driver.Candidate
}

func (p Problem) firstShape() (shape executor.Shape) {
	if i := slices.IndexFunc(p.Operands, Operand.present); i >= 0 {
		shape = p.Operands[i].Shape
	}
	return shape
}

// Operand describes one tensor of a problem.
type Operand struct {
	Name string
	// Shape is the zero value if this problem leaves the operand out.
	Shape executor.Shape
	// Strides are those that the tensor must have, in elements, or nil if it must be contiguous.
	Strides []int
	Output  bool
	// InPlace names the inputs that may be the very same memory as this output.
	InPlace []string
}

// In describes an operand that is only read.
func In(name string, shape executor.Shape) Operand { return Operand{Name: name, Shape: shape} }

// Out describes an operand that is written, and may be read too.
func Out(name string, shape executor.Shape, inPlace ...string) Operand {
	return Operand{Name: name, Shape: shape, Output: true, InPlace: inPlace}
}

// If leaves the operand out unless present is true.
func (o Operand) If(present bool) Operand {
	if !present {
		o.Shape = executor.Shape{}
	}
	return o
}

func (o Operand) present() bool { return o.Shape.DType != 0 }

func (o Operand) written() bool { return o.Output && o.present() && o.Shape.Len() > 0 }

// Plan is a problem with its chosen implementation. Any goroutine may run it, on any stream of its device.
type Plan struct {
	name     string
	operands []Operand
	op       *executor.Operation
	report   tuning.Report
}

// errNoPlan is for the zero value of a library's type, which holds a nil Plan.
var errNoPlan = errs.Invalid("the plan was not made by its New function")

// OrZero stands a library type's zero value in for a nil pointer to one, so that its methods fail and do not panic.
func OrZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

// New chooses an implementation for a problem.
func New(ctx context.Context, dev *executor.Device, problem Problem, opts tuning.Options) (*Plan, error) {
	if posed, ok := ctx.Value(posedKey{}).(*Problem); ok {
		*posed = problem
		return nil, errPosed
	}
	problem.Operands = slices.Clone(problem.Operands)
	for i := range problem.Operands {
		if o := &problem.Operands[i]; o.present() {
			if err := o.Validate(); err != nil {
				return nil, errs.In(problem.Name, err)
			}
			o.Shape.Dims = slices.Clone(o.Shape.Dims)
		}
	}
	t, err := newTuner(dev, problem, opts)
	if err != nil {
		return nil, errs.In(problem.Name, err)
	}
	end := trace.Begin("tuning", problem.Name)
	op, report, err := t.choose(ctx)
	end("first operand", problem.firstShape(), "chosen", report.Chosen, "cached", report.Cached)
	if err != nil {
		return nil, errs.In(problem.Name, err)
	}
	return &Plan{name: problem.Name, operands: problem.Operands, op: op, report: report}, nil
}

// Nothing offers the one candidate of a problem that has no work.
func Nothing() []driver.Candidate {
	return Only("nothing", func(*driver.Call) error { return nil })
}

// Only offers a single candidate that needs no building.
func Only(name string, run func(*driver.Call) error) []driver.Candidate {
	return []driver.Candidate{{Name: name, Build: func(context.Context, driver.Loader) (driver.Operation, error) {
		return driver.Operation{Run: run}, nil
	}}}
}

// Offers returns the usual list for a problem: the candidates of a device that implements the provider interface P,
// and then the portable kernels if the device can compile them.
func Offers[P, Q any](dev *executor.Device, problem Q, vendor func(P, Q) []driver.Candidate,
	portable func(driver.Description, Q) []driver.Candidate,
) func() []driver.Candidate {
	return func() (candidates []driver.Candidate) {
		if provider, ok := dev.Driver().(P); ok {
			candidates = vendor(provider, problem)
		}
		if _, ok := dev.Driver().(driver.Compiler); ok {
			candidates = append(candidates, portable(dev.Description(), problem)...)
		}
		return candidates
	}
}

// Report says which candidate was chosen.
func (p *Plan) Report() tuning.Report {
	if p == nil {
		return tuning.Report{}
	}
	return tuning.Report{Chosen: p.report.Chosen, Cached: p.report.Cached, Candidates: slices.Clone(p.report.Candidates)}
}

// InPlace reports whether operand out may be the very memory of operand in.
func (p *Plan) InPlace(out, in int) bool {
	return max(out, in) < len(p.operands) && slices.Contains(p.operands[out].InPlace, p.operands[in].Name)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Plan) Close() error {
	if p == nil {
		return errNoPlan
	}
	return p.op.Close()
}

// Run checks the tensors against the problem's operands, one for one, and enqueues the operation.
func (p *Plan) Run(s *executor.Stream, tensors []*executor.Tensor, scalars ...float64) error {
	buffers, err := p.appendChecked(make([]*executor.Buffer, 0, 16), s, tensors)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(buffers, misaligned):
		return p.runStaged(s, buffers, scalars)
	}
	return s.Submit(p.op, buffers, scalars...)
}

// RunHolding is Run for an operation that reaches further buffers through addresses in an operand.
// They must be live, and stay so until the work has finished. Its candidates see them after the operands.
// Nothing is staged, so they must accept operands that are aligned only to their elements.
func (p *Plan) RunHolding(s *executor.Stream, tensors []*executor.Tensor, held []*executor.Buffer) error {
	buffers, err := p.appendChecked(make([]*executor.Buffer, 0, len(tensors)+len(held)), s, tensors)
	if err != nil {
		return err
	}
	return s.Submit(p.op, append(buffers, held...))
}

// appendChecked fills an empty list with the buffers of tensors that suit the operands.
func (p *Plan) appendChecked(buffers []*executor.Buffer, s *executor.Stream, tensors []*executor.Tensor) ([]*executor.Buffer, error) {
	switch {
	case p == nil:
		return nil, errNoPlan
	case len(tensors) != len(p.operands):
		return nil, errs.Invalid("%s: want %d operands, got %d", p.name, len(p.operands), len(tensors))
	}
	for i, t := range tensors {
		if err := p.operands[i].check(s, t); err != nil {
			return nil, errs.In(p.name, err)
		}
		var b *executor.Buffer
		if t != nil {
			b = t.Buffer()
		}
		buffers = append(buffers, b)
	}
	return buffers, errs.In(p.name, p.checkOverlap(buffers))
}

func (o *Operand) check(s *executor.Stream, t *executor.Tensor) error {
	switch {
	case t == nil && o.present():
		return errs.Invalid("%s is nil, but the plan needs %v", o.Name, o.Shape)
	case t == nil:
		return nil
	case !o.present():
		return errs.Invalid("%s was given, but the plan was configured without it", o.Name)
	case !t.Shape().Equal(o.Shape):
		return errs.Invalid("%s is %v, but the plan needs %v", o.Name, t.Shape(), o.Shape)
	case o.Strides != nil && !t.HasStrides(o.Strides):
		return errs.Invalid("%s has strides %v, but the plan needs %v", o.Name, t.Strides(), o.Strides)
	case o.Strides == nil && !t.Contiguous():
		return errs.Invalid("%s has strides %v, but must be contiguous: copy it with dnn.NewPack", o.Name, t.Strides())
	case s != nil && t.Device() != s.Device():
		return errs.Invalid("%s belongs to another Device (%v) than the stream (%v)", o.Name, t.Device(), s.Device())
	}
	return nil
}

func (p *Plan) checkOverlap(buffers []*executor.Buffer) error {
	for i, out := range buffers {
		if out == nil || !p.operands[i].Output {
			continue
		}
		for j, other := range buffers {
			if j == i || other == nil || !out.Overlaps(other) {
				continue
			}
			same := out.Pointer() == other.Pointer() && out.Size() == other.Size()
			if !same || !slices.Contains(p.operands[i].InPlace, p.operands[j].Name) {
				return errs.Invalid("%s overlaps %s", p.operands[i].Name, p.operands[j].Name)
			}
		}
	}
	return nil
}

func misaligned(b *executor.Buffer) bool {
	return b != nil && b.Size() > 0 && b.Pointer()%16 != 0
}

// runStaged passes views that start between 16-byte boundaries through aligned copies,
// so that no candidate needs a path for them.
func (p *Plan) runStaged(s *executor.Stream, buffers []*executor.Buffer, scalars []float64) (err error) {
	staged := slices.Clone(buffers)
	for i, b := range buffers {
		if !misaligned(b) {
			continue
		}
		if staged[i], err = s.Alloc(b.Size()); err != nil {
			return errs.In(p.name, err)
		}
		defer func() { err = errors.Join(err, staged[i].Free()) }()
		if err := s.Copy(staged[i], b); err != nil {
			return errs.In(p.name, err)
		}
	}
	if err := s.Submit(p.op, staged, scalars...); err != nil {
		return err
	}
	for i, b := range buffers {
		if staged[i] != b && p.operands[i].Output {
			if err := s.Copy(b, staged[i]); err != nil {
				return errs.In(p.name, err)
			}
		}
	}
	return nil
}
