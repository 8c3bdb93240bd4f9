package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// deformConv samples the image under each moved element of the window, and multiplies the samples by the filters.
func deformConv(c *call) *value {
	x, filters, offsets := c.inputs[0], c.inputs[1], c.inputs[2]
	axes, groups, movers := x.shape.Rank()-2, c.int("group", 1), c.int("offset_group", 1)
	if axes < 1 || axes > 3 || filters.shape.Rank() != axes+2 || offsets.shape.Rank() != axes+2 {
		return c.invalid("input %v, filters %v and offsets %v must have one rank, from 3 to 5", x.shape, filters.shape, offsets.shape)
	}
	batch, channels, sizes := x.shape.Dims[0], x.shape.Dims[1], x.shape.Dims[2:]
	count, size := filters.shape.Dims[0], filters.shape.Dims[2:]
	if groups < 1 || movers < 1 || count%groups != 0 || channels%movers != 0 || channels != groups*filters.shape.Dims[1] {
		return c.invalid("input %v and filters %v do not make %d groups and %d groups of offsets", x.shape, filters.shape, groups, movers)
	}
	w := c.filterWindow(x, size)
	if c.err != nil {
		return nil
	}
	out := make([]int, axes)
	for i := range out {
		out[i] = (w.before[i] + sizes[i] + w.after[i] - w.span(i, 1) + w.stride[i]) / w.stride[i]
	}
	if want := append([]int{batch, movers * product(size) * axes}, out...); !slices.Equal(offsets.shape.Dims, want) {
		return c.invalid("the offsets %v must have the dimensions %v", offsets.shape, want)
	}
	points, s := product(size)*product(out), sampler{call: c, reach: 2}
	offsets = c.reshape(c.widened(offsets), batch, movers, product(size), axes, product(out))
	var taps []tap
	for i := range axes {
		within := c.with(expr.Mul, c.iota(alongAxis(2*axes-i, 0, size[i])...), float64(w.dilation[i]))
		corner := c.with(expr.Mul, c.iota(alongAxis(axes-i, 0, out[i])...), float64(w.stride[i]))
		unmoved := c.broadcast(c.with(expr.Sub, c.apply(expr.Add, within, corner), float64(w.before[i])), slices.Concat(size, out)...)
		position := c.apply(expr.Add, c.pick(offsets, 3, i), c.reshape(c.cast(unmoved, offsets.shape.DType), product(size), product(out)))
		taps = c.combine(taps, s.around(c.reshape(position, batch*movers, 1, points), sizes[i]), sizes[i])
	}
	samples := c.sample(c.reshape(x, batch*movers, channels/movers, product(sizes)), taps, points)
	if mask := c.input(4); mask != nil {
		samples = c.apply(expr.Mul, samples, c.reshape(c.widened(mask), batch*movers, 1, points))
	}
	depth := channels / groups * product(size)
	y := c.add(ir.MatMul{}, c.reshape(filters, groups, count/groups, depth), c.reshape(c.cast(samples, x.shape.DType), batch, groups, depth, product(out)))
	y = c.reshape(y, append([]int{batch, count}, out...)...)
	if bias := c.input(3); bias != nil {
		y = c.apply(expr.Add, y, c.reshape(bias, alongAxis(axes+1, 0, count)...))
	}
	return y
}
