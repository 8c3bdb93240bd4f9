package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Append writes its second argument into the room of its first, a cache, from a place along an axis on.
type Append struct{ Axis, At int }

func (Append) traits() Traits { return Traits{Overwrites: true} }

func (op Append) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	cache, fresh := args[0], args[1]
	if !op.Fits(cache, fresh) {
		return nil, errs.Invalid("%v does not fit in %v from %d on along axis %d", fresh, cache, op.At, op.Axis)
	}
	return one(cache, nil)
}

// Fits reports whether a cache has the room for fresh, and its other sizes.
func (op Append) Fits(cache, fresh executor.Shape) bool {
	a := op.Axis
	return cache.DType == fresh.DType && cache.Rank() == fresh.Rank() && op.At+fresh.Dims[a] <= cache.Dims[a] &&
		slices.Equal(cache.Dims[:a], fresh.Dims[:a]) && slices.Equal(cache.Dims[a+1:], fresh.Dims[a+1:])
}

func (op Append) Lower(n *Node, _ Target) []Call {
	cache, fresh := n.Shapes[0], n.Args[1].Shape()
	e := expr.New(fresh.Dims...)
	e.StoreAt(expr.View{Shape: cache, Offset: op.At * cache.Strides()[op.Axis], Strides: cache.Strides()}, e.Load(e.Broadcast(fresh)))
	return []Call{primitiveCall(e, n.Operands()[1:])}
}

// ScatterInPlace is a [Scatter] into the memory of a cache.
type ScatterInPlace struct {
	Scatter
	// Appends says that the indices are a vector that counts upward, and that attention hides all keys after the last.
	Appends bool
}

func (ScatterInPlace) traits() Traits { return Traits{Overwrites: true} }

// Appends reports whether a node adds to the end of a cache.
func (n *Node) Appends() bool {
	scatter, _ := n.Op.(ScatterInPlace)
	return scatter.Appends || Is[Append](n)
}

// Filled takes the indices of a [ScatterInPlace] that appends, and repeats how long the cache then is, or Most if that is less.
type Filled struct {
	Shape executor.Shape
	Most  int
}

func (op Filled) Infer([]executor.Shape, Dims) ([]executor.Shape, error) { return one(op.Shape, nil) }

func (op Filled) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x := indexer{e, op.Shape.DType}
	last := e.Load(expr.View{Shape: args[0], Offset: args[0].Len() - 1, Strides: make([]int, len(e.Dims))})
	return x.with(expr.Min, x.with(expr.Add, e.Cast(x.dtype, last), 1), op.Most)
}
