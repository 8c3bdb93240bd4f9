package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// The operators have been compared with ONNX's definitions for these opsets.
const oldestOpset, newestOpset = 7, 29

// Model is a checked model whose shapes are not yet fixed. It never changes, so goroutines may share it.
type Model struct {
	file            string
	files           []string
	opset           int
	inputs, outputs []Port
	initializers    map[string]*onnxpb.Tensor
	// mappings is nil unless the weights are still in their files.
	mappings *mapped.Set
	// optional holds the inputs that are initializers too.
	optional []Port
	// nodes holds those that the outputs depend on, each after its producers.
	nodes []*onnxpb.Node
	// static holds the values whose elements decide what is built.
	static map[string]bool
	// refitted holds the nodes that repeat or cut a tensor to sizes that they measure on another.
	refitted map[*onnxpb.Node]bool
	// read holds those that a node or an output takes.
	read map[string]bool
	// narrow holds the type of each input that is held in a wider one.
	narrow map[string]onnxpb.DataType
	// opaque says that it has such an operator, so that the elements of any value may decide what is built.
	opaque bool
}

// Port is an input or an output, as the model declares it.
type Port struct {
	Name string
	// DType is 0 for an output whose type is not declared.
	DType executor.DType
	// Dims is nil if not even the rank is declared. A scalar's is empty.
	Dims []Dim
	// Static marks an input whose elements decide a shape. It needs an entry in [Bindings.Constants].
	Static bool
}

// String returns a form like "images f32[batch 3 224 224]".
func (p Port) String() string { return p.Name + " " + p.shape() }

func (p Port) shape() string {
	dtype := "?"
	if p.DType != 0 {
		dtype = p.DType.String()
	}
	if p.Dims == nil {
		return dtype + "[...]"
	}
	return fmt.Sprintf("%s%v", dtype, p.Dims)
}

// Dim is a declared dimension.
type Dim struct {
	// Size is -1 for a symbolic dimension.
	Size int
	// Name is that of a symbolic dimension, if it has one. Dimensions of one name have one size,
	// unless they are [Dim.Independent].
	Name string
}

// Independent reports whether a dimension is symbolic and tied to no other. It has no name, or else one that exporters
// write for every size that they do not know: "None", "*" or "-1".
func (d Dim) Independent() bool {
	return d.Size < 0 && slices.Contains([]string{"", "None", "*", "-1"}, d.Name)
}

// String returns the size, the name, or "?".
func (d Dim) String() string {
	switch {
	case d.Size >= 0:
		return strconv.Itoa(d.Size)
	case d.Name != "":
		return d.Name
	}
	return "?"
}

// Inputs returns the inputs in the model's order, less those that are initializers.
func (m *Model) Inputs() []Port { return clonePorts(m.inputs) }

// OptionalInputs returns the inputs that are initializers too. Each is a constant with the initializer's elements,
// unless [Bindings] or [Model.Run] is given it by name.
func (m *Model) OptionalInputs() []Port { return clonePorts(m.optional) }

// Outputs returns the outputs in the model's order.
func (m *Model) Outputs() []Port { return clonePorts(m.outputs) }

func clonePorts(ports []Port) []Port {
	ports = slices.Clone(ports)
	for i := range ports {
		ports[i].Dims = slices.Clone(ports[i].Dims)
	}
	return ports
}

func newModel(file string, message *onnxpb.Model) (*Model, error) {
	m := &Model{file: file, opset: message.Opset, initializers: map[string]*onnxpb.Tensor{}}
	for _, f := range message.Functions {
		// A graph that only calls functions need not import the default operators itself.
		m.opset = cmp.Or(m.opset, f.Opset)
	}
	g, err := resolve(message)
	if err == nil {
		err = m.adopt(g)
	}
	if err != nil {
		return nil, fail(file, err)
	}
	if m.opset > newestOpset {
		logs.Log(logs.Warning, "the model's opset is newer than any known, so its operators keep their last known meaning",
			"file", file, "opset", m.opset, "known", newestOpset)
	}
	return m, nil
}

func (m *Model) adopt(g *onnxpb.Graph) (err error) {
	if len(g.Outputs) == 0 {
		return errs.Invalid("the model has no outputs")
	}
	if m.nodes, err = order(g); err != nil {
		return err
	}
	all := allNodes(m.nodes)
	if err := checkOperators(all); err != nil {
		return err
	}
	if slices.ContainsFunc(all, m.predates) {
		return errs.Unsupported("opset %d is not supported: convert the model to opset %d or later", m.opset, oldestOpset)
	}
	for _, t := range g.Initializers {
		m.initializers[t.Name] = t
	}
	m.static, m.refitted = staticValues(m.nodes), refittedNodes(m.nodes)
	m.narrow = map[string]onnxpb.DataType{}
	m.opaque = slices.ContainsFunc(m.nodes, func(n *onnxpb.Node) bool { return operators[n.Op].opaque })
	for _, info := range g.Inputs {
		m.narrow[info.Name] = info.Type.Narrow()
		if m.initializers[info.Name] != nil {
			m.optional = append(m.optional, portOf(info, m.static[info.Name]))
			continue
		}
		if _, err := info.Type.Held(); err != nil {
			return fmt.Errorf("input %q: %w", info.Name, err)
		}
		m.inputs = append(m.inputs, portOf(info, m.static[info.Name]))
	}
	listed := map[string]bool{}
	for _, info := range g.Outputs {
		if info.Container {
			return errs.Unsupported("output %q is a sequence, a map or optional, but only tensors can leave a model", info.Name)
		}
		if !listed[info.Name] {
			m.outputs = append(m.outputs, portOf(info, false))
		}
		listed[info.Name] = true
	}
	m.read = m.readValues()
	return nil
}

// predates reports whether the model's opset is too old for a node. It says nothing of the operators of other domains.
func (m *Model) predates(n *onnxpb.Node) bool {
	return !strings.Contains(n.Op, ".") && (m.opset < 1 || m.opset < oldestOpset && !operators[n.Op].timeless)
}

func portOf(info onnxpb.ValueInfo, static bool) Port {
	p := Port{Name: info.Name, Static: static}
	p.DType, _ = info.Type.Held()
	if info.Dims != nil {
		p.Dims = make([]Dim, len(info.Dims))
	}
	for i, d := range info.Dims {
		// Some exporters write this for each dimension that they do not know, and do not mean them to be equal.
		if d.Name == "?" {
			d.Name = ""
		}
		p.Dims[i] = Dim(d)
	}
	return p
}

// checkOperators names every operator that has no row in the table.
func checkOperators(nodes []*onnxpb.Node) error {
	missing := map[string]bool{}
	for _, n := range nodes {
		if _, ok := operators[n.Op]; !ok {
			missing[n.Op] = true
		}
	}
	if len(missing) > 0 {
		return errs.Unsupported("unsupported operators: %s", strings.Join(slices.Sorted(maps.Keys(missing)), ", "))
	}
	return nil
}

// staticValues returns the values whose elements must be known while the graph is built.
func staticValues(nodes []*onnxpb.Node) map[string]bool {
	static := map[string]bool{}
	for _, n := range slices.Backward(nodes) {
		op := operators[n.Op]
		all := !op.opaque && slices.ContainsFunc(n.Outputs, func(name string) bool { return static[name] })
		for i, name := range n.Inputs {
			if name != "" && (all && !slices.Contains(op.unread, i) || slices.Contains(op.static, i)) {
				static[name] = true
			}
		}
	}
	return static
}

func refittedNodes(nodes []*onnxpb.Node) map[*onnxpb.Node]bool {
	measured, refitted := map[string]bool{}, map[*onnxpb.Node]bool{}
	isMeasured := func(name string) bool { return name != "" && measured[name] }
	for _, n := range nodes {
		for _, name := range n.Outputs {
			measured[name] = n.Op == "Shape" || n.Op == "Size" || slices.ContainsFunc(n.Inputs, isMeasured)
		}
		if (n.Op == "Expand" || n.Op == "Tile" || n.Op == "Slice") && len(n.Inputs) > 0 && slices.ContainsFunc(n.Inputs[1:], isMeasured) {
			refitted[n] = true
		}
	}
	return refitted
}
