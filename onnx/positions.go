package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// alongAxis returns the dimensions that lay n elements along one axis of a tensor of the given rank.
func alongAxis(rank, axis, n int) []int {
	dims := slices.Repeat([]int{1}, rank)
	dims[axis] = n
	return dims
}

// coordinates returns I64 positions along an axis, which broadcast to x.
func (c *call) coordinates(x *value, axis int) *value {
	if c.err != nil {
		return x
	}
	return c.iota(alongAxis(x.shape.Rank()-axis, 0, x.shape.Dims[axis])...)
}

// dtype returns the element type that an attribute names.
func (c *call) dtype(name string, absent executor.DType) executor.DType {
	if _, ok := c.attribute(name, ofInts); !ok {
		return absent
	}
	dtype, err := onnxpb.DataType(c.int(name, 0)).DType()
	if err != nil {
		c.fail(err)
	}
	return dtype
}

func oneHot(c *call) *value {
	indices, depth, values := c.cast(c.inputs[0], executor.I64), c.knownInt(c.inputs[1]), c.reshape(c.inputs[2], 2)
	rank := indices.shape.Rank() + 1
	axes := c.axes(rank, c.int("axis", -1))
	if c.err != nil {
		return nil
	}
	indices = c.reshape(indices, slices.Insert(slices.Clone(indices.shape.Dims), axes[0], 1)...)
	if c.opset >= 11 {
		indices = c.apply(expr.Select, c.with(expr.Less, indices, 0), c.apply(expr.Add, indices, c.indices([]int{depth})), indices)
	}
	hot := c.apply(expr.Equal, indices, c.iota(alongAxis(rank-axes[0], 0, depth)...))
	return c.apply(expr.Select, hot, c.slice(values, 0, 1, 2), c.slice(values, 0, 0, 1))
}

func eyeLike(c *call) *value {
	x := c.inputs[0].shape
	if x.Rank() != 2 {
		return c.invalid("%v is not a matrix", x)
	}
	return c.cast(c.apply(expr.Equal, c.diagonals(x.Dims[0], x.Dims[1]), c.indices([]int{c.int("k", 0)})), c.dtype("dtype", x.DType))
}

func reverseSequence(c *call) *value {
	x := c.inputs[0]
	axes := c.axes(x.shape.Rank(), c.int("batch_axis", 1), c.int("time_axis", 0))
	if axes == nil {
		return nil
	}
	batch, time := axes[0], axes[1]
	lengths := c.reshape(c.cast(c.inputs[1], executor.I64), alongAxis(x.shape.Rank(), batch, x.shape.Dims[batch])...)
	now := c.coordinates(x, time)
	from := c.apply(expr.Select, c.apply(expr.Less, now, lengths), c.apply(expr.Sub, c.with(expr.Sub, lengths, 1), now), now)
	return c.add(ir.GatherElements{Axis: time}, x, c.broadcast(from, x.shape.Dims...))
}

func tensorScatter(c *call) *value {
	cache, update := c.inputs[0], c.inputs[1]
	axis, _ := c.axis(cache, -2)
	if axis == 0 || update.shape.Rank() != cache.shape.Rank() || update.shape.Dims[axis] > cache.shape.Dims[axis] ||
		!slices.Equal(update.shape.Dims[:axis], cache.shape.Dims[:axis]) || !slices.Equal(update.shape.Dims[axis+1:], cache.shape.Dims[axis+1:]) {
		return c.invalid("update %v may differ from cache %v only by being shorter along the axis, which cannot be 0", update.shape, cache.shape)
	}
	to := c.coordinates(update, axis)
	if starts := c.input(2); starts != nil {
		to = c.apply(expr.Add, to, c.reshape(c.cast(starts, executor.I64), alongAxis(cache.shape.Rank(), 0, cache.shape.Dims[0])...))
	}
	if choice(c, "mode", "linear", map[string]bool{"linear": false, "circular": true}) {
		to = c.with(expr.Mod, to, float64(cache.shape.Dims[axis]))
	}
	return c.scatterAlong(cache, to, update, axis)
}

// scatterAlong puts each slice of update at another place along one axis of x. The places broadcast to update, and do
// not vary along the later axes.
func (c *call) scatterAlong(x, places, update *value, axis int) *value {
	if c.err != nil {
		return update
	}
	dims := append(slices.Repeat([]int{1}, x.shape.Rank()-places.shape.Rank()), places.shape.Dims...)
	offsets := c.add(ir.RowOffsets{}, x, c.reshape(places, dims[:axis+1]...))
	return c.add(ir.Scatter{Addressing: ir.Addressing{Span: axis + 1}, Op: expr.Replace}, x, offsets, update)
}

func centerCropPad(c *call) *value {
	x, sizes := c.inputs[0], c.knownInts(c.inputs[1])
	rank := x.shape.Rank()
	axes := count(rank)
	if listed := c.ints("axes"); listed != nil {
		axes = c.axes(rank, listed...)
	}
	if len(sizes) != len(axes) || slices.ContainsFunc(sizes, func(size int) bool { return size < 0 }) {
		return c.invalid("the shape %v must hold a size for each of %d axes", sizes, len(axes))
	}
	op := ir.Pad{Before: make([]int, rank), After: make([]int, rank)}
	for i, axis := range axes {
		growth := sizes[i] - x.shape.Dims[axis]
		op.Before[axis], op.After[axis] = growth/2, growth-growth/2
	}
	return c.add(op, x)
}
