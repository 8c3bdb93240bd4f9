package onnx

import (
	"cmp"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// These operators compute a result of the greatest size that it can have, and a count. A later node trims it.
func init() {
	maps.Copy(operators, map[string]operator{
		"Compress":          {build: compress, inputs: 2, opaque: true},
		"NonMaxSuppression": {build: nonMaxSuppression, inputs: 2, optional: 3, opaque: true},
		"NonZero":           {build: nonZero, inputs: 1, opaque: true},
		"Unique":            {build: unique, inputs: 1, outputs: 4, opaque: true},
	})
}

// selection is the elements of a mask that are true.
type selection struct {
	// positions has an entry for each element, of which the first count are meant.
	positions, count *value
}

func (c *call) flat(x *value) *value { return c.reshape(x, x.shape.Len()) }

func (c *call) selected(mask *value) selection {
	mask = c.flat(mask)
	n, ones := mask.shape.Len(), c.cast(mask, executor.I64)
	before := c.add(ir.Scan{Op: expr.ReduceSum, Exclusive: true}, ones)
	places := c.apply(expr.Select, mask, before, c.indices([]int{n}))
	return selection{c.deposit(expr.Replace, places, c.iota(n)), c.along(expr.ReduceSum, ones, 0)}
}

// deposit combines a vector's elements into zeros, at the given places. It skips those that are past the end.
func (c *call) deposit(op expr.Op, places, elements *value) *value {
	zeros := c.full(executor.I64, 0, elements.shape.Dims...)
	return c.add(ir.Scatter{Addressing: ir.Addressing{Span: 1}, Op: op}, zeros, places, elements)
}

// trimmed keeps as much of an axis as a selection counts.
func (c *call) trimmed(x *value, axis int, s selection) *value {
	return c.later("Slice", []*value{x, c.indices([]int{0}, 1), s.count, c.indices([]int{axis}, 1)})
}

func (c *call) gatherLater(x, indices *value, axis int) *value {
	return c.later("Gather", []*value{x, indices}, &onnxpb.Attribute{Name: "axis", Ints: []int64{int64(axis)}})
}

// unravel returns the coordinates of positions in row-major order.
func (c *call) unravel(positions *value, dims []int) (all []*value) {
	for axis, size := range dims {
		all = append(all, c.with(expr.Rem, c.with(expr.Div, positions, float64(product(dims[axis+1:]))), float64(size)))
	}
	return all
}

func nonZero(c *call) *value {
	x := c.inputs[0]
	s := c.selected(c.cast(x, executor.Bool))
	if x.shape.Rank() == 0 { // As in ONNX Runtime, a scalar counts as a vector.
		x = c.flat(x)
	}
	return c.trimmed(c.stack(0, c.unravel(s.positions, x.shape.Dims)...), 1, s)
}

// optionalAxis returns the first input and the axis that the node names, or else all that input's elements and 0.
func (c *call) optionalAxis() (x *value, axis int) {
	if _, ok := c.attribute("axis", ofInts); !ok {
		return c.flat(c.inputs[0]), 0
	}
	axis, _ = c.axis(c.inputs[0], 0)
	return c.inputs[0], axis
}

func compress(c *call) *value {
	x, axis := c.optionalAxis()
	mask := c.inputs[1]
	if c.err != nil || mask.shape.DType != executor.Bool || mask.shape.Rank() != 1 {
		return c.invalid("the condition is %v, but must be a vector of bools", mask.shape)
	}
	s := c.selected(c.slice(mask, 0, 0, x.shape.Dims[axis]))
	return c.gatherLater(x, c.trimmed(s.positions, 0, s), axis)
}

// ranking returns the positions of the elements along the last axis, in their order. Equal ones keep theirs.
func (c *call) ranking(x *value, ascending bool) *value {
	if c.err == nil {
		if results := c.addAll(ir.TopK{K: x.shape.Dims[x.shape.Rank()-1], Axis: -1, Smallest: ascending}, x); results != nil {
			return results[1]
		}
	}
	return new(value)
}

// rowOrder sorts the rows of a matrix, by one column after another from the last.
func (c *call) rowOrder(rows *value) *value {
	if rows.shape.DType == executor.Bool {
		rows = c.cast(rows, executor.U8)
	}
	last := c.scan([]*value{c.iota(rows.shape.Dims[0])}, []*value{c.transpose(rows, 1, 0)}, true, func(order, column []*value) []*value {
		return []*value{c.gather(order[0], c.ranking(c.gather(column[0], order[0], 0), true), 0)}
	})
	return c.yield(last)
}

func unique(c *call) *value {
	x, axis := c.optionalAxis()
	rows := c.moveAxis(x, axis, 0)
	if c.err != nil {
		return nil
	}
	n := x.shape.Dims[axis]
	rows = c.matrix(rows, 1)
	order, places := c.rowOrder(rows), c.iota(n)
	sorted := c.gather(rows, order, 0)
	differs := c.apply(expr.Not, c.apply(expr.Equal, sorted, c.gather(sorted, c.with(expr.Sub, places, 1), 0)))
	starts := c.apply(expr.Or, c.with(expr.Equal, places, 0), c.add(ir.Reduce{Op: expr.ReduceMax, Axes: []int{1}}, differs))

	s := c.selected(starts)
	group := c.with(expr.Sub, c.add(ir.Scan{Op: expr.ReduceSum}, c.cast(starts, executor.I64)), 1)
	firsts, inverse := c.gather(order, s.positions, 0), c.deposit(expr.Replace, order, group)
	counts := c.deposit(expr.ReduceSum, group, c.full(executor.I64, 1, n))
	if c.int("sorted", 1) == 0 {
		seen := c.ranking(c.apply(expr.Select, c.apply(expr.Less, places, s.count), firsts, c.indices([]int{n})), true)
		firsts, counts = c.gather(firsts, seen, 0), c.gather(counts, seen, 0)
		inverse = c.gather(c.deposit(expr.Replace, seen, places), inverse, 0)
	}
	firsts = c.trimmed(firsts, 0, s)
	if c.more = []*value{firsts, inverse}; c.wanted(3) {
		c.more = append(c.more, c.trimmed(counts, 0, s))
	}
	return c.gatherLater(x, firsts, axis)
}

func nonMaxSuppression(c *call) *value {
	boxes, scores := c.inputs[0], c.inputs[1]
	if scores.shape.Rank() != 3 || !slices.Equal(boxes.shape.Dims, []int{scores.shape.Dims[0], scores.shape.Dims[2], 4}) {
		return c.invalid("the boxes %v and the scores %v must be [batch, boxes, 4] and [batch, classes, boxes]", boxes.shape, scores.shape)
	}
	batch, classes, n := scores.shape.Dims[0], scores.shape.Dims[1], scores.shape.Dims[2]
	scalar := func(i int, dtype executor.DType) *value {
		return c.cast(c.reshape(cmp.Or(c.input(i), c.full(dtype, 0))), dtype)
	}
	if overlap := c.number(scalar(3, executor.F32)); overlap < 0 || overlap > 1 {
		return c.invalid("iou_threshold is %v, but must be from 0 to 1", overlap)
	}
	order, candidates := c.ranking(scores, false), c.full(executor.Bool, 1, batch, classes, n)
	if c.input(4) != nil {
		candidates = c.apply(expr.Greater, c.cast(c.add(ir.GatherElements{Axis: 2}, scores, order), executor.F32), scalar(4, executor.F32))
	}
	sorted := c.gather(c.corners(c.reshape(boxes, batch*n, 4)), c.plus(order, c.with(expr.Mul, c.iota(batch, 1, 1), float64(n))), 0)
	s := c.selected(c.add(ir.Suppress{}, c.reshape(sorted, batch*classes, n, 4), c.reshape(candidates, batch*classes, n),
		scalar(3, executor.F32), scalar(2, executor.I64)))
	found := c.unravel(s.positions, scores.shape.Dims)
	return c.trimmed(c.stack(1, found[0], found[1], c.gather(c.flat(order), s.positions, 0)), 0, s)
}

// corners gives each row of boxes as its least and then its greatest coordinates.
func (c *call) corners(boxes *value) *value {
	boxes = c.cast(boxes, executor.F32)
	a, b := c.slice(boxes, 1, 0, 2), c.slice(boxes, 1, 2, 4)
	if c.flag("center_point_box") {
		return c.join(1, []*value{c.apply(expr.Sub, a, c.scale(b, 0.5)), c.apply(expr.Add, a, c.scale(b, 0.5))})
	}
	return c.join(1, []*value{c.apply(expr.Min, a, b), c.apply(expr.Max, a, b)})
}

// movingSlice is a Slice whose starts depend on data. It waits only for its lengths, so that one program serves
// every start.
func (c *call) movingSlice(axes, steps []int) *value {
	x, starts, ends := c.inputs[0], c.inputs[1], c.input(2)
	if n := len(axes); ends == nil || starts.shape.Rank() != 1 || starts.shape.Len() != n || !slices.Equal(ends.shape.Dims, []int{n}) {
		return c.invalid("it needs a start and an end for each of its %d axes", n)
	}
	dims := x.shape.Dims
	for i, axis := range axes {
		size := dims[axis]
		step, least, back := min(max(steps[i], -size-1), size+1), 0.0, 0.0
		bound := func(list *value) *value {
			at := c.cast(c.pick(list, 0, i), executor.I64)
			return c.clamp(c.apply(expr.Select, c.with(expr.Less, at, 0), c.with(expr.Add, at, float64(size)), at), least, float64(size)-back)
		}
		if step < 0 {
			back = 1
		}
		start := bound(starts)
		least = -back
		// The length is the quotient, rounded away from zero.
		span := c.with(expr.Add, c.apply(expr.Sub, bound(ends), start), float64(step-cmp.Compare(step, 0)))
		length := c.with(expr.Max, c.with(expr.Div, span, float64(step)), 0)
		counting := c.later("Range", []*value{c.indices([]int{0}), length, c.indices([]int{1})})
		x = c.gatherLater(x, c.later("Add", []*value{c.later("Mul", []*value{counting, c.indices([]int{step})}), start}), axis)
	}
	return x
}
