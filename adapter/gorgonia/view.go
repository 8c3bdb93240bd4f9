package gorgonia

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// window makes a tensor a view. Operations take only contiguous memory, so the view has a copy of its part of the parent,
// which it reads again once the parent has changed, and writes back whenever it changes itself.
type window struct {
	parent *Tensor
	// These say where its elements are among the parent's.
	offset        int
	dims, strides []int
	// seen and order are the parent's counts of writes when it was last read, and of transposes when it was sliced.
	seen, order int
}

// Slice returns a *Tensor that is a view: a change to either shows in the other. Each write to the view costs a copy of
// the whole of t. The view ends if t is freed or transposed.
func (t *Tensor) Slice(slices ...tensor.Slice) (tensor.View, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	whole := tensor.MakeAP(t.shape.Clone(), t.Strides(), 0, tensor.NotTriangle)
	part, offset, _, err := whole.S(t.Size(), slices...)
	if err != nil {
		return nil, errs.Invalid("gorgonia: slice: %w", err)
	}
	view, err := t.engine.alloc(t.dtype, part.Shape())
	if err != nil {
		return nil, wrap("slice", err)
	}
	view.window = &window{parent: t, offset: offset, dims: part.Shape(), strides: part.Strides(), seen: -1, order: t.transposes}
	return view, nil
}

// IsView reports whether the tensor came from [Tensor.Slice].
func (t *Tensor) IsView() bool { return t.window != nil }

// IsMaterializable is [Tensor.IsView].
func (t *Tensor) IsMaterializable() bool { return t.IsView() }

// Materialize returns a view's [Tensor.Clone], and any other tensor itself.
func (t *Tensor) Materialize() tensor.Tensor {
	if !t.IsView() {
		return t
	}
	return t.Clone().(*Tensor)
}

// ready says why the elements cannot be used, or else brings those of a view up to date.
func (t *Tensor) ready() error {
	w := t.window
	if t.err != nil || w == nil {
		return t.err
	}
	if err := w.parent.ready(); err != nil {
		return err
	}
	if w.order != w.parent.transposes {
		return errs.Invalid("gorgonia: the tensor is a view of one that has been transposed since")
	}
	if w.seen == w.parent.writes {
		return nil
	}
	part, err := w.compute("read view", func(g *graph.Graph, whole, places graph.Value, _ []graph.Value) graph.Value {
		return g.Gather(whole, places, 0)
	})
	if err != nil {
		return err
	}
	w.seen = w.parent.writes
	t.memory, part.memory, t.writes = part.memory, t.memory, t.writes+1
	return part.Free()
}

// written follows each change to the elements, and passes it on from a view to its parent.
func (t *Tensor) written() error {
	w := t.window
	if t.writes++; w == nil {
		return nil
	}
	whole, err := w.compute("write view", func(g *graph.Graph, whole, places graph.Value, part []graph.Value) graph.Value {
		return g.Scatter(whole, places, part[0], 0, graph.ScatterReplace)
	}, t.as(t.Size()))
	if err != nil {
		return err
	}
	whole.shape = w.parent.shape
	err = w.parent.take(whole)
	w.seen = w.parent.writes
	return err
}

// compute gives build the parent as a vector, and the view's places in that. The offset is an operand, so that one program
// serves all the batches of a data set.
func (w *window) compute(name string, build func(g *graph.Graph, whole, places graph.Value, more []graph.Value) graph.Value,
	more ...*Tensor,
) (_ *Tensor, err error) {
	e := w.parent.engine
	offset, err := e.Upload(tensor.New(tensor.FromScalar(int64(w.offset))))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, offset.Free()) }()
	return e.compute(fmt.Sprint(name, w.dims, w.strides), func(g *graph.Graph, x []graph.Value) graph.Value {
		places := x[1]
		for axis := range w.dims {
			stride := g.Fill(executor.I64.Shape(), float64(w.strides[axis]))
			places = g.Add(places, g.Mul(g.Iota(executor.I64.Shape(w.dims...), axis), stride))
		}
		return build(g, x[0], g.Reshape(places, -1), x[2:])
	}, append([]*Tensor{w.parent.as(w.parent.Size()), offset}, more...)...)
}
