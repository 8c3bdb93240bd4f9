package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// Pool reduces a sliding window of each channel.
func Pool(p dnndriver.Pool, args Args) {
	x := floats(p.DType, args.Operands[0], p.Batch*p.Channels*p.Window.In.Count())
	y := floats(p.DType, args.Operands[1], p.Batch*p.Channels*p.Window.Out.Count())
	s := newSlider(p.Window, p.Layout, p.Batch, p.Channels, x)
	s.fold = vector.Summed
	counted := (*axis).taps
	switch p.Mode {
	case dnndriver.MaxPool:
		s.fold = vector.Greatest
	case dnndriver.PaddedAveragePool:
		counted = (*axis).paddedTaps
	case dnndriver.AveragePool:
	}
	s.finish = func(at segment, sums []float32, _ *buffer) {
		if p.Mode != dnndriver.MaxPool {
			s.average(at, sums, counted)
		}
		y.store(at.offset, sums)
	}
	if p.Mode == dnndriver.MaxPool && !y.isHalf() {
		s.finish, s.y = nil, y.native
	}
	s.run()
}

func (s *slider) average(at segment, sums []float32, counted func(*axis, int) span) {
	lines := float32(counted(&s.depth, at.d).len()) * float32(counted(&s.height, at.h).len())
	for i := range at.pixels.len() {
		count := max(lines*float32(counted(&s.width, at.pixels.start+i).len()), 1)
		for j := i * s.lanes; j < (i+1)*s.lanes; j++ {
			sums[j] /= count
		}
	}
}
