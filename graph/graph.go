// Package graph describes a computation on tensors. It touches no device: package program compiles and runs a graph.
//
// Each operation is a method that checks its operands' shapes and returns a [Value]. None returns an error. The first
// one is kept, later calls do nothing, and [Graph.Err] and program.Compile return it.
//
// Operands of one operation have one element type, unless its comment says otherwise. An axis counts from the end if
// it is negative. Slices passed to a graph are copied.
//
// What package dnn runs takes its types, which are F16, BF16 and F32: convolutions, pools, norms, softmax, attention and losses.
package graph

import (
	"bytes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Graph is a computation with named inputs and outputs. One goroutine builds it; after that, any number may compile it.
type Graph ir.Graph

// New returns an empty graph.
func New() *Graph { return new(Graph) }

// Err returns the first error met in building the graph. It names the node at fault.
func (g *Graph) Err() error { return g.ir().Err() }

// String lists the nodes, one a line, for people to read.
func (g *Graph) String() string { return g.ir().String() }

func (g *Graph) ir() *ir.Graph { return (*ir.Graph)(g) }

// Value is a tensor that a node yields. It belongs to the graph that made it.
type Value struct{ v ir.Value }

func init() {
	ir.Wrap = func(v ir.Value) any { return Value{v} }
	ir.Unwrap = func(v any) ir.Value { return v.(Value).v }
}

// Shape returns the value's type and dimensions, with each named dimension at its declared size.
// It is the zero Shape if the graph had failed by the time the value was made.
//
// These numbers do not follow named dimensions, as [Graph.DimOf] does. If one is given to a later node as a size,
// compiling with other sizes fails. No such check can see a number that was computed from one, such as half of it.
func (v Value) Shape() executor.Shape {
	if v.v.Node != nil {
		v.v.Node.NoteReading()
	}
	return v.shape()
}

func (v Value) shape() executor.Shape {
	if v.v.Node == nil || v.v.Node.Shapes == nil {
		return executor.Shape{}
	}
	return clone(v.v.Shape())
}

// Named gives the value's node the name that errors and reports use, and returns v. An empty name changes nothing.
func (v Value) Named(name string) Value {
	if v.v.Node != nil && name != "" {
		v.v.Node.Name = name
	}
	return v
}

// On places the value's node on a device, named as for [executor.Open], and returns v.
// By default, and with "", a node runs on the device that the graph is compiled for.
func (v Value) On(device string) Value {
	if v.v.Node != nil {
		v.v.Node.Device = ir.DeviceName(device)
	}
	return v
}

// Input declares a tensor that each run is given. Its name is unique among the inputs.
func (g *Graph) Input(name string, shape executor.Shape) Value {
	g.ir().Claim("input", name)
	return g.add(ir.Input{Name: name, Shape: clone(shape)}).Named(name)
}

// Output declares a tensor that each run writes. Its name is unique among the outputs.
func (g *Graph) Output(name string, v Value) {
	g.ir().Claim("output", name)
	g.ir().AddOutput(name, v.v)
}

// Value returns the value of a name: one that it has in the model that the graph was imported from, or else that of an
// output, or else that of the last input, variable or node to have it. An unknown name is an error.
func (g *Graph) Value(name string) Value { return Value{g.ir().Find(name)} }

// Constant holds data, in row-major order. With no dims it is a vector.
func Constant[T executor.Element](g *Graph, data []T, dims ...int) Value {
	if len(dims) == 0 {
		dims = []int{len(data)}
	}
	return g.ConstantBytes(executor.DTypeOf[T]().Shape(dims...), hostmem.Bytes(data))
}

// ConstantBytes holds elements given as little-endian bytes, in row-major order.
func (g *Graph) ConstantBytes(shape executor.Shape, data []byte) Value {
	return g.add(ir.Constant{Shape: clone(shape), Data: bytes.Clone(data)})
}

// Fill is a constant whose elements all equal value. It takes no host memory, however large it is.
func (g *Graph) Fill(shape executor.Shape, value float64) Value {
	return g.add(ir.Fill{Shape: clone(shape), Value: value})
}

// Iota is a constant in which each element is its own coordinate along an axis.
func (g *Graph) Iota(shape executor.Shape, axis int) Value {
	return g.add(ir.Iota{Shape: clone(shape), Axis: axis})
}

// add appends a node and returns its first result.
func (g *Graph) add(op ir.Op, args ...Value) Value {
	values := make([]ir.Value, len(args))
	for i, arg := range args {
		values[i] = arg.v
	}
	n := g.ir().Add(ir.Node{Op: op, Args: values})
	g.ir().Watch(n)
	return Value{n.Result(0)}
}

// sibling returns another result of the same node.
func (v Value) sibling(i int) Value { return Value{v.v.Node.Result(i)} }

// withOptional appends an operand unless it is the zero Value.
func withOptional(optional Value, args ...Value) []Value {
	if optional == (Value{}) {
		return args
	}
	return append(args, optional)
}

func clone(shape executor.Shape) executor.Shape { return shape.DType.Shape(shape.Dims...) }
