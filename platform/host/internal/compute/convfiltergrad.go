package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// ConvFilterGrad multiplies, for each group, [filters, pixels of all images] of DY by [those pixels, patch] of X.
func ConvFilterGrad(p dnndriver.Conv, args Args) {
	c := newConv(p)
	c.y = floats(p.DType, args.Operands[0], p.Batch*p.OutChannels*c.outputs)
	c.x = floats(p.DType, args.Operands[1], p.Batch*p.InChannels*c.inputs)
	c.w = floats(p.DType, args.Operands[2], p.OutChannels*c.patch)
	s := borrowScratch()
	defer s.release()
	patches, groupStep := c.patches(span{0, c.Batch}, true, &s.x)
	dy := c.y.strided(0, c.OutChannels).transposed()
	if p.Layout == dnndriver.NCHW {
		dy.rows, dy.columns = every(c.outputs), walk{{c.outputs, 1}, {c.Batch, c.OutChannels * c.outputs}}.simplified()
	} else if c.channels == 1 && c.filters == 1 {
		c.depthwiseFilterGrad(patches)
		return
	}
	product[float32]{m: c.filters, n: c.patch, k: c.Batch * c.outputs, a: dy, b: patches}.runBatch(c.Groups, func(group int) origin {
		return origin{a: dy.rows.offset(group * c.filters), b: patches.start + group*groupStep, out: group * c.filters * c.patch}
	}, &epilogue[float32]{out: c.w, alpha: 1}, c.patch)
}

// depthwiseFilterGrad takes one tap of all channels at a time, since under NHWC those lie together.
func (c *conv) depthwiseFilterGrad(patches view[float32]) {
	lanes, pixels := c.InChannels, c.Batch*c.outputs
	parallel.For(c.patch, ceilDiv(elementGrain, max(pixels*lanes, 1)), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for tap := start; tap < end; tap++ {
			sums := room[float64](&s.w, lanes)
			clear(sums)
			for pixel := range pixels {
				x := patches.data.view(span{0, lanes}.shift(patches.start+patches.rows.offset(pixel)+patches.columns.offset(tap)), &s.x)
				for i, gradient := range c.y.view(span{0, lanes}.shift(pixel*lanes), &s.y) {
					sums[i] += float64(x[i] * gradient)
				}
			}
			one := room[float32](&s.extra, 1)
			for channel, sum := range sums {
				one[0] = float32(sum)
				c.w.store(channel*c.patch+tap, one)
			}
		}
	})
}

// BiasGrad sums each channel.
func BiasGrad(p dnndriver.BiasGrad, args Args) {
	c := channels(p.Channels)
	dy := floats(p.DType, args.Operands[0], c.elements())
	zero := c.perChannel(func(int) float32 { return 0 })
	totals := c.sum(centredOn(zero), func(at span, s *scratch) (x, _ []float32) { return dy.view(at, &s.x), nil })
	sums := make([]float32, c.Count)
	for i, m := range totals {
		sums[i] = float32(m.first)
	}
	floats(p.DType, args.Operands[1], c.Count).store(0, sums)
}
