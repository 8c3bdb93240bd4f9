package graph

import (
	"context"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Gradients adds the backward pass of loss, which is one floating-point number, and returns its gradient at each of
// the values. A gradient has its value's shape and type, and is zeros if loss does not depend on the value.
//
// An operation on the way that has no gradient is an error that matches [errors.ErrUnsupported].
func (g *Graph) Gradients(loss Value, values ...Value) []Value {
	sources := make([]ir.Value, len(values))
	for i, v := range values {
		sources[i] = v.v
	}
	gradients := make([]Value, len(values))
	for i, v := range g.ir().Gradients(context.Background(), loss.v, sources) {
		gradients[i] = Value{v}
	}
	return gradients
}

// StopGradient returns x, as a value that [Graph.Gradients] takes for a constant.
func (g *Graph) StopGradient(x Value) Value { return g.add(ir.StopGradient{}, x) }

// CrossEntropyOptions shapes a loss.
type CrossEntropyOptions struct {
	// Layout says which axis of the logits holds the classes: by default the last.
	Layout Layout
	// Weights, if it is set, is an F32 factor for the loss of each class.
	Weights Value
	// With Ignore, a label equal to IgnoredLabel has a loss and a gradient of 0.
	Ignore       bool
	IgnoredLabel int
	// Reduction is the weighted mean by default.
	Reduction dnn.Reduction
}

// CrossEntropy returns the F32 loss -log softmax(logits)[label]. The labels are I32 or I64, and have the shape of the
// logits without the classes. One that is neither a class nor ignored makes the loss NaN.
func (g *Graph) CrossEntropy(logits, labels Value, opts CrossEntropyOptions) Value {
	return g.add(ir.CrossEntropy{CrossEntropyConfig: dnn.CrossEntropyConfig{
		Layout: opts.Layout, Ignore: opts.Ignore, IgnoredLabel: opts.IgnoredLabel, Reduction: opts.Reduction,
	}}, withOptional(opts.Weights, logits, labels)...)
}
