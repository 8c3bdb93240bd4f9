package ir

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Alignment is graph.Alignment.
type Alignment uint8

// The alignments. Only ONNX asks for those after AlignStarts.
const (
	AlignCenters Alignment = iota
	AlignCorners
	AlignStarts
	// AlignCentersOrStart is AlignCenters, but takes a lone output to the first input.
	AlignCentersOrStart
	// AlignCentersSymmetric shares between both ends what rounding the size down has lost.
	AlignCentersSymmetric
)

// Interpolation is graph.Interpolation.
type Interpolation uint8

// The interpolations. Only ONNX asks for those after Previous.
const (
	Nearest Interpolation = iota // ties go up
	Linear
	Previous
	Next
	NearestTiesDown
)

// maxLinearAxes bounds the loads for each element, which double with each axis.
const maxLinearAxes = 5

// Resize gives some axes other sizes.
type Resize struct {
	Axes, Sizes []int
	// Scales, if it is set, holds the ratios that Sizes were rounded from.
	Scales        []Scale
	Alignment     Alignment
	Interpolation Interpolation
}

func (Resize) traits() Traits { return layer }

func (op Resize) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	axes, err := axesOf(x, op.Axes)
	switch {
	case err != nil:
		return nil, err
	case len(op.Sizes) != len(axes):
		return nil, errs.Invalid("there are %d sizes for %d axes", len(op.Sizes), len(axes))
	case op.Alignment > AlignCentersSymmetric || op.Interpolation > NearestTiesDown:
		return nil, errs.Invalid("there is no alignment %d, or no interpolation %d", op.Alignment, op.Interpolation)
	case op.Interpolation == Linear && len(axes) > maxLinearAxes:
		return nil, errs.Unsupported("it interpolates along %d axes, but the most is %d", len(axes), maxLinearAxes)
	case op.Interpolation == Linear:
		err = needFloat(x)
	}
	out := x.DType.Shape(x.Dims...)
	for i, size := range op.Sizes {
		if size < 0 || size > maxGrowth || size > 0 && x.Dims[axes[i]] == 0 {
			return nil, errs.Invalid("axis %d of %v cannot be resized to %d", axes[i], x, size)
		}
		out.Dims[axes[i]] = size
	}
	return one(out, err)
}

// mapping says that output j lies at (a*j + b) / c along the i'th resized axis. Dividing last keeps ties exact.
func (op Resize) mapping(i int, in, out float64) (a, b, c float64) {
	from, to, extent := in, out, out
	if op.Scales != nil {
		from, to = op.Scales[i].From, op.Scales[i].To
		extent = in * to / from
	}
	switch {
	case extent == 1 && (op.Alignment == AlignCorners || op.Alignment == AlignCentersOrStart):
		return 0, 0, 1
	case op.Alignment == AlignCorners:
		return (in - 1) * from, 0, in*to - from
	case op.Alignment == AlignStarts:
		return from, 0, to
	case op.Alignment == AlignCentersSymmetric:
		return 2 * from, from - to + in*to - from*out, 2 * to
	}
	return 2 * from, from - to, 2 * to
}

// Repeats reports whether a node only repeats each element so many times along each axis.
func (op Resize) Repeats(n *Node, times []int) bool {
	return op.repeats(n.Args[0].Shape(), n.Shapes[0], times)
}

func (op Resize) repeats(x, y executor.Shape, times []int) bool {
	for d, size := range x.Dims {
		if y.Dims[d] != size*times[d] {
			return false
		}
	}
	for i, axis := range op.Axes {
		d := fromStart(axis, x.Rank())
		a, b, c := op.mapping(i, float64(x.Dims[d]), float64(y.Dims[d]))
		for j := range y.Dims[d] {
			if op.Interpolation.round(min(max((a*float64(j)+b)/c, 0), float64(x.Dims[d]-1))) != float64(j/times[d]) {
				return false
			}
		}
	}
	return true
}

// round returns the place that is read for another. Under Linear, that may lie between two elements.
func (by Interpolation) round(at float64) float64 {
	switch by {
	case Nearest:
		return math.Floor(at + 0.5)
	case NearestTiesDown:
		return math.Ceil(at - 0.5)
	case Previous:
		return math.Floor(at)
	case Next:
		return math.Ceil(at)
	default:
		return at
	}
}

// primitive is a plain copy where the operation only repeats elements.
func (op Resize) primitive(args, results []executor.Shape) expr.Primitive {
	const longestChecked = 1 << 16
	x, y := args[0], results[0]
	repeated, times := expr.View{Shape: x}, make([]int, x.Rank())
	e := expr.New()
	for d, stride := range x.Strides() {
		times[d] = y.Dims[d] / max(x.Dims[d], 1)
		e.Dims, repeated.Strides = append(e.Dims, x.Dims[d], times[d]), append(repeated.Strides, stride, 0)
	}
	if op.Interpolation != Linear && y.Len() > 0 && slices.Max(append([]int{0}, op.Sizes...)) <= longestChecked && op.repeats(x, y, times) {
		e.StoreAt(e.PerRow(y), e.Load(repeated))
		return e
	}
	e = expr.New(y.Dims...)
	e.Store(op.generate(e, args))
	return e
}

func (op Resize) generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x := args[0]
	index, axes := newIndexer(e, x.Len()), make([]int, len(op.Axes))
	var lows, highs, weights []expr.Ref
	for i, axis := range op.Axes {
		d := fromStart(axis, x.Rank())
		low, rest, unit := op.locate(e, i, d, x.Dims[d])
		with := func(op expr.Op, v expr.Ref, n float64) expr.Ref { return e.Apply(op, v, e.Const(e.Type(v), n)) }
		high := e.Apply(expr.Select, with(expr.Greater, rest, 0), with(expr.Add, low, 1), low)
		switch op.Interpolation {
		case Nearest:
			low = e.Apply(expr.Select, with(expr.Less, with(expr.Mul, rest, 2), unit), low, high)
		case NearestTiesDown:
			low = e.Apply(expr.Select, with(expr.LessEqual, with(expr.Mul, rest, 2), unit), low, high)
		case Next:
			low = high
		case Linear:
			weights = append(weights, with(expr.Div, e.Cast(wideFloat(x.DType), rest), unit))
		case Previous:
		}
		axes[i], lows, highs = d, append(lows, e.Cast(index.dtype, low)), append(highs, e.Cast(index.dtype, high))
	}
	p := index.picker(x, axes)
	if len(weights) == 0 {
		return p.at(lows)
	}
	return e.Cast(x.DType, p.blend(lows, highs, weights))
}

// locate returns the input at or before each output along the i'th resized axis, which is axis d, and how many parts of
// a unit further on the output lies. It counts in integers where it can, since many GPUs are very slow in F64.
func (op Resize) locate(e *expr.Program, i, d, size int) (low, rest expr.Ref, unit float64) {
	const exact = 1 << 52
	a, b, c := op.mapping(i, float64(size), float64(e.Dims[d]))
	reach := a*float64(e.Dims[d]) + math.Abs(b) + c*float64(size+1)
	if c > 0 && reach < exact && (op.Scales == nil || op.Scales[i].whole()) {
		common := gcd(gcd(int(a), int(math.Abs(b))), int(c))
		x, parts := newIndexer(e, int(reach)/common), int(c)/common
		at := x.clamp(x.with(expr.Add, x.with(expr.Mul, x.iota(d), int(a)/common), int(b)/common), (size-1)*parts+1)
		low = x.with(expr.Div, at, parts)
		return low, e.Apply(expr.Sub, at, x.with(expr.Mul, low, parts)), float64(parts)
	}
	with := func(op expr.Op, v expr.Ref, n float64) expr.Ref { return e.Apply(op, v, e.Const(executor.F64, n)) }
	at := with(expr.Div, with(expr.Add, with(expr.Mul, e.Cast(executor.F64, newIndexer(e).iota(d)), a), b), c)
	at = with(expr.Min, with(expr.Max, at, 0), float64(size-1))
	low = e.Apply(expr.Floor, at)
	return low, e.Apply(expr.Sub, at, low), 1
}

// backward undoes one axis at a time. Resizing the positions along it tells which inputs each output has read.
func (op Resize) backward(b *backprop) []Value {
	x, dx := b.x.Shape(), b.widen(b.dy)
	for i, axis := range op.Axes {
		axis = fromStart(axis, x.Rank())
		size := b.y.Shape().Dims[axis]
		line := func(by Interpolation) Op {
			along := Resize{Axes: []int{0}, Sizes: []int{size}, Alignment: op.Alignment, Interpolation: by}
			if op.Scales != nil {
				along.Scales = op.Scales[i : i+1]
			}
			return along
		}
		if op.Interpolation != Linear {
			dx = b.unpick(dx, axis, line(op.Interpolation))
			continue
		}
		at := b.add(line(Linear), b.add(Iota{Shape: executor.F64.Shape(x.Dims[axis])}))
		weight := b.cast(b.apply(expr.Sub, at, b.apply(expr.Floor, at)), b.shape(dx).DType)
		upper := b.mul(dx, b.reshape(weight, append([]int{size}, slices.Repeat([]int{1}, x.Rank()-1-axis)...)...))
		dx = b.apply(expr.Add, b.unpick(b.apply(expr.Sub, dx, upper), axis, line(Previous)), b.unpick(upper, axis, line(Next)))
	}
	return []Value{b.cast(dx, x.DType)}
}

func (op Resize) channelsLast(r *Relayout) Op {
	op.Axes = r.axes(op.Axes)
	return op
}

// Scale turns From elements into To. Unlike their quotient, the two can be exact.
type Scale struct{ From, To float64 }

func (s Scale) whole() bool { return s.From == math.Trunc(s.From) && s.To == math.Trunc(s.To) }

// blend interpolates between low and high coordinates along the axes that have a weight, which are the first ones.
func (p picker) blend(lows, highs, weights []expr.Ref) expr.Ref {
	if len(weights) == 0 {
		element := p.at(lows)
		return p.Cast(wideFloat(p.Type(element)), element)
	}
	last, raised := len(weights)-1, slices.Clone(lows)
	raised[last] = highs[last]
	low, high := p.blend(lows, highs, weights[:last]), p.blend(raised, highs, weights[:last])
	return p.Apply(expr.Add, low, p.Apply(expr.Mul, weights[last], p.Apply(expr.Sub, high, low)))
}
