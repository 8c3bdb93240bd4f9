package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// undecidedError says that what a node builds depends on data. A run in stages then puts the node off.
type undecidedError struct {
	cause error
	// needs names the values whose elements would decide it. A Loop has none if the host must take its steps.
	needs []string
}

func (e *undecidedError) Error() string { return e.cause.Error() }
func (e *undecidedError) Unwrap() error { return errors.ErrUnsupported }

// undecided reports whether a model failed to become one graph only because it must run in stages.
func undecided(err error) bool {
	_, ok := errors.AsType[*undecidedError](err)
	return ok
}

// unknownInputs names those of some inputs that are there, and are not constants.
func (c *call) unknownInputs(places ...int) (names []string) {
	for _, i := range places {
		if v := c.input(i); v != nil && !v.constant {
			names = append(names, c.node.Inputs[i])
		}
	}
	return names
}

// capturedNeeds names the values from outside a node's graphs that one of them failed for want of.
func (c *call) capturedNeeds(err error) (names []string) {
	if inner, ok := errors.AsType[*undecidedError](err); ok {
		names = slices.DeleteFunc(slices.Clone(inner.needs), func(name string) bool { return !slices.Contains(c.node.Captures, name) })
	}
	return names
}

// later returns the result of a node that is built after this one, in the stage that can. It may be only an output of
// this node, or an input of another such one.
func (c *call) later(op string, inputs []*value, attributes ...*onnxpb.Attribute) *value {
	// No other node has these outputs, and a NUL keeps the names apart from the model's.
	name := func(i int) string { return fmt.Sprint(cmp.Or(c.node.Outputs...), "\x00", len(c.next), ".", i) }
	n := &onnxpb.Node{Name: nameOf(c.node), Op: op, Attributes: attributes, Outputs: []string{name(len(inputs))}}
	for i, v := range inputs {
		if n.Inputs = append(n.Inputs, cmp.Or(v.promised, name(i))); v.promised == "" {
			c.values[name(i)] = v
		}
	}
	c.next = append(c.next, n)
	return &value{promised: n.Outputs[0]}
}

// body returns the graph in an attribute, and nil on an error.
func (c *call) body(name string, inputs, outputs int) *onnxpb.Graph {
	switch a, _ := c.attribute(name, ofGraph); {
	case a.Graph == nil:
		c.invalid("it has no graph %q", name)
	case len(a.Graph.Inputs) != inputs || len(a.Graph.Outputs) != outputs:
		c.invalid("%s has %d inputs and %d outputs, but must have %d and %d", name, len(a.Graph.Inputs), len(a.Graph.Outputs), inputs, outputs)
	default:
		return a.Graph
	}
	return nil
}

// expand builds all the nodes of a graph, with args for its inputs, and returns its outputs. There are none on an error.
func (c *call) expand(g *onnxpb.Graph, args ...*value) (results []*value) {
	if c.err != nil {
		return nil
	}
	for i, in := range g.Inputs {
		c.values[in.Name] = args[i]
	}
	rest := c.rest
	c.rest = nil
	c.err = c.addNodes(g.Nodes)
	c.rest = rest
	for _, out := range g.Outputs {
		v, err := c.lookup(out.Name)
		if c.err = cmp.Or(c.err, err); c.err != nil {
			return nil
		}
		results = append(results, v)
	}
	return results
}

// attempt tries one way to build a node. If that fails, the node has not, and what was added stays unread.
func (c *call) attempt(build func() []*value) ([]*value, error) {
	results := build()
	err := c.err
	c.err = nil
	return results, err
}

// enclose makes a body of the nodes that build adds.
func (c *call) enclose(parameters []executor.Shape, build func(parameters []*value) []*value) ir.Body {
	if c.err != nil {
		return ir.Body{}
	}
	c.enclosed++
	body := c.graph.Enclose(parameters, func(given []ir.Value) []ir.Value { return c.placeAll(build(c.valuesOf(given))) })
	c.enclosed--
	c.fail(c.graph.Err())
	return body
}

func (c *call) valuesOf(placed []ir.Value) (values []*value) {
	for _, v := range placed {
		values = append(values, &value{name: nameOf(c.node), shape: v.Shape(), placed: v})
	}
	return values
}

// placeAll returns nil after an error.
func (c *call) placeAll(values []*value) (placed []ir.Value) {
	if !c.needTensors(values...) {
		return nil
	}
	for _, v := range values {
		placed = append(placed, c.place(v))
	}
	return placed
}

func shapesOf(values []*value) (shapes []executor.Shape) {
	for _, v := range values {
		shapes = append(shapes, v.shape)
	}
	return shapes
}

// addControl takes bodies that have been checked, since a graph that has failed allows no other attempt.
func (c *call) addControl(op ir.Control, args []*value, bodies ...ir.Body) []*value {
	node := ir.Node{Name: nameOf(c.node), Args: c.placeAll(args)}
	if c.err != nil {
		return nil
	}
	results := c.graph.AddControl(node, op, bodies...)
	c.fail(c.graph.Err())
	return c.valuesOf(results)
}

func (c *call) keepShapes(states, next []*value) {
	if c.needTensors(next...) && !slices.EqualFunc(shapesOf(states), shapesOf(next), executor.Shape.Equal) {
		c.invalid("a step takes the state %v and yields %v", shapesOf(states), shapesOf(next))
	}
}

// scan takes a step for each index along the first axis of the inputs. A step takes the states and a slice of each input,
// and yields the next states and any outputs. The results are the last states and the outputs' stacks, or nil on an error.
func (c *call) scan(states, inputs []*value, reverse bool, step func(states, slices []*value) []*value) []*value {
	op, args := ir.ScanLoop{States: len(states), Inputs: len(inputs), Reverse: reverse}, slices.Concat(states, inputs)
	if !c.needTensors(args...) {
		return nil
	}
	parameters, err := op.Parameters(shapesOf(args))
	if c.fail(err); c.err != nil {
		return nil
	}
	checked := func(given []*value) []*value {
		results := step(given[:op.States:op.States], given[op.States:])
		if c.needTensors(results...) {
			c.keepShapes(states, results[:op.States])
		}
		return results
	}
	if inputs[0].shape.Dims[0] != 1 {
		return c.addControl(op, args, c.enclose(parameters, checked))
	}
	// A model that streams takes one step in each run, which needs no loop.
	for i, shape := range parameters {
		args[i] = c.reshape(args[i], shape.Dims...)
	}
	results := slices.Clone(checked(args))
	for i := op.States; i < len(results) && c.err == nil; i++ {
		results[i] = c.reshape(results[i], slices.Insert(slices.Clone(results[i].shape.Dims), 0, 1)...)
	}
	if c.err != nil {
		return nil
	}
	return results
}

// moveAxis takes an axis to another place, and keeps the others in order. Both count from the end if they are negative.
func (c *call) moveAxis(x *value, from, to int) *value {
	rank := x.shape.Rank()
	source, target := c.axes(rank, from), c.axes(rank, to)
	if c.err != nil {
		return new(value)
	}
	return c.transpose(x, slices.Insert(slices.Delete(count(rank), source[0], source[0]+1), target[0], source[0])...)
}

// inStages ends the error of a model that is not one graph.
const inStages = "Model.Run and a Session run such a model in stages"

func errUndecided(needs []string, format string, args ...any) error {
	return &undecidedError{errs.Unsupported(format, args...), needs}
}
