package ir

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

// Norm is what the batch normalisations share.
type Norm struct {
	Layout     dnn.Layout
	Epsilon    float64
	Activation dnn.Activation
}

func (Norm) traits() Traits { return layer }

// Config makes the config for an input.
func (n Norm) Config(x executor.Shape) dnn.BatchNormConfig {
	return dnn.BatchNormConfig{X: x, Layout: n.Layout, Epsilon: n.Epsilon, Activation: n.Activation}
}

// check tests the named per-channel arguments, and returns their shape.
func (n Norm) check(x executor.Shape, args []executor.Shape, names ...string) (executor.Shape, error) {
	vector, err := n.Config(x).PerChannel()
	if err != nil {
		return vector, err
	}
	return vector, expect(vector, args, names...)
}

// factor loads a normalisation's scale and variance along an axis, and returns what it multiplies by.
func (n Norm) factor(e *expr.Program, scale, variance executor.Shape, axis int) expr.Ref {
	s, v := e.Load(e.Along(scale, axis)), e.Load(e.Along(variance, axis))
	return e.Apply(expr.Mul, s, e.Apply(expr.Rsqrt, e.Apply(expr.Add, v, e.Const(executor.F32, cmp.Or(n.Epsilon, 1e-5)))))
}

// normalize loads the scale, variance, mean and offset, and applies them to x in F32.
func (n Norm) normalize(e *expr.Program, x expr.Ref, vectors []executor.Shape, axis int) expr.Ref {
	factor := n.factor(e, vectors[0], vectors[1], axis)
	centred := e.Apply(expr.Sub, e.Cast(executor.F32, x), e.Load(e.Along(vectors[2], axis)))
	return e.Apply(expr.Add, e.Apply(expr.Mul, centred, factor), e.Load(e.Along(vectors[3], axis)))
}

// BatchNorm is for inference.
type BatchNorm struct{ Norm }

func (BatchNorm) operands() (args, results []string) {
	return names("X", "Scale", "Offset", "Mean", "Variance"), names("Y")
}

func (op BatchNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	_, err := op.check(args[0], args[1:], "scale", "offset", "mean", "variance")
	return one(args[0], err)
}

func (op BatchNorm) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op BatchNorm) backward(b *backprop) []Value {
	x, args := b.x.Shape(), b.node.Args
	spread := func(v Value) Value { return b.reshape(v, channelDims(x, op.Layout)...) }
	dy, rsqrt := b.widen(b.dy), b.apply(expr.Rsqrt, b.with(expr.Add, args[4], cmp.Or(op.Epsilon, 1e-5)))
	gain, centered := b.mul(args[1], rsqrt), b.apply(expr.Sub, b.widen(b.x), spread(args[3]))
	dScale := b.mul(b.sumChannels(b.mul(dy, centered), op.Layout, args[1]), rsqrt)
	dOffset := b.sumChannels(dy, op.Layout, args[2])
	return []Value{
		b.cast(b.mul(dy, spread(gain)), x.DType), dScale, dOffset,
		b.apply(expr.Neg, b.mul(dOffset, gain)), b.with(expr.Mul, b.mul(dScale, b.mul(gain, rsqrt)), -0.5),
	}
}

func (op BatchNorm) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Shapes[0]), dnn.NewBatchNorm, (*dnn.BatchNorm).Forward)
}

// BatchNormTraining uses the batch's own statistics, and yields them too.
type BatchNormTraining struct{ Norm }

func (BatchNormTraining) operands() (args, results []string) {
	return names("X", "Scale", "Offset"), names("Y", "Mean", "Variance")
}

func (op BatchNormTraining) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	vector, err := op.check(args[0], args[1:], "scale", "offset")
	return []executor.Shape{args[0], vector, vector}, err
}

func (op BatchNormTraining) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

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

func (op BatchNormTraining) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Shapes[0]), dnn.NewBatchNormTraining, (*dnn.BatchNormTraining).Forward)
}

// BatchNormGrad is the backward pass of a [BatchNormTraining]. It reads an offset only with an Activation.
type BatchNormGrad struct {
	Norm
	SavedOutput bool
}

func (op BatchNormGrad) operands() (args, results []string) {
	return names("DY", "X", "Scale", "Mean", "Variance", when(op.SavedOutput, "Y"), "Offset"), names("DX", "DScale", "DOffset")
}

func (op BatchNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, vectors := args[1], args[2:]
	if op.SavedOutput {
		vectors = args[2:5]
	}
	vector, err := op.check(x, vectors, "scale", "mean", "variance", "offset")
	return []executor.Shape{x, vector, vector}, cmp.Or(err, expect(x, args[:1], "dy"))
}

func (op BatchNormGrad) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op BatchNormGrad) Lower(n *Node, _ Target) []Call {
	c := op.Config(n.Shapes[0])
	c.SavedOutput = op.SavedOutput
	return library(n, c, dnn.NewBatchNormGrad, func(grad *dnn.BatchNormGrad, s *executor.Stream, args dnn.BatchNormGradArgs) error {
		if op.Activation == dnn.Identity {
			args.Offset = nil
		}
		return grad.Backward(s, args)
	})
}

// Only fusion makes the operations from here on, from nodes whose shapes have been checked.

// NormAdd is a batch normalisation for inference, with a residual added before its activation.
// It takes x, scale, variance, mean, offset and the residual.
type NormAdd struct{ Norm }

func (NormAdd) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[0], nil)
}

func (op NormAdd) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x := args[0]
	y := op.normalize(e, e.Load(e.Broadcast(x)), args[1:5], ChannelAxis(op.Layout, x.Rank()))
	y = e.Apply(expr.Add, y, e.Cast(executor.F32, e.Load(e.Broadcast(x))))
	return e.Cast(x.DType, ops.Activate(e, op.Activation, y))
}

// NormAddTraining is a [BatchNormTraining] with a residual added before its activation.
type NormAddTraining struct {
	Norm
	Mask bool
}

func (NormAddTraining) operands() (args, results []string) {
	return names("X", "Scale", "Offset", "Residual"), names("Y", "Mean", "Variance", "Mask")
}

// Config makes the config for an input.
func (op NormAddTraining) Config(x executor.Shape) dnn.BatchNormConfig {
	c := op.Norm.Config(x)
	c.Residual, c.Mask = true, op.Mask
	return c
}

func (op NormAddTraining) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes := []executor.Shape{args[0], args[1], args[1]}
	if !op.Mask {
		return shapes, nil
	}
	mask, err := op.Config(args[0]).MaskShape()
	return append(shapes, mask), err
}

func (op NormAddTraining) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Shapes[0]), dnn.NewBatchNormTraining, (*dnn.BatchNormTraining).Forward)
}

// NormAddGrad is the backward pass of a [NormAddTraining]. It reads y or the mask only with an activation.
type NormAddGrad struct {
	Of  NormAddTraining
	DY2 bool
}

func (op NormAddGrad) operands() (args, results []string) {
	args = names("X", "Scale", "Mean", "Variance", "DY", when(op.DY2, "DY2"), when(op.Of.Mask, "Mask"), "Y")
	return args, names("DX", "DScale", "DOffset", "DResidual")
}

func (NormAddGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return []executor.Shape{args[0], args[1], args[1], args[0]}, nil
}

func (op NormAddGrad) Lower(n *Node, _ Target) []Call {
	c := op.Of.Config(n.Shapes[0])
	c.DY2 = op.DY2
	return library(n, c, dnn.NewBatchNormGrad, (*dnn.BatchNormGrad).Backward)
}

// NormedFilter takes filters, and the scale and variance of a normalisation that follows their convolution.
// It yields the filters that, with a [NormedBias], do both.
type NormedFilter struct{ Norm }

func (NormedFilter) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[0], nil)
}

func (op NormedFilter) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	w := e.Cast(executor.F32, e.Load(e.Broadcast(args[0])))
	return e.Cast(args[0].DType, e.Apply(expr.Mul, w, op.factor(e, args[1], args[2], 0)))
}

// NormedBias takes the convolution's bias if it has one, and then the scale, variance, mean and offset.
type NormedBias struct {
	Norm
	DType executor.DType
}

func (op NormedBias) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.DType.Shape(args[0].Len()), nil)
}

func (op NormedBias) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	bias, vectors := e.Const(op.DType, 0), args[len(args)-4:]
	if len(args) > len(vectors) {
		bias = e.Load(e.Along(args[0], 0))
	}
	return e.Cast(op.DType, op.normalize(e, bias, vectors, 0))
}
