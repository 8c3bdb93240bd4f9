package onnx

import (
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func reduction(op ir.Reduce) func(*call) *value {
	return func(c *call) *value { return c.reduce(op, c.inputs[0]) }
}

// reduce runs over the axes that the node names.
func (c *call) reduce(op ir.Reduce, x *value) *value {
	op.Axes, op.KeepDims = c.list("axes", 1), c.int("keepdims", 1) != 0
	if c.flag("noop_with_empty_axes") && len(op.Axes) == 0 {
		return x
	}
	return c.add(op, x)
}

func reduceL2(c *call) *value {
	squares := reduceSumSquare(c, c.floating(c.inputs[0]))
	return c.cast(c.apply(expr.Sqrt, squares), c.inputs[0].shape.DType)
}

func argReduce(op expr.Op) func(*call) *value {
	return func(c *call) *value {
		return c.add(ir.Reduce{
			Op: op, Axes: []int{c.int("axis", 0)}, KeepDims: c.int("keepdims", 1) != 0, Last: c.flag("select_last_index"),
		}, c.inputs[0])
	}
}

func cumulative(op expr.Op) func(*call) *value {
	return func(c *call) *value {
		return c.add(ir.Scan{Op: op, Axis: c.knownInt(c.inputs[1]), Exclusive: c.flag("exclusive"), Reverse: c.flag("reverse")}, c.inputs[0])
	}
}

func topK(c *call) *value {
	k := c.list("k", 1)
	if len(k) != 1 {
		return c.invalid("k is %v, but must be one number", k)
	}
	return c.yield(c.addAll(ir.TopK{K: k[0], Axis: c.int("axis", -1), Smallest: c.int("largest", 1) == 0}, c.inputs[0]))
}
