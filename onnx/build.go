package onnx

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// maxSteps bounds the nodes that are built and the operations that they become, folded or not, since some become many.
const maxSteps = 3 * onnxpb.MaxNodes

// value is a tensor of the model. A constant joins the graph only when a node there reads it,
// so shape computations leave nothing behind.
type value struct {
	name     string
	shape    executor.Shape
	constant bool
	data     []byte
	placed   ir.Value
	// narrow is set if the model gives it a narrower type than that of shape.
	narrow onnxpb.DataType
	kind   kind
	// items are those of a sequence.
	items []*value
	// promised names the output of a node that is yet to be built, which the value stands for.
	promised string
	// lodging is set for a tied value that has room to grow.
	lodging *lodging
	// shortest is set, in a [steady] graph, for a value that depends on the cache's length. It is that value at a length of 1.
	shortest *value
	padding  filling
}

func constantOf(name string, t Tensor) *value {
	return &value{name: name, shape: t.Shape, constant: true, data: t.Data}
}

// builder makes the graph's internal form directly. That lets it fold an operation by the operation's own rules,
// and share the model's weights where package graph would copy them.
type builder struct {
	*Model
	graph  *ir.Graph
	values map[string]*value
	// read holds the values that a node or an output takes.
	read               map[string]bool
	steps, foldedBytes int
	// folded remembers the results of small folds.
	folded map[string][][]byte
	// enclosed counts the bodies that are open.
	enclosed int
	// rest takes the nodes that must wait for a later stage. If it is nil, they fail.
	rest *remainder
	// changing is set if the graph is one of many, each for other sizes.
	changing bool
	// steady is set if the graph is to serve all lengths of a cache.
	steady *steady
	// interrupted returns the error of the caller's context.
	interrupted func() error
}

var errNilModel = errs.Invalid("onnx: the model is nil")

// Graph builds the model's graph. Its inputs and outputs have the model's names. It is an ordinary graph, to which
// nodes may be added, and [graph.Graph.Value] finds the model's values in it by their names.
func (m *Model) Graph(b Bindings) (*graph.Graph, error) {
	return m.GraphContext(context.Background(), b)
}

// GraphContext is [Model.Graph], but gives up once ctx ends.
func (m *Model) GraphContext(ctx context.Context, b Bindings) (*graph.Graph, error) {
	if m == nil {
		return nil, errNilModel
	}
	g, err := m.build(ctx, b)
	return (*graph.Graph)(g), fail(m.file, err)
}

func (m *Model) newBuilder(ctx context.Context) *builder {
	return &builder{
		Model: m, graph: new(ir.Graph), values: make(map[string]*value, len(m.read)), read: m.read, folded: map[string][][]byte{}, interrupted: ctx.Err,
	}
}

func (m *Model) build(ctx context.Context, bindings Bindings) (*ir.Graph, error) {
	if m.mappings.Closed() {
		return nil, errs.Invalid("the model is closed")
	}
	b := m.newBuilder(ctx)
	outputs := bindings.Outputs
	if outputs == nil {
		for _, out := range m.outputs {
			outputs = append(outputs, out.Name)
		}
	}
	b.read = maps.Clone(b.read)
	for _, name := range outputs {
		b.read[name] = true
	}
	if err := b.addInputs(bindings); err != nil {
		return nil, err
	}
	if err := mapped.Guard(func() error { return b.addNodes(m.nodes) }); undecided(err) {
		return nil, fmt.Errorf("%w (%s)", err, inStages)
	} else if err != nil {
		return nil, err
	}
	for _, name := range outputs {
		v, err := b.lookup(name)
		if err != nil {
			return nil, err
		}
		if v.kind != aTensor {
			return nil, errNoTensor(name, v.kind)
		}
		b.graph.Claim("output", name)
		b.graph.AddOutput(name, b.place(v))
	}
	if err := b.graph.Err(); err != nil {
		return nil, err
	}
	b.graph.SetFinder(b.find)
	return b.graph, nil
}

func errNoTensor(output string, k kind) error {
	return errs.Unsupported("output %q is %v, but only tensors can leave a model", output, k)
}

func (b *builder) addNodes(nodes []*onnxpb.Node) error {
	c := new(call)
	for _, n := range nodes {
		if err := b.step(); err != nil {
			return err
		}
		if b.rest.follows(n) {
			continue
		}
		if err := b.addNode(c, n); err != nil && !b.rest.putsOff(n, err) {
			return fmt.Errorf("%s %q: %w", n.Op, nameOf(n), err)
		}
	}
	return nil
}

// find returns a value of the model, which joins the graph now if it is a constant that no node has read.
func (b *builder) find(name string) (ir.Value, bool) {
	v, err := b.lookup(name)
	if err != nil || !v.constant && !b.graph.Holds(v.placed) {
		return ir.Value{}, false
	}
	return b.place(v), true
}

func (m *Model) readValues() map[string]bool {
	read := map[string]bool{}
	for _, n := range allNodes(m.nodes) {
		for _, name := range n.Inputs {
			read[name] = true
		}
		for _, a := range n.Attributes {
			for i := 0; a.Graph != nil && i < len(a.Graph.Outputs); i++ {
				read[a.Graph.Outputs[i].Name] = true
			}
		}
	}
	for _, out := range m.outputs {
		read[out.Name] = true
	}
	delete(read, "")
	return read
}

func (b *builder) addInputs(bindings Bindings) error {
	shapes, err := b.inputShapes(bindings)
	if err != nil {
		return err
	}
	for _, in := range b.inputsUnder(bindings) {
		shape := in.DType.Shape(shapes[in.Name].Dims...)
		if t, ok := bindings.Constants[in.Name]; ok {
			b.values[in.Name] = constantOf(in.Name, Tensor{shape, t.Data}).as(b.narrow[in.Name])
			continue
		}
		b.addSource(ir.Input{Name: in.Name, Shape: shape})
	}
	for _, name := range bindings.Variables {
		if err := b.addVariable(name); err != nil {
			return fmt.Errorf("variable %q: %w", name, err)
		}
	}
	return nil
}

func (b *builder) addSource(op ir.Input) {
	b.graph.Claim("input", op.Name)
	node := b.graph.Add(ir.Node{Name: op.Name, Op: op})
	b.values[op.Name] = &value{name: op.Name, shape: op.Shape, placed: node.Result(0), narrow: b.narrow[op.Name]}
}

// lookup returns a value that has been made, or an initializer.
func (b *builder) lookup(name string) (*value, error) {
	if v, ok := b.values[name]; ok {
		return v, nil
	}
	message, ok := b.initializers[name]
	if !ok {
		return nil, errs.Invalid("nothing produces %q", name)
	}
	t, err := tensorOf(message)
	if err != nil {
		return nil, fmt.Errorf("initializer %q: %w", name, err)
	}
	b.values[name] = constantOf(name, t).as(message.Type.Narrow())
	return b.values[name], nil
}

// addNode overwrites c, which spares each node an allocation.
func (b *builder) addNode(c *call, n *onnxpb.Node) (err error) {
	op := operators[n.Op]
	*c = call{builder: b, node: n, operator: op, inputs: make([]*value, len(n.Inputs)), consulted: make([]bool, len(n.Attributes))}
	for i, name := range n.Inputs {
		if name == "" {
			continue
		}
		if c.inputs[i], err = b.lookup(name); err != nil {
			return err
		}
	}
	if err := op.checkInputs(c.inputs); err != nil {
		return err
	}
	build := op.build
	if b.steady != nil {
		build = (*call).buildSteadily
	}
	first := build(c)
	if c.err != nil {
		return cmp.Or(b.interrupted(), c.err)
	}
	if err := c.checkAttributes(op.harmless); err != nil {
		return err
	}
	results := append(append(make([]*value, 0, 4), first), c.more...)
	for i, name := range n.Outputs {
		switch {
		case name == "" || !b.read[name] && i < op.outputs:
		case i >= len(results):
			return errs.Invalid("it has an output %d, %q, but the operator yields only %d here", i+1, name, len(results))
		case results[i].promised != "":
			c.next = append(c.next, identities([]string{results[i].promised}, []string{name})...)
		default:
			b.values[name] = results[i]
		}
	}
	if c.next == nil {
		return nil
	}
	return b.addNodes(c.next)
}

// place returns v in the graph. A constant that joined it inside a body has left with that.
func (b *builder) place(v *value) ir.Value {
	if v.constant && !b.graph.Holds(v.placed) {
		v.placed = b.graph.Add(ir.Node{Name: v.name, Op: ir.Constant{Shape: v.shape, Data: v.data}}).Result(0)
	}
	return v.placed
}

// step accounts for a node or an operation.
func (b *builder) step() error {
	if b.steps++; b.steps > maxSteps {
		return errs.Invalid("the graph has more operations than the limit of %d", maxSteps)
	}
	return b.interrupted()
}

// emit folds an operation if it may and can, or else adds it to the graph.
func (b *builder) emit(name string, op ir.Op, args []*value, folds bool) ([]*value, error) {
	if err := b.step(); err != nil {
		return nil, err
	}
	argShapes := make([]executor.Shape, len(args))
	for i, arg := range args {
		argShapes[i] = arg.shape
	}
	shapes, err := op.Infer(argShapes, nil)
	for i := 0; i < len(shapes) && err == nil; i++ {
		err = shapes[i].Validate()
	}
	if err != nil {
		return nil, err
	}
	results := make([]*value, len(shapes))
	if folds {
		folded, err := b.fold(op, args, argShapes, shapes)
		for i, data := range folded {
			results[i] = constantOf(name, Tensor{shapes[i], data})
		}
		if folded != nil || err != nil {
			return results, err
		}
	}
	operands := make([]ir.Value, len(args))
	for i, arg := range args {
		operands[i] = b.place(arg)
	}
	node := b.graph.AddInferred(ir.Node{Name: name, Op: op, Args: operands}, shapes)
	for i, shape := range shapes {
		results[i] = &value{name: name, shape: shape, placed: node.Result(i)}
	}
	return results, b.graph.Err()
}
