package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func needIndices(indices executor.Shape) error {
	if !expr.Fetch.Accepts(indices.DType) {
		return errs.Invalid("the indices are %v, but must be integers", indices)
	}
	return nil
}

// Addressing says what an index names: a place along Span axes from Axis on, taken as one in row-major order.
type Addressing struct{ Axis, Span int }

// picked returns the shape of the slices that indices name.
func (a Addressing) picked(x, indices executor.Shape) (executor.Shape, error) {
	axis, err := axisOf(x, a.Axis)
	if err != nil {
		return x, err
	}
	if a.Span < 1 || a.Span > x.Rank()-axis {
		return x, errs.Invalid("%v does not have %d axes from axis %d on", x, a.Span, axis)
	}
	return x.DType.Shape(slices.Concat(x.Dims[:axis], indices.Dims, x.Dims[axis+a.Span:])...), needIndices(indices)
}

func (a Addressing) lines(x executor.Shape) expr.Lines {
	axis := fromStart(a.Axis, x.Rank())
	return expr.LinesOf(x, axis, axis+a.Span)
}

// Gather takes x and indices, and yields the slices that they name.
type Gather struct{ Addressing }

func (Gather) traits() Traits { return moves }

func (op Gather) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.picked(args[0], args[1]))
}

func (op Gather) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, indices := args[0], args[1]
	axis, lines := fromStart(op.Axis, x.Rank()), op.lines(x)
	before, after := x.Strides()[:axis], x.Strides()[axis+op.Span:]
	table := e.Table(expr.View{Shape: x, Strides: slices.Concat(before, make([]int, indices.Rank()), after)}, lines.Length, lines.Inner)
	index := e.Load(expr.View{Shape: indices, Strides: slices.Concat(make([]int, axis), indices.Strides(), make([]int, len(after)))})
	return e.Fetch(table, userIndex(e, index, lines.Length))
}

func (op Gather) backward(b *backprop) []Value {
	return []Value{b.scatterBack(b.x.Shape(), op.Addressing, b.node.Args[1], b.dy)}
}

// Scatter takes x, indices, and updates of the shape that [Gather] would yield.
type Scatter struct {
	Addressing
	// Op is that of [expr.Scatter].
	Op expr.Op
}

func (Scatter) traits() Traits { return Traits{Patches: true} }

func (op Scatter) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	updates, err := op.picked(args[0], args[1])
	if err != nil {
		return nil, err
	}
	return one(args[0], cmp.Or(expect(updates, args[2:], "updates"), op.primitive(args, nil).Validate()))
}

func (op Scatter) primitive(args, _ []executor.Shape) expr.Primitive {
	return expr.Scatter{Lines: op.lines(args[0]), Count: args[1].Len(), IndexType: args[1].DType, Op: op.Op}
}

func (op Scatter) backward(b *backprop) []Value {
	if op.Op != expr.ReduceSum {
		return b.noRule()
	}
	return []Value{b.dy, {}, b.add(Gather{op.Addressing}, b.dy, b.node.Args[1])}
}

// elementAxis checks indices that each replace their own coordinate along an axis.
func elementAxis(x, indices executor.Shape, axis int) error {
	axis, err := axisOf(x, axis)
	fits := indices.Rank() == x.Rank()
	for d := 0; fits && d < x.Rank(); d++ {
		fits = d == axis || indices.Dims[d] <= x.Dims[d]
	}
	if err == nil && !fits {
		return errs.Invalid("indices %v must have the rank of %v, and be no larger except along axis %d", indices, x, axis)
	}
	return cmp.Or(err, needIndices(indices))
}

// GatherElements takes x and indices, each of which replaces its own coordinate along an axis.
type GatherElements struct {
	Axis int
	// Spreads broadcasts the indices to x along the other axes.
	Spreads bool
}

func (GatherElements) traits() Traits { return moves }

func (op GatherElements) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, indices := args[0], args[1]
	if op.Spreads {
		across := slices.Clone(x.Dims)
		across[fromStart(op.Axis, x.Rank())] = 1
		dims, _ := broadcast(across, indices.Dims)
		indices = indices.DType.Shape(dims...)
	}
	return one(x.DType.Shape(indices.Dims...), elementAxis(x, indices, op.Axis))
}

func (op GatherElements) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, axis := args[0], fromStart(op.Axis, args[0].Rank())
	table := newIndexer(e).picker(x, []int{axis}).table
	return e.Fetch(table, userIndex(e, e.Load(e.Broadcast(args[1])), x.Dims[axis]))
}

func (op GatherElements) backward(b *backprop) []Value {
	indices := b.node.Args[1]
	if op.Spreads {
		indices = b.add(Broadcast{Dims: b.y.Shape().Dims}, indices)
	}
	return b.scatterElementsBack(op.Axis, indices)
}

// ElementOffsets takes the arguments of [GatherElements], and yields I64 indices of the same elements under an
// [Addressing] of all axes. It does not read x.
type ElementOffsets struct{ Axis int }

func (op ElementOffsets) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(executor.I64.Shape(args[1].Dims...), elementAxis(args[0], args[1], op.Axis))
}

func (op ElementOffsets) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, axis := args[0], fromStart(op.Axis, args[0].Rank())
	e.Ignore(x)
	return offsetsAlong(e, x.Dims, axis, args[1])
}

// RowOffsets takes x, and positions along an axis that have the axes of x up to that one. Along the earlier axes they
// broadcast. It yields I64 indices under an [Addressing] of all those axes, and does not read x.
type RowOffsets struct{}

func (RowOffsets) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, positions, axis := args[0], args[1], args[1].Rank()-1
	fits := 0 <= axis && axis < x.Rank()
	for d := 0; fits && d < axis; d++ {
		fits = positions.Dims[d] == 1 || positions.Dims[d] == x.Dims[d]
	}
	if !fits {
		return nil, errs.Invalid("positions %v must have some first axes of %v, all but the last with its size or 1", positions, x)
	}
	return one(executor.I64.Shape(slices.Concat(x.Dims[:axis], positions.Dims[axis:])...), needIndices(positions))
}

func (RowOffsets) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, axis := args[0], args[1].Rank()-1
	e.Ignore(x)
	return offsetsAlong(e, x.Dims[:axis+1], axis, args[1])
}

// offsetsAlong numbers the points of dims that have their own coordinates, except along one axis.
func offsetsAlong(e *expr.Program, dims []int, axis int, indices executor.Shape) expr.Ref {
	return offsetOf(e, dims, func(d int) expr.Ref {
		if d == axis {
			return e.Load(e.Broadcast(indices))
		}
		return e.Iota(executor.I64, d)
	})
}

// TupleOffsets takes x and indices whose last axis holds coordinates along the first axes of x, and yields I64 indices
// under an [Addressing] of those axes. It does not read x.
type TupleOffsets struct{}

func (TupleOffsets) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, indices, last := args[0], args[1], args[1].Rank()-1
	if last < 0 || indices.Dims[last] < 1 || indices.Dims[last] > x.Rank() {
		return nil, errs.Invalid("the last axis of indices %v must hold 1 to %d coordinates, for %v", indices, x.Rank(), x)
	}
	return one(executor.I64.Shape(indices.Dims[:last]...), needIndices(indices))
}

func (TupleOffsets) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, indices, last := args[0], args[1], args[1].Rank()-1
	e.Ignore(x)
	tuples := e.Table(expr.View{Shape: indices, Strides: indices.Strides()[:last]}, indices.Dims[last], 1)
	return offsetOf(e, x.Dims[:indices.Dims[last]], func(d int) expr.Ref { return e.Fetch(tuples, e.Const(executor.I32, float64(d))) })
}

// offsetOf numbers a point of dims in row-major order. One that has a coordinate out of range comes after them all.
func offsetOf(e *expr.Program, dims []int, coordinate func(d int) expr.Ref) expr.Ref {
	x := indexer{e, executor.I64}
	offset, valid := x.number(0), e.Const(executor.Bool, 1)
	for d, size := range dims {
		i := userIndex(e, coordinate(d), size)
		offset, valid = e.Apply(expr.Add, x.with(expr.Mul, offset, size), i), e.Apply(expr.And, valid, x.inside(i, size))
	}
	return e.Apply(expr.Select, valid, offset, x.number(executor.Shape{Dims: dims}.Len()))
}

// scatterBack is the gradient at x of gathering from it.
func (b *backprop) scatterBack(x executor.Shape, a Addressing, indices, dy Value) Value {
	return b.add(Scatter{Addressing: a, Op: expr.ReduceSum}, b.fill(x, 0), indices, dy)
}

func (b *backprop) scatterElementsBack(axis int, indices Value) []Value {
	x := b.x.Shape()
	return []Value{b.scatterBack(x, Addressing{Span: x.Rank()}, b.add(ElementOffsets{Axis: axis}, b.x, indices), b.dy)}
}

// unpick undoes along one axis an operation that picks elements of a vector, by asking it which it picks.
func (b *backprop) unpick(dy Value, axis int, pick Op) Value {
	if b.g.err != nil {
		return dy
	}
	size, dx := b.x.Shape().Dims[axis], dy.Shape().DType.Shape(dy.Shape().Dims...)
	dx.Dims[axis] = size
	return b.scatterBack(dx, Addressing{axis, 1}, b.add(pick, b.add(Iota{Shape: executor.I64.Shape(size)})), dy)
}
