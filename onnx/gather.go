package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// gather refuses a constant index that is out of range, since that is the model's mistake and not an input's.
func gather(c *call) *value {
	x, indices := c.inputs[0], c.inputs[1]
	axis, ok := c.axis(x, 0)
	if ok && indices.constant && indices.shape.Len() <= maxFoldedElements {
		for _, i := range c.knownInts(indices) {
			size := x.shape.Dims[axis]
			if i < -size || i >= size {
				return c.invalid("index %d is outside axis %d of %v", i, axis, x.shape)
			}
			// This is how exporters write x[i]. Fusion can see through a slice.
			if i = (i + size) % size; indices.shape.Rank() == 0 && !x.constant {
				return c.pick(x, axis, i)
			}
		}
	}
	return c.gather(x, indices, axis)
}

func (c *call) gather(x, indices *value, axis int) *value {
	return c.add(ir.Gather{Addressing: ir.Addressing{Axis: axis, Span: 1}}, x, indices)
}

func gatherElements(c *call) *value {
	return c.add(ir.GatherElements{Axis: c.int("axis", 0)}, c.inputs...)
}

// gatherND gives each tuple its place in the batch as a first coordinate.
func gatherND(c *call) *value {
	x, indices, axes := c.inputs[0], c.inputs[1], c.int("batch_dims", 0)
	last := indices.shape.Rank() - 1
	if axes < 0 || axes > min(x.shape.Rank()-1, last) || !slices.Equal(x.shape.Dims[:axes], indices.shape.Dims[:axes]) {
		return c.invalid("%v and indices %v do not begin with the same %d batch axes, and another after them", x.shape, indices.shape, axes)
	}
	batch, tuples, span := indices.shape.Dims[:axes], indices.shape.Dims[axes:last], indices.shape.Dims[last]
	if span < 1 || span > x.shape.Rank()-axes {
		return c.invalid("the last axis of indices %v must hold 1 to %d coordinates, for %v", indices.shape, x.shape.Rank()-axes, x.shape)
	}
	result := slices.Concat(batch, tuples, x.shape.Dims[axes+span:])
	if axes > 0 {
		rows := []int{executor.Shape{Dims: batch}.Len()}
		x = c.reshape(x, slices.Concat(rows, x.shape.Dims[axes:])...)
		indices = c.reshape(indices, slices.Concat(rows, tuples, []int{span})...)
		indices, span = c.add(ir.Concat{Axis: -1}, c.iota(slices.Concat(rows, tuples, []int{1})...), indices), span+1
	}
	return c.reshape(c.add(ir.Gather{Addressing: ir.Addressing{Span: span}}, x, c.add(ir.TupleOffsets{}, x, indices)), result...)
}

var combiners = map[string]expr.Op{
	"none": expr.Replace, "add": expr.ReduceSum, "mul": expr.ReduceProd, "max": expr.ReduceMax, "min": expr.ReduceMin,
}

func scatterElements(c *call) *value {
	return c.scatter(c.add(ir.ElementOffsets{Axis: c.int("axis", 0)}, c.inputs[:2]...), c.inputs[0].shape.Rank())
}

func scatterND(c *call) *value {
	offsets, dims := c.add(ir.TupleOffsets{}, c.inputs[:2]...), c.inputs[1].shape.Dims
	if c.err != nil {
		return nil
	}
	return c.scatter(offsets, dims[len(dims)-1])
}

// scatter takes offsets that span the first axes of the data.
func (c *call) scatter(offsets *value, span int) *value {
	op := ir.Scatter{Addressing: ir.Addressing{Span: span}, Op: choice(c, "reduction", "none", combiners)}
	return c.add(op, c.inputs[0], offsets, c.inputs[2])
}
