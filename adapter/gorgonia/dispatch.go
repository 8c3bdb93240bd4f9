package gorgonia

import (
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// operations is the tensor.Engine on which package tensor finds each operation by its method. Engine itself is not
// one, so that tensor.WithEngine cannot make a *tensor.Dense that would fault when printed.
type operations struct{ e *Engine }

var errRawMemory = errs.Unsupported("gorgonia: a *tensor.Dense cannot use device memory: use Engine.Upload")

func (operations) AllocAccessible() bool { return false }
func (operations) WorksWith(order tensor.DataOrder) bool {
	return order.IsRowMajor() && order.IsContiguous()
}
func (operations) Alloc(int64) (tensor.Memory, error)              { return nil, errRawMemory }
func (operations) Free(tensor.Memory, int64) error                 { return errRawMemory }
func (operations) Memset(tensor.Memory, any) error                 { return errRawMemory }
func (operations) Memcpy(_, _ tensor.Memory) error                 { return errRawMemory }
func (operations) Accessible(tensor.Memory) (tensor.Memory, error) { return nil, errRawMemory }

func (operations) Memclr(m tensor.Memory) {
	if t, ok := m.(tensor.Zeroer); ok {
		t.Zero()
	}
}

type (
	options  = []tensor.FuncOpt
	unaryOp  func(*graph.Graph, graph.Value) graph.Value
	binaryOp func(*graph.Graph, graph.Value, graph.Value) graph.Value
)

func (op binaryOp) build(g *graph.Graph, x []graph.Value) graph.Value { return op(g, x[0], x[1]) }

func (e *Engine) unary(name string, op unaryOp, a tensor.Tensor, opts options) (tensor.Tensor, error) {
	return e.withScalars(name, func(g *graph.Graph, x []graph.Value) graph.Value { return op(g, x[0]) }, a, nil, opts)
}

func (e *Engine) binary(name string, op binaryOp, a, b tensor.Tensor, opts options) (tensor.Tensor, error) {
	x, err := e.alike(name, a, b)
	if err != nil {
		return nil, err
	}
	return e.elementwise(name, op.build, x, opts)
}

// alike is own for operands that must agree in type and shape.
func (e *Engine) alike(name string, a, b tensor.Tensor) ([]*Tensor, error) {
	x, err := e.own(a, b)
	if err == nil && (a.Dtype() != b.Dtype() || !a.Shape().Eq(b.Shape())) {
		err = errs.Invalid("gorgonia: %s: the operands differ: %v %v and %v %v", name, a.Dtype(), a.Shape(), b.Dtype(), b.Shape())
	}
	return x, err
}

// mixed combines a tensor with a scalar, on whichever side.
func (e *Engine) mixed(name string, op binaryOp, a tensor.Tensor, scalar any, tensorFirst bool, opts options) (tensor.Tensor, error) {
	if tensorFirst {
		return e.withScalars(name, op.build, a, []any{scalar}, opts)
	}
	swapped := func(g *graph.Graph, x []graph.Value) graph.Value { return op(g, x[1], x[0]) }
	return e.withScalars("reversed "+name, swapped, a, []any{scalar}, opts)
}

// withScalars runs an elementwise operation on a tensor and on scalars, which are Go values or tensors.
func (e *Engine) withScalars(name string, build builder, a tensor.Tensor, scalars []any, opts options) (_ tensor.Tensor, err error) {
	x, err := e.own(a)
	if err != nil {
		return nil, err
	}
	for _, value := range scalars {
		s, ok := value.(tensor.Tensor)
		if !ok {
			uploaded, failure := x[0].scalar(value)
			if failure != nil {
				return nil, failure
			}
			defer func() { err = errors.Join(err, uploaded.Free()) }()
			s = uploaded
		}
		owned, err := e.alike(name, x[0].as(), s)
		if err != nil {
			return nil, err
		}
		x = append(x, owned[1])
	}
	return e.elementwise(name, build, x, opts)
}

// elementwise treats its operands as vectors, so that one program serves all shapes of a size.
func (e *Engine) elementwise(name string, build builder, x []*Tensor, opts options) (tensor.Tensor, error) {
	flat := make([]*Tensor, len(x))
	for i, t := range x {
		flat[i] = t.as(t.Size())
	}
	o := tensor.ParseFuncOpts(opts...)
	if o.Same() || !o.Safe() {
		plain := build
		name, build = name+" as the same type", func(g *graph.Graph, x []graph.Value) graph.Value {
			return g.Cast(plain(g, x), x[0].Shape().DType)
		}
	}
	y, err := e.compute(name, build, flat...)
	if err != nil {
		return nil, err
	}
	y.shape = slices.Clone(x[0].shape)
	if o.Safe() {
		return e.deliver(y, o, nil)
	}
	return e.deliver(y, o, x[0])
}

// deliver puts a result where the options say, or else in place, or else returns it.
func (e *Engine) deliver(y *Tensor, o *tensor.OpOpt, place tensor.Tensor) (tensor.Tensor, error) {
	target, increment := o.IncrReuse()
	if target == nil {
		target = place
	}
	if target == nil {
		return y, nil
	}
	owned, err := e.own(target)
	if err != nil {
		return nil, discard(err, y)
	}
	dst := owned[0]
	if dst.dtype != y.dtype || dst.Size() != y.Size() {
		return nil, discard(errs.Invalid("gorgonia: a result of %v %v does not fit in %v %v", y.dtype, y.shape, dst.dtype, dst.shape), y)
	}
	if increment {
		sum, err := e.compute("add", binaryOp((*graph.Graph).Add).build, dst.as(dst.Size()), y.as(y.Size()))
		if err := discard(err, y); err != nil {
			return nil, err
		}
		sum.shape, y = y.shape, sum
	}
	if dst.shape.Eq(y.shape) {
		y.shape = dst.shape
	} else {
		dst.undo = nil
	}
	return dst, dst.take(y)
}

// whole runs an operation that depends on its operands' shapes.
func (e *Engine) whole(name string, build builder, opts options, operands ...tensor.Tensor) (tensor.Tensor, error) {
	x, err := e.own(operands...)
	if err != nil {
		return nil, err
	}
	y, err := e.compute(name, build, x...)
	if err != nil {
		return nil, err
	}
	return e.deliver(y, tensor.ParseFuncOpts(opts...), nil)
}
