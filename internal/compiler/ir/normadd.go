package ir

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// Only package fusion makes the operations here, from nodes whose shapes have been checked.

// NormAddTraining is a [BatchNormTraining] with a residual added before its activation.
// It takes x, scale, offset and the residual, and yields y, mean, variance and perhaps the mask.
type NormAddTraining struct {
	Norm
	Mask bool
}

// Kind implements [Op].
func (NormAddTraining) Kind() string { return "NormAddTraining" }

// Config makes the config for an input.
func (op NormAddTraining) Config(x executor.Shape) dnn.BatchNormConfig {
	c := op.Norm.Config(x)
	c.Residual, c.Mask = true, op.Mask
	return c
}

// Infer implements [Op].
func (op NormAddTraining) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes := []executor.Shape{args[0], args[1], args[1]}
	if !op.Mask {
		return shapes, nil
	}
	mask, err := op.Config(args[0]).MaskShape()
	return append(shapes, mask), err
}

// NormAddGrad is the backward pass of a [NormAddTraining]. It takes x, scale, mean, variance, dy, perhaps a second dy,
// and with an activation y or the mask. It yields dx, dscale, doffset and the gradient at the residual.
type NormAddGrad struct {
	Of  NormAddTraining
	DY2 bool
}

// Kind implements [Op].
func (NormAddGrad) Kind() string { return "NormAddGrad" }

// Infer implements [Op].
func (NormAddGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return []executor.Shape{args[0], args[1], args[1], args[0]}, nil
}
