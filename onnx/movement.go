package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func reshape(c *call) *value {
	x, dims, allowZero := c.inputs[0], c.knownInts(c.inputs[1]), c.flag("allowzero")
	for i, d := range dims {
		if d != 0 || allowZero {
			continue
		}
		if i >= x.shape.Rank() {
			return c.invalid("the 0 at position %d of the new shape copies a dimension that %v lacks", i, x.shape)
		}
		dims[i] = x.shape.Dims[i]
	}
	return c.reshape(x, dims...)
}

func flatten(c *call) *value {
	x := c.inputs[0]
	axis := c.int("axis", 1)
	if axis != x.shape.Rank() {
		axis, _ = c.axis(x, 1)
	}
	return c.matrix(x, axis)
}

// matrix makes rows of the axes before the given one, and columns of the rest.
func (c *call) matrix(x *value, axis int) *value {
	return c.reshape(x, product(x.shape.Dims[:axis]), product(x.shape.Dims[axis:]))
}

func squeeze(c *call) *value {
	x := c.inputs[0]
	axes := c.axes(x.shape.Rank(), c.list("axes", 1)...)
	var dims []int
	for axis, size := range x.shape.Dims {
		switch listed := slices.Contains(axes, axis); {
		case listed && size != 1:
			return c.invalid("axis %d of %v cannot be removed, as its size is not 1", axis, x.shape)
		case size != 1 || len(axes) > 0 && !listed:
			dims = append(dims, size)
		}
	}
	return c.reshape(x, dims...)
}

func unsqueeze(c *call) *value {
	x, axes := c.inputs[0], c.list("axes", 1)
	rank := x.shape.Rank() + len(axes)
	if rank > executor.MaxRank {
		return c.invalid("the result has %d dimensions, but the most is %d", rank, executor.MaxRank)
	}
	dims := slices.Clone(x.shape.Dims)
	for _, axis := range slices.Sorted(slices.Values(c.axes(rank, axes...))) {
		dims = slices.Insert(dims, axis, 1)
	}
	return c.reshape(x, dims...)
}

func transpose(c *call) *value {
	x, perm := c.inputs[0], c.ints("perm")
	if perm == nil {
		perm = count(x.shape.Rank())
		slices.Reverse(perm)
	}
	return c.add(ir.Transpose{Perm: perm}, x)
}

func concat(c *call) *value {
	if _, ok := c.attribute("axis", ofInts); !ok {
		return c.invalid("it has no axis")
	}
	if axis, ok := c.axis(c.inputs[0], 0); ok && len(c.inputs) > 1 {
		return c.add(ir.Concat{Axis: axis}, c.inputs...)
	}
	return c.inputs[0]
}

func slice(c *call) *value {
	var starts, ends []int
	moving := c.rest != nil && c.unknownInputs(1) != nil && c.inputs[1].shape.Len() <= executor.MaxRank
	if moving {
		starts = make([]int, c.inputs[1].shape.Len())
		ends = starts
	} else {
		starts, ends = c.list("starts", 1), c.list("ends", 2)
	}
	n, axes, steps := len(starts), c.list("axes", 3), c.list("steps", 4)
	if axes == nil {
		axes = count(n)
	}
	if steps == nil {
		steps = slices.Repeat([]int{1}, n)
	}
	if len(ends) != n || len(axes) != n || len(steps) != n {
		return c.invalid("it has %d starts, %d ends, %d axes and %d steps: want as many of each", n, len(ends), len(axes), len(steps))
	}
	if slices.Contains(steps, 0) {
		return c.invalid("a step is 0")
	}
	x, ranges := c.inputs[0], make([]ir.Range, n)
	if axes = c.axes(x.shape.Rank(), axes...); moving {
		return c.movingSlice(axes, steps)
	}
	for i, axis := range axes {
		// A start before the first element means the first even going backwards, where Python would pick nothing.
		start := max(starts[i], -x.shape.Dims[axis])
		ranges[i] = ir.Range{Axis: axis, Start: start, End: ends[i], Step: steps[i]}
	}
	return c.add(ir.Slice{Ranges: ranges}, x)
}

func split(c *call) *value {
	x, sizes, n := c.inputs[0], c.list("split", 1), len(c.node.Outputs)
	axis, ok := c.axis(x, 0)
	if !ok {
		return nil
	}
	whole := x.shape.Dims[axis]
	if sizes == nil {
		for i, each := 0, (whole+n-1)/max(n, 1); i < n; i++ {
			sizes = append(sizes, min(each, max(whole-i*each, 0)))
		}
	}
	pieces, ok := c.cut(x, axis, sizes)
	if len(sizes) != n || !ok || c.int("num_outputs", n) != n {
		return c.invalid("axis %d of %v does not split into %d outputs of the sizes %v", axis, x.shape, n, sizes)
	}
	return c.yield(pieces)
}

// cut splits an axis into pieces of some sizes, and reports whether those make up the whole.
func (c *call) cut(x *value, axis int, sizes []int) (pieces []*value, ok bool) {
	start, whole := 0, x.shape.Dims[axis]
	for _, size := range sizes {
		if size < 0 || size > whole-start {
			return nil, false
		}
		pieces, start = append(pieces, c.slice(x, axis, start, start+size)), start+size
	}
	return pieces, start == whole
}

// expand differs from a broadcast in that a 1 in the new shape keeps a size.
func expand(c *call) *value {
	x, dims := c.inputs[0], c.knownInts(c.inputs[1])
	dims = slices.Concat(x.shape.Dims[:max(x.shape.Rank()-len(dims), 0)], dims)
	for i, size := range x.shape.Dims {
		if d := &dims[len(dims)-x.shape.Rank()+i]; *d == 1 {
			*d = size
		}
	}
	return c.broadcast(x, dims...)
}

func (c *call) broadcast(x *value, dims ...int) *value {
	if slices.Equal(x.shape.Dims, dims) {
		return x
	}
	return c.add(ir.Broadcast{Dims: dims}, x)
}

func tile(c *call) *value { return c.add(ir.Tile{Repeats: c.knownInts(c.inputs[1])}, c.inputs[0]) }

func depthToSpace(inverse bool) func(*call) *value {
	return func(c *call) *value {
		adjacent := choice(c, "mode", "DCR", map[string]bool{"DCR": false, "CRD": true})
		return c.add(ir.DepthToSpace{Block: c.int("blocksize", 0), Layout: dnn.NCHW, Adjacent: adjacent, Inverse: inverse}, c.inputs[0])
	}
}

var padModes = map[string]ir.PadMode{"constant": ir.PadConstant, "edge": ir.PadEdge, "reflect": ir.PadReflect, "wrap": ir.PadWrap}

func pad(c *call) *value {
	x, pads := c.inputs[0], c.list("pads", 1)
	rank := x.shape.Rank()
	axes := count(rank)
	if c.input(3) != nil {
		axes = c.axes(rank, c.knownInts(c.inputs[3])...)
	}
	if len(pads) != 2*len(axes) {
		return c.invalid("it has %d pads for %d axes: want two for each", len(pads), len(axes))
	}
	op := ir.Pad{Before: make([]int, rank), After: make([]int, rank), Mode: choice(c, "mode", "constant", padModes)}
	for i, axis := range axes {
		op.Before[axis], op.After[axis] = pads[i], pads[len(axes)+i]
	}
	switch {
	case op.Mode != ir.PadConstant:
		return c.add(op, x)
	case c.input(2) != nil:
		return c.add(op, x, c.reshape(c.inputs[2]))
	case c.float("value", 0) != 0:
		return c.add(op, x, c.full(x.shape.DType, c.float("value", 0)))
	}
	return c.add(op, x)
}

func trilu(c *call) *value {
	x, diagonal := c.inputs[0], c.indices([]int{0})
	if x.shape.Rank() < 2 {
		return c.invalid("%v is not a matrix", x.shape)
	}
	if c.input(1) != nil {
		diagonal = c.reshape(c.inputs[1])
	}
	plane, keeps := x.shape.Dims[x.shape.Rank()-2:], expr.GreaterEqual
	if c.int("upper", 1) == 0 {
		keeps = expr.LessEqual
	}
	return c.apply(expr.Select, c.apply(keeps, c.diagonals(plane[0], plane[1]), diagonal), x, c.full(x.shape.DType, 0))
}

// diagonals returns a matrix of each element's column less its row.
func (c *call) diagonals(rows, columns int) *value {
	return c.apply(expr.Sub, c.iota(columns), c.iota(rows, 1))
}

// pick takes one index along an axis, and drops the axis.
func (c *call) pick(x *value, axis, i int) *value {
	if x = c.slice(x, axis, i, i+1); c.err != nil {
		return x
	}
	return c.reshape(x, slices.Delete(slices.Clone(x.shape.Dims), axis, axis+1)...)
}

// stack joins values along a new axis.
func (c *call) stack(axis int, values ...*value) *value {
	if c.err != nil {
		return new(value)
	}
	layers := make([]*value, len(values))
	for i, x := range values {
		if !x.shape.Equal(values[0].shape) {
			return c.invalid("%v and %v cannot be stacked, since their shapes differ", values[0].shape, x.shape)
		}
		layers[i] = c.reshape(x, slices.Insert(slices.Clone(x.shape.Dims), axis, 1)...)
	}
	return c.add(ir.Concat{Axis: axis}, layers...)
}
