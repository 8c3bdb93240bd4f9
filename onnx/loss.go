package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// crossEntropy is spelled out, since the classes are on the second axis and the log-probabilities are an output.
func crossEntropy(c *call) *value {
	if scores := c.inputs[0].shape; scores.Rank() < 2 {
		return c.invalid("scores %v have no axis for the classes", scores)
	}
	logs := c.softmax(c.widened(c.inputs[0]), 1, true)
	c.more = []*value{c.cast(logs, c.inputs[0].shape.DType)}
	return c.likelihoodLoss(logs)
}

func negativeLogLikelihood(c *call) *value { return c.likelihoodLoss(c.widened(c.inputs[0])) }

// likelihoodLoss takes the log-probabilities that stand for the node's first input.
func (c *call) likelihoodLoss(logs *value) *value {
	scores, labels := c.inputs[0], c.inputs[1]
	dtype, dims := scores.shape.DType, labels.shape.Dims
	if scores.shape.Rank() < 2 || !slices.Equal(dims, slices.Concat(scores.shape.Dims[:1], scores.shape.Dims[2:])) {
		return c.invalid("labels %v must have the dimensions of scores %v, less the second", labels.shape, scores.shape)
	}
	picked := c.add(ir.GatherElements{Axis: 1}, logs, c.reshape(labels, slices.Concat(dims[:1], []int{1}, dims[1:])...))
	losses, weights := c.apply(expr.Neg, c.reshape(picked, dims...)), c.full(logs.shape.DType, 1, dims...)
	if table := c.input(2); table != nil {
		if !slices.Equal(table.shape.Dims, scores.shape.Dims[1:2]) {
			return c.invalid("weights %v must have a value for each class of %v", table.shape, scores.shape)
		}
		weights = c.gather(c.widened(table), labels, 0)
		losses = c.apply(expr.Mul, losses, weights)
	}
	if _, ok := c.attribute("ignore_index", ofInts); ok {
		ignored, zero := c.with(expr.Equal, labels, float64(c.int("ignore_index", 0))), c.full(logs.shape.DType, 0)
		losses, weights = c.apply(expr.Select, ignored, zero, losses), c.apply(expr.Select, ignored, zero, weights)
	}
	total := ir.Reduce{Op: expr.ReduceSum}
	reduce := choice(c, "reduction", "mean", map[string]func() *value{
		"none": func() *value { return losses },
		"sum":  func() *value { return c.add(total, losses) },
		"mean": func() *value { return c.apply(expr.Div, c.add(total, losses), c.add(total, weights)) },
	})
	if c.err != nil {
		return nil
	}
	return c.cast(reduce(), dtype)
}
