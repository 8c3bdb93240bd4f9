package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// roiAlign samples each region on a grid, as [regions, rows, samples, columns, samples, channels], and pools each bin's samples.
func roiAlign(c *call) *value {
	x, boxes, images := c.inputs[0], c.inputs[1], c.inputs[2]
	if x.shape.Rank() != 4 || images.shape.Rank() != 1 || !slices.Equal(boxes.shape.Dims, []int{images.shape.Dims[0], 4}) {
		return c.invalid("%v must be images, and %v and %v must hold 4 coordinates and an image for each region", x.shape, boxes.shape, images.shape)
	}
	samples := c.int("sampling_ratio", 0)
	if samples < 1 {
		return c.unsupported("a number of samples that depends on each region is not supported: export the model with a sampling_ratio")
	}
	combine := choice(c, "mode", "avg", map[string]expr.Op{"avg": expr.Add, "max": expr.Max})
	height, width := x.shape.Dims[2], x.shape.Dims[3]
	rows := c.regionTaps(1, c.int("output_height", 1), samples, height)
	columns := c.regionTaps(0, c.int("output_width", 1), samples, width)
	pixels := c.reshape(c.transpose(x, 0, 2, 3, 1), x.shape.Dims[0]*height*width, x.shape.Dims[1])
	top := c.with(expr.Mul, c.reshape(c.cast(images, executor.I64), images.shape.Dims[0], 1, 1, 1, 1), float64(height))
	var y *value
	for _, t := range c.combine(c.combine([]tap{{index: top}}, rows, 1), columns, width) {
		dims := append(slices.Clone(t.index.shape.Dims), 1)
		share := c.apply(expr.Mul, c.widened(c.gather(pixels, t.index, 0)), c.reshape(t.weight, dims...))
		y = c.merge(combine, y, c.apply(expr.Select, c.reshape(t.inside, dims...), share, c.full(share.shape.DType, 0)))
	}
	pool := ir.Reduce{Op: expr.ReduceSum, Mean: true, Axes: []int{2, 4}}
	if combine == expr.Max {
		pool.Op, pool.Mean = expr.ReduceMax, false
	}
	return c.transpose(c.cast(c.add(pool, y), x.shape.DType), 0, 3, 1, 2)
}

// regionTaps returns the two neighbours of each sample along x, which is coordinate 0 of a box, or along y.
func (c *call) regionTaps(coordinate, bins, samples, size int) []tap {
	boxes, usual := c.inputs[1], "half_pixel"
	if c.opset < 16 {
		usual = "output_half_pixel"
	}
	shift := choice(c, "coordinate_transformation_mode", usual, map[string]float64{"half_pixel": 0.5, "output_half_pixel": 0})
	edge := func(i int) *value {
		at := c.widened(c.reshape(c.slice(boxes, 1, i, i+1), boxes.shape.Dims[0], 1, 1, 1, 1))
		return c.with(expr.Sub, c.scale(at, c.float("spatial_scale", 1)), shift)
	}
	start := edge(coordinate)
	extent := c.apply(expr.Sub, edge(coordinate+2), start)
	if shift == 0 {
		extent = c.with(expr.Max, extent, 1)
	}
	dims := append([]int{bins, samples}, slices.Repeat([]int{1}, 2*coordinate)...)
	places := c.with(expr.Add, c.cast(c.reshape(c.iota(bins*samples), dims...), start.shape.DType), 0.5)
	position := c.apply(expr.Add, start, c.apply(expr.Mul, places, c.with(expr.Div, extent, float64(bins*samples))))
	inside := c.apply(expr.And, c.with(expr.GreaterEqual, position, -1), c.with(expr.LessEqual, position, float64(size)))
	position = c.clamp(position, 0, float64(size-1))
	below := c.apply(expr.Floor, position)
	index, fraction := c.cast(below, executor.I64), c.apply(expr.Sub, position, below)
	return []tap{{index, c.oneMinus(fraction), inside}, {c.with(expr.Min, c.onePlus(index), float64(size-1)), fraction, inside}}
}

// col2Im adds blocks into a padded image, and then crops the padding.
func col2Im(c *call) *value {
	x, image, block := c.inputs[0], c.knownInts(c.inputs[1]), c.knownInts(c.inputs[2])
	axes := len(image)
	if x.shape.Rank() != 3 || len(block) != axes || 2*axes > executor.MaxRank || product(block) < 1 || x.shape.Dims[1]%product(block) != 0 {
		return c.invalid("%v does not hold blocks of %v for an image of %v", x.shape, block, image)
	}
	outer := []int{x.shape.Dims[0], x.shape.Dims[1] / product(block)}
	w := c.window(&value{shape: x.shape.DType.Shape(slices.Concat(outer, image)...)}, block)
	if c.err != nil {
		return nil
	}
	// The offsets have an axis for each of a block's, and then one for each along which blocks lie.
	offsets, padded := c.indices([]int{0}), make([]int, axes)
	for i, size := range image {
		padded[i] = w.before[i] + size + w.after[i]
		blocks := (padded[i] - w.span(i, 1) + w.stride[i]) / w.stride[i]
		within := c.with(expr.Mul, c.iota(alongAxis(2*axes-i, 0, block[i])...), float64(w.dilation[i]))
		corner := c.with(expr.Mul, c.iota(alongAxis(axes-i, 0, blocks)...), float64(w.stride[i]))
		offsets = c.apply(expr.Add, c.with(expr.Mul, offsets, float64(padded[i])), c.apply(expr.Add, within, corner))
	}
	updates := c.reshape(c.widened(x), slices.Concat(outer, offsets.shape.Dims)...)
	zeros := c.full(updates.shape.DType, 0, slices.Concat(outer, padded)...)
	y := c.add(ir.Scatter{Addressing: ir.Addressing{Axis: 2, Span: axes}, Op: expr.ReduceSum}, zeros, offsets, updates)
	for i, size := range image {
		y = c.slice(y, 2+i, w.before[i], w.before[i]+size)
	}
	return c.cast(y, x.shape.DType)
}
