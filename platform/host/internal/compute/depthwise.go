package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// depthwise convolves each channel with its own filter, straight from the input. It skips the padding, which is right
// only for finite weights, and so declines others.
func (c *conv) depthwise(e *epilogue[float32]) (done bool) {
	s := newSlider(c.Window, c.Layout, c.Batch, c.InChannels, c.x)
	if s.weights = remember(c.frozenW, "depthwise", func() []float32 { return c.depthwiseWeights(s.lanes) }); s.weights == nil {
		return false
	}
	if s.fold = vector.Scaled; s.lanes > 1 {
		s.fold = vector.Weighted
	}
	if s.lanes > 1 && !c.y.isHalf() && e.residual == nil && (!e.activates || e.clamps()) {
		s.y, s.bias, s.bounds = c.y.native, e.bias, e.bounds()
		s.run()
		return true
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

// depthwiseWeights returns a copy of them as a slider wants them, or nil if one is not finite.
func (c *conv) depthwiseWeights(lanes int) []float32 {
	v, rows, columns := c.w.strided(0, c.patch), span{0, c.OutChannels}, span{0, c.patch}
	if lanes > 1 {
		v, rows, columns = v.transposed(), columns, rows
	}
	if weights := v.block(rows, columns, new(buffer), new(tables)).data; finite(weights) {
		return weights
	}
	return nil
}

// finite may also say no to values whose sum overflows.
func finite(values []float32) bool { return math.Abs(vector.Sum(values, 0)) <= math.MaxFloat64 }
