package vector

// Spread is the number of copies in which a Norm that is Uniform takes each value of its channel.
const Spread = 64

// Norm is the arithmetic of batch normalisation on a run of elements. It normalises x to d * Factor + Offset, where d
// is x - Centre. Those three, and every other slice that belongs to channels, have a value for each element of the run.
type Norm struct {
	Centre, Factor, Offset []float32
	// Uniform says that the run has one channel, whose slices hold Spread values.
	Uniform bool
	// Streams is for a result that is Large: see Stream.
	Streams bool
	// Gate stops the gradient of each element whose normalised value is no greater. NaN stops none.
	Gate float32
}

// Apply sets dst, which may be x, to the normalised x. Bounds is empty, or holds the least result and the greatest.
func (m *Norm) Apply(dst, x, bounds []float32) {
	n := len(dst)
	active().normalise(n, m.mask(n), m.Centre, m.Factor, m.Offset, dst, x[:n], bounds, m.streams(dst))
}

// AddMoments adds d to first and d² to second, which belong to the channels.
func (m *Norm) AddMoments(first, second, x []float32) {
	active().moments(len(x), m.mask(len(x), first, second), m.Centre, m.Factor, m.Offset, first, second, x)
}

// AddGradientMoments adds g, which is dy after the gate, to first and g * d to second.
func (m *Norm) AddGradientMoments(first, second, x, dy []float32) {
	n := len(x)
	active().gradientMoments(n, m.mask(n, first, second), m.Centre, m.Factor, m.Offset, first, second, x, dy[:n], m.Gate)
}

// InputGradient sets dst, which may be x or dy, to (g - (d * slope + shift)) * Factor. Those two belong to the channels.
func (m *Norm) InputGradient(dst, x, dy, slope, shift []float32) {
	n := len(dst)
	active().inputGradient(n, m.mask(n, slope, shift), m.Centre, m.Factor, m.Offset, dst, x[:n], dy[:n], slope, shift, m.streams(dst), m.Gate)
}

// mask returns the bits of an element's index that give its place in the channels' slices, whose lengths it checks.
func (m *Norm) mask(n int, others ...[]float32) int {
	mask := -1
	if m.Uniform {
		mask, n = Spread-1, Spread
	}
	_, _, _ = m.Centre[:n], m.Factor[:n], m.Offset[:n]
	for _, s := range others {
		_ = s[:n]
	}
	return mask
}

func (m *Norm) streams(dst []float32) int {
	if m.Streams && toNextLine(dst) == 0 {
		return 1
	}
	return 0
}

func usePlainNorms(k *kernels) {
	gated := func(dy, y, gate float32) float32 {
		if y <= gate {
			return 0
		}
		return dy
	}
	k.normalise = func(_, mask int, centre, factor, offset, dst, x, bounds []float32, _ int) {
		set(dst, func(i int) float32 { return (x[i]-centre[i&mask])*factor[i&mask] + offset[i&mask] })
		plainClamp(dst, bounds)
	}
	k.moments = func(_, mask int, centre, _, _, first, second, x []float32) {
		for i, v := range x {
			d := v - centre[i&mask]
			first[i&mask] += d
			second[i&mask] += d * d
		}
	}
	k.gradientMoments = func(_, mask int, centre, factor, offset, first, second, x, dy []float32, gate float32) {
		for i, v := range x {
			c, d := i&mask, v-centre[i&mask]
			g := gated(dy[i], d*factor[c]+offset[c], gate)
			first[c] += g
			second[c] += g * d
		}
	}
	k.inputGradient = func(_, mask int, centre, factor, offset, dst, x, dy, slope, shift []float32, _ int, gate float32) {
		set(dst, func(i int) float32 {
			c, d := i&mask, x[i]-centre[i&mask]
			return (gated(dy[i], d*factor[c]+offset[c], gate) - (d*slope[c] + shift[c])) * factor[c]
		})
	}
}
