package vector

import "math"

// Tap is where one position of a window finds its pixel, and its weights.
type Tap struct{ X, W int }

// Fold is a way to combine the pixels under a window, channel by channel.
type Fold int

// The folds.
const (
	Weighted Fold = iota // Each tap has a weight for each channel.
	Scaled               // Each tap has one weight.
	Summed
	Greatest
	folds
)

type slideKernel func(dst, x, w []float32, taps []Tap, channels, pixels, step int, bias, bounds []float32)

// Slide folds a window over some pixels of adjacent channels.
type Slide struct {
	Fold
	X, W []float32
	Taps []Tap
	// From each pixel to the next, the window moves Step elements along X.
	Channels, Step int
	// Bias, unless it is empty, is added to each channel. Bounds is empty, or holds the least result and the greatest.
	Bias, Bounds []float32
}

// Into fills dst with pixels.
func (s *Slide) Into(dst []float32) {
	pixels := len(dst) / s.Channels
	if len(s.Taps) > 0 && pixels > 0 {
		_ = s.X[(pixels-1)*s.Step+s.Taps[len(s.Taps)-1].X+s.Channels-1]
	}
	if len(s.Bias) > 0 {
		_ = s.Bias[s.Channels-1]
	}
	active().slides[s.Fold](dst, s.X, s.W, s.Taps, s.Channels, pixels, s.Step, s.Bias, s.Bounds)
}

func usePlainSlides(k *kernels) {
	k.slides[Weighted] = plainSlide(0, func(totals, x, w []float32, at int) {
		set(totals, func(i int) float32 { return totals[i] + x[i]*w[at+i] })
	})
	k.slides[Scaled] = plainSlide(0, func(totals, x, w []float32, at int) {
		set(totals, func(i int) float32 { return totals[i] + x[i]*w[at] })
	})
	k.slides[Summed] = plainSlide(0, func(totals, x, _ []float32, _ int) { k.binary[Add](totals, totals, x) })
	k.slides[Greatest] = plainSlide(math.Inf(-1), func(totals, x, _ []float32, _ int) { k.binary[Max](totals, totals, x) })
}

func plainSlide(initial float64, fold func(totals, x, w []float32, at int)) slideKernel {
	return func(dst, x, w []float32, taps []Tap, channels, pixels, step int, bias, bounds []float32) {
		set(dst, func(int) float32 { return float32(initial) })
		for p := range pixels {
			totals := dst[p*channels:][:channels]
			for _, tap := range taps {
				fold(totals, x[p*step+tap.X:][:channels], w, tap.W)
			}
			if len(bias) > 0 {
				set(totals, func(i int) float32 { return totals[i] + bias[i] })
			}
		}
		plainClamp(dst, bounds)
	}
}

func plainClamp(values, bounds []float32) {
	if len(bounds) > 0 {
		set(values, func(i int) float32 { return min(max(values[i], bounds[0]), bounds[1]) })
	}
}
