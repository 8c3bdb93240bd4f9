// Package onnxpb decodes the parts of onnx.proto that running a model needs.
//
// Each length and count in a file is checked, against what the file holds and against the limits below, before
// anything is allocated for it. Tensors have at most [executor.MaxRank] dimensions.
package onnxpb

import (
	"weak"

	"github.com/streamexec/streamexec/executor"
)

const (
	// MaxSize is the most bytes in a file, as protobuf has it. External weights do not count.
	MaxSize = 1<<31 - 1
	// MaxNodes is the most nodes in a model, and the most initializers, inputs and outputs of a graph.
	MaxNodes = 1 << 20
	// MaxEntries bounds the attributes, their list items and the operands of all nodes together.
	MaxEntries = 1 << 23
	// MaxNesting is how deep graphs may lie within the attributes of others.
	MaxNesting = 32
)

// Model is a ModelProto.
type Model struct {
	// Opset is the version of the default operator set, or 0 if the model imports none.
	Opset     int
	Graph     *Graph
	Functions []*Function
	// External names the files of its external weights.
	External []string
}

// Graph is a GraphProto.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []ValueInfo
}

// Node is a NodeProto. An input or output named "" is absent.
type Node struct {
	Name string
	// Op is the operator, preceded by its domain and a dot unless that is the default one.
	Op              string
	Inputs, Outputs []string
	Attributes      []*Attribute
	// Overload chooses among the functions of one name.
	Overload string
	// Captures is for the values that its graphs read from outside them. Decoding leaves it empty.
	Captures []string
}

// Attribute is an AttributeProto. A single number is a list of one.
type Attribute struct {
	Name   string
	Ints   []int64
	Floats []float32
	Text   string
	Texts  []string
	Tensor *Tensor
	Graph  *Graph
	// Reference, within a function, names the attribute of the call that this one stands for.
	Reference string
}

// ValueInfo is a ValueInfoProto.
type ValueInfo struct {
	Name string
	// Type is 0 for a value that is not a tensor.
	Type DataType
	// Container marks one that is declared a sequence, a map or optional.
	Container bool
	// Dims is nil where the rank is unknown.
	Dims []Dim
}

// Dim is a dimension whose Size is -1 unless it is fixed.
type Dim struct {
	Size int
	Name string
}

// Tensor is a TensorProto.
type Tensor struct {
	Name string
	Type DataType
	// Shape has no DType, and Data is nil, if no type of executor's holds Type.
	Shape executor.Shape
	// Data is little-endian and row-major, and packed if Type is narrow. It may share the decoded file's memory.
	Data []byte
	// external is where Data lies until it has been read.
	external *extent
	// widened is the latest copy that Elements made.
	widened weak.Pointer[byte]
}
