package gorgonia

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia/internal/spell"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func product(g *graph.Graph, x []graph.Value) graph.Value {
	return g.MatMul(x[0], x[1], graph.MatMulOptions{})
}

// MatMul returns the product of two matrices. It obeys WithReuse and WithIncr.
func (t *Tensor) MatMul(other tensor.Tensor, opts ...tensor.FuncOpt) (*Tensor, error) {
	if _, err := t.engine.own(other); err != nil {
		return nil, err
	}
	if t.Dims() != 2 || other.Dims() != 2 {
		return nil, errs.Invalid("gorgonia: matmul: shapes %v and %v are not both matrices", t.shape, other.Shape())
	}
	return concrete(t.engine.whole("matmul", product, opts, t, other))
}

// Sum adds the elements along some axes, or all of them.
func (t *Tensor) Sum(along ...int) (*Tensor, error) {
	return concrete(operations{t.engine}.Sum(t, along...))
}

// Max takes the largest element along some axes, or of all.
func (t *Tensor) Max(along ...int) (*Tensor, error) {
	return concrete(operations{t.engine}.Max(t, along...))
}

// Min takes the smallest element along some axes, or of all.
func (t *Tensor) Min(along ...int) (*Tensor, error) {
	return concrete(operations{t.engine}.Min(t, along...))
}

func concrete(t tensor.Tensor, err error) (*Tensor, error) {
	if err != nil {
		return nil, err
	}
	return t.(*Tensor), nil
}

func (o operations) MatMul(a, b, into tensor.Tensor) error {
	x, err := o.e.own(a, into)
	if err == nil {
		_, err = x[0].MatMul(b, tensor.WithReuse(into))
	}
	return err
}

// Dot takes a single row or column for a vector, as the standard engine does.
func (o operations) Dot(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	x, err := o.e.own(a, b)
	switch {
	case err != nil:
		return nil, err
	case b.IsScalar():
		return o.MulScalar(a, b, true, opts...)
	case a.IsScalar():
		return o.MulScalar(b, a, false, opts...)
	case a.Dims() > 2 || b.Dims() > 2:
		return nil, errs.Unsupported("gorgonia: dot: shapes %v and %v have more than two axes", a.Shape(), b.Shape())
	}
	for i, t := range x {
		if t.shape.IsVector() {
			x[i] = t.as(t.Size())
		}
	}
	return o.e.whole("matmul", product, opts, x[0], x[1])
}

func (o operations) Sum(a tensor.Tensor, axes ...int) (tensor.Tensor, error) {
	return o.reduce("sum", (*graph.Graph).ReduceSum, a, axes)
}

func (o operations) Prod(a tensor.Tensor, axes ...int) (tensor.Tensor, error) {
	return o.reduce("prod", (*graph.Graph).ReduceProd, a, axes)
}

func (o operations) Max(a tensor.Tensor, axes ...int) (tensor.Tensor, error) {
	return o.reduce("max", (*graph.Graph).ReduceMax, a, axes)
}

func (o operations) Min(a tensor.Tensor, axes ...int) (tensor.Tensor, error) {
	return o.reduce("min", (*graph.Graph).ReduceMin, a, axes)
}

func (o operations) reduce(name string, op func(*graph.Graph, graph.Value, graph.ReduceOptions) graph.Value, a tensor.Tensor, axes []int) (tensor.Tensor, error) {
	return o.e.whole(fmt.Sprint(name, axes), func(g *graph.Graph, x []graph.Value) graph.Value {
		return op(g, x[0], graph.ReduceOptions{Axes: axes})
	}, nil, a)
}

func (o operations) Argmax(a tensor.Tensor, axis int) (tensor.Tensor, error) {
	return o.search("argmax", (*graph.Graph).ArgMax, a, axis)
}

func (o operations) Argmin(a tensor.Tensor, axis int) (tensor.Tensor, error) {
	return o.search("argmin", (*graph.Graph).ArgMin, a, axis)
}

func (o operations) search(name string, op func(*graph.Graph, graph.Value, int, graph.ArgOptions) graph.Value, a tensor.Tensor, axis int) (tensor.Tensor, error) {
	positions, err := concrete(o.e.whole(along(name, axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		if axis == tensor.AllAxes {
			return op(g, g.Reshape(x[0], -1), 0, graph.ArgOptions{})
		}
		return op(g, x[0], axis, graph.ArgOptions{})
	}, nil, a))
	if err != nil {
		return nil, err
	}
	if positions.dtype = tensor.Int64; tensor.Int.Size() == tensor.Int64.Size() {
		positions.dtype = tensor.Int
	}
	return positions, nil
}

func (o operations) SoftMax(a tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.whole(along("softmax", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		return spell.Softmax(g, x[0], axis, false)
	}, opts, a)
}

func (o operations) LogSoftMax(a tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.e.whole(along("logsoftmax", axis), func(g *graph.Graph, x []graph.Value) graph.Value {
		return spell.Softmax(g, x[0], axis, true)
	}, opts, a)
}

func (o operations) SoftMaxB(output, grad tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.backward(along("softmax gradient", axis), func(g *graph.Graph, y, dy graph.Value) graph.Value {
		return spell.SoftmaxGrad(g, y, dy, axis, false)
	}, output, grad, opts)
}

func (o operations) LogSoftMaxB(output, grad tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return o.backward(along("logsoftmax gradient", axis), func(g *graph.Graph, y, dy graph.Value) graph.Value {
		return spell.SoftmaxGrad(g, y, dy, axis, true)
	}, output, grad, opts)
}

func (o operations) backward(name string, op binaryOp, output, grad tensor.Tensor, opts options) (tensor.Tensor, error) {
	x, err := o.e.alike(name, output, grad)
	if err != nil {
		return nil, err
	}
	return o.e.whole(name, op.build, opts, x[0], x[1].as(x[0].shape...))
}

func along(name string, axis int) string { return fmt.Sprintf("%s[%d]", name, axis) }
