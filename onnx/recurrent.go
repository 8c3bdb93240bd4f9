package onnx

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// The optional inputs of LSTM, GRU and RNN. The initial states follow one another.
const biasInput, sequenceLengthsInput, stateInput, peepholeInput = 3, 4, 5, 7

// recurrence is a kind of recurrent operator. Its step is spelled out in a scan, which allows any activations, clipping and peepholes.
type recurrence struct {
	gates, states int
	activations   []string
	// step takes the input's share of the gates and the states, of which the first is the output, to the new states.
	step func(c *cell, fromInput *value, states []*value) []*value
}

func lstm(c *call) *value {
	return c.recur(recurrence{gates: 4, states: 2, activations: []string{"Sigmoid", "Tanh", "Tanh"}, step: (*cell).lstm})
}

func gru(c *call) *value {
	return c.recur(recurrence{gates: 3, states: 1, activations: []string{"Sigmoid", "Tanh"}, step: (*cell).gru})
}

func rnn(c *call) *value {
	return c.recur(recurrence{gates: 1, states: 1, activations: []string{"Tanh"}, step: (*cell).rnn})
}

// cell is one direction of a recurrent node.
type cell struct {
	*call
	recurrence
	direction, hidden int
	functions         []ir.Op
	// These are the direction's parts of the inputs. The biases and the peepholes may be nil.
	weights, recurrent, inputBias, recurrentBias, peepholes *value
}

func (c *call) recur(kind recurrence) *value {
	x, batchFirst := c.inputs[0], c.flag("layout")
	if x.shape.Rank() != 3 || c.inputs[2].shape.Rank() != 3 {
		return c.invalid("the input %v and the recurrent weights %v must have 3 axes", x.shape, c.inputs[2].shape)
	}
	if batchFirst {
		x = c.transpose(x, 1, 0, 2)
	}
	reversed := choice(c, "direction", "forward", map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}})
	functions := c.activations(slices.Repeat(kind.activations, len(reversed)))
	if c.err != nil {
		return nil
	}
	// Each output is first a list of its directions.
	outputs := make([][]*value, 1+kind.states)
	for d, reverse := range reversed {
		cell := cell{call: c, recurrence: kind, direction: d, functions: functions[d*len(kind.activations):]}
		cell.takeParameters(len(reversed), x.shape.Dims[2])
		for i, v := range cell.run(x, len(reversed), reverse) {
			outputs[i] = append(outputs[i], v)
		}
	}
	if c.err != nil {
		return nil
	}
	results := make([]*value, len(outputs))
	for i, directions := range outputs {
		axis, perm := 0, []int{1, 0, 2}
		if i == 0 {
			axis, perm = 1, []int{2, 0, 1, 3}
		}
		if results[i] = c.join(axis, directions); batchFirst {
			results[i] = c.transpose(results[i], perm...)
		}
	}
	return c.yield(results)
}

func (c *call) join(axis int, pieces []*value) *value {
	if len(pieces) == 1 {
		return pieces[0]
	}
	return c.add(ir.Concat{Axis: axis}, pieces...)
}

// activations returns the functions that the node names, or else the usual ones.
func (c *call) activations(usual []string) (functions []ir.Op) {
	named, _ := c.attribute("activations", ofText)
	// RNN's default lists an activation for each of two directions, even where there is one.
	spare := len(usual) == 1 && len(named.Texts) == 2
	if named.Texts != nil && len(named.Texts) != len(usual) && !spare {
		c.invalid("it has %d activations, but needs %d", len(named.Texts), len(usual))
		return nil
	}
	copy(usual, named.Texts)
	// The functions that have a parameter take the next one of its list.
	taken := map[string]int{}
	next := func(list string, absent float64) float64 {
		a, _ := c.attribute(list, ofFloats)
		if taken[list]++; taken[list] > len(a.Floats) {
			return absent
		}
		return float64(a.Floats[taken[list]-1])
	}
	plain := map[string]expr.Op{"Sigmoid": expr.Sigmoid, "Tanh": expr.Tanh, "Relu": expr.Relu, "Softplus": expr.Softplus}
	for _, name := range usual {
		var f ir.Op
		switch op, ok := plain[name]; {
		case ok:
			f = ir.Elementwise(op)
		case name == "LeakyRelu":
			f = ir.Parametric{Op: expr.LeakyRelu, Numbers: [2]float64{next("activation_alpha", 0.01)}}
		case name == "Elu":
			f = ir.Parametric{Op: expr.Elu, Numbers: [2]float64{next("activation_alpha", 1)}}
		case name == "HardSigmoid":
			f = ir.Parametric{Op: expr.HardSigmoid, Numbers: [2]float64{next("activation_alpha", 0.2), next("activation_beta", 0.5)}}
		default:
			c.unsupported("the activation %q is not supported", name)
		}
		functions = append(functions, f)
	}
	return functions
}

// part checks an input, whose first axis is for the directions, and returns this one's part of it. That of nil is nil.
func (c *cell) part(v *value, directions int, dims ...int) *value {
	if v == nil {
		return nil
	}
	if want := append([]int{directions}, dims...); !slices.Equal(v.shape.Dims, want) {
		return c.invalid("%q is %v, but must have the dimensions %v", v.name, v.shape, want)
	}
	return c.reshape(c.slice(v, 0, c.direction, c.direction+1), dims...)
}

func (c *cell) takeParameters(directions, features int) {
	c.hidden = c.int("hidden_size", c.inputs[2].shape.Dims[2])
	width := c.gates * c.hidden
	c.weights, c.recurrent = c.part(c.inputs[1], directions, width, features), c.part(c.inputs[2], directions, width, c.hidden)
	c.peepholes = c.part(c.input(peepholeInput), directions, 3*c.hidden)
	if bias := c.part(c.input(biasInput), directions, 2*width); bias != nil {
		c.inputBias, c.recurrentBias = c.slice(bias, 0, 0, width), c.slice(bias, 0, width, 2*width)
	}
}

// run returns the outputs of all steps, as [steps, 1, batch, hidden], and then each last state, as [1, batch, hidden].
func (c *cell) run(x *value, directions int, reverse bool) []*value {
	steps, batch := x.shape.Dims[0], x.shape.Dims[1]
	states := make([]*value, c.states)
	for i := range states {
		initial := c.input(stateInput + i)
		if initial != nil && c.flag("layout") {
			initial = c.transpose(initial, 1, 0, 2)
		}
		states[i] = cmp.Or(c.part(initial, directions, batch, c.hidden), c.full(x.shape.DType, 0, batch, c.hidden))
	}
	inputs := []*value{c.project(x, c.weights, c.inputBias)}
	if lengths := c.input(sequenceLengthsInput); lengths != nil {
		lengths = c.reshape(lengths, batch, 1)
		inputs = append(inputs, c.apply(expr.Less, c.cast(c.iota(steps, 1, 1), lengths.shape.DType), lengths))
		// As in ONNX Runtime, a sequence of no steps ends in zeros, and not in its initial state.
		for i, state := range states {
			states[i] = c.apply(expr.Select, c.with(expr.Greater, lengths, 0), state, c.full(x.shape.DType, 0))
		}
	}
	last := c.scan(states, inputs, reverse, func(states, now []*value) []*value {
		next := c.step(c, now[0], states)
		output := next[0]
		for _, running := range now[1:] {
			output = c.apply(expr.Select, running, output, c.full(x.shape.DType, 0))
			for j := range next {
				next[j] = c.apply(expr.Select, running, next[j], states[j])
			}
		}
		return append(next, output)
	})
	if c.err != nil {
		return nil
	}
	results := []*value{c.reshape(last[c.states], steps, 1, batch, c.hidden)}
	for _, state := range last[:c.states] {
		results = append(results, c.reshape(state, 1, batch, c.hidden))
	}
	return results
}

// project multiplies by the transpose of some weights, and adds a bias unless that is nil.
func (c *cell) project(x, weights, bias *value) *value {
	y := c.add(ir.MatMul{TransposeB: true}, x, weights)
	if bias == nil {
		return y
	}
	return c.apply(expr.Add, y, bias)
}

// gate returns the i'th run of hidden elements along an axis. That of nil is nil.
func (c *cell) gate(x *value, axis, i int) *value {
	if x == nil {
		return nil
	}
	return c.slice(x, axis, i*c.hidden, (i+1)*c.hidden)
}

func (c *cell) activate(function int, x *value) *value {
	if limit := c.float("clip", 0); limit > 0 {
		x = c.clamp(x, -limit, limit)
	}
	return c.add(c.functions[function], x)
}

// blend returns share * a + (1 - share) * b.
func (c *cell) blend(share, a, b *value) *value {
	return c.apply(expr.Add, b, c.apply(expr.Mul, share, c.apply(expr.Sub, a, b)))
}

func (c *cell) lstm(fromInput *value, states []*value) []*value {
	const input, output, forget, candidate = 0, 1, 2, 3
	gates := c.apply(expr.Add, fromInput, c.project(states[0], c.recurrent, c.recurrentBias))
	open := func(i int, memory *value) *value {
		sum := c.gate(gates, 1, i)
		if c.peepholes != nil {
			sum = c.apply(expr.Add, sum, c.apply(expr.Mul, c.gate(c.peepholes, 0, i), memory))
		}
		return c.activate(0, sum)
	}
	memory := states[1]
	admitted, news := open(input, memory), c.activate(1, c.gate(gates, 1, candidate))
	if c.flag("input_forget") {
		memory = c.blend(admitted, news, memory)
	} else {
		memory = c.apply(expr.Add, c.apply(expr.Mul, open(forget, memory), memory), c.apply(expr.Mul, admitted, news))
	}
	return []*value{c.apply(expr.Mul, open(output, memory), c.add(c.functions[2], memory)), memory}
}

func (c *cell) gru(fromInput *value, states []*value) []*value {
	const update, reset, candidate = 0, 1, 2
	state := states[0]
	fromState := c.project(state, c.recurrent, c.recurrentBias)
	gates := c.activate(0, c.apply(expr.Add, fromInput, fromState))
	var recalled *value
	if kept := c.gate(gates, 1, reset); c.flag("linear_before_reset") {
		recalled = c.apply(expr.Mul, kept, c.gate(fromState, 1, candidate))
	} else {
		recalled = c.project(c.apply(expr.Mul, kept, state), c.gate(c.recurrent, 0, candidate), c.gate(c.recurrentBias, 0, candidate))
	}
	news := c.activate(1, c.apply(expr.Add, c.gate(fromInput, 1, candidate), recalled))
	return []*value{c.blend(c.gate(gates, 1, update), state, news)}
}

func (c *cell) rnn(fromInput *value, states []*value) []*value {
	return []*value{c.activate(0, c.apply(expr.Add, fromInput, c.project(states[0], c.recurrent, c.recurrentBias)))}
}
