package onnxpb

import "github.com/streamexec/streamexec/internal/base/errs"

// Field numbers, from onnx.proto.
const (
	modelFunction, nodeOverload, attrReference = 25, 8, 21

	functionName, functionInput, functionOutput, functionNode        = 1, 4, 5, 7
	functionOpset, functionDomain, functionDefault, functionOverload = 9, 10, 11, 13
)

// Function is a FunctionProto, which defines an operator by the nodes that compute it.
type Function struct {
	// Op and Overload are those of the nodes that call it.
	Op, Overload    string
	Inputs, Outputs []string
	Nodes           []*Node
	Defaults        []*Attribute
	// Opset is as in [Model].
	Opset int
}

func (d *decoder) function(f field) (*Function, error) {
	if err := f.walk(d.countInFunction); err != nil {
		return nil, err
	}
	var (
		fn      Function
		imports Model
		domain  string
	)
	err := f.walk(func(f field) error {
		switch f.id {
		case functionName:
			fn.Op = string(f.bytes)
		case functionDomain:
			domain = string(f.bytes)
		case functionOverload:
			fn.Overload = string(f.bytes)
		case functionInput:
			fn.Inputs = append(fn.Inputs, string(f.bytes))
		case functionOutput:
			fn.Outputs = append(fn.Outputs, string(f.bytes))
		case functionNode:
			return add(&fn.Nodes, d.node, f)
		case functionDefault:
			return add(&fn.Defaults, d.attribute, f)
		case functionOpset:
			return imports.opset(f)
		}
		return nil
	})
	if fn.Opset = imports.Opset; !isDefaultDomain(domain) {
		fn.Op = domain + "." + fn.Op
	}
	if err != nil {
		return nil, err
	}
	return &fn, d.countNode()
}

func (d *decoder) countInFunction(f field) error {
	switch f.id {
	case functionNode:
		if err := d.countNode(); err != nil {
			return err
		}
		return f.walk(d.countInNode)
	case functionDefault:
		f.id = nodeAttribute
		return d.countInNode(f)
	}
	return d.entry()
}

func (d *decoder) countNode() error {
	if d.nodes++; d.nodes > MaxNodes {
		return errs.Invalid("the model has more nodes than the limit of %d", MaxNodes)
	}
	return nil
}
