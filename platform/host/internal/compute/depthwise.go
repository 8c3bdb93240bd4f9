package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// depthwise convolves each channel with its own filter, straight from the input. It skips the padding, which is right
// only for finite weights, and so declines others.
func (c *conv) depthwise(e *epilogue[float32]) (done bool) {
	scratch := borrowScratch()
	defer scratch.release()
	s := newSlider(c.Window, c.Layout, c.Batch, c.InChannels, c.x)
	s.fold, s.weights = vector.Scaled, c.w.view(span{0, c.OutChannels * c.patch}, &scratch.w)
	if !finite(s.weights) {
		return false
	}
	if s.lanes > 1 {
		byTap := c.w.strided(0, c.patch).transposed()
		s.fold, s.weights = vector.Weighted, byTap.block(span{0, c.patch}, span{0, c.OutChannels}, &scratch.x, &scratch.bTables).data
	}
	s.finish = func(at segment, sums []float32, b *buffer) {
		m := matrix[float32]{sums, at.pixels.len(), s.lanes, s.lanes}
		if c.Layout == dnndriver.NCHW {
			m = matrix[float32]{sums, 1, len(sums), len(sums)}
		}
		e.store(m, at.offset, m.stride, at.plane*s.lanes%c.OutChannels, b)
	}
	s.run()
	return true
}

// finite may also say no to values whose sum overflows.
func finite(values []float32) bool { return math.Abs(vector.Sum(values, 0)) <= math.MaxFloat64 }
