// Package fft runs discrete Fourier transforms on a stream, with NumPy's conventions: over one to three axes, batched,
// complex or real, in either precision and of any length.
//
// A transform is planned once and run many times. [New] checks a config and chooses among the device's candidates, as
// package [tuning] describes. Running a plan only enqueues work, and any goroutine may do it, on any stream of the
// plan's device.
package fft

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	name     = "fft"
	mostRank = 3
)

// Norm says which direction is divided by the number of values in a signal.
type Norm uint8

// The normalisations, by NumPy's names.
const (
	Backward Norm = iota // the inverse transform
	Ortho                // both, by the square root
	Forward              // the forward transform
)

// Config describes a transform.
type Config struct {
	// X is the input. It is C64 or C128, except that a forward Real transform takes F32 or F64.
	X executor.Shape
	// Rank is how many of X's last axes are transformed, up to 3, and 0 means 1. Any before them are a batch.
	Rank    int
	Inverse bool
	// Real says that the signal is real, as in NumPy's rfftn and irfftn. For a last axis of n, its spectrum keeps only
	// the first n/2 + 1 values, since the rest are their conjugates.
	Real bool
	// Length is that n, for an inverse Real transform, since two lengths have spectra of each size. 0 means the even one.
	Length int
	Norm   Norm
	Tuning tuning.Options
}

// Args holds a transform's operands, which are contiguous.
type Args struct {
	// Y may be X, unless the transform is Real. Otherwise they do not overlap, and X is left as it is.
	X, Y *executor.Tensor
}

// Transform is a planned transform.
type Transform struct{ plan *plan.Plan }

// Output checks the config and returns the shape of Y.
func (c Config) Output() (executor.Shape, error) {
	_, out, err := c.problem()
	return out, errs.In(name, err)
}

func (c Config) check() error {
	rank, realInput := max(c.Rank, 1), c.Real && !c.Inverse
	switch err, t := c.X.Validate(), c.X.DType; {
	case err != nil:
		return errs.In("X", err)
	case !t.IsComplex() && t != executor.F32 && t != executor.F64:
		return errs.Unsupported("X is %v: want c64, c128, f32 or f64", c.X)
	case realInput && t.IsComplex():
		return errs.Invalid("X is %v, but a forward Real transform takes f32 or f64", c.X)
	case !realInput && !t.IsComplex():
		return errs.Invalid("X is %v, but only a forward Real transform takes real numbers", c.X)
	case c.Rank < 0 || rank > c.X.Rank():
		return errs.Invalid("Rank is %d, but X is %v", c.Rank, c.X)
	case rank > mostRank:
		return errs.Unsupported("Rank is %d, but the most is %d", rank, mostRank)
	case slices.Contains(c.X.Dims[c.X.Rank()-rank:], 0):
		return errs.Invalid("X is %v, but a transformed axis cannot be empty", c.X)
	case c.Norm > Forward:
		return errs.Invalid("Norm is %d: want Backward, Ortho or Forward", c.Norm)
	case c.Length != 0 && (!c.Real || !c.Inverse):
		return errs.Invalid("Length is %d, but only an inverse Real transform takes one", c.Length)
	}
	return nil
}

func (c Config) problem() (p fftdriver.Transform, out executor.Shape, err error) {
	if err := c.check(); err != nil {
		return p, out, err
	}
	first, last := c.X.Rank()-max(c.Rank, 1), c.X.Rank()-1
	p = fftdriver.Transform{DType: executor.C64, Batch: executor.Shape{Dims: c.X.Dims[:first]}.Len(), Real: c.Real, Inverse: c.Inverse}
	if c.X.DType == executor.F64 || c.X.DType == executor.C128 {
		p.DType = executor.C128
	}
	length := c.X.Dims[last]
	out = p.DType.Shape(c.X.Dims...)
	if c.Real && c.Inverse {
		width := length
		if length = c.Length; length == 0 {
			length = 2 * (width - 1)
		}
		if length < 1 || length/2+1 != width {
			return p, executor.Shape{}, errs.Invalid("Length is %d, but X %v is not the spectrum of a signal of %d values", c.Length, c.X, length)
		}
		out.DType, out.Dims[last] = p.Part(), length
	} else if c.Real {
		out.Dims[last] = length/2 + 1
	}
	p.Lengths = append(slices.DeleteFunc(slices.Clone(c.X.Dims[first:last]), func(n int) bool { return n == 1 }), length)
	p.Scale = c.scale(executor.Shape{Dims: p.Lengths}.Len())
	return p, out, errs.In("Y", out.Validate())
}

func (c Config) scale(values int) float64 {
	switch {
	case c.Norm == Ortho:
		return 1 / math.Sqrt(float64(values))
	case c.Inverse == (c.Norm == Backward):
		return 1 / float64(values)
	}
	return 1
}

// New plans a transform. On a GPU it waits for captures to end, so call it outside [executor.Device.Capture].
func New(ctx context.Context, dev *executor.Device, c Config) (*Transform, error) {
	problem, out, err := c.problem()
	if err != nil {
		return nil, errs.In(name, err)
	}
	y := plan.Out("Y", out, "X")
	if c.Real {
		y.InPlace = nil
	}
	p, err := plan.New(ctx, dev, plan.Problem{
		Name: name, Key: problem, Operands: []plan.Operand{plan.In("X", c.X), y},
		Candidates: plan.Offers(dev, problem, fftdriver.Provider.FFT, gpu.FFT),
	}, c.Tuning)
	if err != nil {
		return nil, err
	}
	return &Transform{p}, nil
}

// Run enqueues the transform.
func (t *Transform) Run(s *executor.Stream, a Args) error {
	return plan.OrZero(t).plan.Run(s, []*executor.Tensor{a.X, a.Y})
}

// Report lists the plan's candidates and says which it uses.
func (t *Transform) Report() tuning.Report { return t.plan.Report() }

// Close releases the plan, once the work that uses it has finished.
func (t *Transform) Close() error { return plan.OrZero(t).plan.Close() }
