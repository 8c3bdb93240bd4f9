package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// LRN normalises each element by its neighbours among the channels, or takes the gradient of that.
func LRN(p dnndriver.LRN, args Args) {
	c, operands := channels(p.Channels), args.Operands
	var dy *array[float32]
	if p.Backward {
		dy, operands = floats(p.DType, operands[0], c.elements()), operands[1:]
	}
	x, out := floats(p.DType, operands[0], c.elements()), floats(p.DType, operands[1], c.elements())
	size := c.Count * c.Inner
	parallel.For(c.Outer, ceilDiv(pieceSize, size), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for i := start; i < end; i++ {
			at := span{0, size}.shift(i * size)
			slab, results := lrnSlab{p, x.view(at, &s.x)}, out.target(at, &s.y)
			if p.Backward {
				slab.backward(results, dy.view(at, &s.w), room[float32](&s.extra, size))
			} else {
				slab.forward(results)
			}
			out.store(at.start, results)
		}
	})
}

// lrnSlab is a [Count, Inner] part of the input.
type lrnSlab struct {
	dnndriver.LRN
	x []float32
}

// around returns the first element and the end of those, Inner apart, that are some channels before and after the i'th.
func (l *lrnSlab) around(i, before, after int) (first, end int) {
	inner := l.Channels.Inner
	return i - min(before, i/inner)*inner, min(i+after*inner+1, len(l.x))
}

// scale returns the base of the i'th element's divisor, and the divisor's reciprocal.
func (l *lrnSlab) scale(i int) (base, factor float32) {
	var sum float32
	for j, end := l.around(i, (l.Size-1)/2, l.Size/2); j < end; j += l.Channels.Inner {
		sum += l.x[j] * l.x[j]
	}
	base = float32(l.Bias) + float32(l.Alpha/float64(l.Size))*sum
	return base, float32(math.Pow(float64(base), -l.Beta))
}

func (l *lrnSlab) forward(y []float32) {
	for i, v := range l.x {
		_, factor := l.scale(i)
		y[i] = v * factor
	}
}

func (l *lrnSlab) backward(dx, dy, pulls []float32) {
	for i, v := range l.x {
		base, factor := l.scale(i)
		dx[i], pulls[i] = dy[i]*factor, dy[i]*v*factor/base
	}
	slope := float32(2 * l.Alpha * l.Beta / float64(l.Size))
	for i, v := range l.x {
		var sum float32
		for j, end := l.around(i, l.Size/2, (l.Size-1)/2); j < end; j += l.Channels.Inner {
			sum += pulls[j]
		}
		dx[i] -= slope * v * sum
	}
}
