package onnx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

const cropping, shiftedNearest = "tf_crop_and_resize", "tf_half_pixel_for_nn"

var (
	alignments = map[string]ir.Alignment{
		"half_pixel": ir.AlignCenters, "half_pixel_symmetric": ir.AlignCentersSymmetric, "pytorch_half_pixel": ir.AlignCentersOrStart,
		"align_corners": ir.AlignCorners, "asymmetric": ir.AlignStarts,
		// ir.Resize has neither of these, so a resampler places their samples.
		cropping: ir.AlignCorners, shiftedNearest: ir.AlignStarts,
	}
	roundings = map[string]ir.Interpolation{
		"round_prefer_floor": ir.NearestTiesDown, "round_prefer_ceil": ir.Nearest, "floor": ir.Previous, "ceil": ir.Next,
	}
)

func resize(c *call) *value {
	if c.opset >= 11 {
		return c.resize(c.input(2), false)
	}
	if len(c.inputs) > 2 {
		return c.invalid("it has %d inputs, but takes 2 before opset 11", len(c.inputs))
	}
	return c.resize(c.input(1), true)
}

// upsample is the forerunner of Resize. Its scales were an attribute before opset 9.
func upsample(c *call) *value {
	scales := c.input(1)
	if scales == nil {
		a, _ := c.attribute("scales", ofFloats)
		scales = literal(c, a.Floats, len(a.Floats))
	}
	return c.resize(scales, true)
}

// resize follows the rules from before opset 11 if old is set.
func (c *call) resize(scales *value, old bool) *value {
	x := c.inputs[0]
	alignment, rounding := "half_pixel", "round_prefer_floor"
	if old {
		alignment, rounding = "asymmetric", "floor"
	}
	op := ir.Resize{
		Alignment: choice(c, "coordinate_transformation_mode", alignment, alignments),
		Interpolation: choice(c, "mode", "nearest", map[string]ir.Interpolation{
			"nearest": choice(c, "nearest_mode", rounding, roundings), "linear": ir.Linear, "cubic": ir.Linear,
		}),
	}
	axes := count(x.shape.Rank())
	if listed := c.ints("axes"); listed != nil {
		axes = c.axes(x.shape.Rank(), listed...)
	}
	sizes, ratios := c.resized(x, axes, scales, c.input(3))
	if r := c.newResampler(op); r.cubic || r.antialias || r.placement == cropping || r.placement == shiftedNearest {
		return r.resample(x, axes, sizes, ratios)
	}
	// Before opset 11, the nearest element is the next one along an axis that shrinks.
	shrink := ir.Resize{Alignment: op.Alignment, Interpolation: ir.Next}
	for i, size := range sizes {
		if size == x.shape.Dims[axes[i]] && (ratios == nil || ratios[i] == 1) {
			continue
		}
		to := &op
		if old && op.Interpolation == ir.Previous && size < x.shape.Dims[axes[i]] {
			to = &shrink
		}
		if to.Axes, to.Sizes = append(to.Axes, axes[i]), append(to.Sizes, size); ratios != nil {
			to.Scales = append(to.Scales, asFraction(ratios[i]))
		}
	}
	if shrink.Axes != nil {
		x = c.add(shrink, x)
	}
	if dtype := x.shape.DType; op.Interpolation == ir.Linear && !dtype.IsFloat() {
		return c.cast(c.apply(expr.Round, c.add(op, c.cast(x, executor.F64))), dtype)
	}
	return c.add(op, x)
}

// asFraction recovers a scale such as 1/3 from its float32, by which output 1 would fall just short of input 3.
func asFraction(ratio float64) ir.Scale {
	for from := 1.0; from <= 1000; from++ {
		if to := math.Round(ratio * from); float32(to/from) == float32(ratio) {
			return ir.Scale{From: from, To: to}
		}
	}
	return ir.Scale{From: 1, To: ratio}
}

// resized returns the new size of each axis, and the ratios that they were rounded from, if they were.
func (c *call) resized(x *value, axes []int, scales, given *value) (sizes []int, ratios []float64) {
	if scales != nil {
		ratios = c.knownFloats(scales)
	}
	if given != nil {
		sizes = c.knownInts(given)
	}
	if len(sizes)+len(ratios) != len(axes) || len(sizes) > 0 && len(ratios) > 0 {
		c.invalid("it has %d scales and %d sizes: want %d of just one of them", len(ratios), len(sizes), len(axes))
		return nil, nil
	}
	round := math.Floor
	policies := map[string]func([]float64) float64{"stretch": nil, "not_larger": slices.Min[[]float64], "not_smaller": slices.Max[[]float64]}
	if common := choice(c, "keep_aspect_ratio_policy", "stretch", policies); common != nil && sizes != nil {
		for i, size := range sizes {
			ratios = append(ratios, float64(size)/float64(x.shape.Dims[axes[i]]))
		}
		sizes, ratios, round = nil, slices.Repeat([]float64{common(ratios)}, len(axes)), math.Round
	}
	for i, ratio := range ratios {
		size := ratio * float64(x.shape.Dims[axes[i]])
		if size < 1<<23 { // ONNX's shape inference multiplies in float32, where 10 times 0.7 is not less than 7.
			size = float64(float32(size))
		}
		if size = round(size); !(ratio > 0 && size < 1<<53) {
			c.invalid("axis %d of %v cannot be scaled by %v", axes[i], x.shape, ratio)
			return nil, nil
		}
		sizes = append(sizes, int(size))
	}
	return sizes, ratios
}
