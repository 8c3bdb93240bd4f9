// Package blas runs linear algebra on a stream. Matrices are row-major, as Go programmers expect.
//
// Each operation is planned once and run many times. A config gives the shapes; its New function checks them, times
// the device's candidates as package [tuning] describes, and returns a plan. Running a plan only enqueues work, and any
// goroutine may do it, on any stream of the plan's device.
//
// Operands have exactly the configured shapes and strides. Strides count elements, as [executor.Tensor.Strides] does,
// and nil means contiguous: a leading dimension ld is {ld, 1}, and a vector's increment inc is {inc}. An input matrix
// needs adjacent elements along its rows or its columns, and an output along its rows.
//
// No other operand may lie between an output's first element and its last. An operand that does not start at a
// multiple of 16 bytes passes through a copy of that whole range, so no other stream may write there meanwhile.
//
// Half types accumulate in float32. Factors such as Alpha are complex, and must be real for real operands.
package blas

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Scale holds the factors of an update, output = Alpha * product + Beta * output. When Beta is 0 the output is not
// read. A nil *Scale stands for the plain product: Alpha is 1 and Beta is 0.
type Scale struct{ Alpha, Beta complex128 }

func (s *Scale) factors() (alpha, beta complex128) {
	if s == nil {
		return 1, 0
	}
	return s.Alpha, s.Beta
}

// planned is what every operation's plan has.
type planned struct {
	plan  *plan.Plan
	name  string
	dtype executor.DType
}

func newPlanned(ctx context.Context, dev *executor.Device, problem plan.Problem, opts tuning.Options) (planned, error) {
	problem.Scalars = []float64{1, 0, 0, 0}
	p, err := plan.New(ctx, dev, problem, opts)
	return planned{p, problem.Name, problem.Operands[0].Shape.DType}, err
}

// as gives a new plan its operation's type.
func as[P ~struct{ planned }](p planned, err error) (*P, error) {
	if err != nil {
		return nil, err
	}
	return &P{p}, nil
}

// Report lists the plan's candidates and says which it uses.
func (p planned) Report() tuning.Report { return p.plan.Report() }

func (p planned) run(s *executor.Stream, alpha, beta complex128, operands ...*executor.Tensor) error {
	if !p.dtype.IsComplex() && (imag(alpha) != 0 || imag(beta) != 0) {
		return errs.Invalid("%s: a factor has the imaginary part %v, but the operands are %v", p.name, cmp.Or(imag(alpha), imag(beta)), p.dtype)
	}
	return p.plan.Run(s, operands, real(alpha), imag(alpha), real(beta), imag(beta))
}
