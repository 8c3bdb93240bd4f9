package graph

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// SampleOptions shapes [Graph.Sample]. Temperature and TopP are F32, and broadcast to its result.
type SampleOptions struct {
	// Temperature, if it is set, divides the logits. Where it is 0, the largest is taken.
	Temperature Value
	// TopK, unless it is 0, leaves only that many of the largest logits.
	TopK int
	// TopP, if it is set, then leaves only the fewest of the largest whose probabilities add up to it, and at least one.
	TopP Value
	// Seed is that of [RandomOptions].
	Seed uint64
}

// Sample draws an I64 position along the last axis from softmax(logits), anew in each run. That is how a language model
// chooses its next token. A logit of -∞ is never drawn beside a finite one, and a NaN always is.
func (g *Graph) Sample(logits Value, opts SampleOptions) Value {
	shape := logits.shape()
	g.require(shape.Rank() > 0 && shape.DType.IsFloat(), "Sample: the logits are %v, but must be floats with an axis to draw from", shape)
	g.require(opts.TopK >= 0, "Sample: TopK is %d, but must not be negative", opts.TopK)
	if g.Err() != nil {
		return Value{}
	}
	rows := make([]int, shape.Rank()-1)
	for axis := range rows {
		rows[axis] = g.DimOf(logits, axis)
	}
	forEachRow := func(name string, v Value) Value {
		s := v.shape()
		g.require(s.DType == executor.F32 && s.Rank() < shape.Rank(), "Sample: %s is %v, but must be f32, and broadcast to %v", name, s, shape.Dims[:len(rows)])
		return g.Reshape(g.Broadcast(v, rows...), append(rows, 1)...)
	}
	temperature := g.number(1)
	if opts.Temperature != (Value{}) {
		temperature = forEachRow("Temperature", opts.Temperature)
	}
	var positions Value
	if opts.TopK > 0 || opts.TopP != (Value{}) {
		logits = g.add(ir.TopK{K: cmp.Or(opts.TopK, math.MaxInt), Axis: -1, UpTo: true}, logits)
		positions = logits.sibling(1)
	}
	scores := g.Cast(logits, executor.F32)
	if opts.TopP != (Value{}) {
		before := g.CumSum(g.Softmax(g.Div(scores, temperature), -1), -1, ScanOptions{Exclusive: true})
		enough := g.Max(forEachRow("TopP", opts.TopP), g.number(0x1p-126))
		scores = g.Select(g.GreaterEqual(before, enough), g.number(math.Inf(-1)), scores)
	}

	// Adding Gumbel noise and taking the largest is the same as drawing from the softmax.
	noise := g.Mul(temperature, g.gumbel(append(rows, g.DimOf(logits, len(rows))), opts.Seed))
	drawn := g.ArgMax(g.Add(scores, noise), -1, ArgOptions{KeepDims: true})
	if positions != (Value{}) {
		drawn = g.GatherElements(positions, drawn, -1)
	}
	return g.Reshape(drawn, rows...)
}

// gumbel draws finite F32 noise. Its largest values come from the least fractions, of which F32 alone has too few for
// the tail of a vocabulary.
func (g *Graph) gumbel(dims []int, seed uint64) Value {
	fraction := g.Cast(g.RandomUniform(executor.F64.Shape(dims...), RandomOptions{Seed: seed}), executor.F32)
	fraction = g.Min(g.Max(fraction, g.number(0x1p-54)), g.number(1-0x1p-24))
	return g.Neg(g.Log(g.Neg(g.Log1p(g.Neg(fraction)))))
}

func (g *Graph) number(x float64) Value { return g.Fill(executor.F32.Shape(), x) }
