package onnx

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// The most steps of a Loop that are numbered by a tensor, and that are built one by one.
const maxScanned, maxUnrolled = 1 << 24, 1 << 10

func init() {
	maps.Copy(operators, map[string]operator{
		"If":   {build: branch, inputs: 1, opaque: true},
		"Loop": {build: loop, inputs: 2, optional: variadic, omissible: 2, containers: []int{2}, opaque: true},
		"Scan": {build: scan, inputs: 1, optional: variadic, omissible: 1, opaque: true},
	})
}

// predicate checks that a value is one bool, and returns it as a scalar.
func (c *call) predicate(v *value) *value {
	if c.needTensors(v) && (v.shape.DType != executor.Bool || v.shape.Len() != 1) {
		return c.invalid("the condition %q is %v, but must be one bool", v.name, v.shape)
	}
	return c.reshape(v)
}

func (v *value) isTrue() bool { return v.constant && v.data[0] != 0 }

// branch becomes the nodes of one branch if its condition is known, and else an [ir.If] if both yield the same shapes.
func branch(c *call) *value {
	condition, outputs := c.predicate(c.inputs[0]), len(c.node.Outputs)
	then, otherwise := c.body("then_branch", 0, outputs), c.body("else_branch", 0, outputs)
	if c.err != nil {
		return nil
	}
	if condition.constant {
		if !condition.isTrue() {
			then = otherwise
		}
		c.next = slices.Clone(then.Nodes)
		var results []*value
		for _, out := range then.Outputs {
			results = append(results, &value{promised: out.Name})
		}
		return c.yield(results)
	}
	results, err := c.attempt(func() []*value {
		first := c.enclose(nil, func([]*value) []*value { return c.expand(then) })
		second := c.enclose(nil, func([]*value) []*value { return c.expand(otherwise) })
		if c.err == nil && !slices.EqualFunc(first.OutputShapes(), second.OutputShapes(), executor.Shape.Equal) {
			c.invalid("one yields %v and the other %v", first.OutputShapes(), second.OutputShapes())
		}
		return c.addControl(ir.If{}, []*value{condition}, first, second)
	})
	if err != nil {
		// A branch that is not taken need not even be valid at these shapes.
		return c.fail(errUndecided(c.node.Inputs, "its condition depends on data, and one graph cannot hold both branches: %v", err))
	}
	return c.yield(results)
}

// repetition is a Loop. Its body takes the step's number, the condition and the states, and yields the next condition,
// the next states, and a slice of each of the loop's other outputs.
type repetition struct {
	*call
	body             *onnxpb.Graph
	limit, condition *value
	states           []*value
}

// loop takes the first of four forms that suits it. The last leaves its steps to the host.
func loop(c *call) *value {
	l := repetition{call: c, states: c.inputs[2:], body: c.body("body", len(c.inputs), 1+len(c.node.Outputs))}
	if l.limit = c.reshape(cmp.Or(c.inputs[0], c.indices([]int{math.MaxInt}))); l.limit.shape.DType != executor.I64 {
		c.invalid("the number of steps is %v, but must be an i64", l.limit.shape)
	}
	l.condition = c.predicate(cmp.Or(c.inputs[1], c.full(executor.Bool, 1)))
	if len(c.node.Outputs) < len(l.states) {
		c.invalid("it has %d states, but only %d outputs", len(l.states), len(c.node.Outputs))
	}
	if c.err != nil {
		return nil
	}
	needs := c.unknownInputs(0, 1)
	forms := []func() []*value{l.scanned, l.guarded, l.unrolled}
	if needs != nil {
		forms = forms[1:2]
	}
	var failure error
	for _, form := range forms {
		results, err := c.attempt(form)
		if err == nil {
			return c.yield(results)
		}
		failure, needs = err, append(needs, c.capturedNeeds(err)...)
	}
	if needs == nil && l.steps() == 0 {
		return c.fail(failure)
	}
	return c.fail(errUndecided(needs, "one graph cannot hold its steps: %v", failure))
}

// steps is the most that a loop takes, whose limit and first condition are constants.
func (l repetition) steps() int {
	if !l.condition.isTrue() {
		return 0
	}
	return max(l.knownInt(l.limit), 0)
}

// step returns the next condition, and then the body's other results. Both are empty on an error.
func (l repetition) step(number *value, states []*value) (condition *value, results []*value) {
	results = l.expand(l.body, slices.Concat([]*value{number, l.full(executor.Bool, 1)}, states)...)
	if l.err != nil {
		return new(value), nil
	}
	return l.predicate(results[0]), results[1:]
}

// scanned is for a known number of steps that keep their shapes.
func (l repetition) scanned() []*value {
	steps := l.steps()
	if steps > maxScanned {
		l.unsupported("it has more than %d steps", maxScanned)
	}
	return l.scan(l.states, []*value{l.iota(steps)}, false, func(states, number []*value) []*value {
		condition, results := l.step(number[0], states)
		if steps > 1 && !condition.isTrue() {
			l.unsupported("it may stop early")
		}
		return results
	})
}

// guarded is for any number of steps that keep their shapes, and yield only their states.
func (l repetition) guarded() []*value {
	for i := len(l.states); i < len(l.node.Outputs); i++ {
		if l.wanted(i) {
			l.unsupported("the length of %q depends on data", l.node.Outputs[i])
		}
	}
	goesOn := func(condition, number *value) []*value {
		return []*value{l.apply(expr.And, condition, l.apply(expr.Less, number, l.limit)), number}
	}
	first := slices.Concat(goesOn(l.condition, l.indices([]int{0})), l.states)
	l.needTensors(first...)
	body := l.enclose(shapesOf(first), func(given []*value) []*value {
		condition, results := l.step(given[1], given[2:])
		if l.err != nil {
			return nil
		}
		l.keepShapes(l.states, results[:len(l.states)])
		return slices.Concat(goesOn(condition, l.onePlus(given[1])), results[:len(l.states)])
	})
	last := l.addControl(ir.While{}, first, body)
	if l.err != nil {
		return nil
	}
	unread := slices.Repeat([]*value{l.indices(nil, 0)}, len(l.node.Outputs)-len(l.states))
	return slices.Concat(last[2:], unread)
}

// unrolled is for a few steps whose shapes follow from their numbers.
func (l repetition) unrolled() []*value {
	states, stacks := l.states, make([][]*value, len(l.node.Outputs)-len(l.states))
	for i, condition, steps := 0, l.condition, l.steps(); i < steps && l.err == nil; i++ {
		if !condition.constant {
			l.unsupported("their number depends on data")
		} else if !condition.isTrue() {
			break
		} else if i == maxUnrolled {
			l.unsupported("they differ, and there are more than %d", maxUnrolled)
		}
		var results []*value
		if condition, results = l.step(l.indices([]int{i}), states); l.err != nil {
			return nil
		}
		states = results[:len(states):len(states)]
		for j, slice := range results[len(states):] {
			stacks[j] = append(stacks[j], slice)
		}
	}
	results := slices.Clone(states)
	for _, stack := range stacks {
		if stack == nil {
			results = append(results, l.emptyStack(l.body.Outputs[1+len(results)]))
		} else if l.needTensors(stack...) {
			results = append(results, l.stack(0, stack...))
		}
	}
	return results
}

// emptyStack is the output of a loop that takes no step. As in ONNX Runtime, a size that is not declared is 0.
func (c *call) emptyStack(slice onnxpb.ValueInfo) *value {
	dtype, err := slice.Type.DType()
	if err != nil {
		return c.invalid("it takes no step, and the type of %q is not declared", slice.Name)
	}
	dims := []int{0}
	for _, d := range slice.Dims {
		dims = append(dims, max(d.Size, 0))
	}
	return c.full(dtype, 0, dims...)
}

func scan(c *call) *value {
	const firstUnbatched = 9
	args, batched := c.inputs, c.opset < firstUnbatched
	if batched && args[0] != nil {
		return c.unsupported("sequence_lens is not supported: convert the model to opset %d or later", firstUnbatched)
	} else if batched {
		args = args[1:]
	}
	states := len(args) - c.int("num_scan_inputs", 0)
	if states < 0 || states >= len(args) || states > len(c.node.Outputs) || args[0] == nil {
		return c.invalid("num_scan_inputs is %d, which does not suit %d inputs and %d outputs", len(args)-states, len(args), len(c.node.Outputs))
	}
	var results []*value
	if batched {
		results = c.scan(nil, args, false, func(_, one []*value) []*value { return c.scanBody(one[:states], one[states:], "directions") })
	} else {
		results = c.scanBody(args[:states], args[states:], "scan_input_directions")
	}
	if undecided(c.err) {
		c.err = c.needing(c.capturedNeeds(c.err))
	}
	return c.yield(results)
}

// needing turns the undecided error of a body into its node's, which is final if no stage could provide what it needs.
func (c *call) needing(needs []string) error {
	if len(needs) == 0 {
		return errs.Unsupported("the sizes in its body must not depend on what a step is given: %v", c.err)
	}
	return &undecidedError{c.err, needs}
}

func (c *call) scanBody(states, inputs []*value, directions string) []*value {
	body, stacks := c.body("body", len(states)+len(inputs), len(c.node.Outputs)), len(c.node.Outputs)-len(states)
	each := func(name string, count int) []int {
		list := c.ints(name)
		if list != nil && len(list) != count {
			c.invalid("%s has %d entries, but needs %d", name, len(list), count)
		}
		return append(list, make([]int, count)...)
	}
	reversed := func(x *value, direction int) *value {
		if direction == 0 {
			return x
		}
		return c.add(ir.Slice{Ranges: []ir.Range{{Start: -1, End: math.MinInt, Step: -1}}}, x)
	}
	inputs, axes, backwards := slices.Clone(inputs), each("scan_input_axes", len(inputs)), each(directions, len(inputs))
	for i, x := range inputs {
		inputs[i] = reversed(c.moveAxis(x, axes[i], 0), backwards[i])
	}
	results := c.scan(states, inputs, false, func(states, row []*value) []*value { return c.expand(body, slices.Concat(states, row)...) })
	axes, backwards = each("scan_output_axes", stacks), each("scan_output_directions", stacks)
	for i := 0; i < stacks && c.err == nil; i++ {
		results[len(states)+i] = c.moveAxis(reversed(results[len(states)+i], backwards[i]), 0, axes[i])
	}
	if c.err != nil {
		return nil
	}
	return results
}
