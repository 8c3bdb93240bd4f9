package compute

import "github.com/streamexec/streamexec/dnn/dnndriver"

// conv is one call of a convolution.
type conv struct {
	dnndriver.Conv
	window
	x, w, residual, y *array[float32]
	bias              []float32
	frozenW           frozen
	// channels and filters are those of one group, and patch is the number of weights in a filter.
	channels, filters, patch int
	// inputs and outputs count the pixels of one image.
	inputs, outputs int
}

// newConv returns a convolution that has no operands yet.
func newConv(p dnndriver.Conv) *conv {
	channels := p.InChannels / p.Groups
	return &conv{
		Conv: p, window: newWindow(p.Window),
		channels: channels, filters: p.OutChannels / p.Groups, patch: channels * p.Window.Size.Count(),
		inputs: p.Window.In.Count(), outputs: p.Window.Out.Count(),
	}
}

// Conv convolves, and applies the bias, residual and activation to each tile before it leaves the cache.
func Conv(p dnndriver.Conv, args Args) {
	c := newConv(p)
	c.x = floats(p.DType, args.Operands[0], p.Batch*p.InChannels*c.inputs)
	c.w = floats(p.DType, args.Operands[1], p.OutChannels*c.patch)
	c.frozenW = args.frozenIf(p.FrozenW, 1)
	c.y = floats(p.DType, args.Operands[4], p.Batch*p.OutChannels*c.outputs)
	if p.Residual {
		c.residual = floats(p.DType, args.Operands[3], p.Batch*p.OutChannels*c.outputs)
	}
	if p.Bias {
		c.bias = floats(p.DType, args.Operands[2], p.OutChannels).view(span{0, p.OutChannels}, new(buffer))
	}
	c.forward()
}

func (c *conv) forward() {
	e := &epilogue[float32]{out: c.y, residual: c.residual, alpha: 1, bias: c.bias, biasByRow: c.Layout == dnndriver.NCHW}
	e.function, e.activates = activations[c.Activation]
	if c.channels == 1 && c.filters == 1 && c.depthwise(e) {
		return
	}
	// Taking a few images at a time bounds their padded copy.
	const mostElements = 1 << 21
	s := borrowScratch()
	defer s.release()
	for images := range (span{0, c.Batch}).pieces(ceilDiv(mostElements, max(c.InChannels*c.inputs, 1))) {
		if c.Layout == dnndriver.NHWC {
			c.channelsLast(images, e, &s.x)
		} else {
			c.channelsFirst(images, e, &s.x)
		}
	}
}

// channelsLast multiplies, for each group, [pixels of all images, patch] by the transpose of [filters, patch].
func (c *conv) channelsLast(images span, e *epilogue[float32], b *buffer) {
	edges := c.edges()
	patches, groupStep := c.patches(images, edges == nil, b)
	p := product[float32]{
		m: images.len() * c.outputs, n: c.filters, k: c.patch,
		a: patches, b: c.w.strided(0, c.patch).transposed(), frozenB: c.frozenW, edges: edges,
	}
	p.runBatch(c.Groups, func(group int) origin {
		filter := group * c.filters
		return origin{a: patches.start + group*groupStep, b: filter * c.patch, bias: filter, out: images.start*c.outputs*c.OutChannels + filter}
	}, e, c.OutChannels)
}

// edges returns nil unless the product should leave out the padding. A line of taps must be long enough for a block,
// and the weights frozen, since they have to be checked.
func (c *conv) edges() *edges {
	const leastDepth = 96
	if !c.readsPadding() || c.frozenW.packs == nil || c.x.isHalf() || c.width.size*c.channels < leastDepth || c.inputs == 0 {
		return nil
	}
	if !remember(c.frozenW, "finite", func() bool { return finite(c.w.native) }) {
		return nil
	}
	return newEdges(c.window, c.channels)
}

// channelsFirst multiplies, for each group of each image, [filters, patch] by [patch, pixels].
func (c *conv) channelsFirst(images span, e *epilogue[float32], b *buffer) {
	patches, groupStep := c.patches(images, true, b)
	p := product[float32]{m: c.filters, n: c.outputs, k: c.patch, a: c.w.strided(0, c.patch), b: patches.transposed()}
	p.runBatch(images.len()*c.Groups, func(i int) origin {
		filter, plane := i%c.Groups*c.filters, images.start*c.OutChannels+i*c.filters
		return origin{a: filter * c.patch, b: patches.start + i*groupStep, bias: filter, out: plane * c.outputs}
	}, e, c.outputs)
}
