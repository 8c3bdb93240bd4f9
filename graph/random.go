package graph

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// RandomOptions shapes a draw of random numbers.
//
// What a node draws depends only on its Seed, on how many random nodes the graph had before it, and on the U64 variable
// "random/runs", which each run adds 1 to. A program that is not given that variable has its own, which starts at 0.
type RandomOptions struct {
	// Seed should differ between the tasks of data-parallel training.
	Seed uint64
}

// RandomUniform draws floating-point numbers from 0 up to but not including 1, anew in each run.
func (g *Graph) RandomUniform(shape executor.Shape, opts RandomOptions) Value {
	return g.random(ir.Random{Shape: clone(shape)}, opts)
}

// RandomNormal is [Graph.RandomUniform] for the normal distribution with mean 0 and variance 1.
func (g *Graph) RandomNormal(shape executor.Shape, opts RandomOptions) Value {
	return g.random(ir.Random{Shape: clone(shape), Normal: true}, opts)
}

// Dropout sets each element of x to 0 with a probability, anew in each run, and divides the others by 1 - rate.
// Its gradient drops the same elements. It is for training: leave it out of a graph that evaluates.
func (g *Graph) Dropout(x Value, rate float64, opts RandomOptions) Value {
	dtype := x.shape().DType
	g.require(rate >= 0 && rate < 1, "Dropout: the rate is %v, but must be at least 0 and less than 1", rate)
	g.require(dtype.IsFloat(), "Dropout: %v is not of a floating-point type", x.shape())
	if rate == 0 {
		return x
	}
	kept := g.add(ir.Chance{Probability: 1 - rate}, append(g.randomness(opts), x)...)
	return g.Select(kept, g.Mul(x, g.Fill(dtype.Shape(), 1/(1-rate))), g.Fill(dtype.Shape(), 0))
}

func (g *Graph) random(op ir.Random, opts RandomOptions) Value {
	return g.add(op, g.randomness(opts)...)
}

func (g *Graph) randomness(opts RandomOptions) []Value {
	key, runs := g.ir().Randomness(opts.Seed)
	return []Value{{key}, {runs}}
}
