package onnx

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// randomness returns the arguments of a random node. Without a seed, each graph that is built draws other numbers.
func (c *call) randomness(seed attributeKind) []*value {
	if c.enclosed > 0 {
		c.unsupported("a program within a program cannot draw random numbers")
		return []*value{new(value), new(value)}
	}
	chosen := rand.Uint64()
	if _, ok := c.attribute("seed", seed); ok && seed == ofInts {
		chosen = uint64(c.int("seed", 0))
	} else if ok {
		chosen = math.Float64bits(c.float("seed", 0))
	}
	key, runs := c.graph.Randomness(chosen)
	return []*value{{shape: executor.U64.Shape(), placed: key}, {shape: executor.U64.Shape(), placed: runs}}
}

// draw returns uniform numbers from 0 up to 1, or standard normal ones.
func (c *call) draw(shape executor.Shape, normal bool) *value {
	return c.add(ir.Random{Shape: shape, Normal: normal}, c.randomness(ofFloats)...)
}

// drawnShape is that of the input, if there is one, and otherwise the attribute.
func (c *call) drawnShape() executor.Shape {
	if like := c.input(0); like != nil {
		return c.dtype("dtype", like.shape.DType).Shape(like.shape.Dims...)
	}
	if _, ok := c.attribute("shape", ofInts); !ok {
		c.invalid("it has no shape")
	}
	return c.dtype("dtype", executor.F32).Shape(c.ints("shape")...)
}

func randomUniform(c *call) *value {
	low := c.float("low", 0)
	return c.stretch(c.draw(c.drawnShape(), false), c.float("high", 1)-low, low)
}

func randomNormal(c *call) *value {
	return c.stretch(c.draw(c.drawnShape(), true), c.float("scale", 1), c.float("mean", 0))
}

func (c *call) stretch(x *value, factor, offset float64) *value {
	if factor == 1 && offset == 0 {
		return x
	}
	return c.cast(c.with(expr.Add, c.scale(c.widened(x), factor), offset), x.shape.DType)
}

func bernoulli(c *call) *value {
	chances := c.widened(c.inputs[0])
	return c.cast(c.apply(expr.Less, c.draw(chances.shape, false), chances), c.dtype("dtype", c.inputs[0].shape.DType))
}

// multinomial counts the running sums that a uniform number reaches. They are F64, so that a rare class keeps its share.
func multinomial(c *call) *value {
	logits, samples := c.cast(c.inputs[0], executor.F64), c.int("sample_size", 1)
	if logits.shape.Rank() != 2 || logits.shape.Dims[1] == 0 {
		return c.invalid("%v must hold a row of classes for each of a batch", c.inputs[0].shape)
	}
	batch, classes := logits.shape.Dims[0], logits.shape.Dims[1]
	shares := c.apply(expr.Exp, c.apply(expr.Sub, logits, c.along(expr.ReduceMax, logits, 1)))
	sums := c.reshape(c.add(ir.Scan{Op: expr.ReduceSum, Axis: 1}, shares), batch, 1, classes)
	points := c.apply(expr.Mul, c.draw(executor.F64.Shape(batch, samples, 1), false), c.slice(sums, 2, classes-1, classes))
	reached := c.cast(c.apply(expr.LessEqual, sums, points), executor.I32)
	return c.cast(c.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{2}}, reached), c.dtype("dtype", executor.I32))
}

func dropout(c *call) *value {
	x, rate, training := c.inputs[0], cmp.Or(c.input(1), c.full(executor.F32, 0.5)), c.input(2)
	if training == nil || c.knownInt(training) == 0 || c.number(rate) == 0 {
		mask := executor.Bool
		if c.opset < 10 {
			mask = x.shape.DType
		}
		if c.wanted(1) {
			c.more = []*value{c.full(mask, 1, x.shape.Dims...)}
		}
		return x
	}
	if fixed := c.number(rate); fixed < 0 || fixed >= 1 {
		return c.invalid("the ratio is %v, but must be at least 0 and less than 1", fixed)
	}
	share := c.oneMinus(c.widened(c.reshape(rate)))
	kept := c.apply(expr.Less, c.add(ir.Random{Shape: share.shape.DType.Shape(x.shape.Dims...)}, c.randomness(ofInts)...), share)
	c.more = []*value{kept}
	scaled := c.apply(expr.Mul, x, c.cast(c.apply(expr.Reciprocal, share), x.shape.DType))
	return c.apply(expr.Select, kept, scaled, c.full(x.shape.DType, 0))
}
