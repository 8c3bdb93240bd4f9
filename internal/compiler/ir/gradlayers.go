package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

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

func (op BiasAdd) backward(b *backprop) []Value {
	return []Value{b.dy, b.sumChannels(b.dy, op.Layout, b.node.Args[1])}
}

func (op Conv) backward(b *backprop) []Value {
	c := op.Config(b.node.ArgShapes()[:2])
	return b.each(func(i int, arg Value) Value {
		if i == 2 {
			return b.sumChannels(b.dy, op.Layout, arg)
		}
		return b.add(ConvGrad{Forward: c, Filter: i == 1}, b.dy, b.node.Args[1-i])
	})
}

func (op BatchNorm) backward(b *backprop) []Value {
	x, args := b.x.Shape(), b.node.Args
	spread := func(v Value) Value { return b.reshape(v, channelDims(x, op.Layout)...) }
	dy, inverse := b.widen(b.dy), b.apply(expr.Rsqrt, b.with(expr.Add, args[4], cmp.Or(op.Epsilon, 1e-5)))
	gain, centered := b.mul(args[1], inverse), b.apply(expr.Sub, b.widen(b.x), spread(args[3]))
	dScale := b.mul(b.sumChannels(b.mul(dy, centered), op.Layout, args[1]), inverse)
	dOffset := b.sumChannels(dy, op.Layout, args[2])
	return []Value{
		b.cast(b.mul(dy, spread(gain)), x.DType), dScale, dOffset,
		b.apply(expr.Neg, b.mul(dOffset, gain)), b.with(expr.Mul, b.mul(dScale, b.mul(gain, inverse)), -0.5),
	}
}

func (op BatchNormTraining) backward(b *backprop) []Value {
	x, mean := b.x.Shape(), b.node.Result(1)
	dxs := b.addAll(BatchNormGrad{Norm: op.Norm}, b.dy, b.x, b.node.Args[1], mean, b.node.Result(2))
	if x.Len() == 0 || dxs == nil {
		return dxs
	}
	spread := func(v Value) Value { return b.reshape(v, channelDims(x, op.Layout)...) }
	perElement := float64(mean.Shape().Len()) / float64(x.Len())
	if dMean := b.dys[1]; dMean.Node != nil {
		dxs[0] = b.apply(expr.Add, dxs[0], b.cast(spread(b.with(expr.Mul, dMean, perElement)), x.DType))
	}
	if dVariance := b.dys[2]; dVariance.Node != nil {
		centered := b.apply(expr.Sub, b.widen(b.x), spread(mean))
		dxs[0] = b.apply(expr.Add, dxs[0], b.cast(b.mul(centered, spread(b.with(expr.Mul, dVariance, 2*perElement))), x.DType))
	}
	return dxs
}

func (op Pool) backward(b *backprop) []Value {
	c := op.Config(b.x.Shape())
	if c.Indices = dnn.NoIndices; op.Mode == dnn.MaxPool {
		return []Value{b.add(PoolGrad{c}, b.dy, b.x)}
	}
	return []Value{b.add(PoolGrad{c}, b.dy)}
}

func (op Softmax) backward(b *backprop) []Value { return []Value{b.add(SoftmaxGrad{op}, b.dy, b.y)} }

func (op LRN) backward(b *backprop) []Value { return []Value{b.add(LRNGrad{op}, b.dy, b.x)} }

// normBackward gives a normalisation's gradient dy, x, perhaps the scale, and the statistics.
func (b *backprop) normBackward(forward, gradient Op, scaled bool) []Value {
	b.keepStatistics(forward)
	args := []Value{b.dy, b.x}
	if scaled {
		args = append(args, b.node.Args[1])
	}
	for i := 1; i < len(b.node.Shapes); i++ {
		args = append(args, b.node.Result(i))
	}
	return b.addAll(gradient, args...)
}

func (op LayerNorm) backward(b *backprop) []Value {
	op.Statistics = true
	return b.normBackward(op, LayerNormGrad{op.Config(b.node.ArgShapes())}, op.Scale)
}

func (op GroupNorm) backward(b *backprop) []Value {
	op.Statistics = true
	return b.normBackward(op, GroupNormGrad{op.Config(b.node.ArgShapes())}, op.Scale)
}

func (op Attention) backward(b *backprop) []Value {
	if b.wants(3) {
		b.g.Fail(b.node, errs.Unsupported("its mask has no gradient: to learn one, use MatMul and Softmax"))
	}
	op.Statistics = true
	b.keepStatistics(op)
	return b.addAll(AttentionGrad{op}, slices.Concat([]Value{b.dy, b.y, b.node.Result(1)}, b.node.Args)...)
}

func (op CrossEntropy) backward(b *backprop) []Value {
	if b.wants(2) {
		b.g.Fail(b.node, errs.Unsupported("its weights have no gradient"))
	}
	args := append([]Value{b.dy}, b.node.Args...)
	for i := 1; i < len(b.node.Shapes); i++ {
		args = append(args, b.node.Result(i))
	}
	return []Value{b.add(CrossEntropyGrad{op.Config(b.node.ArgShapes())}, args...)}
}
