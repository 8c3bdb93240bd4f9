package main

import "math"

func defineSlides(f *file) {
	define := func(name string, s slide) {
		f.define("slide"+name, "slides["+name+"]", func(k *kernel) { s.describe(k) })
	}
	define("Weighted", slide{
		weigh: func(k *kernel, w address, j int) *variable { return k.load(w.after(j * k.bytes)) },
		fold:  by(addProduct), byChannel: true,
	})
	define("Scaled", slide{
		weigh: func(k *kernel, w address, _ int) *variable { return k.read(loadFactor, w, k.size) },
		fold:  by(addScaled),
	})
	define("Summed", slide{fold: func(k *kernel, total, x, _ *variable) { k.emit(add, total, total, x) }})
	define("Greatest", slide{initial: math.Inf(-1), fold: func(k *kernel, total, x, _ *variable) { maximum(k, total, total, x) }})
}

// slide folds the pixels under a window into totals that start from initial.
type slide struct {
	initial float64
	// weigh, unless it is nil, loads a tap's weights for the j'th vector of some channels.
	weigh     func(k *kernel, w address, j int) *variable
	byChannel bool
	fold      combiner
}

// describe keeps the totals of some channels of several pixels in registers, so that those share each load of weights.
func (s slide) describe(k *kernel) {
	dst, x, w := k.base(k.declare("dst", "[]float32")), k.base(k.declare("x", "[]float32")), k.declare("w", "[]float32")
	taps, channels := k.declare("taps", "[]Tap"), k.declare("channels", "int")
	pixels, step := k.declare("pixels", "int"), k.declare("step", "int")
	bias, bounds := k.declare("bias", "[]float32"), k.declare("bounds", "[]float32")
	sum := func(i *variable, height, width int) []*variable {
		totals := several(height*width, func(int) *variable { return k.constant(s.initial) })
		k.eachEntry(taps, 2, func(tap *variable) {
			weights := make([]*variable, width)
			if s.weigh != nil {
				ws := k.element(k.base(w), k.entry(tap, 1))
				if s.byChannel {
					k.advance(ws, i)
				}
				weights = several(width, func(j int) *variable { return s.weigh(k, address{base: ws}, j) })
			}
			xs := k.element(x, k.entry(tap, 0))
			k.advance(xs, i)
			for p := range height {
				if p > 0 {
					k.advance(xs, k.value(step))
				}
				for j := range width {
					s.fold(k, totals[p*width+j], k.load(address{xs, nil, j * k.bytes}), weights[j])
				}
			}
		})
		return totals
	}
	end := func(i *variable, width int, totals []*variable) {
		k.unlessZero(k.length(bias), func() {
			at := k.indexed(k.base(bias), i)
			for t, total := range totals {
				k.addFrom(total, at.after(t%width*k.bytes))
			}
		})
		k.clamp(bounds, totals)
		to := k.element(dst, i)
		for t, total := range totals {
			if t > 0 && t%width == 0 {
				k.advance(to, k.value(channels))
			}
			k.store(address{to, nil, t % width * k.bytes}, total)
		}
	}
	heights := []int{1}
	if s.byChannel {
		heights = []int{4, 1}
	}
	pixel := k.integer(literal.with(0))
	for _, height := range heights {
		k.stride(pixel, k.value(pixels), height, func() {
			k.eachElement(k.value(channels), min(k.vectors/2/height, 4), func(i *variable, width int) { end(i, width, sum(i, height, width)) })
			for range height {
				k.advance(dst, k.value(channels))
				k.advance(x, k.value(step))
			}
		})
	}
}
