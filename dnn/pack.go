package dnn

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	packName     = "dnn: pack"
	relayoutName = "dnn: relayout"
)

// PackConfig describes copying a strided view, of any element type, to a contiguous tensor of the same shape.
type PackConfig struct {
	X executor.Shape
	// Strides are the view's, as [executor.Tensor.Strides] gives them.
	Strides []int
	Tuning  tuning.Options
}

// PackArgs holds the view and the contiguous tensor.
type PackArgs struct {
	X, Y *executor.Tensor
}

// Pack is a planned copy of a strided view.
type Pack struct {
	planned
	// view has the shape of all memory from X's first element to its last.
	view  expr.View
	shape executor.Shape
}

// NewPack plans a copy of a strided view.
func NewPack(ctx context.Context, dev *executor.Device, c PackConfig) (*Pack, error) {
	span, err := c.span()
	if err != nil {
		return nil, errs.In(packName, err)
	}
	shape := c.X.DType.Shape(c.X.Dims...)
	view := expr.View{Shape: shape.DType.Shape(span), Strides: slices.Clone(c.Strides)}
	p, err := planGather(ctx, dev, packName, view, shape, c.Tuning)
	if err != nil {
		return nil, err
	}
	return &Pack{planned{p}, view, shape}, nil
}

// span counts the elements from the view's first to its last.
func (c PackConfig) span() (int, error) {
	if err := c.X.Validate(); err != nil {
		return 0, errs.In("input", err)
	}
	if len(c.Strides) != c.X.Rank() || slices.ContainsFunc(c.Strides, func(s int) bool { return s < 0 }) {
		return 0, errs.Invalid("strides %v do not suit %v: want one a dimension, none negative", c.Strides, c.X)
	}
	if c.X.Len() == 0 {
		return 0, nil
	}
	span := 1
	for i, d := range c.X.Dims {
		if d > 1 && c.Strides[i] > (math.MaxInt-span)/(d-1) {
			return 0, errs.Invalid("%v with strides %v reaches past any memory", c.X, c.Strides)
		}
		span += (d - 1) * c.Strides[i]
	}
	return span, nil
}

// Forward enqueues the copy.
func (p *Pack) Forward(s *executor.Stream, a PackArgs) error {
	p = plan.OrZero(p)
	if a.X == nil {
		return errs.Invalid("%s: X is nil, but the plan needs %v", packName, p.shape)
	}
	if !a.X.Shape().Equal(p.shape) || !slices.Equal(a.X.Strides(), p.view.Strides) {
		return errs.Invalid("%s: X is %v with strides %v, but the plan needs %v with strides %v",
			packName, a.X.Shape(), a.X.Strides(), p.shape, p.view.Strides)
	}
	memory, err := a.X.Buffer().Tensor(p.view.Shape)
	if err != nil {
		return errs.In(packName, err)
	}
	return p.run(s, memory, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Pack) Close() error { return plan.OrZero(p).plan.Close() }

// RelayoutConfig describes moving the channel axis of a batch of images or a bank of filters, of any element type.
type RelayoutConfig struct {
	X        executor.Shape
	From, To Layout
	Tuning   tuning.Options
}

// RelayoutArgs holds the tensor in each layout.
type RelayoutArgs struct {
	X, Y *executor.Tensor
}

// Relayout is a planned change of layout.
type Relayout struct{ planned }

// Output checks the config and returns the shape of Y.
func (c RelayoutConfig) Output() (executor.Shape, error) {
	switch err := c.X.Validate(); {
	case err != nil:
		return executor.Shape{}, errs.In(relayoutName+": input", err)
	case c.X.Rank() < 2:
		return executor.Shape{}, errs.Invalid("%s: input %v needs a batch axis and a channel axis", relayoutName, c.X.Dims)
	case max(c.From, c.To) > NCHW:
		return executor.Shape{}, errs.Invalid("%s: %v is not a layout", relayoutName, max(c.From, c.To))
	}
	return c.X.DType.Shape(c.move(c.X.Dims)...), nil
}

// move puts a value for each of X's axes in the order of Y's.
func (c RelayoutConfig) move(axes []int) []int {
	last := len(axes) - 1
	switch {
	case c.From == c.To:
		return axes
	case c.To == NCHW:
		return slices.Concat(axes[:1], axes[last:], axes[1:last])
	}
	return slices.Concat(axes[:1], axes[2:], axes[1:2])
}

// NewRelayout plans a change of layout.
func NewRelayout(ctx context.Context, dev *executor.Device, c RelayoutConfig) (*Relayout, error) {
	y, err := c.Output()
	if err != nil {
		return nil, err
	}
	return as[Relayout](planGather(ctx, dev, relayoutName, expr.View{Shape: c.X, Strides: c.move(c.X.Strides())}, y, c.Tuning))
}

// Forward enqueues the copy.
func (r *Relayout) Forward(s *executor.Stream, a RelayoutArgs) error {
	return plan.OrZero(r).run(s, a.X, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (r *Relayout) Close() error { return plan.OrZero(r).plan.Close() }

func planGather(ctx context.Context, dev *executor.Device, name string, x expr.View, y executor.Shape, opts tuning.Options) (*plan.Plan, error) {
	p := expr.New(y.Dims...)
	p.Store(p.Load(x))
	return ops.NewMap(ctx, dev, name, p, opts, "X", "Y")
}
