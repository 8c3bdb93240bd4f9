package onnxpb

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/mapped"
)

// Field numbers, from onnx.proto.
const (
	modelIRVersion, modelGraph, modelOpset = 1, 7, 8
	opsetDomain, opsetVersion              = 1, 2

	graphNode, graphInitializer, graphInput, graphOutput, graphSparse = 1, 5, 11, 12, 15

	nodeInput, nodeOutput, nodeName, nodeOp, nodeAttribute, nodeDomain = 1, 2, 3, 4, 5, 7

	attrName, attrFloat, attrInt, attrText, attrTensor, attrGraph, attrFloats, attrInts, attrTexts = 1, 2, 3, 4, 5, 6, 7, 8, 9

	infoName, infoType, typeTensor, typeElement, typeShape, shapeDim, dimSize, dimName = 1, 2, 1, 1, 2, 1, 1, 2
	typeSequence, typeMap, typeOptional                                                = 4, 5, 9
)

// decoder counts what the limits bound, across a whole file.
type decoder struct {
	nodes, entries, depth int
	external              []*Tensor
	// set is nil unless the file is mapped.
	set *mapped.Set
}

// entry accounts for one more item of a list.
func (d *decoder) entry() error {
	if d.entries++; d.entries > MaxEntries {
		return errs.Invalid("the model has more operands and attribute values than the limit of %d", MaxEntries)
	}
	return nil
}

func (d *decoder) model(data []byte) (*Model, error) {
	// Writers put fields in order. Without this check, most files of other kinds would seem to be cut short.
	if id, wire, _ := protowire.ConsumeTag(data); (id != modelIRVersion || wire != protowire.VarintType) &&
		walk(data, func(field) error { return nil }) != nil {
		return nil, errMalformed
	}
	m := new(Model)
	imports := false
	err := walk(data, func(f field) (err error) {
		switch f.id {
		case modelGraph:
			m.Graph, err = d.graph(f)
		case modelFunction:
			err = add(&m.Functions, d.function, f)
		case modelOpset:
			imports = true
			err = m.opset(f)
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case m.Graph == nil:
		return nil, errs.Invalid("there is no graph: the file is cut short, or is not an ONNX model")
	case !imports:
		return nil, errs.Invalid("there is no opset: the file is cut short, or is older than opset 7")
	}
	for _, t := range d.external {
		if !slices.Contains(m.External, t.external.file) {
			m.External = append(m.External, t.external.file)
		}
	}
	return m, nil
}

func isDefaultDomain(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (m *Model) opset(f field) error {
	var domain string
	var version uint64
	err := f.walk(func(f field) error {
		switch f.id {
		case opsetDomain:
			domain = string(f.bytes)
		case opsetVersion:
			version = f.number
		}
		return nil
	})
	if isDefaultDomain(domain) {
		m.Opset = max(m.Opset, int(min(version, math.MaxInt32)))
	}
	return err
}

func (d *decoder) graph(f field) (*Graph, error) {
	if d.depth > MaxNesting {
		return nil, errs.Invalid("graphs are nested deeper than the limit of %d", MaxNesting)
	}
	d.depth++
	defer func() { d.depth-- }()
	if err := d.count(f); err != nil {
		return nil, err
	}
	g := new(Graph)
	return g, f.walk(func(f field) error {
		switch f.id {
		case graphNode:
			return add(&g.Nodes, d.node, f)
		case graphInitializer:
			return add(&g.Initializers, d.tensor, f)
		case graphInput:
			return add(&g.Inputs, valueInfo, f)
		case graphOutput:
			return add(&g.Outputs, valueInfo, f)
		case graphSparse:
			return errs.Unsupported("sparse initializers are not supported")
		}
		return nil
	})
}

// count refuses a graph that is too large before any of it is decoded.
func (d *decoder) count(graph field) error {
	values := 0
	return graph.walk(func(f field) error {
		switch f.id {
		case graphNode:
			if err := d.countNode(); err != nil {
				return err
			}
			return f.walk(d.countInNode)
		case graphInitializer, graphInput, graphOutput:
			if values++; values > MaxNodes {
				return errs.Invalid("a graph has more initializers, inputs and outputs than the limit of %d", MaxNodes)
			}
			return d.entry()
		}
		return nil
	})
}

func (d *decoder) countInNode(f field) error {
	if err := d.entry(); err != nil || f.id != nodeAttribute {
		return err
	}
	item := func(uint64) error { return d.entry() }
	return f.walk(func(f field) error {
		switch f.id {
		case attrTexts:
			return d.entry()
		case attrInt, attrInts:
			return f.numbers(protowire.VarintType, item)
		case attrFloat, attrFloats:
			return f.numbers(protowire.Fixed32Type, item)
		}
		return nil
	})
}

func add[T any](list *[]T, decode func(field) (T, error), f field) error {
	item, err := decode(f)
	*list = append(*list, item)
	return err
}

func (d *decoder) node(f field) (*Node, error) {
	n := new(Node)
	var domain string
	err := f.walk(func(f field) error {
		switch f.id {
		case nodeInput:
			n.Inputs = append(n.Inputs, string(f.bytes))
		case nodeOutput:
			n.Outputs = append(n.Outputs, string(f.bytes))
		case nodeName:
			n.Name = string(f.bytes)
		case nodeOp:
			n.Op = string(f.bytes)
		case nodeOverload:
			n.Overload = string(f.bytes)
		case nodeDomain:
			domain = string(f.bytes)
		case nodeAttribute:
			return add(&n.Attributes, d.attribute, f)
		}
		return nil
	})
	if !isDefaultDomain(domain) {
		n.Op = domain + "." + n.Op
	}
	return n, err
}

func (d *decoder) attribute(f field) (*Attribute, error) {
	a := new(Attribute)
	return a, f.walk(func(f field) (err error) {
		switch f.id {
		case attrName:
			a.Name = string(f.bytes)
		case attrReference:
			a.Reference = string(f.bytes)
		case attrText:
			a.Text = string(f.bytes)
		case attrTexts:
			a.Texts = append(a.Texts, string(f.bytes))
		case attrInt, attrInts:
			err = f.numbers(protowire.VarintType, func(v uint64) error {
				a.Ints = append(a.Ints, int64(v))
				return nil
			})
		case attrFloat, attrFloats:
			err = f.numbers(protowire.Fixed32Type, func(v uint64) error {
				a.Floats = append(a.Floats, math.Float32frombits(uint32(v)))
				return nil
			})
		case attrTensor:
			a.Tensor, err = d.tensor(f)
		case attrGraph:
			a.Graph, err = d.graph(f)
		}
		return err
	})
}

func valueInfo(f field) (ValueInfo, error) {
	var v ValueInfo
	err := f.walk(func(f field) error {
		switch f.id {
		case infoName:
			v.Name = string(f.bytes)
		case infoType:
			return f.walk(func(f field) error {
				if v.Container = v.Container || f.id == typeSequence || f.id == typeMap || f.id == typeOptional; f.id == typeTensor {
					return v.tensorType(f)
				}
				return nil
			})
		}
		return nil
	})
	return v, err
}

func (v *ValueInfo) tensorType(f field) error {
	return f.walk(func(f field) error {
		switch f.id {
		case typeElement:
			v.Type = DataType(f.number)
		case typeShape:
			v.Dims = []Dim{}
			return f.only(shapeDim, func(f field) error {
				if len(v.Dims) == executor.MaxRank {
					return errs.Invalid("%q has more dimensions than the limit of %d", v.Name, executor.MaxRank)
				}
				return add(&v.Dims, dim, f)
			})
		}
		return nil
	})
}

func dim(f field) (Dim, error) {
	d := Dim{Size: -1}
	err := f.walk(func(f field) error {
		switch f.id {
		case dimSize:
			// Some exporters write -1 for a size that is not fixed.
			d = Dim{Size: max(int(f.number), -1)}
		case dimName:
			d = Dim{Size: -1, Name: string(f.bytes)}
		}
		return nil
	})
	return d, err
}
