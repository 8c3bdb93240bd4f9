package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// ChannelAxis returns where a batch of the given rank has its channels.
func ChannelAxis(layout dnn.Layout, rank int) int {
	if layout == dnn.NCHW {
		return 1
	}
	return rank - 1
}

// Conv's bias may have extra axes of size 1.
type Conv struct{ dnn.ConvConfig }

func (op Conv) operands() (args, results []string) {
	return names("X", "W", when(op.Bias, "Bias"), when(op.Residual, "Residual")), names("Y")
}

func (Conv) traits() Traits { return multiplies }

// Config completes the config.
func (op Conv) Config(args []executor.Shape) dnn.ConvConfig {
	op.X, op.W = args[0], args[1]
	return op.ConvConfig
}

func (op Conv) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.Config(args)
	y, err := c.Output()
	if err != nil || !c.Bias {
		return one(y, err)
	}
	bias, filters := args[2], y.Dims[ChannelAxis(op.Layout, y.Rank())]
	if bias.DType != y.DType || bias.Len() != filters || (filters != 1 && !slices.Contains(bias.Dims, filters)) {
		return nil, errs.Invalid("bias is %v, but must be %v", bias, y.DType.Shape(filters))
	}
	return one(y, nil)
}

func (Conv) products(args, results []executor.Shape) float64 { return filtered(results[0], args[1]) }

func (op Conv) channelsLast(r *Relayout) Op {
	r.Convolves = true
	return inNHWC(&op, &op.Layout)
}

func (op Conv) backward(b *backprop) []Value {
	c := op.Config(b.node.ArgShapes())
	c.Bias = false
	return b.each(func(i int, arg Value) Value {
		if b.node.ArgName(i) == "Bias" {
			return b.sumChannels(b.dy, op.Layout, arg)
		}
		return b.add(ConvGrad{Forward: c, Filter: i == 1}, b.dy, b.node.Args[1-i])
	})
}

// ConfigFor returns the config that a node is planned with.
func (op Conv) ConfigFor(n *Node, t Target) dnn.ConvConfig {
	c := op.Config(n.ArgShapes())
	c.AllowTF32, c.ConstantW, c.FrozenW = t.AllowTF32, n.hasConstant("W", "Bias"), t.FreezeWeights && n.hasConstant("W")
	return c
}

func (op Conv) Lower(n *Node, t Target) []Call {
	y := n.Shapes[0]
	bias := y.DType.Shape(y.Dims[ChannelAxis(op.Layout, y.Rank())])
	return reshaped(library(n, op.ConfigFor(n, t), dnn.NewConv, (*dnn.Conv).Forward), map[string]executor.Shape{"Bias": bias})
}

// ConvTranspose is a Conv whose config is Transposed. It is a type apart so that no pattern takes it for the other.
type ConvTranspose struct{ Conv }

func (ConvTranspose) products(args, _ []executor.Shape) float64 { return filtered(args[0], args[1]) }

func (op ConvTranspose) channelsLast(r *Relayout) Op {
	r.Convolves = true
	return inNHWC(&op, &op.Layout)
}

// ConvGrad is the gradient at a convolution's input or filter. Its config has the forward pass's dimensions.
type ConvGrad struct {
	Forward dnn.ConvConfig
	Filter  bool
}

func (op ConvGrad) Kind() string {
	if op.Filter {
		return "ConvFilterGrad"
	}
	return "ConvDataGrad"
}

func (op ConvGrad) operands() (args, results []string) {
	if op.Filter {
		return names("DY", "X"), names("DW")
	}
	return names("DY", "W"), names("DX")
}

func (ConvGrad) traits() Traits { return multiplies }

func (op ConvGrad) config(dy executor.Shape) dnn.ConvConfig {
	op.Forward.X.DType, op.Forward.W.DType = dy.DType, dy.DType
	return op.Forward
}

func (op ConvGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.config(args[0])
	y, err := c.Output()
	result, other := c.X, c.W
	if op.Filter {
		result, other = other, result
	}
	return one(result, cmp.Or(err, expect(y, args[:1], "dy"), expect(other, args[1:], "the other operand")))
}

func (op ConvGrad) products(args, _ []executor.Shape) float64 {
	if op.Forward.Transposed {
		return filtered(op.Forward.X, op.Forward.W)
	}
	return filtered(args[0], op.Forward.W)
}

func (op ConvGrad) channelsLast(r *Relayout) Op {
	r.Convolves, r.MakesFilter = true, op.Filter
	op.Forward.X, op.Forward.W = r.shape(op.Forward.X), r.shape(op.Forward.W)
	return inNHWC(&op, &op.Forward.Layout)
}

func (op ConvGrad) Lower(n *Node, t Target) []Call {
	c := op.config(n.Args[0].Shape())
	if c.AllowTF32 = t.AllowTF32; op.Filter {
		return library(n, c, dnn.NewConvFilterGrad, (*dnn.ConvFilterGrad).Backward)
	}
	return library(n, c, dnn.NewConvDataGrad, (*dnn.ConvDataGrad).Backward)
}

// BiasAdd takes x and a vector with a value for each channel.
type BiasAdd struct{ Layout dnn.Layout }

func (BiasAdd) traits() Traits { return moves }

func (op BiasAdd) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, axis := args[0], ChannelAxis(op.Layout, args[0].Rank())
	if axis < 0 || axis >= x.Rank() {
		return nil, errs.Invalid("input %v has no channel axis under %v", x.Dims, op.Layout)
	}
	return one(x, cmp.Or(accepts(expr.Add, x), expect(x.DType.Shape(x.Dims[axis]), args[1:], "bias")))
}

func (op BiasAdd) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, bias := args[0], args[1]
	return e.Apply(expr.Add, e.Load(e.Broadcast(x)), e.Load(e.Along(bias, ChannelAxis(op.Layout, x.Rank()))))
}

func (op BiasAdd) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op BiasAdd) backward(b *backprop) []Value {
	return []Value{b.dy, b.sumChannels(b.dy, op.Layout, b.node.Args[1])}
}

// filtered counts the products that make an image whose channels are the first axis of w.
func filtered(image, w executor.Shape) float64 {
	return float64(image.Len()) * float64(w.Len()/max(w.Dims[0], 1))
}

// channelDims returns the dimensions with which a vector broadcasts along the channels of x.
func channelDims(x executor.Shape, layout dnn.Layout) []int {
	dims, axis := slices.Repeat([]int{1}, x.Rank()), ChannelAxis(layout, x.Rank())
	dims[axis] = x.Dims[axis]
	return dims
}

// sumChannels sums v, which has the dimensions of y, to those of a vector with a value for each channel.
func (b *backprop) sumChannels(v Value, layout dnn.Layout, vector Value) Value {
	return b.reshape(b.sumTo(v, channelDims(b.y.Shape(), layout)...), vector.Shape().Dims...)
}
