package ir

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// RunsVariable counts the runs of a graph that draws random numbers. A program that is not given it has its own.
const RunsVariable = "random/runs"

// Random draws each element anew in each run: uniform from 0 up to but not including 1, or else standard normal.
// Its arguments come from [Graph.Randomness].
type Random struct {
	Shape  executor.Shape
	Normal bool
}

func (op Random) Infer(_ []executor.Shape, dims Dims) ([]executor.Shape, error) {
	shape, err := dims.shape(op.Shape.DType, op.Shape.Dims)
	return one(shape, cmp.Or(err, shape.Validate(), needFloat(shape)))
}

func (op Random) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	word, dtype := randomWord(e, args), op.Shape.DType
	if op.Normal {
		return e.Cast(dtype, normal(e, word, wideFloat(dtype)))
	}
	// With no more bits than the type holds, nothing rounds up to 1.
	precision := map[executor.DType]int{executor.BF16: 8, executor.F16: 11, executor.F32: 24, executor.F64: 53}[dtype]
	return e.Cast(dtype, fraction(e, word, precision, wideFloat(dtype)))
}

// Chance is a [Random] of Bools, which are true with a probability. They have the dimensions of a third argument, which is not read.
type Chance struct{ Probability float64 }

func (Chance) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(executor.Bool.Shape(args[2].Dims...), nil)
}

func (op Chance) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	word := randomWord(e, args)
	e.Ignore(args[2])
	return e.Apply(expr.Less, lowBits(e, word, 32), e.Const(executor.U64, math.Round(op.Probability*(1<<32))))
}

// randomWord gives each element its own block of Philox, so that it does not depend on how the work is divided.
func randomWord(e *expr.Program, args []executor.Shape) expr.Ref {
	key, run := e.Load(e.Broadcast(args[0])), e.Load(e.Broadcast(args[1]))
	place := e.Count(e.Broadcast(executor.I64.Shape(e.Dims...)))
	return e.Apply(expr.Philox, key, run, e.Cast(executor.U64, place))
}

func wideFloat(t executor.DType) executor.DType {
	if t == executor.F64 {
		return t
	}
	return executor.F32
}

func lowBits(e *expr.Program, word expr.Ref, bits int) expr.Ref {
	return e.Apply(expr.And, word, e.Const(executor.U64, math.Ldexp(1, bits)-1))
}

func fraction(e *expr.Program, word expr.Ref, bits int, t executor.DType) expr.Ref {
	return e.Apply(expr.Mul, e.Cast(t, lowBits(e, word, bits)), e.Const(t, math.Ldexp(1, -bits)))
}

// normal is Box and Muller's transform, with 40 bits for the radius, which decides the tails, and 24 for the angle.
func normal(e *expr.Program, word expr.Ref, t executor.DType) expr.Ref {
	const radiusBits, angleBits = 40, 24
	above0 := e.Apply(expr.Add, fraction(e, word, radiusBits, t), e.Const(t, math.Ldexp(0.5, -radiusBits)))
	// A logarithm of 1 that is not exactly 0 must not give NaN.
	radius := e.Apply(expr.Sqrt, e.Apply(expr.Abs, e.Apply(expr.Mul, e.Apply(expr.Log, above0), e.Const(t, 2))))
	turns := fraction(e, e.Apply(expr.Div, word, e.Const(executor.U64, 1<<radiusBits)), angleBits, t)
	return e.Apply(expr.Mul, radius, e.Apply(expr.Cos, e.Apply(expr.Mul, turns, e.Const(t, 2*math.Pi))))
}

// Randomness returns the arguments of one more [Random] node: a key that no other node has, and the count of runs.
func (g *Graph) Randomness(seed uint64) (key, runs Value) {
	// Multiples of 2⁶⁴ over the golden ratio lie far apart, so nearby seeds share no keys.
	const spacing = 0x9e3779b97f4a7c15
	runs, key = g.runs(), g.word(seed+uint64(g.state.Draws)*spacing)
	g.state.Draws++
	return key, runs
}

func (g *Graph) word(number uint64) Value {
	return g.Add(Node{Op: Constant{executor.U64.Shape(), binary.LittleEndian.AppendUint64(nil, number)}}).Result(0)
}

func (g *Graph) runs() Value {
	if g.state.Draws > 0 {
		for _, n := range g.nodes {
			if input, _ := n.Op.(Input); input.Name == RunsVariable {
				return n.Result(0)
			}
		}
	}
	g.Claim("input", RunsVariable)
	runs := g.Add(Node{Name: RunsVariable, Op: Input{Name: RunsVariable, Shape: executor.U64.Shape(), Variable: true}}).Result(0)
	next := g.Add(Node{Name: RunsVariable + "/next", Op: Elementwise(expr.Add), Args: []Value{runs, g.word(1)}}).Result(0)
	g.state.Assignments = append(g.state.Assignments, Assignment{g.ClaimUpdate(runs), g.Stage("the new value", RunsVariable, next)})
	return runs
}
