package ir

import (
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// through computes a body again from args, and takes the gradients at its results, of which some may be the zero
// Value, back to some of those args.
func (b *backprop) through(body *Graph, args, dys, sources []Value) (dxs []Value) {
	first := len(b.g.nodes)
	results := b.g.inline(body, args)
	if b.g.err != nil {
		return make([]Value, len(sources))
	}
	inner := &backprop{g: b.g, wanted: b.g.dependents(sources), parts: map[Value][]Value{}}
	for i, dy := range dys {
		if dy.Node != nil && inner.wanted[results[i]] {
			inner.parts[results[i]] = append(inner.parts[results[i]], dy)
		}
	}
	for _, n := range slices.Backward(b.g.nodes[first:]) {
		if b.g.err == nil && slices.ContainsFunc(n.Args, func(arg Value) bool { return inner.wanted[arg] }) {
			inner.visit(n)
		}
	}
	inner.node = b.node
	for _, v := range sources {
		dxs = append(dxs, b.orZeros(inner.total(v), v))
	}
	return dxs
}

func (b *backprop) orZeros(gradient, of Value) Value {
	if gradient.Node == nil {
		return b.fill(b.shape(of), 0)
	}
	return gradient
}

// wantedAmong returns the places, from start up to end, of the arguments that want a gradient.
func (b *backprop) wantedAmong(start, end int) (places []int) {
	for i := start; i < end; i++ {
		if b.wants(i) && !slices.Contains(b.node.Args[start:i], b.node.Args[i]) {
			places = append(places, i)
		}
	}
	return places
}

func pick(values []Value, places []int) (picked []Value) {
	for _, i := range places {
		picked = append(picked, values[i])
	}
	return picked
}

// spread returns the gradient at each argument, given those at some places.
func (b *backprop) spread(gradients []Value, places []int) []Value {
	dxs := make([]Value, len(b.node.Args))
	for i, dx := range gradients {
		dxs[places[i]] = b.cast(dx, b.node.Args[places[i]].Shape().DType)
	}
	return dxs
}

func (b *backprop) addControl(op Control, args []Value, bodies ...Body) []Value {
	return b.g.AddControl(Node{Name: b.node.Name + "/" + kindOf(op), Device: b.node.Device, Args: args}, op, bodies...)
}

func (op If) backward(b *backprop) []Value {
	places := b.wantedAmong(1, len(b.node.Args))
	var bodies []Body
	for i, captured := range captures(op, b.node.Args[1:], 0) {
		bodies = append(bodies, b.g.Enclose(nil, func([]Value) []Value {
			return b.through(op.Bodies()[i], captured, b.dys, pick(b.node.Args, places))
		}))
	}
	return b.spread(b.addControl(If{}, b.node.Args[:1], bodies...), places)
}

func (While) backward(b *backprop) []Value {
	b.g.Fail(b.node, errs.Unsupported("it has no gradient, since its steps are not counted beforehand: use Scan, or StopGradient"))
	return nil
}

// history makes the visited scan yield the states that each step began with, and returns those.
func (op ScanLoop) history(b *backprop) (states []Value) {
	body := &Graph{dims: op.Body.dims}
	inputs := body.addParameters(op.Body.inputShapes())
	results := body.inline(op.Body, inputs)
	for _, state := range inputs[:op.States] {
		if !slices.Contains(results[op.States:], state) {
			results = append(results, state)
		}
		states = append(states, b.node.Result(op.States+slices.Index(results[op.States:], state)))
	}
	body.addResults(results)
	b.node.Op = op.withBodies([]*Graph{body})
	b.g.Fail(b.node, b.g.infer(b.node))
	return states
}

// backward is a scan the other way, whose steps each compute their forward step again. Its states are the gradients at
// the floating-point states, and the sums so far of those at what the body captures.
func (op ScanLoop) backward(b *backprop) []Value {
	args, own := b.node.Args, op.States+op.Inputs
	var floats, seeded []int
	for i, dy := range b.dys {
		if i < op.States && args[i].Shape().DType.IsFloat() {
			floats, b.dys[i] = append(floats, i), b.orZeros(dy, args[i])
		} else if i >= op.States && dy.Node != nil {
			seeded = append(seeded, i)
		}
	}
	captured, places := b.wantedAmong(own, len(args)), slices.Clone(floats)
	states := pick(b.dys, floats)
	for _, i := range captured {
		places, states = append(places, i), append(states, b.widen(b.fill(args[i].Shape(), 0)))
	}
	for i := op.States; i < own; i++ {
		if b.wants(i) {
			places = append(places, i)
		}
	}
	inputs := slices.Concat(op.history(b), args[op.States:own], pick(b.dys, seeded))
	if b.g.err != nil {
		return nil
	}
	back, operands := ScanLoop{States: len(states), Inputs: len(inputs), Reverse: !op.Reverse}, slices.Concat(states, inputs)
	parameters, err := back.Parameters(shapesOf(operands))
	if b.g.Fail(b.node, err); err != nil {
		return nil
	}
	body := b.g.Enclose(parameters, func(given []Value) []Value {
		forward := slices.Concat(given[back.States:][:own], args[own:])
		dys := make([]Value, len(b.dys))
		for i, place := range floats {
			dys[place] = given[i]
		}
		for i, place := range seeded {
			dys[place] = given[back.States+own+i]
		}
		dxs := b.through(op.Body, forward, dys, pick(forward, places))
		for i := len(floats); i < back.States; i++ {
			dxs[i] = b.apply(expr.Add, given[i], b.widen(dxs[i]))
		}
		return dxs
	})
	return b.spread(b.addControl(back, operands, body), places)
}
