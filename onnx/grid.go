package onnx

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// tap is one of the neighbours of each sampled point. inside is nil if none can lie outside the image.
type tap struct{ index, weight, inside *value }

// sampler is a GridSample node.
type sampler struct {
	*call
	corners bool
	// reach is how many neighbours a point has along each axis.
	reach   int
	padding padding
}

type padding int

const (
	zeroPadding padding = iota
	borderPadding
	reflectedPadding
)

func gridSample(c *call) *value {
	x, grid := c.inputs[0], c.inputs[1]
	axes := x.shape.Rank() - 2
	if axes < 1 || grid.shape.Rank() != axes+2 || grid.shape.Dims[axes+1] != axes || grid.shape.Dims[0] != x.shape.Dims[0] {
		return c.invalid("grid %v must have the rank and the batch of %v, and end in a coordinate for each spatial axis", grid.shape, x.shape)
	}
	if axes > 3 {
		return c.unsupported("more than 3 spatial axes are not supported")
	}
	s := sampler{
		call: c, corners: c.flag("align_corners"),
		reach:   choice(c, "mode", "linear", map[string]int{"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}),
		padding: choice(c, "padding_mode", "zeros", map[string]padding{"zeros": zeroPadding, "border": borderPadding, "reflection": reflectedPadding}),
	}
	batch, channels, sizes, points := x.shape.Dims[0], x.shape.Dims[1], x.shape.Dims[2:], grid.shape.Dims[1:axes+1]
	var taps []tap
	for axis, size := range sizes {
		// A point lists its coordinates from the last axis to the first.
		coordinate := c.reshape(c.slice(grid, axes+1, axes-1-axis, axes-axis), batch, 1, product(points))
		taps = s.combine(taps, s.neighbours(c.widened(coordinate), size), size)
	}
	y := c.sample(c.reshape(x, batch, channels, product(sizes)), taps, product(points))
	return c.reshape(c.cast(y, x.shape.DType), slices.Concat([]int{batch, channels}, points)...)
}

// sample adds up the taps of some points in pixels, which is [batch, channels, pixels].
func (c *call) sample(pixels *value, taps []tap, points int) (y *value) {
	if c.err != nil {
		return new(value)
	}
	for _, t := range taps {
		share := c.add(ir.GatherElements{Axis: 2}, pixels, c.broadcast(t.index, pixels.shape.Dims[0], pixels.shape.Dims[1], points))
		if t.weight != nil {
			share = c.floating(share)
			share = c.apply(expr.Mul, share, c.cast(t.weight, share.shape.DType))
		}
		if t.inside != nil {
			share = c.apply(expr.Select, t.inside, share, c.full(share.shape.DType, 0))
		}
		y = c.merge(expr.Add, y, share)
	}
	return y
}

// merge applies an operation, or returns one operand if the other is nil.
func (c *call) merge(op expr.Op, a, b *value) *value {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return c.apply(op, a, b)
}

// combine pairs the taps of the earlier axes with those of one more.
func (c *call) combine(earlier, next []tap, size int) (taps []tap) {
	if earlier == nil {
		return next
	}
	for _, a := range earlier {
		row := c.with(expr.Mul, a.index, float64(size))
		for _, b := range next {
			taps = append(taps, tap{c.apply(expr.Add, row, b.index), c.merge(expr.Mul, a.weight, b.weight), c.merge(expr.And, a.inside, b.inside)})
		}
	}
	return taps
}

// neighbours returns the taps along one axis, over which a coordinate runs from -1 to 1.
func (s sampler) neighbours(coordinate *value, size int) []tap {
	position := s.scale(s.with(expr.Sub, s.scale(s.onePlus(coordinate), float64(size)), 1), 0.5)
	if s.corners {
		position = s.scale(s.onePlus(coordinate), float64(size-1)/2)
	}
	return s.around(position, size)
}

// around is neighbours for a position that counts pixels.
func (s sampler) around(position *value, size int) (taps []tap) {
	if s.reach == 1 {
		return []tap{s.pad(s.apply(expr.Round, position), nil, size)}
	}
	below := s.apply(expr.Floor, position)
	fraction := s.apply(expr.Sub, position, below)
	for offset := 1 - s.reach/2; offset <= s.reach/2; offset++ {
		distance := s.apply(expr.Abs, s.with(expr.Sub, fraction, float64(offset)))
		taps = append(taps, s.pad(s.with(expr.Add, below, float64(offset)), s.weight(distance, offset == 0 || offset == 1), size))
	}
	return taps
}

// weight is that of a neighbour at some distance. near says that this is at most 1.
func (s sampler) weight(distance *value, near bool) *value {
	if s.reach == 2 {
		return s.oneMinus(distance)
	}
	y := s.full(distance.shape.DType, 0)
	for _, coefficient := range cubicPiece(usualCubic, near) {
		y = s.with(expr.Add, s.apply(expr.Mul, y, distance), coefficient)
	}
	return y
}

// pad brings a whole position into the image.
func (s sampler) pad(position, weight *value, size int) tap {
	index, last := s.cast(position, executor.I64), float64(size-1)
	if s.padding == reflectedPadding {
		// The mirror stands on the outermost pixels if the corners are aligned, and else just beyond them.
		period, mirror := 2*last+2, 2*last+1
		if s.corners {
			period, mirror = 2*last, 2*last
		}
		index = s.with(expr.Mod, index, period)
		return tap{index: s.apply(expr.Min, index, s.apply(expr.Sub, s.full(executor.I64, mirror), index)), weight: weight}
	}
	t := tap{index: s.clamp(index, 0, last), weight: weight}
	if s.padding == zeroPadding {
		t.inside = s.apply(expr.Equal, t.index, index)
	}
	return t
}

func affineGrid(c *call) *value {
	theta, dims := c.inputs[0], c.knownInts(c.inputs[1])
	axes := len(dims) - 2
	if axes != 2 && axes != 3 || !slices.Equal(theta.shape.Dims, []int{dims[0], axes, axes + 1}) {
		return c.invalid("%v must hold an affine matrix for each image of the size %v, which has 2 or 3 spatial axes", theta.shape, dims)
	}
	wide, corners := c.widened(theta), c.flag("align_corners")
	column := func(i int) *value {
		return c.reshape(c.slice(wide, 2, i, i+1), append(alongAxis(axes+1, 0, dims[0]), axes)...)
	}
	y := column(axes)
	for axis, size := range dims[2:] {
		step, first := 2/float64(size), 1/float64(size)-1
		if corners {
			step, first = 2/float64(max(size-1, 1)), -1
		}
		places := c.add(ir.Iota{Shape: executor.F64.Shape(alongAxis(axes+1-axis, 0, size)...)})
		coordinates := c.cast(c.with(expr.Add, c.scale(places, step), first), wide.shape.DType)
		y = c.apply(expr.Add, y, c.apply(expr.Mul, coordinates, column(axes-1-axis)))
	}
	return c.cast(y, theta.shape.DType)
}
