package ir

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// Softmax runs along one axis.
type Softmax struct {
	Axis int
	Log  bool
}

func (op Softmax) Kind() string {
	if op.Log {
		return "LogSoftmax"
	}
	return "Softmax"
}

func (Softmax) operands() (args, results []string) { return names("X"), names("Y") }

func (op Softmax) traits() Traits {
	if op.Log {
		return Traits{InPlace: true}
	}
	return Traits{Half: BetweenProducts, InPlace: true}
}

// Config makes the config for an input.
func (op Softmax) Config(x executor.Shape) dnn.SoftmaxConfig {
	return dnn.SoftmaxConfig{X: x, Axis: op.Axis, Log: op.Log}
}

func (op Softmax) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Config(args[0]).Output())
}

func (op Softmax) channelsLast(r *Relayout) Op { return Softmax{r.axis(op.Axis), op.Log} }

func (op Softmax) backward(b *backprop) []Value { return []Value{b.add(SoftmaxGrad{op}, b.dy, b.y)} }

func (op Softmax) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Shapes[0]), dnn.NewSoftmax, (*dnn.Softmax).Forward)
}

// SoftmaxGrad is the backward pass of a [Softmax].
type SoftmaxGrad struct{ Of Softmax }

func (op SoftmaxGrad) Kind() string { return op.Of.Kind() + "Grad" }

func (SoftmaxGrad) operands() (args, results []string) { return names("DY", "Y"), names("DX") }

func (op SoftmaxGrad) traits() Traits { return Traits{Half: op.Of.traits().Half} }

func (SoftmaxGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[1], expect(args[1], args[:1], "dy"))
}

func (op SoftmaxGrad) channelsLast(r *Relayout) Op {
	return SoftmaxGrad{Softmax{r.axis(op.Of.Axis), op.Of.Log}}
}

func (op SoftmaxGrad) Lower(n *Node, _ Target) []Call {
	return library(n, op.Of.Config(n.Shapes[0]), dnn.NewSoftmaxGrad, (*dnn.SoftmaxGrad).Backward)
}

// CrossEntropy yields the total weight only for a mean.
type CrossEntropy struct{ dnn.CrossEntropyConfig }

func (CrossEntropy) operands() (args, results []string) {
	return names("Logits", "Labels", "Weights"), names("Loss", "LogSumExp", "TotalWeight")
}

// Config completes the config.
func (op CrossEntropy) Config(args []executor.Shape) dnn.CrossEntropyConfig {
	op.Logits, op.Labels, op.Weights = args[0], args[1].DType, len(args) > 2
	return op.CrossEntropyConfig
}

func (op CrossEntropy) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	results := []executor.Shape{shapes.Loss, shapes.LogSumExp}
	if op.Reduction == dnn.MeanLoss {
		results = append(results, shapes.TotalWeight)
	}
	return results, cmp.Or(err, expect(shapes.Labels, args[1:2], "labels"), expect(shapes.Weights, args[2:], "weights"))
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

func (op CrossEntropy) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.ArgShapes()), dnn.NewCrossEntropy, (*dnn.CrossEntropy).Forward)
}

// CrossEntropyGrad is the backward pass of a [CrossEntropy].
type CrossEntropyGrad struct{ Forward dnn.CrossEntropyConfig }

func (op CrossEntropyGrad) operands() (args, results []string) {
	return names("DLoss", "Logits", "Labels", when(op.Forward.Weights, "Weights"), "LogSumExp", "TotalWeight"), names("DLogits")
}

func (op CrossEntropyGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Forward.Logits, expect(op.Forward.Logits, args[1:2], "logits"))
}

func (op CrossEntropyGrad) Lower(n *Node, _ Target) []Call {
	return posed(n, op, func(dev *executor.Device) (plan.Problem, error) {
		return plan.Posed(dev, dnn.NewCrossEntropyGrad, op.Forward)
	})
}

// LossAndGradient is a [CrossEntropy] together with its backward pass. Only fusion makes it.
type LossAndGradient struct{ Loss CrossEntropy }

func (op LossAndGradient) operands() (args, results []string) {
	args, results = op.Loss.operands()
	return append(names("DLoss"), args...), append(names("DLogits"), results...)
}

func (op LossAndGradient) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	results, err := op.Loss.Infer(args[1:], dims)
	return append([]executor.Shape{args[1]}, results...), err
}

func (op LossAndGradient) Lower(n *Node, _ Target) []Call {
	op.Loss.CrossEntropyConfig = op.Loss.Config(n.ArgShapes()[1:])
	return posed(n, op, func(dev *executor.Device) (plan.Problem, error) {
		return joinplan.LossAndGradient(dev, op.Loss.CrossEntropyConfig)
	})
}
