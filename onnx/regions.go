package onnx

import (
	"math/bits"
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
	combine := choice(c, "mode", "avg", map[string]expr.Op{"avg": expr.Add, "max": expr.Max})
	switch {
	case samples > 0:
	case combine == expr.Add:
		return c.adaptiveAlign()
	default:
		return c.unsupported("the maximum of a number of samples that depends on each region is not supported: export the model with a sampling_ratio")
	}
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

// regionSpan returns the start and the extent of each region along x, which is coordinate 0 of a box, or along y.
// They have 5 axes.
func (c *call) regionSpan(coordinate int) (start, extent *value) {
	boxes, usual := c.inputs[1], "half_pixel"
	if c.opset < 16 {
		usual = "output_half_pixel"
	}
	shift := choice(c, "coordinate_transformation_mode", usual, map[string]float64{"half_pixel": 0.5, "output_half_pixel": 0})
	edge := func(i int) *value {
		at := c.widened(c.reshape(c.slice(boxes, 1, i, i+1), boxes.shape.Dims[0], 1, 1, 1, 1))
		return c.with(expr.Sub, c.scale(at, c.float("spatial_scale", 1)), shift)
	}
	start = edge(coordinate)
	extent = c.apply(expr.Sub, edge(coordinate+2), start)
	if shift == 0 {
		extent = c.with(expr.Max, extent, 1)
	}
	return start, extent
}

// regionTaps returns the two neighbours of each sample along one coordinate.
func (c *call) regionTaps(coordinate, bins, samples, size int) []tap {
	start, extent := c.regionSpan(coordinate)
	dims := append([]int{bins, samples}, slices.Repeat([]int{1}, 2*coordinate)...)
	places := c.with(expr.Add, c.cast(c.reshape(c.iota(bins*samples), dims...), start.shape.DType), 0.5)
	position := c.apply(expr.Add, start, c.apply(expr.Mul, places, c.with(expr.Div, extent, float64(bins*samples))))
	inside := c.apply(expr.And, c.with(expr.GreaterEqual, position, -1), c.with(expr.LessEqual, position, float64(size)))
	position = c.clamp(position, 0, float64(size-1))
	below := c.apply(expr.Floor, position)
	index, fraction := c.cast(below, executor.I64), c.apply(expr.Sub, position, below)
	return []tap{{index, c.oneMinus(fraction), inside}, {c.with(expr.Min, c.onePlus(index), float64(size-1)), fraction, inside}}
}

// adaptiveAlign takes about a sample for each pixel of a region. Since no shape can follow that number, it weighs all
// the rows and then all the columns.
func (c *call) adaptiveAlign() *value {
	x, images := c.inputs[0], c.inputs[2]
	batch, channels, height, width := x.shape.Dims[0], x.shape.Dims[1], x.shape.Dims[2], x.shape.Dims[3]
	regions, high, wide := images.shape.Dims[0], c.int("output_height", 1), c.int("output_width", 1)
	own := c.apply(expr.Equal, c.reshape(c.cast(images, executor.I64), regions, 1, 1, 1), c.iota(batch, 1))
	rows := c.reshape(c.pixelShares(1, high, height), regions, high, 1, height)
	rows = c.reshape(c.apply(expr.Select, own, rows, c.full(rows.shape.DType, 0)), regions*high, batch*height)
	pixels := c.reshape(c.transpose(c.widened(x), 0, 2, 1, 3), batch*height, channels*width)
	strips := c.reshape(c.add(ir.MatMul{}, rows, pixels), regions, high*channels, width)
	y := c.add(ir.MatMul{TransposeB: true}, strips, c.reshape(c.pixelShares(0, wide, width), regions, wide, width))
	return c.transpose(c.cast(c.reshape(y, regions, high, channels, wide), x.shape.DType), 0, 2, 1, 3)
}

// pixelShares returns each pixel's weight in each bin along one coordinate, as [regions, 1, bins, size].
func (c *call) pixelShares(coordinate, bins, size int) *value {
	// A bin's samples are more than half a pixel apart, so no more than this lie within 1 of a pixel, however they round.
	const nearby = 6
	start, extent := c.regionSpan(coordinate)
	counting := func(dims ...int) *value { return c.cast(c.iota(dims...), start.shape.DType) }
	bin, pixel := c.with(expr.Div, extent, float64(bins)), counting(size, 1)
	samples := c.apply(expr.Ceil, bin)
	step := c.apply(expr.Div, bin, c.with(expr.Max, samples, 1))
	start = c.plus(start, c.apply(expr.Mul, counting(bins, 1, 1), bin), c.scale(step, 0.5))
	first := c.apply(expr.Floor, c.apply(expr.Div, c.apply(expr.Sub, c.with(expr.Sub, pixel, 1), start), step))
	sample := c.plus(c.with(expr.Max, first, 0), counting(nearby))
	position := c.plus(start, c.apply(expr.Mul, sample, step))
	inside := c.apply(expr.And, c.with(expr.GreaterEqual, position, -1), c.with(expr.LessEqual, position, float64(size)))
	weight := c.with(expr.Max, c.oneMinus(c.apply(expr.Abs, c.apply(expr.Sub, c.clamp(position, 0, float64(size-1)), pixel))), 0)
	counts := c.apply(expr.And, inside, c.apply(expr.Less, sample, samples))
	share := c.apply(expr.Select, counts, c.apply(expr.Div, weight, samples), c.full(weight.shape.DType, 0))
	return c.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{4}}, share)
}

// maxRoiPool first finds the maxima of all rectangles whose sides are powers of 2. Four of those cover any bin.
func maxRoiPool(c *call) *value {
	x, regions, bins := c.inputs[0], c.inputs[1], c.ints("pooled_shape")
	if x.shape.Rank() != 4 || x.shape.Len() == 0 || regions.shape.Rank() != 2 || regions.shape.Dims[1] != 5 || len(bins) != 2 {
		return c.invalid("%v must be images, %v an image and 4 coordinates for each region, and pooled_shape 2 numbers", x.shape, regions.shape)
	}
	batch, channels, height, width := x.shape.Dims[0], x.shape.Dims[1], x.shape.Dims[2], x.shape.Dims[3]
	rows, tall := c.coveringRuns(1, bins[0], height)
	columns, wide := c.coveringRuns(0, bins[1], width)
	maxima := c.runMaxima(c.runMaxima(c.transpose(x, 0, 2, 3, 1), 1, height), 2, width)
	maxima = c.reshape(maxima, batch*tall*wide, channels)
	top := c.with(expr.Mul, c.reshape(c.cast(c.slice(regions, 1, 0, 1), executor.I64), regions.shape.Dims[0], 1, 1), float64(tall))
	var y *value
	taps := c.combine(c.combine([]tap{{index: top}}, rows, 1), columns, wide)
	for _, t := range taps {
		y = c.merge(expr.Max, y, c.gather(maxima, t.index, 0))
	}
	filled := c.reshape(taps[0].inside, regions.shape.Dims[0], bins[0], bins[1], 1)
	return c.transpose(c.apply(expr.Select, filled, y, c.full(x.shape.DType, 0)), 0, 3, 1, 2)
}

// runMaxima joins, along an axis, the maxima of the runs of 1, 2, 4 and so on that start at each element.
func (c *call) runMaxima(x *value, axis, size int) *value {
	levels := []*value{x}
	for run := 1; 2*run <= size; run *= 2 {
		shift := ir.Pad{Before: make([]int, 4), After: make([]int, 4), Mode: ir.PadEdge}
		shift.After[axis] = run
		x = c.apply(expr.Max, x, c.add(shift, c.slice(x, axis, run, size)))
		levels = append(levels, x)
	}
	return c.add(ir.Concat{Axis: axis}, levels...)
}

// coveringRuns returns where in the result of runMaxima the two runs that cover each bin are, and that result's length.
func (c *call) coveringRuns(coordinate, bins, size int) (runs []tap, length int) {
	regions, levels := c.inputs[1], bits.Len(uint(size))
	edge := func(i int) *value {
		at := c.scale(c.widened(c.reshape(c.slice(regions, 1, 1+i, 2+i), regions.shape.Dims[0], 1, 1)), c.float("spatial_scale", 1))
		// Halves round away from 0.
		return c.apply(expr.Mul, c.apply(expr.Sign, at), c.apply(expr.Floor, c.with(expr.Add, c.apply(expr.Abs, at), 0.5)))
	}
	origin := edge(coordinate)
	bin := c.with(expr.Div, c.with(expr.Max, c.onePlus(c.apply(expr.Sub, edge(coordinate+2), origin)), 1), float64(bins))
	bound := func(round expr.Op, index *value) *value {
		return c.cast(c.clamp(c.plus(origin, c.apply(round, c.apply(expr.Mul, index, bin))), 0, float64(size)), executor.I64)
	}
	index := c.cast(c.iota(alongAxis(1+coordinate, 0, bins)...), origin.shape.DType)
	start, end := bound(expr.Floor, index), bound(expr.Ceil, c.onePlus(index))
	extent, level := c.apply(expr.Sub, end, start), c.indices([]int{0})
	for i := 1; i < levels; i++ {
		level = c.plus(level, c.cast(c.apply(expr.GreaterEqual, extent, c.indices([]int{1 << i})), executor.I64))
	}
	base, filled := c.with(expr.Mul, level, float64(size)), c.with(expr.Greater, extent, 0)
	last := c.apply(expr.Sub, end, c.apply(expr.Pow, c.indices([]int{2}), level))
	return []tap{{index: c.plus(base, start), inside: filled}, {index: c.plus(base, last), inside: filled}}, levels * size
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
