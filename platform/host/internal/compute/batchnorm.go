package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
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

// newNormaliser takes an offset that may be absent.
func (b *batchNorm) newNormaliser(scale, offset, mean, variance []float32) *normaliser {
	if offset == nil {
		offset = make([]float32, b.Count)
	}
	return &normaliser{
		mean:   b.perChannel(func(c int) float32 { return mean[c] }),
		factor: b.perChannel(func(c int) float32 { return float32(float64(scale[c]) * b.inverseDeviation(variance[c])) }),
		offset: b.perChannel(func(c int) float32 { return offset[c] }),
		gate:   float32(math.NaN()),
	}
}

func (c channels) normalise(n *normaliser, p span, dst, x, bounds []float32, s *scratch) {
	for run, channel := range c.runs(p) {
		n.of(channel, s).Apply(dst[run.start:run.end], x[run.start:], bounds)
	}
}

func (b *batchNorm) inference() {
	x, y, n := b.tensor(0), b.tensor(5), b.newNormaliser(b.vector(1), b.vector(2), b.vector(3), b.vector(4))
	residual, mask := b.tensor(6), b.mask(9)
	var e epilogue[float32]
	e.function, e.activates = activations[b.Activation]
	onePass, bounds := !b.Residual && (!e.activates || e.clamps()), e.bounds()
	n.streams = onePass && !b.Mask && y.large()
	b.each(func(p span, s *scratch) {
		out := y.target(p, &s.y)
		switch {
		case onePass:
			b.normalise(n, p, out, x.view(p, &s.x), bounds, s)
		case b.Residual:
			normal := room[float32](&s.w, p.len())
			b.normalise(n, p, normal, x.view(p, &s.x), nil, s)
			vector.Add.Apply(out, normal, residual.view(p, &s.x))
			activate(b.Activation, out)
		default:
			b.normalise(n, p, out, x.view(p, &s.x), nil, s)
			activate(b.Activation, out)
		}
		y.store(p.start, out)
		if b.Mask {
			mask.record(p.start, y.view(p, &s.y))
		}
	})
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
	each := b.perChannel(func(c int) float32 { return origins[c] })
	sums := b.sum(centredOn(each), func(p span, s *scratch) (_, _ []float32) { return x.view(p, &s.x), nil })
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

func blend(running, batch []float32, momentum float64) {
	for c, v := range batch {
		running[c] = float32(momentum*float64(running[c]) + (1-momentum)*float64(v))
	}
}
