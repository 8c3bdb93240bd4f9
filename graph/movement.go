package graph

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Reshape gives x other dimensions, at no cost. One of them may be -1, for whatever is left.
func (g *Graph) Reshape(x Value, dims ...int) Value {
	return g.add(ir.Reshape{Dims: slices.Clone(dims)}, x)
}

// Broadcast repeats x to fill dims, by NumPy's rule.
func (g *Graph) Broadcast(x Value, dims ...int) Value {
	return g.add(ir.Broadcast{Dims: slices.Clone(dims)}, x)
}

// Transpose reorders axes, so that the result's axis i is x's axis perm[i]. perm holds each of 0 to rank-1 once.
func (g *Graph) Transpose(x Value, perm ...int) Value {
	return g.add(ir.Transpose{Perm: slices.Clone(perm)}, x)
}

// Range picks indices along one axis, as Start:End:Step does in NumPy. A negative Start or End counts from the end,
// and both are clamped, so [math.MaxInt] and [math.MinInt] reach the ends of any axis. A Step of 0 means 1.
type Range struct {
	Axis, Start, End, Step int
}

// Slice picks a range along some of x's axes, and keeps the others whole.
func (g *Graph) Slice(x Value, ranges ...Range) Value {
	var op ir.Slice
	for _, r := range ranges {
		op.Ranges = append(op.Ranges, ir.Range(r))
	}
	return g.add(op, x)
}

// Concat joins one or more values along an axis.
func (g *Graph) Concat(axis int, values ...Value) Value {
	return g.add(ir.Concat{Axis: axis}, values...)
}

// Tile repeats x along each axis as many times as repeats says.
func (g *Graph) Tile(x Value, repeats ...int) Value {
	return g.add(ir.Tile{Repeats: slices.Clone(repeats)}, x)
}

// DepthToSpaceOptions shapes [Graph.DepthToSpace].
type DepthToSpaceOptions struct {
	Layout Layout
	// Adjacent takes each square from adjacent channels, as PyTorch's PixelShuffle and ONNX's CRD do. Otherwise, as in
	// TensorFlow and ONNX's DCR, each pixel of a square takes a run of adjacent channels.
	Adjacent bool
}

// DepthToSpace deals the channels of each pixel of a batch of images out to a square of block by block pixels.
func (g *Graph) DepthToSpace(x Value, block int, opts DepthToSpaceOptions) Value {
	return g.add(ir.DepthToSpace{Block: block, Layout: opts.Layout, Adjacent: opts.Adjacent}, x)
}

// PadMode says what padding holds.
type PadMode uint8

// The modes, with what each puts before 1 2 3.
const (
	PadConstant = PadMode(ir.PadConstant) // 0 0
	PadEdge     = PadMode(ir.PadEdge)     // 1 1
	PadReflect  = PadMode(ir.PadReflect)  // 3 2
	PadWrap     = PadMode(ir.PadWrap)     // 2 3
)

// PadOptions shapes padding.
type PadOptions struct {
	// Before and After hold a count for each axis. A negative one removes elements.
	Before, After []int
	Mode          PadMode
	// Value, if it is set, is a scalar for PadConstant to use in place of 0.
	Value Value
}

// Pad lengthens the axes of x at both ends.
func (g *Graph) Pad(x Value, opts PadOptions) Value {
	op := ir.Pad{Before: slices.Clone(opts.Before), After: slices.Clone(opts.After), Mode: ir.PadMode(opts.Mode)}
	return g.add(op, withOptional(opts.Value, x)...)
}

// Alignment says where output j of m lies among n inputs.
type Alignment uint8

// The alignments.
const (
	AlignCenters = Alignment(ir.AlignCenters) // (j + ½) * n / m - ½
	AlignCorners = Alignment(ir.AlignCorners) // j * (n - 1) / (m - 1)
	AlignStarts  = Alignment(ir.AlignStarts)  // j * n / m
)

// Interpolation says what an output is when it lies between inputs.
type Interpolation uint8

// The interpolations.
const (
	Nearest  = Interpolation(ir.Nearest)  // the nearer, or else the later
	Linear   = Interpolation(ir.Linear)   // for floating-point types, along at most 5 axes
	Previous = Interpolation(ir.Previous) // the earlier; with AlignStarts, this is PyTorch's "nearest"
)

// ResizeOptions shapes a resizing.
type ResizeOptions struct {
	// Sizes holds the new size of each of Axes.
	Axes, Sizes   []int
	Alignment     Alignment
	Interpolation Interpolation
}

// Resize samples x on another grid. An output that lies beyond the inputs takes the one at the edge.
func (g *Graph) Resize(x Value, opts ResizeOptions) Value {
	return g.add(ir.Resize{
		Axes: slices.Clone(opts.Axes), Sizes: slices.Clone(opts.Sizes),
		Alignment: ir.Alignment(opts.Alignment), Interpolation: ir.Interpolation(opts.Interpolation),
	}, x)
}
