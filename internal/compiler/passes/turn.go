package passes

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// turn is how a node computes once each argument and result of some rank has its second axis last.
type turn struct {
	op   ir.Op
	rank int
	// broadcasts says that arguments of lower rank line up with the last axes.
	broadcasts bool
	// spreads says that the result is larger than the one argument that it is made from.
	spreads   bool
	convolves bool
	// A convolution reads a filter as its second argument, unless it makes one.
	makesFilter bool
}

func (t *turn) isFilter(arg int) bool { return t.convolves && !t.makesFilter && arg == 1 }

// moves reports whether an argument must be transposed.
func (t *turn) moves(arg executor.Shape) bool {
	return arg.Rank() == t.rank || t.broadcasts && arg.Len() != 1
}

// turnOf returns nil for a node that must keep its layout.
func turnOf(n *ir.Node) *turn {
	if len(n.Args) == 0 {
		return nil
	}
	t := &turn{rank: max(n.Args[0].Shape().Rank(), n.Shapes[0].Rank())}
	if t.rank < 3 {
		return nil
	}
	if !t.library(n.Op) && !t.tensor(n) {
		return nil
	}
	return t
}

// library turns an operation that has a layout, if that is NCHW.
func (t *turn) library(op ir.Op) bool {
	var was dnn.Layout
	flip := func(l *dnn.Layout) { was, *l = *l, dnn.NHWC }
	switch op := op.(type) {
	case ir.Conv:
		flip(&op.Layout)
		t.op, t.convolves = op, true
	case ir.ConvTranspose:
		flip(&op.Layout)
		t.op, t.convolves = op, true
	case ir.BiasAdd:
		flip(&op.Layout)
		t.op = op
	case ir.BatchNorm:
		flip(&op.Layout)
		t.op = op
	case ir.BatchNormTraining:
		flip(&op.Layout)
		t.op = op
	case ir.BatchNormGrad:
		flip(&op.Layout)
		t.op = op
	case ir.GroupNorm:
		flip(&op.Layout)
		t.op = op
	case ir.LRN:
		flip(&op.Layout)
		t.op = op
	case ir.Pool:
		flip(&op.Layout)
		t.op = op
	case ir.ConvGrad:
		flip(&op.Forward.Layout)
		op.Forward.X, op.Forward.W = turned(op.Forward.X), turned(op.Forward.W)
		t.op, t.convolves, t.makesFilter = op, true, op.Filter
	case ir.PoolGrad:
		flip(&op.Forward.Layout)
		op.Forward.X = turned(op.Forward.X)
		t.op, t.spreads = op, op.Forward.Mode != dnn.MaxPool
	case ir.GroupNormGrad:
		flip(&op.Forward.Layout)
		op.Forward.X = turned(op.Forward.X)
		t.op = op
	case ir.LRNGrad:
		flip(&op.Of.Layout)
		t.op = op
	}
	return was == dnn.NCHW
}

func turned(s executor.Shape) executor.Shape {
	return s.DType.Shape(permuted(s.Dims, toLast(s.Rank()))...)
}

// tensor turns an operation that names axes, or treats them all alike.
func (t *turn) tensor(n *ir.Node) bool {
	last := toLast(t.rank)
	switch op := n.Op.(type) {
	case ir.Pointwise:
		t.op, t.broadcasts = op, true
	case ir.Broadcast:
		t.op, t.broadcasts, t.spreads = ir.Broadcast{Dims: turned(n.Shapes[0]).Dims}, true, true
	case ir.Concat:
		t.op = ir.Concat{Axis: t.axis(op.Axis)}
	case ir.Softmax:
		op.Axis = t.axis(op.Axis)
		t.op = op
	case ir.SoftmaxGrad:
		op.Of.Axis = t.axis(op.Of.Axis)
		t.op = op
	case ir.Slice:
		op.Ranges = slices.Clone(op.Ranges)
		for i, r := range op.Ranges {
			op.Ranges[i].Axis = t.axis(r.Axis)
		}
		t.op = op
	case ir.Pad:
		op.Before, op.After = permuted(op.Before, last), permuted(op.After, last)
		t.op = op
	case ir.Resize:
		op.Axes = t.axes(op.Axes)
		t.op = op
	case ir.Reduce:
		op.Axes = t.axes(op.Axes)
		t.op = op
		return t.canReduce(op)
	default:
		return false
	}
	return true
}

// canReduce reports whether a turned reduction leaves its positions, and the axes that remain, in their old order.
func (t *turn) canReduce(op ir.Reduce) bool {
	if (op.Op == expr.ArgMax || op.Op == expr.ArgMin) && len(op.Axes) != 1 {
		return false
	}
	left := slices.DeleteFunc(toSecond(t.rank), func(axis int) bool { return len(op.Axes) == 0 || slices.Contains(op.Axes, axis) })
	return op.KeepDims || slices.IsSorted(left)
}

// axis returns where an axis has gone.
func (t *turn) axis(old int) int { return toSecond(t.rank)[(old+t.rank)%t.rank] }

func (t *turn) axes(old []int) (axes []int) {
	for _, axis := range old {
		axes = append(axes, t.axis(axis))
	}
	return axes
}

// toLast is the transpose from NCHW to NHWC.
func toLast(rank int) []int {
	perm := make([]int, rank)
	for i := 1; i < rank-1; i++ {
		perm[i] = i + 1
	}
	perm[rank-1] = 1
	return perm
}

// toSecond undoes [toLast].
func toSecond(rank int) []int {
	perm := make([]int, rank)
	for i, axis := range toLast(rank) {
		perm[axis] = i
	}
	return perm
}
