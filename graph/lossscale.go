package graph

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
)

// Overflowed returns a Bool scalar that says whether any of some floating-point values holds an infinity or a NaN.
// It suits [SGDOptions.Skip].
func (g *Graph) Overflowed(values ...Value) Value {
	found := g.Fill(executor.Bool.Shape(), 0)
	for _, v := range values {
		found = g.Or(found, g.ReduceMax(g.Or(g.IsNaN(v), g.IsInf(v)), ReduceOptions{}))
	}
	return found
}

// LossScaleOptions shapes a loss scale.
type LossScaleOptions struct {
	// Name is that of the F32 variable that holds the scale. It is "loss_scale" if it is empty.
	Name string
	// Initial stands in for the variable while that is 0. It is 65,536 if it is 0 itself.
	Initial float64
	// Interval is how many runs in a row must pass without an overflow for the scale to double. It is 2,000 if it is 0.
	Interval int
}

// LossScaling holds the options of the same names that an optimiser needs to take scaled gradients.
type LossScaling struct {
	// GradientScale is the inverse of this run's scale, and Skip says whether a gradient overflowed.
	GradientScale, Skip Value
}

// The scale stays where it and its inverse are ordinary numbers, however long gradients vanish or overflow.
const leastLossScale, greatestLossScale = 0x1p-64, 0x1p64

// ScaledGradients is [Graph.Gradients] of the loss times a scale, which keeps small gradients from vanishing in F16.
// Each run in which one overflows halves the scale, and a long stretch without doubles it.
// It declares the variables NAME and NAME/streak, which should start as zeros.
func (g *Graph) ScaledGradients(loss Value, opts LossScaleOptions, values ...Value) ([]Value, LossScaling) {
	name, initial, interval := cmp.Or(opts.Name, "loss_scale"), cmp.Or(opts.Initial, 1<<16), cmp.Or(opts.Interval, 2000)
	g.require(initial >= leastLossScale && initial <= greatestLossScale, "the initial loss scale is %v, but must be from 2^-64 to 2^64", initial)
	g.require(interval > 0 && interval <= math.MaxInt32, "the interval of the loss scale is %d, but must be from 1 to 2^31-1", interval)
	g.require(loss.shape().DType.IsFloat(), "the loss is %v, but must be one floating-point number", loss.shape())
	number := func(x float64) Value { return g.Fill(executor.F32.Shape(), x) }
	count := func(n int) Value { return g.Fill(executor.I32.Shape(), float64(n)) }

	stored, streak := g.Variable(name, executor.F32.Shape()), g.Variable(name+"/streak", executor.I32.Shape())
	scale := g.Select(g.Greater(stored, number(0)), stored, number(initial))
	gradients := g.Gradients(g.Mul(g.Cast(loss, executor.F32), scale), values...)
	overflowed := g.Overflowed(gradients...)

	longer := g.Add(streak, count(1))
	grows := g.GreaterEqual(longer, count(interval))
	factor := g.Select(overflowed, number(0.5), g.Select(grows, number(2), number(1)))
	g.Assign(stored, g.Min(g.Max(g.Mul(scale, factor), number(leastLossScale)), number(greatestLossScale)))
	g.Assign(streak, g.Select(g.Or(overflowed, grows), count(0), longer))
	return gradients, LossScaling{GradientScale: g.Reciprocal(scale), Skip: overflowed}
}
