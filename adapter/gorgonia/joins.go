package gorgonia

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia/internal/spell"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Concat joins t and others along an axis.
func (t *Tensor) Concat(axis int, others ...tensor.Tensor) (*Tensor, error) {
	return concrete(t.engine.whole(along("concat", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		return g.Concat(axis, x...)
	}, nil, slices.Concat([]tensor.Tensor{t}, others)...))
}

// Stack joins t and others, which have its shape, along a new axis.
func (t *Tensor) Stack(axis int, others ...tensor.Tensor) (*Tensor, error) {
	if axis < 0 || axis > t.Dims() {
		return nil, errs.Invalid("gorgonia: stack: shape %v cannot take a new axis %d", t.shape, axis)
	}
	for _, other := range others {
		if _, err := t.engine.alike("stack", t, other); err != nil {
			return nil, err
		}
	}
	return concrete(t.engine.whole(along("stack", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		for i := range x {
			x[i] = g.Reshape(x[i], slices.Insert(t.shape.Clone(), axis, 1)...)
		}
		return g.Concat(axis, x...)
	}, nil, slices.Concat([]tensor.Tensor{t}, others)...))
}

// TensorMul is tensor.Contract: it sums the products of t and other along pairs of axes.
func (t *Tensor) TensorMul(other tensor.Tensor, axes, otherAxes []int) (*Tensor, error) {
	x, err := t.engine.own(t, other)
	if err != nil {
		return nil, err
	}
	pairs := func(a, b int) bool {
		return min(a, b) >= 0 && a < t.Dims() && b < x[1].Dims() && t.shape[a] == x[1].shape[b]
	}
	if !slices.EqualFunc(axes, otherAxes, pairs) {
		return nil, errs.Invalid("gorgonia: contract: axes %v of shape %v do not pair with axes %v of %v", axes, t.shape, otherAxes, x[1].shape)
	}
	return t.engine.compute(fmt.Sprint("contract", axes, otherAxes), func(g *graph.Graph, x []graph.Value) graph.Value {
		return spell.Contract(g, x[0], x[1], axes, otherAxes)
	}, x...)
}

// Outer returns the matrix of the products of each element of t with each of other. It obeys WithReuse and WithIncr.
func (t *Tensor) Outer(other tensor.Tensor, opts ...tensor.FuncOpt) (*Tensor, error) {
	return concrete(t.engine.whole("outer", binaryOp(spell.Outer).build, opts, t, other))
}

func (o operations) Repeat(a tensor.Tensor, axis int, repeats ...int) (tensor.Tensor, error) {
	return o.RepeatReuse(a, nil, axis, repeats...)
}

func (o operations) RepeatReuse(a, reuse tensor.Tensor, axis int, repeats ...int) (_ tensor.Tensor, err error) {
	x, err := o.e.own(a)
	if err != nil {
		return nil, err
	}
	if axis < tensor.AllAxes || axis > max(a.Dims(), 1) || slices.ContainsFunc(repeats, func(n int) bool { return n < 0 }) {
		return nil, errs.Invalid("gorgonia: repeat: axis %d of shape %v cannot be repeated %v times", axis, a.Shape(), repeats)
	}
	shape, repeats, size, err := a.Shape().Repeat(axis, repeats...)
	if err != nil {
		return nil, errs.Invalid("gorgonia: repeat: %w", err)
	}
	var sources []int64
	for i, times := range repeats {
		sources = append(sources, slices.Repeat([]int64{int64(i)}, times)...)
	}
	if len(sources) == 0 {
		return nil, errs.Unsupported("gorgonia: repeat: package tensor cannot hold the empty shape %v", shape)
	}
	indices, err := o.e.Upload(tensor.New(tensor.WithBacking(sources)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, indices.Free()) }()
	var opts options
	if reuse != nil {
		opts = options{tensor.WithReuse(reuse)}
	}
	axis = max(axis, 0)
	shape[axis] = size
	return o.SelectByIndices(x[0].as(shape...), indices, axis, opts...)
}

func (o operations) SelectByIndices(a, indices tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.whole(along("select", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		return spell.Select(g, x[0], x[1], axis)
	}, opts, a, indices)
}

func (o operations) SelectByIndicesB(a, grad, indices tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.whole(along("select gradient", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		return spell.SelectGrad(g, x[0], x[1], x[2], axis)
	}, opts, a, grad, indices)
}
