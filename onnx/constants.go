package onnx

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

func constant(c *call) *value {
	if len(c.node.Attributes) != 1 {
		return c.invalid("it has %d attributes, but needs one", len(c.node.Attributes))
	}
	switch a := c.node.Attributes[0]; a.Name {
	case "value":
		a, _ = c.attribute(a.Name, ofTensor)
		return c.tensor(a)
	case "value_int":
		return c.indices([]int{c.int(a.Name, 0)})
	case "value_ints":
		ints := c.ints(a.Name)
		return c.indices(ints, len(ints))
	case "value_float":
		return c.full(executor.F32, c.float(a.Name, 0))
	case "value_floats":
		a, _ = c.attribute(a.Name, ofFloats)
		return literal(c, a.Floats, len(a.Floats))
	default:
		return c.unsupported("attribute %q is not supported", a.Name)
	}
}

func (c *call) tensor(a *onnxpb.Attribute) *value {
	if a.Tensor == nil {
		return c.invalid("attribute %q holds no tensor", a.Name)
	}
	t, err := tensorOf(a.Tensor)
	if err != nil {
		return c.fail(err)
	}
	return constantOf(nameOf(c.node), t).as(a.Tensor.Type.Narrow())
}

func constantOfShape(c *call) *value {
	element := literal(c, []float32{0})
	if a, ok := c.attribute("value", ofTensor); ok {
		element = c.reshape(c.tensor(a))
	}
	dims := c.knownInts(c.inputs[0])
	// A float64 cannot hold every integer, and a small result may yet decide a shape.
	if element.shape.DType.IsFloat() && product(dims) > maxFoldedElements {
		return c.full(element.shape.DType, c.number(element), dims...)
	}
	return c.add(ir.Broadcast{Dims: dims}, element)
}

func shapeOf(c *call) *value {
	dims := c.inputs[0].shape.Dims
	bound := func(name string, absent int) int {
		i := c.int(name, absent)
		if i < 0 {
			i += len(dims)
		}
		return min(max(i, 0), len(dims))
	}
	start := bound("start", 0)
	dims = dims[start:max(start, bound("end", len(dims)))]
	return c.indices(dims, len(dims))
}

func sizeOf(c *call) *value { return c.indices([]int{c.inputs[0].shape.Len()}) }

func rangeOf(c *call) *value {
	start, limit, delta := c.reshape(c.inputs[0]), c.reshape(c.inputs[1]), c.reshape(c.inputs[2])
	// Integers are subtracted exactly, since a short range may lie where a float64 has gaps.
	exact := executor.I64
	if start.shape.DType.IsFloat() {
		exact = executor.F64
	}
	span := c.apply(expr.Sub, c.cast(limit, exact), c.cast(start, exact))
	n := max(math.Ceil(cmp.Or(c.knownFloats(span)...)/cmp.Or(c.knownFloats(delta)...)), 0)
	if c.number(delta) == 0 || math.IsNaN(n) || n > 1<<53 {
		return c.invalid("steps of %v never get from %v to %v", c.number(delta), c.number(start), c.number(limit))
	}
	step := c.widened(delta)
	steps := c.add(ir.Iota{Shape: step.shape.DType.Shape(int(n))})
	return c.cast(c.apply(expr.Add, c.widened(start), c.apply(expr.Mul, steps, step)), start.shape.DType)
}
