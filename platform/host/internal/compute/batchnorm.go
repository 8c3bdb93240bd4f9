package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// batchNorm is one call of batch normalisation.
type batchNorm struct {
	dnndriver.BatchNorm
	channels
	args Args
}

// BatchNorm runs one pass of batch normalisation with its residual and activation.
// Inference reads the input once, and each pass of training twice.
func BatchNorm(p dnndriver.BatchNorm, args Args) {
	b := &batchNorm{p, channels(p.Channels), args}
	switch p.Mode {
	case dnndriver.BatchNormInference:
		b.inference()
	case dnndriver.BatchNormForward:
		b.statistics()
		b.inference()
	case dnndriver.BatchNormBackward:
		b.backward()
	}
}

func (b *batchNorm) tensor(i int) *array[float32] {
	return floats(b.DType, b.args.Operands[i], b.elements())
}

func (b *batchNorm) vector(i int) []float32 {
	return hostmem.Slice[float32](b.args.Operands[i], b.Count)
}

func (b *batchNorm) mask(i int) reluMask {
	if !b.Mask {
		return reluMask{}
	}
	return reluMask{hostmem.Slice[uint8](b.args.Operands[i], b.elements()/b.MaskBits()), b.MaskBits()}
}

func (b *batchNorm) inverseDeviation(variance float32) float64 {
	return 1 / math.Sqrt(float64(variance)+b.Epsilon)
}

// affine is (x - mean) * factor + offset. Folding the mean into the offset would lose the digits that matter.
type affine struct{ mean, factor, offset float32 }

func (a affine) apply(x float32) float32 { return (x-a.mean)*a.factor + a.offset }

// normalisers returns each channel's map. offset may be absent.
func (b *batchNorm) normalisers(scale, offset, mean, variance []float32) []affine {
	maps := make([]affine, b.Count)
	for c := range maps {
		maps[c] = affine{mean: mean[c], factor: float32(float64(scale[c]) * b.inverseDeviation(variance[c]))}
		if offset != nil {
			maps[c].offset = offset[c]
		}
	}
	return maps
}

// transform applies each channel's map to a piece.
func (c channels) transform(p span, dst, src []float32, maps []affine) {
	for run, channel := range c.runs(p) {
		if dst, src := dst[run.start:run.end], src[run.start:run.end]; c.interleaved() {
			applyEach(dst, src, maps[channel:])
		} else {
			applyOne(dst, src, maps[channel])
		}
	}
}

func applyEach(dst, src []float32, maps []affine) {
	dst, maps = dst[:len(src)], maps[:len(src)]
	for i, v := range src {
		dst[i] = maps[i].apply(v)
	}
}

func applyOne(dst, src []float32, a affine) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = a.apply(v)
	}
}

func (b *batchNorm) inference() {
	x, y, maps := b.tensor(0), b.tensor(5), b.normalisers(b.vector(1), b.vector(2), b.vector(3), b.vector(4))
	residual, mask := b.tensor(6), b.mask(9)
	b.each(func(p span, s *scratch) {
		out := y.target(p, &s.y)
		b.transform(p, out, x.view(p, &s.x), maps)
		if b.Residual {
			accumulate(out, residual.view(p, &s.x))
		}
		activate(b.Activation, out)
		y.store(p.start, out)
		if b.Mask {
			mask.record(p.start, y.view(p, &s.y))
		}
	})
}

func accumulate(sums, addends []float32) {
	for i, v := range addends[:len(sums)] {
		sums[i] += v
	}
}

// statistics sums distances from each channel's first value, so that a large mean does not swamp the variance
// and a constant channel has exactly its own mean.
func (b *batchNorm) statistics() {
	x, mean, variance := b.tensor(0), b.vector(3), b.vector(4)
	origins := make([]float32, b.Count)
	for c := range origins {
		if x.load(origins[c:c+1], c*b.Inner); !finite(origins[c : c+1]) {
			origins[c] = 0
		}
	}
	sums := b.sum(func(p span, s *scratch, sums []moments) {
		values := x.view(p, &s.x)
		for run, c := range b.runs(p) {
			addDistances(sums[c:], values[run.start:run.end], origins[c:], b.interleaved())
		}
	})
	n := float64(b.Outer * b.Inner)
	for c, m := range sums {
		shift := m.first / n
		mean[c], variance[c] = float32(float64(origins[c])+shift), float32(max(m.second/n-shift*shift, 0))
	}
	if b.Running {
		blend(b.vector(7), mean, b.args.Scalars[0])
		blend(b.vector(8), variance, b.args.Scalars[0])
	}
}

func addDistances(sums []moments, x, origins []float32, interleaved bool) {
	if interleaved {
		sums, origins = sums[:len(x)], origins[:len(x)]
		for i, v := range x {
			d := float64(v) - float64(origins[i])
			sums[i].add(d, d*d)
		}
		return
	}
	var first, second float64
	origin := float64(origins[0])
	for _, v := range x {
		d := float64(v) - origin
		first, second = first+d, second+d*d
	}
	sums[0].add(first, second)
}

func blend(running, batch []float32, momentum float64) {
	for c, v := range batch {
		running[c] = float32(momentum*float64(running[c]) + (1-momentum)*float64(v))
	}
}
