package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// backward finds, for g the gradient before the activation and d = x - mean,
//
//	dx = (g - Σg/n - d * Σgd/n / (variance + epsilon)) * factor.
func (b *batchNorm) backward() {
	variance, dx, dScale, dOffset := b.vector(5), b.tensor(7), b.vector(8), b.vector(9)
	n := b.newNormaliser(b.vector(2), b.vector(3), b.vector(4), variance)
	input, gradient := b.tensor(1), b.gradientReader(n)
	var kept *array[float32] // the residual's gradient, which is g
	if b.Residual {
		kept = b.tensor(12)
	}
	sums := b.sum(n, func(p span, s *scratch) (x, dy []float32) {
		x = input.view(p, &s.x)
		if dy = gradient(p, x, s); b.Residual {
			kept.store(p.start, dy)
			dy = kept.view(p, &s.w)
		}
		return x, dy
	})
	if b.Residual {
		gradient = func(p span, _ []float32, s *scratch) []float32 { return kept.view(p, &s.w) }
	}

	for c, m := range sums {
		dScale[c], dOffset[c] = float32(m.second*b.inverseDeviation(variance[c])), float32(m.first)
	}
	count := float64(b.Outer * b.Inner)
	shift := b.perChannel(func(c int) float32 { return float32(sums[c].first / count) })
	slope := b.perChannel(func(c int) float32 { return float32(sums[c].second / count / (float64(variance[c]) + b.Epsilon)) })
	last := *n
	last.streams = dx.large()
	b.each(func(p span, s *scratch) {
		x, out := input.view(p, &s.x), dx.target(p, &s.y)
		dy := gradient(p, x, s)
		for run, channel := range b.runs(p) {
			slope, shift := slope.of(channel, &s.spreads[3]), shift.of(channel, &s.spreads[4])
			last.of(channel, s).InputGradient(out[run.start:run.end], x[run.start:], dy[run.start:], slope, shift)
		}
		dx.store(p.start, out)
	})
}

// gradientReader returns a function that reads a piece of the gradient before the activation, given the input.
// Where it can, it leaves the activation to n's gate instead.
func (b *batchNorm) gradientReader(n *normaliser) func(p span, x []float32, s *scratch) []float32 {
	dy, saved, dy2, mask := b.tensor(0), b.tensor(6), b.tensor(10), b.mask(11)
	gates := b.Activation == dnndriver.Relu && !b.Mask && !b.SavedOutput && !b.Residual && !dy.isHalf()
	if gates {
		n.gate = 0
	}
	return func(p span, x []float32, s *scratch) []float32 {
		given, g := dy.view(p, &s.w), room[float32](&s.w, p.len())
		if b.DY2 {
			vector.Add.Apply(g, given, dy2.view(p, &s.extra))
			given = g
		}
		switch {
		case b.Mask:
			mask.gate(p.start, g, given)
		case b.Activation == dnndriver.Identity || gates:
			return given
		case b.SavedOutput:
			activationGradient(b.Activation, g, given, saved.view(p, &s.extra))
		default:
			y := room[float32](&s.extra, p.len())
			b.normalise(n, p, y, x, nil, s)
			if b.Activation != dnndriver.Relu { // Its gradient asks only whether y is positive.
				activate(b.Activation, y)
			}
			dy.round(y, &s.spare)
			activationGradient(b.Activation, g, given, y)
		}
		return g
	}
}
