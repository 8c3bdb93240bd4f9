package graph

import (
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Gather picks slices of x along an axis, which the result replaces with the axes of indices.
// With axis 0 it looks up embeddings.
//
// In all gathers and scatters, indices are integers of any type, and count from the end if they are negative.
// One that is still out of range touches no memory: a gather gives zeros for it, and a scatter skips its update.
func (g *Graph) Gather(x, indices Value, axis int) Value {
	return g.add(ir.Gather{Addressing: ir.Addressing{Axis: axis, Span: 1}}, x, indices)
}

// GatherElements gives each index the element of x that has the index's own coordinates, except along one axis, where
// the index is the coordinate. The indices have the rank of x, and are no larger along the other axes.
func (g *Graph) GatherElements(x, indices Value, axis int) Value {
	return g.add(ir.GatherElements{Axis: axis}, x, indices)
}

// GatherND picks slices of x by their coordinates along its first axes. The last axis of indices holds those.
func (g *Graph) GatherND(x, indices Value) Value {
	offsets, addressing := g.tuples(x, indices)
	return g.add(ir.Gather{Addressing: addressing}, x, offsets)
}

func (g *Graph) tuples(x, indices Value) (offsets Value, a ir.Addressing) {
	if dims := indices.shape().Dims; len(dims) > 0 {
		a.Span = dims[len(dims)-1]
	}
	return g.add(ir.TupleOffsets{}, x, indices), a
}

// Combiner says what a scatter makes of an element and its update.
type Combiner uint8

// The combiners.
const (
	ScatterReplace Combiner = iota
	ScatterAdd
	ScatterMul
	ScatterMax
	ScatterMin
)

// Scatter returns x with updates combined into the slices that [Graph.Gather] would pick, whose shape they have.
// Updates of one element apply in the order of the indices, on every platform, and half types are rounded once.
func (g *Graph) Scatter(x, indices, updates Value, axis int, c Combiner) Value {
	return g.scatter(ir.Addressing{Axis: axis, Span: 1}, c, x, indices, updates)
}

// ScatterElements is [Graph.Scatter] for the elements that [Graph.GatherElements] would pick.
func (g *Graph) ScatterElements(x, indices, updates Value, axis int, c Combiner) Value {
	return g.scatter(ir.Addressing{Span: x.shape().Rank()}, c, x, g.add(ir.ElementOffsets{Axis: axis}, x, indices), updates)
}

// ScatterND is [Graph.Scatter] for the slices that [Graph.GatherND] would pick.
func (g *Graph) ScatterND(x, indices, updates Value, c Combiner) Value {
	offsets, addressing := g.tuples(x, indices)
	return g.scatter(addressing, c, x, offsets, updates)
}

// ScatterRows is [Graph.Scatter] with indices that differ along the axes before the one that they index, as when each
// sequence of a cache has its own length. The positions have the axes of x up to that one, and broadcast along the
// earlier ones. So for a cache of [batch, heads, room, size], positions of [batch, 1, n] place updates of
// [batch, heads, n, size].
func (g *Graph) ScatterRows(x, positions, updates Value, c Combiner) Value {
	return g.scatter(ir.Addressing{Span: positions.shape().Rank()}, c, x, g.add(ir.RowOffsets{}, x, positions), updates)
}

func (g *Graph) scatter(a ir.Addressing, c Combiner, args ...Value) Value {
	ops := []expr.Op{expr.Replace, expr.ReduceSum, expr.ReduceProd, expr.ReduceMax, expr.ReduceMin}
	if int(c) >= len(ops) {
		g.ir().Fail(nil, errs.Invalid("there is no Combiner %d", c))
		return Value{}
	}
	return g.add(ir.Scatter{Addressing: a, Op: ops[c]}, args...)
}
