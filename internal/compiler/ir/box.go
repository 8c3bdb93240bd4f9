package ir

import (
	"slices"

	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// position takes each point of a box to a number, usually that of an element in row-major order. It has no Shape, and no
// stride along an axis of size 1.
type position = expr.View

// box is a part of an index space, with axes of its own. Movement is followed by dividing positions by sizes, and a box
// within which a quotient has no strides is refined: it gives way to smaller boxes, or to one with more axes.
type box struct {
	dims    []int
	reduced []bool
	// whole is each point's position in the whole space.
	whole position
	// stuck says that the positions found since it was set mean nothing. finer then has the boxes to try, if there are any.
	stuck bool
	finer []box
}

func newBox(space *expr.Program) box {
	b := box{dims: space.Dims, reduced: space.Reduced}
	b.whole = b.trimmed(position{Strides: rowMajor(space.Dims)})
	return b
}

func rowMajor(dims []int) []int {
	strides, stride := make([]int, len(dims)), 1
	for d, size := range slices.Backward(dims) {
		strides[d], stride = stride, stride*size
	}
	return strides
}

func samePosition(a, b position) bool {
	return a.Offset == b.Offset && slices.Equal(a.Strides, b.Strides)
}

func (b *box) trimmed(at position) position {
	for d, size := range b.dims {
		if size == 1 {
			at.Strides[d] = 0
		}
	}
	return at
}

func (b *box) points() int { return expr.New(b.dims...).Points() }

func (b *box) nowhere() position { return position{Strides: make([]int, len(b.dims))} }

// bounds returns the least and the greatest of the numbers that a position gives.
func (b *box) bounds(at position) (least, most int) {
	least, most = at.Offset, at.Offset
	for d, stride := range at.Strides {
		least, most = least+min(stride, 0)*(b.dims[d]-1), most+max(stride, 0)*(b.dims[d]-1)
	}
	return least, most
}

// through follows a position in an array of some dimensions through a view of that array's index space.
func (b *box) through(at position, dims []int, view expr.View) position {
	to := b.nowhere()
	if to.Offset = view.Offset; slices.Contains(dims, 0) {
		return to
	}
	add := func(coordinate position, stride int) {
		to.Offset += coordinate.Offset * stride
		for d := range to.Strides {
			to.Strides[d] += coordinate.Strides[d] * stride
		}
	}
	// Axes that follow on in the view are taken as one, since a position may not divide between them.
	run := expr.Axis{Size: 1}
	for d, size := range slices.Backward(dims) {
		switch stride := view.Strides[d]; {
		case size == 1:
		case run.Size == 1:
			run = expr.Axis{Size: size, Stride: stride}
		case stride == run.Size*run.Stride:
			run.Size *= size
		default:
			var coordinate position
			at, coordinate = b.divide(at, run.Size)
			add(coordinate, run.Stride)
			run = expr.Axis{Size: size, Stride: stride}
		}
	}
	add(at, run.Stride)
	return to
}

// coordinate returns that of a position along one axis of an array.
func (b *box) coordinate(at position, dims []int, axis int) position {
	along := expr.View{Strides: make([]int, len(dims))}
	along.Strides[axis] = 1
	return b.through(at, dims, along)
}

func (b *box) divide(at position, size int) (quotient, remainder position) {
	quotient, remainder = b.nowhere(), b.nowhere()
	quotient.Offset, remainder.Offset = at.Offset/size, at.Offset%size
	for d, stride := range at.Strides {
		quotient.Strides[d], remainder.Strides[d] = stride/size, stride%size
	}
	if least, most := b.bounds(remainder); least >= 0 && most < size {
		return quotient, remainder
	}
	// Along an axis that is longer than its period, the remainder comes round again.
	for d, stride := range slices.Backward(remainder.Strides) {
		switch period := size / gcd(size, max(stride, -stride)); {
		case stride == 0 || b.dims[d] <= period:
		case b.dims[d]%period == 0:
			b.factor(d, period)
		default:
			b.cut(d, b.dims[d]/period*period)
		}
	}
	b.below(remainder, 0)
	b.below(remainder, size)
	return quotient, remainder
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// below reports whether a position's numbers are less than a limit. If only some are, it cuts the box between them.
func (b *box) below(at position, limit int) bool {
	least, most := b.bounds(at)
	if most < limit || least >= limit {
		return most < limit
	}
	d := 0
	for i, stride := range at.Strides {
		if max(stride, -stride) > max(at.Strides[d], -at.Strides[d]) {
			d = i
		}
	}
	// So many steps from the end of the axis, the last of the numbers cross the limit.
	stride := at.Strides[d]
	fromEnd := (most - limit) / stride
	if stride < 0 {
		fromEnd = (limit - 1 - least) / -stride
	}
	b.cut(d, max(b.dims[d]-1-fromEnd, 1))
	return false
}

// refine keeps the first of the reasons to give a box up.
func (b *box) refine(finer ...box) {
	if !b.stuck {
		b.stuck, b.finer = true, finer
	}
}

// cut parts the first indices along an axis from the rest. A row cannot be cut.
func (b *box) cut(axis, first int) {
	if b.reduced != nil && b.reduced[axis] {
		b.refine()
		return
	}
	part := func(start, size int) box {
		p := box{dims: slices.Clone(b.dims), reduced: b.reduced}
		p.dims[axis] = size
		p.whole = p.trimmed(position{Offset: b.whole.Offset + start*b.whole.Strides[axis], Strides: slices.Clone(b.whole.Strides)})
		return p
	}
	b.refine(part(0, first), part(first, b.dims[axis]-first))
}

// factor makes two axes of one.
func (b *box) factor(axis, inner int) {
	f := box{dims: slices.Concat(b.dims[:axis], []int{b.dims[axis] / inner, inner}, b.dims[axis+1:])}
	f.whole = position{Offset: b.whole.Offset, Strides: slices.Insert(slices.Clone(b.whole.Strides), axis, b.whole.Strides[axis]*inner)}
	if b.reduced != nil {
		f.reduced = slices.Insert(slices.Clone(b.reduced), axis, b.reduced[axis])
	}
	b.refine(f)
}

// needRows makes sure that the box's rows are the runs of some length among a position's numbers.
func (b *box) needRows(at position, length int) {
	row, within := b.divide(at, length)
	reduced, points := make([]bool, len(b.dims)), 1
	for d, stride := range slices.Backward(within.Strides) {
		if reduced[d] = stride != 0; reduced[d] {
			if stride != points || row.Strides[d] != 0 {
				b.refine()
			}
			points *= b.dims[d]
		}
	}
	switch {
	case points != length:
		b.refine()
	case b.reduced == nil:
		b.refine(box{dims: b.dims, reduced: reduced, whole: b.whole})
	default:
		for d, size := range b.dims {
			if size > 1 && reduced[d] != b.reduced[d] {
				b.refine()
			}
		}
	}
}
