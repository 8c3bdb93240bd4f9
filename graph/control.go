package graph

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// If yields the results of then if predicate, which is one Bool, is true, and else those of otherwise. Only that branch
// runs. Both yield the same shapes.
//
// Each function is called once, now, and adds its branch's nodes to g. They may read any earlier value, but nothing
// outside the function may read them, and they may declare no input, variable, output or update, nor draw random numbers.
//
// A predicate that depends on no input is settled by program.Compile, and costs a run nothing. For any other, a run
// waits for the device, and so cannot be captured.
func (g *Graph) If(predicate Value, then, otherwise func() []Value) []Value {
	g.require(then != nil && otherwise != nil, "If: a branch is nil")
	count := 0
	branch := func(build func() []Value) ir.Body {
		return g.enclose(nil, func([]Value) (results []Value) {
			if build != nil {
				results = build()
			}
			count = max(count, len(results))
			return results
		})
	}
	first, second := branch(then), branch(otherwise)
	return g.addControl(ir.If{}, []Value{predicate}, count, first, second)
}

// While replaces a state with the results of step for as long as condition yields true, and returns the last one.
// The state keeps its shapes. The functions add nodes as those of [Graph.If] do, and condition is called twice.
//
// A run waits for the device before each step, and so cannot be captured. It stops once its context ends.
// No gradient passes through the loop.
func (g *Graph) While(state []Value, condition func(state []Value) Value, step func(state []Value) []Value) []Value {
	if g.require(len(state) > 0 && condition != nil && step != nil, "While: it needs a state, a condition and a step"); g.Err() != nil {
		return make([]Value, len(state))
	}
	operands := slices.Concat([]Value{condition(slices.Clone(state))}, state)
	body := g.enclose(shapesOf(operands), func(given []Value) []Value {
		next := step(given[1:])
		if g.require(len(next) == len(state), "While: the state has %d values, but a step yields %d", len(state), len(next)); g.Err() != nil {
			return nil
		}
		return slices.Concat([]Value{condition(slices.Clone(next))}, next)
	})
	return g.addControl(ir.While{}, operands, len(operands), body)[1:]
}

// Scan takes one step for each index along the first axis of its inputs, of which there is at least one. A step takes the
// state and that slice of each input, and yields the next state, of the same shapes, and any outputs. Scan returns the
// last state, and each output's slices along a new first axis. step adds nodes as a branch of [Graph.If] does.
//
// The step is compiled once, however many there are. A scan has gradients and can be captured.
func (g *Graph) Scan(state, inputs []Value, step func(state, slices []Value) (next, outputs []Value)) (last, stacked []Value) {
	op, operands, count := ir.ScanLoop{States: len(state), Inputs: len(inputs)}, slices.Concat(state, inputs), len(state)
	if g.require(step != nil, "Scan: the step is nil"); step == nil {
		return make([]Value, count), nil
	}
	parameters, err := op.Parameters(shapesOf(operands))
	if g.ir().Fail(nil, err); err != nil {
		parameters = shapesOf(operands)
	}
	body := g.enclose(parameters, func(given []Value) []Value {
		next, outputs := step(given[:op.States:op.States], given[op.States:])
		g.require(len(next) == len(state), "Scan: the state has %d values, but a step yields %d", len(state), len(next))
		count += len(outputs)
		return slices.Concat(next, outputs)
	})
	results := g.addControl(op, operands, count, body)
	return results[:op.States:op.States], results[op.States:]
}

func (g *Graph) enclose(parameters []executor.Shape, build func([]Value) []Value) ir.Body {
	return g.ir().Enclose(parameters, func(given []ir.Value) []ir.Value { return unwrap(build(wrap(given, len(given)))) })
}

// addControl returns count values even if the graph has failed, so that the caller may index them.
func (g *Graph) addControl(op ir.Control, args []Value, count int, bodies ...ir.Body) []Value {
	return wrap(g.ir().AddControl(ir.Node{Args: unwrap(args)}, op, bodies...), count)
}

func wrap(values []ir.Value, count int) []Value {
	wrapped := make([]Value, count)
	for i, v := range values {
		wrapped[i] = Value{v}
	}
	return wrapped
}

func unwrap(values []Value) (inner []ir.Value) {
	for _, v := range values {
		inner = append(inner, v.v)
	}
	return inner
}

func shapesOf(values []Value) (shapes []executor.Shape) {
	for _, v := range values {
		shapes = append(shapes, v.shape())
	}
	return shapes
}
