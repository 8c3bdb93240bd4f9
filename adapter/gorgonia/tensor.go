package gorgonia

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// sealed lends the unexported methods of tensor.Tensor, which only package tensor can write.
type sealed = tensor.Tensor

// Tensor is a tensor.Tensor in device memory. It is always contiguous and row-major, even if it is a view.
//
// Methods that read elements, and printing, wait for the engine's work and copy them. Once a tensor has been freed, any
// use of its elements is an error that matches executor.ErrClosed.
type Tensor struct {
	sealed
	engine *Engine
	// memory has as many elements as shape, but may have other dimensions.
	memory *executor.Tensor
	dtype  tensor.Dtype
	shape  tensor.Shape
	depth  int
	// undo is the permutation that reverses the latest T.
	undo []int
	// snapshot keeps alive the memory that Uintptr last pointed to.
	snapshot *tensor.Dense
	// window is set for a view, which follows its parent by these counts.
	window             *window
	writes, transposes int
	// err says why the elements are gone.
	err error
}

var errFreed = fmt.Errorf("gorgonia: the tensor was freed, or its scope has ended: %w", executor.ErrClosed)

// Free releases the tensor before its scope ends.
func (t *Tensor) Free() error {
	if t.memory == nil {
		return t.err
	}
	memory := t.memory
	t.forget()
	return memory.Free()
}

func (t *Tensor) forget() {
	delete(t.engine.scopes[t.depth], t)
	t.memory, t.err = nil, errFreed
}

// Keep moves the tensor out of its scope, into the one around that.
func (t *Tensor) Keep() {
	if t.memory != nil && t.depth > 0 {
		delete(t.engine.scopes[t.depth], t)
		t.depth--
		t.engine.scopes[t.depth][t] = struct{}{}
	}
}

// take gives t the shape and memory of a result, which ends. That spares a copy, and lets an operand be the destination.
func (t *Tensor) take(result *Tensor) error {
	t.memory, result.memory = result.memory, t.memory
	t.shape = result.shape
	return errors.Join(result.Free(), t.written())
}

// as returns an operand that reads t's elements with other dimensions. It belongs to no scope.
func (t *Tensor) as(dims ...int) *Tensor {
	view := *t
	view.shape, view.window = dims, nil
	return &view
}

// Shape returns the dimensions, which the caller must not change.
func (t *Tensor) Shape() tensor.Shape { return t.shape }

// Strides returns the row-major strides.
func (t *Tensor) Strides() []int { return t.shape.CalcStrides() }

// Dtype returns the type of the elements.
func (t *Tensor) Dtype() tensor.Dtype { return t.dtype }

// Dims returns the number of dimensions.
func (t *Tensor) Dims() int { return len(t.shape) }

// Size returns the number of elements.
func (t *Tensor) Size() int { return executor.Shape{Dims: t.shape}.Len() }

// DataSize returns the number of elements.
func (t *Tensor) DataSize() int { return t.Size() }

// MemSize returns the bytes that the elements take.
func (t *Tensor) MemSize() uintptr { return uintptr(t.Size()) * t.dtype.Size() }

// IsScalar reports whether there are no dimensions.
func (t *Tensor) IsScalar() bool { return len(t.shape) == 0 }

// IsManuallyManaged returns true.
func (t *Tensor) IsManuallyManaged() bool { return true }

// Iterator walks the elements' positions in row-major order.
func (t *Tensor) Iterator() tensor.Iterator {
	pattern := tensor.MakeAP(t.shape.Clone(), t.Strides(), 0, tensor.NotTriangle)
	return tensor.NewIterator(&pattern)
}

// Reshape gives the tensor other dimensions, at no cost.
func (t *Tensor) Reshape(dims ...int) error {
	if t.err != nil {
		return t.err
	}
	if _, err := t.memory.Reshape(dims...); err != nil {
		return wrap("reshape", err)
	}
	t.shape, t.undo = slices.Clone(dims), nil
	return nil
}

// SafeT returns a new tensor whose axis i is t's axis axes[i]. With no axes it reverses them.
func (t *Tensor) SafeT(axes ...int) (*Tensor, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	axes = t.permutation(axes)
	return t.engine.compute(fmt.Sprint("transpose", axes), func(g *graph.Graph, x []graph.Value) graph.Value {
		return g.Transpose(x[0], axes...)
	}, t)
}

func (t *Tensor) permutation(axes []int) []int {
	if len(axes) > 0 {
		return axes
	}
	reversed := make([]int, t.Dims())
	for i := range reversed {
		reversed[i] = t.Dims() - 1 - i
	}
	return reversed
}

// T is [Tensor.SafeT] in place. Unlike that of a *tensor.Dense, it moves the elements at once.
func (t *Tensor) T(axes ...int) error {
	if t.IsView() {
		return errs.Unsupported("gorgonia: a view cannot be transposed in place: use SafeT, or Materialize it")
	}
	moved, err := t.SafeT(axes...)
	if err != nil {
		return err
	}
	t.transposes++
	if axes = t.permutation(axes); slices.Equal(axes, t.undo) {
		t.undo = nil
	} else {
		t.undo = make([]int, len(axes))
		for i, axis := range axes {
			t.undo[axis] = i
		}
	}
	return t.take(moved)
}

// UT undoes the latest [Tensor.T]. If that fails, the tensor's next use returns the error.
func (t *Tensor) UT() {
	if t.undo != nil {
		t.err = t.T(t.undo...)
	}
}

// Transpose makes the latest [Tensor.T] final.
func (t *Tensor) Transpose() error {
	t.undo = nil
	return t.err
}

// Clone returns a *Tensor that is a copy. If copying fails, its first use returns the error.
func (t *Tensor) Clone() any {
	clone, err := t.clone()
	if err != nil {
		return &Tensor{sealed: t.sealed, engine: t.engine, dtype: t.dtype, shape: t.shape, err: err}
	}
	return clone
}

func (t *Tensor) clone() (*Tensor, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	clone, err := t.engine.alloc(t.dtype, t.shape)
	if err != nil {
		return nil, wrap("clone", err)
	}
	if err := t.engine.stream.Copy(clone.memory.Buffer(), t.memory.Buffer()); err != nil {
		return nil, discard(wrap("clone", err), clone)
	}
	clone.undo = t.undo
	return clone, nil
}

// Zero clears every element. If that fails, the tensor's next use returns the error.
func (t *Tensor) Zero() {
	if t.err = t.ready(); t.err == nil {
		t.err = wrap("zero", errors.Join(t.engine.stream.Memset(t.memory.Buffer(), 0), t.written()))
	}
}

// Memset sets every element to a value of the tensor's type.
func (t *Tensor) Memset(value any) error {
	_, err := t.engine.withScalars("memset", func(g *graph.Graph, x []graph.Value) graph.Value {
		return g.Broadcast(x[1], t.Size())
	}, t, []any{value}, []tensor.FuncOpt{tensor.UseUnsafe()})
	return err
}

// Apply is unsupported, since a device cannot call a Go function.
func (t *Tensor) Apply(any, ...tensor.FuncOpt) (tensor.Tensor, error) {
	return nil, errs.Unsupported("gorgonia: a device cannot apply a Go function: use a program, or Dense")
}
