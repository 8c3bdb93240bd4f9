// Package ir holds the graphs that package graph builds and the compiler rewrites and lowers, and their operations: see [Op].
//
// A graph is a list of nodes in which each comes after its arguments. A pass never changes a graph: it makes another
// with a [Rewriter], in one walk.
package ir

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Node applies an operation.
type Node struct {
	// ID is the node's place in its graph.
	ID   int
	Name string
	// Device is a name such as "cuda:1", or empty for the program's own.
	Device string
	Op     Op
	Args   []Value
	Shapes []executor.Shape
	// KeepFloat32 exempts the node from a program's half precision.
	KeepFloat32 bool
	// Varies is set if it depends on an input. A program computes the other nodes only once.
	Varies bool
	// Fusion is set if the node stands for several others.
	Fusion *Fusion

	// declared is Op with the handles that it had, if any.
	declared Op
	reading  *reading
}

// Value is one result of a node.
type Value struct {
	Node  *Node
	Index int
}

// Shape returns the value's type and dimensions.
func (v Value) Shape() executor.Shape { return v.Node.Shapes[v.Index] }

// Varies reports whether the value depends on an input.
func (v Value) Varies() bool { return v.Node.Varies }

// Result returns the node's i'th value.
func (n *Node) Result(i int) Value { return Value{n, i} }

// ArgShapes returns the shape of each argument.
func (n *Node) ArgShapes() []executor.Shape {
	shapes := make([]executor.Shape, len(n.Args))
	for i, arg := range n.Args {
		shapes[i] = arg.Shape()
	}
	return shapes
}

// String names the node in errors.
func (n *Node) String() string { return n.Kind() + " " + strconv.Quote(n.Name) }

// Output is a value that a run hands back.
type Output struct {
	Name  string
	Value Value
}

// Graph is a list of nodes, and the first error met in building it. Its fields are hidden because graph.Graph has them too.
type Graph struct {
	nodes   []*Node
	outputs []Output
	dims    Dims
	ports   map[[2]string]bool
	state   State
	finder  func(name string) (Value, bool)
	// derivations lets [Graph.Bind] take gradients again. A rewritten graph has lost them, or its symbols' values, and is rigid.
	derivations []derivation
	rigid       bool
	err         error
	// culprit is kept apart from err, since users name a node only after they have made it.
	culprit *Node
	// spareNodes and spareValues are allocated together, for what is yet to be added.
	spareNodes  []Node
	spareValues []Value
}

// Nodes returns the nodes in order. The caller must not change them.
func (g *Graph) Nodes() []*Node { return g.nodes }

// Outputs returns the outputs in the order of their declaration.
func (g *Graph) Outputs() []Output { return g.outputs }

// OutputShapes is the shape rule of an operation whose body is the graph.
func (g *Graph) OutputShapes() (shapes []executor.Shape) {
	for _, out := range g.outputs {
		shapes = append(shapes, out.Value.Shape())
	}
	return shapes
}

// Inputs returns the input nodes in the order of their declaration.
func (g *Graph) Inputs() (inputs []*Node) {
	for _, n := range g.nodes {
		if Is[Input](n) {
			inputs = append(inputs, n)
		}
	}
	return inputs
}

// Err returns the first error.
func (g *Graph) Err() error {
	switch {
	case g == nil:
		return errs.Invalid("graph is nil")
	case g.culprit != nil:
		return fmt.Errorf("graph: %v: %w", g.culprit, g.err)
	}
	return errs.In("graph", g.err)
}

// Fail records an error, unless it is nil or there is one already. culprit may be nil.
func (g *Graph) Fail(culprit *Node, err error) {
	if g.err == nil && err != nil {
		g.err, g.culprit = err, culprit
	}
}

// Add appends a node and infers its shapes. Once the graph has an error, the node has none and is left out.
func (g *Graph) Add(node Node) *Node { return g.addShaped(node, nil) }

// AddInferred is Add for a node without symbols, whose operation has just given these valid shapes for its arguments.
func (g *Graph) AddInferred(node Node, shapes []executor.Shape) *Node {
	if Is[Control](&node) || slices.ContainsFunc(node.Args, func(v Value) bool { return !g.Holds(v) }) {
		return g.Add(node)
	}
	return g.addShaped(node, shapes)
}

// mostSpare bounds the nodes and the values that are allocated ahead.
const mostSpare = 128

// reserve makes room for some nodes.
func (g *Graph) reserve(nodes int) {
	g.nodes, g.spareNodes, g.spareValues = make([]*Node, 0, nodes), make([]Node, min(nodes, mostSpare)), make([]Value, min(nodes, mostSpare))
}

func (g *Graph) newValues(count int) []Value {
	if count > len(g.spareValues) || count == 0 {
		if len(g.nodes) < mostSpare || count == 0 || count > mostSpare {
			return make([]Value, count)
		}
		g.spareValues = make([]Value, mostSpare)
	}
	values := g.spareValues[:count:count]
	g.spareValues = g.spareValues[count:]
	return values
}

// addShaped infers the shapes only if it is given none.
func (g *Graph) addShaped(node Node, shapes []executor.Shape) *Node {
	if len(g.spareNodes) == 0 {
		g.spareNodes = make([]Node, min(len(g.nodes)/4+1, mostSpare))
	}
	n := &g.spareNodes[0]
	*n, g.spareNodes = node, g.spareNodes[1:]
	n.ID, n.Shapes = len(g.nodes), nil
	if n.Name == "" {
		n.Name = n.Kind() + "_" + strconv.Itoa(n.ID)
	}
	switch {
	case g.err != nil:
	case shapes == nil:
		g.Fail(n, g.infer(n))
	default:
		n.setShapes(shapes)
	}
	if g.err == nil {
		g.nodes = append(g.nodes, n)
	}
	return n
}

func (g *Graph) infer(n *Node) error {
	for i, arg := range n.Args {
		if err := g.check(arg); err != nil {
			return fmt.Errorf("operand %d %w", i+1, err)
		}
	}
	if err := g.resolveSizes(n); err != nil {
		return err
	}
	if err := g.fitBodies(n); err != nil {
		return err
	}
	shapes, err := n.Op.Infer(n.ArgShapes(), g.dims)
	if err != nil {
		return err
	}
	for _, shape := range shapes {
		if err := shape.Validate(); err != nil {
			return err
		}
	}
	n.setShapes(shapes)
	return nil
}

func (n *Node) setShapes(shapes []executor.Shape) {
	n.Shapes, n.Varies = shapes, Is[Input](n) || slices.ContainsFunc(n.Args, Value.Varies)
}

func (g *Graph) check(v Value) error {
	switch {
	case v.Node == nil:
		return errs.Invalid("is the zero Value")
	case !g.Holds(v):
		return errs.Invalid("belongs to another graph, or to the inside of a branch or a loop")
	}
	return nil
}

// Claim reserves the name of an "input" or an "output".
func (g *Graph) Claim(role, name string) {
	switch {
	case name == "":
		g.Fail(nil, errs.Invalid("an %s needs a name", role))
	case g.ports[[2]string{role, name}]:
		g.Fail(nil, errs.Invalid("there is already an %s named %q", role, name))
	case g.ports == nil:
		g.ports = map[[2]string]bool{{role, name}: true}
	default:
		g.ports[[2]string{role, name}] = true
	}
}

// AddOutput declares an output.
func (g *Graph) AddOutput(name string, v Value) {
	if err := g.check(v); err != nil {
		g.Fail(nil, fmt.Errorf("output %q %w", name, err))
		return
	}
	g.outputs = append(g.outputs, Output{name, v})
}

// Live reports, for each node, whether an output depends on it. With spares, what a fused node would read if it ran
// unfused counts too.
func (g *Graph) Live(spares bool) []bool {
	live := make([]bool, len(g.nodes))
	mark := func(values ...Value) {
		for _, v := range values {
			live[v.Node.ID] = true
		}
	}
	for _, out := range g.outputs {
		mark(out.Value)
	}
	for _, n := range slices.Backward(g.nodes) {
		if !live[n.ID] {
			continue
		}
		mark(n.Args...)
		if spares && n.Fusion != nil {
			mark(n.Fusion.Args...)
		}
	}
	return live
}

// LiveNodes returns the nodes that an output depends on.
func (g *Graph) LiveNodes() []*Node {
	live := g.Live(false)
	return slices.DeleteFunc(slices.Clone(g.nodes), func(n *Node) bool { return !live[n.ID] })
}

// Readers lists the live nodes that read each node, with nil for each output that it is.
func (g *Graph) Readers() [][]*Node {
	// Most nodes have one reader, for which one array has room.
	readers, firsts := make([][]*Node, len(g.nodes)), make([]*Node, len(g.nodes))
	for _, n := range g.LiveNodes() {
		readers[n.ID] = firsts[n.ID : n.ID : n.ID+1]
		for _, arg := range n.Args {
			readers[arg.Node.ID] = append(readers[arg.Node.ID], n)
		}
	}
	for _, out := range g.outputs {
		readers[out.Value.Node.ID] = append(readers[out.Value.Node.ID], nil)
	}
	return readers
}

// Fused reports whether any node stands for several others.
func (g *Graph) Fused() bool {
	return slices.ContainsFunc(g.nodes, func(n *Node) bool { return n.Fusion != nil })
}

func one(shape executor.Shape, err error) ([]executor.Shape, error) {
	return []executor.Shape{shape}, err
}
