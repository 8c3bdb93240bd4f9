// Package expr holds the primitives that tensor operations are made of. The chief one is [Program], a small language of
// fused elementwise work, indexed loads and reductions; [Scan], [TopK] and [Scatter] are what it cannot say.
// A [Bundle] runs several programs as one.
// Each is rendered as kernels for the GPUs, and evaluated in Go for the host and for constant folding.
package expr

import "github.com/streamexec/streamexec/executor"

// Program computes its Nodes once at each point of an index space, and stores some of them.
type Program struct {
	// Dims is the index space.
	Dims []int
	// Reduced is nil, or marks the axes that reductions run over. Points that differ only along those make a row.
	Reduced []bool
	Inputs  []View
	// Counters are views of operands that do not exist, in which each element is its own position.
	Counters []View
	Nodes    []Node
	Outputs  []Output
}

// View maps the index space into a contiguous operand: point i is element Offset + Σ i[d]*Strides[d].
// A stride of 0 broadcasts, and strides may be negative.
type View struct {
	Shape   executor.Shape
	Offset  int
	Strides []int
	// Indexed is one more axis, along which a Fetch or an output's At chooses. An input that has one is not for a Load.
	Indexed Axis
}

// Axis is a dimension of an operand. As a view's Indexed, it is absent unless Stride is positive.
type Axis struct{ Size, Stride int }

func (v View) indexed() bool { return v.Indexed.Stride > 0 }

// Output stores a node through a view that maps no two points to one element. The node has the operand's type.
// If the node is the same all along each row, the view may instead map each row to one element.
type Output struct {
	View
	Value Ref
	// At, if the view has an Indexed axis, is an integer that says where along it each point goes. A place outside the
	// axis writes nothing, and points that the view takes to one element must have different places.
	// A program with reductions has no such output.
	At Ref
}

// refs returns the nodes that storing an output needs.
func (o Output) refs() []Ref {
	if o.indexed() {
		return []Ref{o.Value, o.At}
	}
	return []Ref{o.Value}
}

// Ref is an index into a program's Nodes.
type Ref int

// Node is one value. Its Args come before it. F16 and BF16 values are held as float32,
// and rounded only by a Cast or a store, so a fused chain is at least as exact as its parts.
type Node struct {
	Op   Op
	Type executor.DType
	Args []Ref
	// Input is the operand that a Load or a Fetch reads, or the counter of an Iota.
	Input int
	// Value is that of a Const.
	Value float64
}
