package graph

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Dim declares a named dimension. The graph is checked with the given size. program.Options.Dims can replace that, and
// program.Options.Ranges lets it change from run to run.
//
// The result is a symbol and not a size, so Go's arithmetic on it is an error: use [Graph.DimAdd] and its kin. A symbol
// may stand for any size in the shapes, ranges and counts given to [Graph.Input], [Graph.Fill], [Graph.Iota],
// [Graph.Reshape], [Graph.Broadcast], [Graph.Slice], [Graph.Pad], [Graph.Tile] and [Graph.Resize].
func (g *Graph) Dim(name string, size int) int { return g.ir().Dim(name, size) }

// DimOf returns a symbol for the size of an axis of x, which follows the named dimensions. If those are to change,
// x must not be a value inside a branch or a loop.
func (g *Graph) DimOf(x Value, axis int) int { return g.ir().DimOf(x.v, axis) }

// DimAdd returns a symbol for a + b, each of which is a symbol or a number.
func (g *Graph) DimAdd(a, b int) int { return g.ir().Arithmetic(a, '+', b) }

// DimSub is [Graph.DimAdd] for a - b.
func (g *Graph) DimSub(a, b int) int { return g.ir().Arithmetic(a, '-', b) }

// DimMul is [Graph.DimAdd] for a * b.
func (g *Graph) DimMul(a, b int) int { return g.ir().Arithmetic(a, '*', b) }

// DimDiv is [Graph.DimAdd] for a / b, rounded towards zero.
func (g *Graph) DimDiv(a, b int) int { return g.ir().Arithmetic(a, '/', b) }

// DimValue is a scalar that holds the size of a symbol.
func (g *Graph) DimValue(dtype executor.DType, dim int) Value {
	return g.add(ir.Size{Fill: ir.Fill{Shape: dtype.Shape()}, Size: dim})
}
