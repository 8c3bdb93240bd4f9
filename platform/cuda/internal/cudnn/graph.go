package cudnn

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
)

// The operands, in the problem's order.
const (
	operandX = iota
	operandW
	operandBias
	operandResidual
	operandY
)

// padded adds 0 * Y where there is no residual, since the precompiled fused engines want one before the bias.
// They do not read a residual whose scale is 0.
const padded form = "padded/"

// graph is a convolution's operation graph in the making.
type graph struct {
	*network
	problem dnndriver.Conv
}

// step is a pointwise operation on the value so far, which writes y.
type step func(x, y descriptor)

func newGraph(n *network, p dnndriver.Conv, f form) *graph {
	g := &graph{network: n, problem: p}
	var steps []step
	add := func(b descriptor, scale float32) {
		steps = append(steps, func(x, y descriptor) { g.pointwise(g.function(opAdd), y, x, scale, b) })
	}
	switch {
	case p.Residual:
		add(g.output(operandResidual), 1)
		g.readsEarly = true
	case f == padded:
		add(g.output(operandY), 0)
	}
	if p.Bias {
		add(g.operand(operandBias, 1, p.OutChannels, dnndriver.Extent{1, 1, 1}), 1)
	}
	if p.Activation != dnndriver.Identity {
		steps = append(steps, g.activate)
	}

	next := func(remaining int) descriptor {
		if remaining == 0 {
			return g.output(operandY)
		}
		return g.virtual(dataFloat)
	}
	x := next(len(steps))
	g.convolve(forwardPass, operandX, operandW, x)
	for i, step := range steps {
		y := next(len(steps) - 1 - i)
		step(x, y)
		x = y
	}
	return g
}

// axes drops the depth of a problem that has none. cuDNN takes no fewer than two spatial axes.
func (g *graph) axes(e dnndriver.Extent) []int64 {
	all := []int64{int64(e[0]), int64(e[1]), int64(e[2])}
	if w := g.problem.Window; w.In[0] == 1 && w.Size[0] == 1 && w.PadBefore[0] == 0 && w.PadAfter[0] == 0 {
		return all[1:]
	}
	return all
}

// strides lays out dims, which cuDNN always lists with the channels second.
func strides(dims []int64, layout dnndriver.Layout) []int64 {
	result, size := make([]int64, len(dims)), int64(1)
	place := func(axis int) { result[axis], size = size, size*dims[axis] }
	if layout == dnndriver.NHWC {
		place(1)
	}
	for axis := len(dims) - 1; axis > 1; axis-- {
		place(axis)
	}
	if layout == dnndriver.NCHW {
		place(1)
	}
	place(0)
	return result
}

func (g *graph) tensor(typ dataType, count, channels int, spatial dnndriver.Extent, more ...value) descriptor {
	dims := append([]int64{int64(count), int64(channels)}, g.axes(spatial)...)
	return g.strided(typ, dims, strides(dims, g.problem.Layout), more...)
}

func (g *graph) operand(operand, count, channels int, spatial dnndriver.Extent) descriptor {
	d := g.tensor(dataTypes[g.problem.DType], count, channels, spatial)
	g.bind(operand, 0)
	return d
}

// output is an operand of Y's shape.
func (g *graph) output(operand int) descriptor {
	return g.operand(operand, g.problem.Batch, g.problem.OutChannels, g.problem.Window.Out)
}

// virtual is a value of Y's shape that never reaches memory.
func (g *graph) virtual(typ dataType) descriptor {
	return g.tensor(typ, g.problem.Batch, g.problem.OutChannels, g.problem.Window.Out, with(attrTensorVirtual, typeBoolean, true))
}

// convolve takes the operands that hold X and W, or their gradients. It leaves the number of groups to be
// inferred from their channels.
func (g *graph) convolve(op pass, x, filter int, y descriptor) {
	p, w := g.problem, g.problem.Window
	conv := g.make(kindConvolution,
		with(attrConvPrecision, typeDataType, dataFloat),
		with(attrConvMode, typeConvMode, crossCorrelation),
		ints(attrConvAxes, int64(len(g.axes(w.Size)))),
		ints(attrConvPadBefore, g.axes(w.PadBefore)...),
		ints(attrConvPadAfter, g.axes(w.PadAfter)...),
		ints(attrConvDilations, g.axes(w.Dilation)...),
		ints(attrConvStrides, g.axes(w.Stride)...))
	g.add(op.kind,
		refs(op.x, g.operand(x, p.Batch, p.InChannels, w.In)),
		refs(op.w, g.operand(filter, p.OutChannels, p.InChannels/p.Groups, w.Size)),
		refs(op.y, y),
		refs(op.conv, conv),
		with(op.alpha, typeFloat, float32(1)),
		with(op.beta, typeFloat, float32(0)))
}

func (g *graph) function(mode pointwiseMode, more ...value) descriptor {
	return g.make(kindPointwise, append([]value{
		with(attrPointwiseMode, typePointwiseMode, mode),
		with(attrPointwisePrecision, typeDataType, dataFloat),
	}, more...)...)
}

// pointwise adds y = function(x, scale * b), where others holds b if the function takes one.
func (g *graph) pointwise(function, y, x descriptor, scale float32, others ...descriptor) {
	values := []value{
		refs(attrPointwiseOpFunction, function),
		refs(attrPointwiseOpX, x),
		refs(attrPointwiseOpY, y),
		with(attrPointwiseOpScaleX, typeFloat, float32(1)),
		with(attrPointwiseOpScaleB, typeFloat, scale),
	}
	if len(others) > 0 {
		values = append(values, refs(attrPointwiseOpB, others...))
	}
	g.ops = append(g.ops, g.make(kindPointwiseOp, values...))
}

func (g *graph) activate(x, y descriptor) {
	keepNaN := with(attrPointwiseNaN, typeNaNPropagation, propagateNaN)
	var function descriptor
	switch g.problem.Activation {
	case dnndriver.Relu:
		function = g.function(opRelu, keepNaN)
	case dnndriver.Relu6:
		function = g.function(opRelu, keepNaN, with(attrReluUpperClip, typeDouble, 6.0))
	case dnndriver.Sigmoid:
		function = g.function(opSigmoid)
	case dnndriver.Tanh:
		function = g.function(opTanh)
	}
	g.pointwise(function, y, x, 1)
}
