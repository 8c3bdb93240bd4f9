package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// LayerNorm has a residual and a sum only if it is fused.
type LayerNorm struct{ dnn.LayerNormConfig }

func (op LayerNorm) Kind() string {
	if op.RMS {
		return "RMSNorm"
	}
	return "LayerNorm"
}

func (op LayerNorm) operands() (args, results []string) {
	return names("X", when(op.Residual, "Residual"), when(op.Scale, "Scale"), "Offset"),
		names("Y", when(op.Statistics && !op.RMS, "Mean"), when(op.Statistics, "InvStdDev"), "Sum")
}

func (LayerNorm) traits() Traits { return layer }

// Config completes the config.
func (op LayerNorm) Config(args []executor.Shape) dnn.LayerNormConfig {
	op.X, op.Parameters = args[0], args[len(args)-1].DType
	return op.LayerNormConfig
}

func (op LayerNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if err != nil {
		return nil, err
	}
	statistics := 0
	if op.Statistics {
		if statistics = 2; op.RMS {
			statistics = 1
		}
	}
	if op.Residual {
		args = args[1:]
	}
	results, err := normResults(args, shapes, op.Scale, statistics)
	if op.Sum {
		results = append(results, args[0])
	}
	return results, err
}

func (op LayerNorm) backward(b *backprop) []Value {
	op.Statistics = true
	return b.normBackward(op, LayerNormGrad{op.Config(b.node.ArgShapes())}, op.Scale)
}

func (op LayerNorm) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.ArgShapes()), dnn.NewLayerNorm, (*dnn.LayerNorm).Forward)
}

func (op LayerNorm) rowLength(x executor.Shape) int {
	return executor.Shape{Dims: x.Dims[x.Rank()-max(op.Axes, 1):]}.Len()
}

// normalise adds the operation to an expression over its rows. It has no Residual and no Statistics.
func (op LayerNorm) normalise(e *expr.Program, args []expr.Ref) expr.Ref {
	mean := func(x expr.Ref) expr.Ref {
		return e.Apply(expr.Div, e.Apply(expr.ReduceSum, x), e.Const(executor.F32, float64(e.RowLength())))
	}
	y := e.Cast(executor.F32, args[0])
	if !op.RMS {
		y = e.Apply(expr.Sub, y, mean(y))
	}
	variance := e.Apply(expr.Add, mean(e.Apply(expr.Mul, y, y)), e.Const(executor.F32, cmp.Or(op.Epsilon, 1e-5)))
	y = e.Apply(expr.Mul, y, e.Apply(expr.Rsqrt, variance))
	if op.Scale {
		y = e.Apply(expr.Mul, y, e.Cast(executor.F32, args[1]))
	}
	if op.Offset {
		y = e.Apply(expr.Add, y, e.Cast(executor.F32, args[len(args)-1]))
	}
	return e.Cast(e.Type(args[0]), y)
}

// LayerNormGrad yields a gradient for each forward argument.
type LayerNormGrad struct{ Forward dnn.LayerNormConfig }

func (op LayerNormGrad) Kind() string { return LayerNorm{op.Forward}.Kind() + "Grad" }

func (op LayerNormGrad) operands() (args, results []string) {
	c := op.Forward
	return names("DY", "X", when(c.Scale, "Scale"), when(!c.RMS, "Mean"), "InvStdDev"), names("DX", when(c.Scale, "DScale"), "DOffset")
}

func (LayerNormGrad) traits() Traits { return layer }

func (op LayerNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	op.Forward.X = args[1]
	shapes, err := op.Forward.Shapes()
	return normGradients(op.Forward.X, shapes, op.Forward.Scale, op.Forward.Offset), cmp.Or(err, expect(args[1], args[:1], "dy"))
}

func (op LayerNormGrad) Lower(n *Node, _ Target) []Call {
	op.Forward.X = n.Shapes[0]
	return library(n, op.Forward, dnn.NewLayerNormGrad, (*dnn.NormGrad).Backward)
}

// GroupNorm yields its statistics only under Statistics.
type GroupNorm struct {
	dnn.GroupNormConfig
	// Instance gives each channel a group of its own.
	Instance bool
}

func (op GroupNorm) Kind() string {
	if op.Instance {
		return "InstanceNorm"
	}
	return "GroupNorm"
}

func (op GroupNorm) operands() (args, results []string) {
	return names("X", when(op.Scale, "Scale"), "Offset"), names("Y", "Mean", "InvStdDev")
}

func (GroupNorm) traits() Traits { return layer }

// Config completes the config.
func (op GroupNorm) Config(args []executor.Shape) dnn.GroupNormConfig {
	op.X, op.Parameters = args[0], args[len(args)-1].DType
	if op.Instance && op.X.Rank() >= 2 {
		op.Groups = max(op.X.Dims[ChannelAxis(op.Layout, op.X.Rank())], 1)
	}
	return op.GroupNormConfig
}

func (op GroupNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if err != nil {
		return nil, err
	}
	if op.Statistics {
		return normResults(args, shapes, op.Scale, 2)
	}
	return normResults(args, shapes, op.Scale, 0)
}

func (op GroupNorm) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op GroupNorm) backward(b *backprop) []Value {
	op.Statistics = true
	return b.normBackward(op, GroupNormGrad{op.Config(b.node.ArgShapes())}, op.Scale)
}

func (op GroupNorm) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.ArgShapes()), dnn.NewGroupNorm, (*dnn.GroupNorm).Forward)
}

// GroupNormGrad is [LayerNormGrad] for a GroupNorm.
type GroupNormGrad struct{ Forward dnn.GroupNormConfig }

func (op GroupNormGrad) operands() (args, results []string) {
	c := op.Forward
	return names("DY", "X", when(c.Scale, "Scale"), "Mean", "InvStdDev"), names("DX", when(c.Scale, "DScale"), "DOffset")
}

func (GroupNormGrad) traits() Traits { return layer }

func (op GroupNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	op.Forward.X = args[1]
	shapes, err := op.Forward.Shapes()
	return normGradients(op.Forward.X, shapes, op.Forward.Scale, op.Forward.Offset), cmp.Or(err, expect(args[1], args[:1], "dy"))
}

func (op GroupNormGrad) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Forward.Layout) }

func (op GroupNormGrad) Lower(n *Node, _ Target) []Call {
	op.Forward.X = n.Shapes[0]
	return library(n, op.Forward, dnn.NewGroupNormGrad, (*dnn.NormGrad).Backward)
}

// LRN normalises over neighbouring channels.
type LRN struct{ dnn.LRNConfig }

func (LRN) operands() (args, results []string) { return names("X"), names("Y") }

func (LRN) traits() Traits { return layer }

// Config completes the config.
func (op LRN) Config(x executor.Shape) dnn.LRNConfig {
	op.X = x
	return op.LRNConfig
}

func (op LRN) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Config(args[0]).Output())
}

func (op LRN) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op LRN) backward(b *backprop) []Value { return []Value{b.add(LRNGrad{op}, b.dy, b.x)} }

func (op LRN) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Shapes[0]), dnn.NewLRN, (*dnn.LRN).Forward)
}

// LRNGrad is the backward pass of an [LRN].
type LRNGrad struct{ Of LRN }

func (LRNGrad) operands() (args, results []string) { return names("DY", "X"), names("DX") }

func (LRNGrad) traits() Traits { return layer }

func (LRNGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[1], expect(args[1], args[:1], "dy"))
}

func (op LRNGrad) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Of.Layout) }

func (op LRNGrad) Lower(n *Node, _ Target) []Call {
	return library(n, op.Of.Config(n.Shapes[0]), dnn.NewLRNGrad, (*dnn.LRNGrad).Backward)
}

// normResults checks a normalisation's parameters, and returns the shapes of y and of some statistics.
func normResults(args []executor.Shape, shapes dnn.NormShapes, scaled bool, statistics int) ([]executor.Shape, error) {
	names := []string{"scale", "offset"}
	if !scaled {
		names = names[1:]
	}
	results := append([]executor.Shape{args[0]}, slices.Repeat([]executor.Shape{shapes.Statistics}, statistics)...)
	return results, expect(shapes.Parameters, args[1:], names...)
}

func normGradients(x executor.Shape, shapes dnn.NormShapes, parameters ...bool) []executor.Shape {
	results := []executor.Shape{x}
	for _, present := range parameters {
		if present {
			results = append(results, shapes.Parameters)
		}
	}
	return results
}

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
