package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// spread is an axis of a copy of the input, in which no window meets an edge.
type spread struct {
	// sources gives the input that each position holds. One that is out of range stands for 0.
	sources          []int
	stride, dilation int
	unfolded         bool
}

// reach is the number of positions from the first that a window reads to the last.
func (a *axis) reach() int { return (a.out-1)*a.stride + (a.size-1)*a.dilation + 1 }

func (a *axis) readsPadding() bool { return a.padBefore > 0 || a.reach()-a.padBefore > a.in }

func (w *window) readsPadding() bool {
	return w.depth.readsPadding() || w.height.readsPadding() || w.width.readsPadding()
}

// spread pads the axis. If that is longer, or if unfolds is set, it lists what each tap reads instead.
func (a *axis) spread(unfolds bool) spread {
	if unfolds || a.reach() > a.out*a.size {
		sources := make([]int, a.out*a.size)
		for i := range sources {
			sources[i] = a.input(i%a.out, i/a.out)
		}
		return spread{sources, 1, a.out, true}
	}
	sources := make([]int, a.reach())
	for i := range sources {
		sources[i] = i - a.padBefore
	}
	return spread{sources, a.stride, a.dilation, false}
}

// patches views some images as a matrix with a row for each output pixel, and a column for each weight of a filter of
// the first group. It also returns the distance between groups. If pads is set, it pads a copy in b where it must;
// otherwise the offsets of the padding lie outside the input.
func (c *conv) patches(images span, pads bool, b *buffer) (v view[float32], groupStep int) {
	axes := [3]axis{c.depth, c.height, c.width}
	_, lanes := planesOf(c.Layout, 1, c.InChannels)
	// Under NCHW, a product copies runs of pixels, which is quick only if they are adjacent.
	unfolds := c.Layout == dnndriver.NCHW && c.width.stride > 1
	if unfolds || pads && c.readsPadding() {
		spreads := [3]spread{c.depth.spread(false), c.height.spread(false), c.width.spread(unfolds)}
		v.data = &array[float32]{native: c.pad(images, spreads, b)}
		for i, s := range spreads {
			axes[i].in, axes[i].stride, axes[i].dilation, axes[i].padBefore = len(s.sources), s.stride, s.dilation, 0
		}
	} else {
		v.data, v.start = c.x, images.start*c.InChannels*c.inputs
	}
	var taps [3]level
	step := lanes
	for i := range axes {
		a := axes[2-i]
		v.rows[i], taps[i] = level{a.out, a.stride * step}, level{a.size, a.dilation * step}
		v.start -= a.padBefore * step
		step *= a.in
	}
	groupStep, imageStep := c.channels, step
	v.columns = walk{{c.channels, 1}, taps[0], taps[1], taps[2]}
	if c.Layout == dnndriver.NCHW {
		groupStep, imageStep = c.channels*step, c.InChannels*step
		v.columns = walk{taps[0], taps[1], taps[2], {c.channels, step}}
	}
	v.rows[3] = level{images.len(), imageStep}
	v.rows, v.columns = v.rows.simplified(), v.columns.simplified()
	return v, groupStep
}

// pad copies some images into b, widened and with their padding.
func (c *conv) pad(images span, spreads [3]spread, b *buffer) []float32 {
	deep, high, wide := spreads[0].sources, spreads[1].sources, spreads[2].sources
	planes, lanes := planesOf(c.Layout, 1, c.InChannels)
	lines := dense[float32](b, images.len()*planes*len(deep)*len(high), len(wide)*lanes)
	parallel.For(lines.rows, ceilDiv(elementGrain, lines.columns), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for i := start; i < end; i++ {
			plane, d, h := images.start*planes+i/len(high)/len(deep), deep[i/len(high)%len(deep)], high[i%len(high)]
			if d < 0 || d >= c.depth.in || h < 0 || h >= c.height.in {
				clear(lines.row(i))
				continue
			}
			first := ((plane*c.depth.in+d)*c.height.in + h) * c.width.in * lanes
			padLine(lines.row(i), c.x.view(span{first, first + c.width.in*lanes}, &s.x), spreads[2], lanes)
		}
	})
	return lines.data
}

func padLine(dst, line []float32, s spread, lanes int) {
	if first := s.sources[0]; !s.unfolded {
		inside := span{0, len(line)}.shift(-first * lanes).within(span{0, len(dst)})
		clear(dst[:inside.start])
		clear(dst[inside.end:])
		if inside.len() > 0 {
			copy(dst[inside.start:inside.end], line[inside.start+first*lanes:])
		}
		return
	}
	clear(dst)
	for i, source := range s.sources {
		switch {
		case source < 0 || source*lanes >= len(line):
		case lanes == 1:
			dst[i] = line[source]
		default:
			copy(dst[i*lanes:][:lanes], line[source*lanes:])
		}
	}
}
