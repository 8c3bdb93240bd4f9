package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// axis is a window along one spatial axis.
type axis struct{ in, out, size, stride, dilation, padBefore, padAfter int }

// window has three axes. A line is a run of pixels along the last.
type window struct{ depth, height, width axis }

func newWindow(w dnndriver.Window) window {
	at := func(i int) axis {
		return axis{w.In[i], w.Out[i], w.Size[i], w.Stride[i], w.Dilation[i], w.PadBefore[i], w.PadAfter[i]}
	}
	return window{at(0), at(1), at(2)}
}

// input returns what a tap of an output reads.
func (a *axis) input(output, tap int) int { return output*a.stride - a.padBefore + tap*a.dilation }

// taps returns those of an output that read inside the input.
func (a *axis) taps(output int) span {
	return steps(a.input(output, 0), a.dilation, a.in, span{0, a.size})
}

// paddedTaps returns those of an output that read inside the input or its padding.
func (a *axis) paddedTaps(output int) span {
	return steps(output*a.stride, a.dilation, a.padBefore+a.in+a.padAfter, span{0, a.size})
}

// readers returns those of some outputs whose given tap reads inside the input.
func (a *axis) readers(outputs span, tap int) span {
	return steps(a.input(0, tap), a.stride, a.in, outputs)
}

// steps returns the i among bounds for which first + i*step lies in [0, n).
func steps(first, step, n int, bounds span) span {
	if step == 1 {
		return span{-first, n - first}.within(bounds)
	}
	return span{ceilDiv(-first, step), ceilDiv(n-first, step)}.within(bounds)
}

// line returns the input line that the output line at (d, h) reads with its taps at (i, j), unless that is padding.
func (w *window) line(d, h, i, j int) (line int, inside bool) {
	d, h = w.depth.input(d, i), w.height.input(h, j)
	return d*w.height.in + h, d >= 0 && d < w.depth.in && h >= 0 && h < w.height.in
}

// slider reduces a window of each channel on its own.
type slider struct {
	window
	planes, lanes int
	x             *array[float32]
	fold          vector.Fold
	// weights is [taps, lanes], or if there is one lane, [channels, taps].
	weights []float32
	// finish consumes a finished part of a line. Without it, the results go straight to y, with a bias for each lane and
	// between bounds, if those are given.
	finish          func(at segment, sums []float32, b *buffer)
	y, bias, bounds []float32
}

// segment is some pixels of one output line.
type segment struct {
	plane, d, h int
	pixels      span
	offset      int // of its first element
}

func newSlider(w dnndriver.Window, layout dnndriver.Layout, batch, channels int, x *array[float32]) *slider {
	planes, lanes := planesOf(layout, batch, channels)
	return &slider{window: newWindow(w), planes: planes, lanes: lanes, x: x}
}

// planesOf views either layout as [planes, spatial..., lanes].
func planesOf(layout dnndriver.Layout, batch, channels int) (planes, lanes int) {
	if layout == dnndriver.NCHW {
		return batch * channels, 1
	}
	return batch, channels
}

func (s *slider) run() {
	if s.width.out == 0 || s.lanes == 0 {
		return
	}
	size := evenly(s.width.out, ceilDiv(4*pieceSize, s.lanes), 1)
	across := ceilDiv(s.width.out, size)
	taps := min(s.depth.size, s.depth.in) * min(s.height.size, s.height.in) * min(s.width.size, s.width.in)
	lines := s.planes * s.depth.out * s.height.out
	parallel.For(lines*across, ceilDiv(elementGrain, size*s.lanes*(taps+1)), func(start, end int) {
		scratch := borrowScratch()
		defer scratch.release()
		for i := start; i < end; i++ {
			line, pixels := i/across, piece(i%across, size, s.width.out)
			s.reduce(segment{
				plane: line / s.height.out / s.depth.out, d: line / s.height.out % s.depth.out, h: line % s.height.out,
				pixels: pixels, offset: (line*s.width.out + pixels.start) * s.lanes,
			}, scratch)
		}
	})
}

func (s *slider) reduce(at segment, scratch *scratch) {
	w := &s.width
	x, lines := s.lines(at, scratch)
	weights, taps := s.weights, s.depth.size*s.height.size*w.size
	if s.fold == vector.Scaled {
		weights = weights[at.plane*taps%len(weights):]
	}
	sums := room[float32](&scratch.y, at.pixels.len()*s.lanes)
	if s.finish == nil {
		sums = s.y[at.offset:][:len(sums)]
	}
	inner := w.readers(w.readers(at.pixels, 0), w.size-1)
	for pixels := (span{at.pixels.start, at.pixels.start}); pixels.end < at.pixels.end; {
		// Away from the edges, all pixels have the same taps.
		if pixels = (span{pixels.end, pixels.end + 1}); pixels.start == inner.start {
			pixels.end = max(pixels.end, inner.end)
		}
		wide := w.taps(pixels.start)
		taps := room[vector.Tap](&scratch.w, len(lines)*wide.len())[:0]
		for _, line := range lines {
			for k := wide.start; k < wide.end; k++ {
				taps = append(taps, vector.Tap{X: line.X + w.input(pixels.start, k)*s.lanes, W: (line.W + k) * s.lanes})
			}
		}
		s.slide(sums[(pixels.start-at.pixels.start)*s.lanes:][:pixels.len()*s.lanes], x, weights, taps, &scratch.extra)
	}
	if s.finish != nil {
		s.finish(at, sums, &scratch.extra)
	}
}

// lines returns the input lines that a segment reads: where in x each would start, and the number of its first tap.
func (s *slider) lines(at segment, scratch *scratch) (x []float32, lines []vector.Tap) {
	w, deep, high := &s.width, s.depth.taps(at.d), s.height.taps(at.h)
	read := span{w.input(at.pixels.start, 0), w.input(at.pixels.end-1, w.size-1) + 1}.within(span{0, w.in})
	size := read.len() * s.lanes
	x, lines = s.x.native, room[vector.Tap](&scratch.spare, deep.len()*high.len())[:0]
	if s.x.isHalf() {
		x = room[float32](&scratch.x, cap(lines)*size)
	}
	for i := deep.start; i < deep.end; i++ {
		for j := high.start; j < high.end; j++ {
			line, _ := s.line(at.d, at.h, i, j)
			start := (at.plane*s.depth.in*s.height.in + line) * w.in * s.lanes
			if s.x.isHalf() {
				s.x.load(x[len(lines)*size:][:size], start+read.start*s.lanes)
				start = len(lines)*size - read.start*s.lanes
			}
			lines = append(lines, vector.Tap{X: start, W: (i*s.height.size + j) * w.size})
		}
	}
	return x, lines
}

// slide computes consecutive pixels that have the same taps.
func (s *slider) slide(sums, x, weights []float32, taps []vector.Tap, b *buffer) {
	const longStride = 8
	slide := vector.Slide{Fold: s.fold, X: x, W: weights, Taps: taps, Bias: s.bias, Bounds: s.bounds}
	switch stride := s.width.stride; {
	case s.lanes > 1 || stride >= longStride:
		slide.Channels, slide.Step = s.lanes, stride*s.lanes
		slide.Into(sums)
	case stride == 1:
		slide.Channels = len(sums)
		slide.Into(sums)
	default:
		// Adjacent windows fill a vector, so it pays to compute even those that the stride skips.
		all := room[float32](b, (len(sums)-1)*stride+1)
		slide.Channels = len(all)
		slide.Into(all)
		for i := range sums {
			sums[i] = all[i*stride]
		}
	}
}
