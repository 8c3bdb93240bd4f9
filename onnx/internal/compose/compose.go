// Package compose writes ONNX messages for tests. A message is its fields, one after another.
package compose

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Element types, from onnx.proto.
const (
	F32  = 1
	I64  = 7
	Bool = 9
	F16  = 10
)

// Field encodes a field that holds bytes or a message.
func Field(id protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), slices.Concat(parts...))
}

// Text encodes a string field once for each value.
func Text(id protowire.Number, values ...string) (b []byte) {
	for _, v := range values {
		b = append(b, Field(id, []byte(v))...)
	}
	return b
}

// Number encodes an integer field once for each value.
func Number(id protowire.Number, values ...int) (b []byte) {
	for _, v := range values {
		b = protowire.AppendVarint(protowire.AppendTag(b, id, protowire.VarintType), uint64(v))
	}
	return b
}

// Model returns a ModelProto whose graph has the given fields.
func Model(opset int, graph ...[]byte) []byte {
	return slices.Concat(Number(1, 8), Field(7, graph...), Field(8, Number(2, opset)))
}

// Node returns a graph's node, whose last operand is its output. More outputs and attributes may follow.
func Node(name, op string, operands []string, more ...[]byte) []byte {
	last := len(operands) - 1
	return Field(1, Text(1, operands[:last]...), Text(2, operands[last]), Text(3, name), Text(4, op), slices.Concat(more...))
}

// Attribute returns a node's attribute, which is an int, a float64, a string, or a list of int, float32 or string.
func Attribute(name string, value any) []byte {
	var content []byte
	var kind int
	switch v := value.(type) {
	case float64:
		content = protowire.AppendTag(nil, 2, protowire.Fixed32Type)
		content, kind = protowire.AppendFixed32(content, math.Float32bits(float32(v))), 1
	case int:
		content, kind = Number(3, v), 2
	case []int:
		content, kind = Number(8, v...), 7
	case []float32:
		packed, _ := binary.Append(nil, binary.LittleEndian, v) // Only a type of no fixed size fails.
		content, kind = Field(7, packed), 6
	case []string:
		content, kind = Text(9, v...), 8
	default:
		content, kind = Text(4, fmt.Sprint(v)), 3
	}
	return Field(5, Text(1, name), content, Number(20, kind))
}

// Input returns a graph's input. Each dimension is an int or a name.
func Input(name string, elem int, dims ...any) []byte { return Field(11, value(name, elem, dims)) }

// Output returns a graph's output. Each dimension is an int or a name.
func Output(name string, elem int, dims ...any) []byte { return Field(12, value(name, elem, dims)) }

func value(name string, elem int, dims []any) []byte {
	var shape []byte
	for _, d := range dims {
		if size, ok := d.(int); ok {
			shape = append(shape, Field(1, Number(1, size))...)
		} else {
			shape = append(shape, Field(1, Text(2, fmt.Sprint(d)))...)
		}
	}
	return slices.Concat(Text(1, name), Field(2, Field(1, Number(1, elem), Field(2, shape))))
}

// Tensor returns a TensorProto whose elements are in the given fields.
func Tensor(name string, elem int, dims []int, content ...[]byte) []byte {
	return slices.Concat(Number(1, dims...), Number(2, elem), Text(8, name), slices.Concat(content...))
}

// Initializer returns a graph's initializer, whose elements are in the given fields.
func Initializer(name string, elem int, dims []int, content ...[]byte) []byte {
	return Field(5, Tensor(name, elem, dims, content...))
}

// Floats returns an initializer of float32 elements.
func Floats(name string, dims []int, values ...float32) []byte {
	var raw []byte
	for _, v := range values {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
	}
	return Initializer(name, F32, dims, Field(9, raw))
}

// Ints returns an initializer that is a vector of int64.
func Ints(name string, values ...int) []byte {
	return Initializer(name, I64, []int{len(values)}, Number(7, values...))
}

// External returns the fields of a tensor whose elements are in another file.
func External(location, offset string) []byte {
	entry := func(key, value string) []byte { return Field(13, Text(1, key), Text(2, value)) }
	return slices.Concat(entry("location", location), entry("offset", offset), Number(14, 1))
}

// Graph returns a node's attribute that is a graph with the given fields.
func Graph(name string, graph ...[]byte) []byte {
	return Field(5, Text(1, name), Field(6, graph...), Number(20, 5))
}

// Body is [Graph] for one whose inputs and outputs declare no types.
func Body(name string, inputs, outputs []string, graph ...[]byte) []byte {
	for _, in := range inputs {
		graph = append(graph, Field(11, Text(1, in)))
	}
	for _, out := range outputs {
		graph = append(graph, Field(12, Text(1, out)))
	}
	return Graph(name, graph...)
}

// Function returns a field to append to a model: a function of the domain "local". It takes nodes as [Node] returns them,
// and the defaults of attributes as [Attribute] does.
func Function(name string, inputs, outputs []string, parts ...[]byte) []byte {
	fields := [][]byte{Text(1, name), Text(4, inputs...), Text(5, outputs...), Text(10, "local")}
	for _, part := range parts {
		id, _, n := protowire.ConsumeTag(part)
		content, _ := protowire.ConsumeBytes(part[n:])
		fields = append(fields, Field(map[protowire.Number]protowire.Number{1: 7, 5: 11}[id], content))
	}
	return Field(25, fields...)
}

// Reference returns an attribute of a function's node, which stands for one of the call's.
func Reference(name, to string) []byte { return Field(5, Text(1, name), Text(21, to)) }
