package onnx

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// rotation turns pairs of each head's elements by the angles of their token's position.
type rotation struct {
	*call
	// cos and sin have a row for each position. If positions is nil, they have one for each token instead.
	cos, sin, positions *value
	// interleaved pairs neighbours, and not the two halves.
	interleaved bool
}

func rotaryEmbedding(c *call) *value {
	x, heads := c.inputs[0], 1
	if x.shape.Rank() == 3 {
		x, heads = c.splitHeads(x, "num_heads"), 2
	}
	r := rotation{c, c.inputs[1], c.inputs[2], c.input(3), c.flag("interleaved")}
	return c.reshape(r.turn(x, heads, c.int("rotary_embedding_dim", 0)), c.inputs[0].shape.Dims...)
}

// turn takes x with its heads on axis 1 or 2. It turns as many of each head's first elements as it is told, or all for 0.
func (r rotation) turn(x *value, heads, turned int) *value {
	if x.shape.Rank() != 4 {
		return r.invalid("%v must have 3 or 4 axes", x.shape)
	}
	outer, size, tokens := x.shape.Dims[:3], x.shape.Dims[3], x.shape.Dims[3-heads]
	if turned = cmp.Or(turned, size); turned < 0 || turned > size || turned%2 != 0 {
		return r.invalid("cannot turn %d of a head's %d elements in pairs", turned, size)
	}
	half := turned / 2
	pair, pairAxis, angles := []int{2, half}, 3, []int{1, half}
	if r.interleaved {
		pair, pairAxis, angles = []int{half, 2}, 4, []int{half, 1}
	}
	table := func(t *value) *value {
		if r.positions != nil {
			t = r.gather(t, r.positions, 0)
		}
		if t.shape.Rank() != 3 || !slices.Equal(t.shape.Dims[1:], []int{tokens, half}) || t.shape.Dims[0] != 1 && t.shape.Dims[0] != outer[0] {
			return r.invalid("the sines and cosines come to %v, but must have the dimensions %v", t.shape, []int{outer[0], tokens, half})
		}
		return r.reshape(r.widened(t), slices.Concat(slices.Insert(slices.Clone(t.shape.Dims[:2]), heads, 1), angles)...)
	}
	cos, sin := table(r.cos), table(r.sin)
	pairs := r.reshape(r.widened(r.slice(x, 3, 0, turned)), slices.Concat(outer, pair)...)
	a, b := r.slice(pairs, pairAxis, 0, 1), r.slice(pairs, pairAxis, 1, 2)
	first := r.apply(expr.Sub, r.apply(expr.Mul, a, cos), r.apply(expr.Mul, b, sin))
	second := r.apply(expr.Add, r.apply(expr.Mul, a, sin), r.apply(expr.Mul, b, cos))
	y := r.add(ir.Concat{Axis: pairAxis}, r.cast(first, x.shape.DType), r.cast(second, x.shape.DType))
	if y = r.reshape(y, slices.Concat(outer, []int{turned})...); turned < size {
		y = r.add(ir.Concat{Axis: 3}, y, r.slice(x, 3, turned, size))
	}
	return y
}
