package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Reduce combines the elements of its argument along some axes.
type Reduce struct {
	// Op is one of package expr's reductions.
	Op expr.Op
	// Axes is empty for all.
	Axes     []int
	KeepDims bool
	// Mean divides a ReduceSum by its count. Last makes an ArgMax or ArgMin prefer the last of equals.
	Mean, Last bool
}

func (op Reduce) Kind() string {
	if op.Mean {
		return "ReduceMean"
	}
	return op.Op.String()
}

func (Reduce) traits() Traits { return Traits{Arithmetic: true} }

func (op Reduce) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	e, err := op.Start(x)
	if err != nil {
		return nil, err
	}
	out := x.DType.Shape()
	for d, size := range x.Dims {
		if !e.Reduced[d] {
			out.Dims = append(out.Dims, size)
		} else if op.KeepDims {
			out.Dims = append(out.Dims, 1)
		}
	}
	if op.locates() {
		if out.DType = executor.I64; e.RowLength() == 0 {
			return nil, errs.Invalid("%v has no elements to choose from along %v", x, op.Axes)
		}
	}
	return one(out, accepts(op.Op, x))
}

func (op Reduce) locates() bool { return op.Op == expr.ArgMax || op.Op == expr.ArgMin }

// Start returns an empty expression over the index space of the argument x, with the reduced axes marked.
func (op Reduce) Start(x executor.Shape) (*expr.Program, error) {
	axes, err := axesOf(x, op.Axes)
	e := expr.NewReduction(x.Dims, axes...)
	if len(op.Axes) == 0 {
		e.Reduced = slices.Repeat([]bool{true}, x.Rank())
	}
	return e, err
}

// Fold adds the reduction of x to an expression that [Reduce.Start] began, and whose rows are not empty.
func (op Reduce) Fold(e *expr.Program, x expr.Ref) expr.Ref {
	switch t := e.Type(x); {
	case op.locates():
		position := e.Position(newIndexer(e, e.RowLength()).dtype)
		if op.Last {
			return e.Cast(executor.I64, e.Apply(expr.Neg, e.Apply(op.Op, x, e.Apply(expr.Neg, position))))
		}
		return e.Cast(executor.I64, e.Apply(op.Op, x, position))
	case !op.Mean:
		return e.Apply(op.Op, x)
	case !t.IsFloat() && t.Size() < executor.I64.Size():
		// Neither the sum nor the count need fit a narrow integer.
		return e.Cast(t, op.Fold(e, e.Cast(executor.I64, x)))
	default:
		return e.Apply(expr.Div, e.Apply(op.Op, x), e.Const(t, float64(e.RowLength())))
	}
}

func (op Reduce) primitive(args, results []executor.Shape) expr.Primitive {
	x, out := args[0], results[0]
	e, _ := op.Start(x)
	if e.RowLength() > 0 {
		e.StoreAt(e.PerRow(out), op.Fold(e, e.Load(e.Broadcast(x))))
		return e
	}
	e = expr.New(out.Dims...)
	e.Ignore(x)
	result := e.Const(out.DType, op.Op.Identity(out.DType))
	if op.Mean {
		result = e.Apply(expr.Div, result, result)
	}
	e.Store(result)
	return e
}

// channelsLast wants the positions, and the axes that remain, in their old order.
func (op Reduce) channelsLast(r *Relayout) Op {
	op.Axes = r.axes(op.Axes)
	left := slices.DeleteFunc(r.ToSecond(), func(axis int) bool { return len(op.Axes) == 0 || slices.Contains(op.Axes, axis) })
	if op.locates() && len(op.Axes) != 1 || !op.KeepDims && !slices.IsSorted(left) {
		return nil
	}
	return op
}

func (op Reduce) backward(b *backprop) []Value {
	x := b.x.Shape()
	e, _ := op.Start(x)
	kept := slices.Clone(x.Dims)
	for d := range kept {
		if e.Reduced[d] {
			kept[d] = 1
		}
	}
	dy := b.reshape(b.dy, kept...)
	along := func(reduction expr.Op, v Value) Value {
		return b.add(Reduce{Op: reduction, Axes: op.Axes, KeepDims: true}, v)
	}
	switch op.Op {
	case expr.ReduceSum:
		if op.Mean {
			dy = b.cast(b.with(expr.Div, b.widen(dy), float64(e.RowLength())), x.DType)
		}
		return []Value{b.add(Broadcast{Dims: x.Dims}, dy)}
	case expr.ReduceProd:
		// Dividing the product by an element would fail at zeros.
		wide, zero := b.widen(b.x), b.with(expr.Equal, b.x, 0)
		zeros, nonzero := b.cast(zero, executor.I64), b.apply(expr.Select, zero, b.scalar(wide, 1), wide)
		others := b.apply(expr.Div, along(expr.ReduceProd, nonzero), nonzero)
		others = b.where(b.apply(expr.Equal, along(expr.ReduceSum, zeros), zeros), others)
		return []Value{b.cast(b.mul(b.widen(dy), others), x.DType)}
	default:
		extreme, wide := b.apply(expr.Equal, b.x, b.reshape(b.y, kept...)), b.widen(dy)
		share := b.apply(expr.Div, wide, along(expr.ReduceSum, b.cast(extreme, b.shape(wide).DType)))
		return []Value{b.where(extreme, b.cast(share, x.DType))}
	}
}

// linesAlong returns the lines along one axis.
func linesAlong(x executor.Shape, axis int) expr.Lines { return Addressing{axis, 1}.lines(x) }

// Scan is [expr.Scan] along an axis.
type Scan struct {
	Op                 expr.Op
	Axis               int
	Exclusive, Reverse bool
}

func (op Scan) Kind() string {
	return map[expr.Op]string{expr.ReduceSum: "CumSum", expr.ReduceProd: "CumProd", expr.ReduceMax: "CumMax", expr.ReduceMin: "CumMin"}[op.Op]
}

func (Scan) traits() Traits { return Traits{Arithmetic: true} }

func (op Scan) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	_, err := axisOf(args[0], op.Axis)
	return one(args[0], cmp.Or(err, accepts(expr.Add, args[0])))
}

func (op Scan) primitive(args, _ []executor.Shape) expr.Primitive {
	return expr.Scan{Lines: linesAlong(args[0], op.Axis), Op: op.Op, Exclusive: op.Exclusive, Reverse: op.Reverse}
}

func (op Scan) backward(b *backprop) []Value {
	if op.Op != expr.ReduceSum {
		return b.noRule()
	}
	op.Reverse = !op.Reverse
	return []Value{b.add(op, b.dy)}
}

// TopK is [expr.TopK] along an axis.
type TopK struct {
	K, Axis  int
	Smallest bool
	// UpTo takes all of an axis that is shorter than K.
	UpTo bool
}

func (op TopK) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	axis, err := axisOf(args[0], op.Axis)
	if err != nil {
		return nil, err
	}
	values := args[0].DType.Shape(args[0].Dims...)
	values.Dims[axis] = op.count(args[0])
	return []executor.Shape{values, executor.I64.Shape(values.Dims...)}, cmp.Or(accepts(expr.Add, values), op.primitive(args, nil).Validate())
}

func (op TopK) primitive(args, _ []executor.Shape) expr.Primitive {
	return expr.TopK{Lines: linesAlong(args[0], op.Axis), K: op.count(args[0]), Smallest: op.Smallest}
}

func (op TopK) count(x executor.Shape) int {
	if op.UpTo {
		return min(op.K, linesAlong(x, op.Axis).Length)
	}
	return op.K
}

func (op TopK) backward(b *backprop) []Value { return b.scatterElementsBack(op.Axis, b.node.Result(1)) }
