package compute

import "math/bits"

// reluMask has a bit for each element, set where Relu passes a gradient. width bits of each byte are used.
type reluMask struct {
	bytes []uint8
	width int
}

// record sets the bits for a piece of Relu's output, which covers whole bytes.
func (m reluMask) record(start int, y []float32) {
	for at := start / m.width; len(y) > 0; at, y = at+1, y[m.width:] {
		var passed uint8
		for i, v := range y[:m.width] {
			var bit uint8
			if v != 0 {
				bit = 1
			}
			passed |= bit << i
		}
		m.bytes[at] = passed
	}
}

// gate sets g, which may be dy, to those gradients of a piece that Relu passes.
func (m reluMask) gate(start int, g, dy []float32) {
	shift := bits.TrailingZeros(uint(m.width))
	for i, v := range dy {
		at := start + i
		g[i] = zeroIf(m.bytes[at>>shift]>>(at&(m.width-1))&1 == 0, v)
	}
}
