package ir

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// Only [Graph.Gradients] makes the backward operations here. One with a Forward config has that pass's shapes in it.

// ConvGrad takes dy and w and yields dx, or under Filter takes dy and x and yields dw.
type ConvGrad struct {
	Forward dnn.ConvConfig
	Filter  bool
}

// Kind implements [Op].
func (op ConvGrad) Kind() string {
	if op.Filter {
		return "ConvFilterGrad"
	}
	return "ConvDataGrad"
}

// Infer implements [Op].
func (op ConvGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	y, err := op.Forward.Output()
	result, other := op.Forward.X, op.Forward.W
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

// PoolGrad takes dy and, for max pooling, x.
type PoolGrad struct{ Forward dnn.PoolConfig }

// Kind implements [Op].
func (PoolGrad) Kind() string { return "PoolGrad" }

// Infer implements [Op].
func (op PoolGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	y, err := op.Forward.Output()
	return one(op.Forward.X, cmp.Or(err, expect(y, args[:1], "dy"), expect(op.Forward.X, args[1:], "x")))
}

// SoftmaxGrad takes dy and y.
type SoftmaxGrad struct{ Of Softmax }

// Kind implements [Op].
func (op SoftmaxGrad) Kind() string { return op.Of.Kind() + "Grad" }

// Infer implements [Op].
func (SoftmaxGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[1], expect(args[1], args[:1], "dy"))
}

// LRNGrad takes dy and x.
type LRNGrad struct{ Of LRN }

// Kind implements [Op].
func (LRNGrad) Kind() string { return "LRNGrad" }

// Infer implements [Op].
func (LRNGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[1], expect(args[1], args[:1], "dy"))
}

// LayerNormGrad takes dy, x, perhaps the scale, and the statistics. It yields a gradient for each forward argument.
type LayerNormGrad struct{ Forward dnn.LayerNormConfig }

// Kind implements [Op].
func (op LayerNormGrad) Kind() string { return LayerNorm{op.Forward}.Kind() + "Grad" }

// Infer implements [Op].
func (op LayerNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Forward.Shapes()
	return normGradients(op.Forward.X, shapes, op.Forward.Scale, op.Forward.Offset), cmp.Or(err, expect(op.Forward.X, args[:2], "dy", "x"))
}

// GroupNormGrad is [LayerNormGrad] for a GroupNorm.
type GroupNormGrad struct{ Forward dnn.GroupNormConfig }

// Kind implements [Op].
func (GroupNormGrad) Kind() string { return "GroupNormGrad" }

// Infer implements [Op].
func (op GroupNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Forward.Shapes()
	return normGradients(op.Forward.X, shapes, op.Forward.Scale, op.Forward.Offset), cmp.Or(err, expect(op.Forward.X, args[:2], "dy", "x"))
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

// AttentionGrad takes dy, both results of the forward pass, and its arguments. It yields dq, dk and dv.
type AttentionGrad struct{ Of Attention }

// Kind implements [Op].
func (AttentionGrad) Kind() string { return "AttentionGrad" }

// Infer implements [Op].
func (op AttentionGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Of.Config(args[3:]).Shapes()
	return args[3:6:6], cmp.Or(err, expect(shapes.Y, args[:2], "dy", "y"))
}

// CrossEntropy takes logits, labels and perhaps weights. It yields the loss, the log-sum-exp and, for a mean, the total
// weight.
type CrossEntropy struct{ dnn.CrossEntropyConfig }

// Kind implements [Op].
func (CrossEntropy) Kind() string { return "CrossEntropy" }

// Config completes the config.
func (op CrossEntropy) Config(args []executor.Shape) dnn.CrossEntropyConfig {
	op.Logits, op.Labels, op.Weights = args[0], args[1].DType, len(args) > 2
	return op.CrossEntropyConfig
}

// Infer implements [Op].
func (op CrossEntropy) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	results := []executor.Shape{shapes.Loss, shapes.LogSumExp}
	if op.Reduction == dnn.MeanLoss {
		results = append(results, shapes.TotalWeight)
	}
	return results, cmp.Or(err, expect(shapes.Labels, args[1:2], "labels"), expect(shapes.Weights, args[2:], "weights"))
}

// CrossEntropyGrad takes the gradient at the loss, the arguments of the forward pass, and its other results.
type CrossEntropyGrad struct{ Forward dnn.CrossEntropyConfig }

// Kind implements [Op].
func (CrossEntropyGrad) Kind() string { return "CrossEntropyGrad" }

// Infer implements [Op].
func (op CrossEntropyGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Forward.Logits, expect(op.Forward.Logits, args[1:2], "logits"))
}
