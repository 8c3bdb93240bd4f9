package gomlx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// lowering adds to a graph the compound operations that the translations share.
type lowering struct{ *graph.Graph }

// sound stops an operation once the graph has failed.
func (g lowering) sound() { check(declined(g.Err())) }

// apply adds an operation for which package graph has no method, and returns all its results.
func (g lowering) apply(op ir.Op, args ...graph.Value) []graph.Value {
	n := (*ir.Graph)(g.Graph).Add(ir.Node{Op: op, Args: each(args, func(v graph.Value) ir.Value { return ir.Unwrap(v) })})
	g.sound()
	return each(span(0, len(n.Shapes)), func(i int) graph.Value { return ir.Wrap(n.Result(i)).(graph.Value) })
}

// shapeOf stops at a value that failed, whose empty shape would send the caller's indexing out of range.
func (g lowering) shapeOf(x graph.Value) executor.Shape {
	g.sound()
	return x.Shape()
}

func (g lowering) dims(x graph.Value) []int            { return g.shapeOf(x).Dims }
func (g lowering) rank(x graph.Value) int              { return g.shapeOf(x).Rank() }
func (g lowering) typeOf(x graph.Value) executor.DType { return g.shapeOf(x).DType }

// suitsDNN reports whether the DNN libraries work on x's type.
func (g lowering) suitsDNN(x graph.Value) bool {
	return g.typeOf(x).IsFloat() && g.typeOf(x) != executor.F64
}

// needDNN declines an operand, so that GoMLX builds the operation from simpler ones.
func (g lowering) needDNN(x graph.Value) {
	if !g.suitsDNN(x) {
		check(unsupported("the operand is %v: want f16, bf16 or f32", x.Shape()))
	}
}

// axis checks an axis of x, and counts a negative one from the end.
func (g lowering) axis(x graph.Value, axis int) int {
	rank := g.rank(x)
	need(-rank <= axis && axis < rank, "%v has no axis %d", x.Shape(), axis)
	return (axis + rank) % rank
}

// axes is axis for a list, in which none may repeat.
func (g lowering) axes(x graph.Value, axes []int) []int {
	out := each(axes, func(a int) int { return g.axis(x, a) })
	need(len(out)+len(others(g.rank(x), out)) == g.rank(x), "the axes %v repeat", axes)
	return out
}

// number is a scalar of x's type.
func (g lowering) number(x graph.Value, v float64) graph.Value { return g.Fill(g.typeOf(x).Shape(), v) }

// word is a scalar of x's integer type that holds the low bits of v, which a float64 might round.
func (g lowering) word(x graph.Value, v uint64) graph.Value {
	return g.cast(g.Reshape(graph.Constant(g.Graph, []uint64{v})), g.typeOf(x))
}

// bound is the greatest value of x's type for a sign of 1, and the least for -1.
func (g lowering) bound(x graph.Value, sign int) graph.Value {
	t, greatest := g.typeOf(x), uint64(math.MaxUint64)
	if t.IsFloat() {
		return g.number(x, math.Inf(sign))
	}
	if t.IsSigned() {
		greatest = 1<<(g.width(x)-1) - 1
	}
	if sign < 0 {
		return g.word(x, ^greatest)
	}
	return g.word(x, greatest)
}

func (g lowering) plus(x graph.Value, v float64) graph.Value  { return g.Add(x, g.number(x, v)) }
func (g lowering) times(x graph.Value, v float64) graph.Value { return g.Mul(x, g.number(x, v)) }

// integers is an I64 vector.
func (g lowering) integers(list []int) graph.Value {
	return graph.Constant(g.Graph, each(list, func(n int) int64 { return int64(n) }))
}

// count is the I64 vector 0, 1, ..., n-1.
func (g lowering) count(n int) graph.Value { return g.Iota(executor.I64.Shape(n), 0) }

// The next few add no node when it would change nothing, which keeps fusion's patterns in sight.

func (g lowering) cast(x graph.Value, t executor.DType) graph.Value {
	if x == absent || g.typeOf(x) == t {
		return x
	}
	return g.Cast(x, t)
}

func (g lowering) reshape(x graph.Value, dims ...[]int) graph.Value {
	all := slices.Concat(dims...)
	if slices.Equal(g.dims(x), all) {
		return x
	}
	return g.Reshape(x, all...)
}

func (g lowering) transpose(x graph.Value, axes ...[]int) graph.Value {
	perm := slices.Concat(axes...)
	if slices.Equal(perm, span(0, g.rank(x))) {
		return x
	}
	return g.Transpose(x, perm...)
}

// untranspose undoes transpose.
func (g lowering) untranspose(x graph.Value, axes ...[]int) graph.Value {
	perm := slices.Concat(axes...)
	return g.transpose(x, each(span(0, len(perm)), func(a int) int { return slices.Index(perm, a) }))
}

// wide takes the half types to F32, so that a formula of several steps rounds once.
func (g lowering) wide(x graph.Value) graph.Value {
	if x != absent && g.typeOf(x).IsFloat() && g.typeOf(x).Size() == 2 {
		return g.Cast(x, executor.F32)
	}
	return x
}

// columns slices the last axis.
func (g lowering) columns(x graph.Value, start, end int) graph.Value {
	return g.Slice(x, graph.Range{Axis: -1, Start: start, End: end})
}

// sum adds along axes, of which there may be none.
func (g lowering) sum(x graph.Value, axes []int) graph.Value {
	if len(axes) == 0 {
		return x
	}
	return g.ReduceSum(x, graph.ReduceOptions{Axes: axes})
}

// span lists the integers from start up to end.
func span(start, end int) []int {
	var out []int
	for i := start; i < end; i++ {
		out = append(out, i)
	}
	return out
}

// others lists the axes below rank that are in none of the lists.
func others(rank int, lists ...[]int) []int {
	taken := slices.Concat(lists...)
	return slices.DeleteFunc(span(0, rank), func(a int) bool { return slices.Contains(taken, a) })
}

func pick(dims, axes []int) []int { return each(axes, func(a int) int { return dims[a] }) }

func ones(n int) []int { return slices.Repeat([]int{1}, n) }

func product(dims []int) int { return executor.Shape{Dims: dims}.Len() }

// orOnes gives an optional list of n sizes its default.
func orOnes(list []int, n int) []int {
	if len(list) == 0 {
		return ones(n)
	}
	return list
}
