package onnx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// maxTaps bounds the table of one axis, which has a row for each output and a column for each input that it reads.
const maxTaps = 1 << 22

// usualCubic is the slope at a distance of 1 that ONNX, like OpenCV and PyTorch, gives the cubic filter.
const usualCubic = -0.75

// cubicPiece returns Keys' cubic filter for distances up to 1, or else from 1 to 2, from the highest power down.
func cubicPiece(slope float64, near bool) [4]float64 {
	if near {
		return [4]float64{slope + 2, -slope - 3, 0, 1}
	}
	return [4]float64{slope, -5 * slope, 8 * slope, -4 * slope}
}

// resampler is a Resize that crops, or whose filter is cubic or antialiased, which [ir.Resize] cannot do.
// It works an axis at a time, from a table of the inputs that each output reads and of their weights.
type resampler struct {
	*call
	alignment                  ir.Alignment
	interpolation              ir.Interpolation
	placement                  string
	cubic, antialias, excludes bool
	slope                      float64
	// from and to are the fractions of the current axis at which a crop starts and ends.
	from, to float64
}

func (c *call) newResampler(op ir.Resize) resampler {
	mode, _ := c.attribute("mode", ofText)
	placement, _ := c.attribute("coordinate_transformation_mode", ofText)
	return resampler{
		call: c, alignment: op.Alignment, interpolation: op.Interpolation, placement: placement.Text, cubic: mode.Text == "cubic",
		antialias: c.flag("antialias") && op.Interpolation == ir.Linear, excludes: c.flag("exclude_outside"),
		slope: c.float("cubic_coeff_a", usualCubic),
	}
}

// resample resizes the given axes. ratios is nil unless the sizes were rounded from them.
func (r resampler) resample(x *value, axes, sizes []int, ratios []float64) *value {
	crop := slices.Concat(make([]float64, len(axes)), slices.Repeat([]float64{1}, len(axes)))
	if r.placement == cropping && r.needs(1) {
		crop = r.knownFloats(r.inputs[1])
	}
	if len(crop) != 2*len(axes) || slices.ContainsFunc(crop, func(f float64) bool { return !(math.Abs(f) < math.MaxInt32) }) {
		return r.invalid("roi is %v, but must hold a start and an end for each of %d axes", crop, len(axes))
	}
	y := x
	if r.interpolation == ir.Linear {
		y = r.floating(x)
	}
	var outside *value
	for i, size := range sizes {
		have := x.shape.Dims[axes[i]]
		ratio := float64(size) / float64(have)
		if ratios != nil {
			ratio = ratios[i]
		}
		r.from, r.to = crop[i], crop[len(axes)+i]
		if r.err != nil || size == have && (ratio == 1 || have == 0) && r.from == 0 && r.to == 1 {
			continue
		}
		if y = r.along(y, axes[i], size, ratio); r.placement == cropping && r.err == nil {
			beyond := make([]bool, size)
			for j := range beyond {
				at := r.source(float64(j), float64(have), float64(size), ratio)
				beyond[j] = at < 0 || at > float64(have-1)
			}
			outside = r.merge(expr.Or, outside, literal(r.call, beyond, alongAxis(x.shape.Rank(), axes[i], size)...))
		}
	}
	if outside != nil {
		y = r.apply(expr.Select, outside, r.full(y.shape.DType, r.float("extrapolation_value", 0)), y)
	}
	if !x.shape.DType.IsFloat() && y.shape.DType.IsFloat() {
		y = r.apply(expr.Round, y)
	}
	return r.cast(y, x.shape.DType)
}

// nearest picks one input for each output.
func (r resampler) nearest(x *value, axis, size int, ratio float64) *value {
	round := map[ir.Interpolation]func(float64) float64{
		ir.Previous: math.Floor, ir.Next: math.Ceil,
		ir.Nearest:         func(at float64) float64 { return math.Floor(at + 0.5) },
		ir.NearestTiesDown: func(at float64) float64 { return math.Ceil(at - 0.5) },
	}[r.interpolation]
	have, indices := x.shape.Dims[axis], make([]int, size)
	for i := range indices {
		indices[i] = min(max(int(round(r.source(float64(i), float64(have), float64(size), ratio))), 0), have-1)
	}
	return r.gather(x, r.indices(indices, size), axis)
}

func (r resampler) along(x *value, axis, size int, ratio float64) *value {
	have, radius, stretch := x.shape.Dims[axis], 1.0, 1.0
	if size < 0 || have == 0 {
		return r.invalid("axis %d of %v cannot be resized to %d", axis, x.shape, size)
	}
	if r.cubic {
		radius = 2
	}
	if r.antialias && size > 0 {
		stretch = max(1/ratio, 1)
	}
	reach := math.Ceil(radius * stretch)
	if 2*reach*float64(size) > maxTaps {
		return r.unsupported("resizing axis %d of %v to %d takes more than %d weights", axis, x.shape, size, maxTaps)
	}
	if r.interpolation != ir.Linear {
		return r.nearest(x, axis, size, ratio)
	}
	taps := 2 * int(reach)
	indices, weights := make([]int, size*taps), make([]float64, size*taps)
	for i := range size {
		centre, total := r.source(float64(i), float64(have), float64(size), ratio), 0.0
		row := weights[i*taps:][:taps]
		for j := range row {
			at := int(math.Floor(centre)-reach) + 1 + j
			indices[i*taps+j] = min(max(at, 0), have-1)
			if at == indices[i*taps+j] || !r.excludes {
				row[j] = r.filter(math.Abs(float64(at)-centre) / stretch)
			}
			total += row[j]
		}
		for j := range row {
			row[j] /= total
		}
	}
	dims := append([]int{size, taps}, slices.Repeat([]int{1}, x.shape.Rank()-axis-1)...)
	read := r.gather(x, r.indices(indices, size, taps), axis)
	weighted := r.apply(expr.Mul, read, r.cast(literal(r.call, weights, dims...), x.shape.DType))
	return r.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{axis + 1}}, weighted)
}

// source returns where output i lies among the inputs.
func (r resampler) source(i, have, size, ratio float64) float64 {
	centred := (i+0.5)/ratio - 0.5
	switch {
	case r.placement == cropping && size == 1:
		return (r.from + r.to) * (have - 1) / 2
	case r.placement == cropping:
		return r.from*(have-1) + i*(r.to-r.from)*(have-1)/(size-1)
	case r.placement == shiftedNearest:
		return centred + 0.5
	case r.alignment == ir.AlignStarts:
		return i / ratio
	case size == 1 && (r.alignment == ir.AlignCorners || r.alignment == ir.AlignCentersOrStart):
		return 0
	case r.alignment == ir.AlignCorners:
		return i * (have - 1) / (have*ratio - 1)
	case r.alignment == ir.AlignCentersSymmetric:
		return centred + (have-size/ratio)/2
	}
	return centred
}

func (r resampler) filter(distance float64) (weight float64) {
	if !r.cubic {
		return max(1-distance, 0)
	}
	if distance >= 2 {
		return 0
	}
	for _, coefficient := range cubicPiece(r.slope, distance <= 1) {
		weight = weight*distance + coefficient
	}
	return weight
}
