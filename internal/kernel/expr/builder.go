package expr

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// New starts a program over an index space.
func New(dims ...int) *Program { return &Program{Dims: slices.Clone(dims)} }

// NewReduction starts a program whose reductions run over some axes of an index space.
func NewReduction(dims []int, axes ...int) *Program {
	p := New(dims...)
	p.Reduced = make([]bool, len(dims))
	for _, d := range axes {
		p.Reduced[d] = true
	}
	return p
}

// PerRow views an operand that has an element for each row, in order.
func (p *Program) PerRow(shape executor.Shape) View {
	return View{Shape: shape, Strides: p.stridesOver(false)}
}

// stridesOver returns the row-major strides of the reduced axes alone, or of the others alone.
func (p *Program) stridesOver(reduced bool) []int {
	strides, stride := make([]int, len(p.Dims)), 1
	for d, size := range slices.Backward(p.Dims) {
		if p.reduces(d) == reduced {
			strides[d], stride = stride, stride*size
		}
	}
	return strides
}

// Broadcast views an operand by NumPy's rule: its dimensions line up with the last of the index space,
// and those of size 1 repeat.
func (p *Program) Broadcast(shape executor.Shape) View {
	strides := make([]int, len(p.Dims))
	for i, stride := range shape.Strides() {
		if d := i + len(p.Dims) - shape.Rank(); d >= 0 && shape.Dims[i] != 1 {
			strides[d] = stride
		}
	}
	return View{Shape: shape, Strides: strides}
}

// Along views a vector that runs along one axis of the index space and repeats along the others.
func (p *Program) Along(shape executor.Shape, axis int) View {
	strides := make([]int, len(p.Dims))
	strides[axis] = 1
	return View{Shape: shape, Strides: strides}
}

// Load adds an input.
func (p *Program) Load(v View) Ref {
	p.Inputs = append(p.Inputs, v)
	return p.add(Node{Op: Load, Type: v.Shape.DType, Input: len(p.Inputs) - 1})
}

// Iota adds each point's coordinate along an axis, as an I32 or an I64.
func (p *Program) Iota(t executor.DType, axis int) Ref {
	return p.Count(p.Along(t.Shape(p.Dims[axis]), axis))
}

// Position adds each point's place in its row, in row-major order.
func (p *Program) Position(t executor.DType) Ref {
	return p.Count(View{Shape: t.Shape(p.RowLength()), Strides: p.stridesOver(true)})
}

// Count adds the number of the element that a view takes each point to.
func (p *Program) Count(v View) Ref {
	p.Counters = append(p.Counters, v)
	return p.add(Node{Op: Iota, Type: v.Shape.DType, Input: len(p.Counters) - 1})
}

// Table is an input that any number of nodes may fetch from.
type Table int

// Table adds an input with an indexed axis.
func (p *Program) Table(v View, size, stride int) Table {
	v.Indexed = Axis{size, max(stride, 1)}
	if v.Shape.Len() == 0 {
		v.Indexed.Size = 0
	}
	p.Inputs = append(p.Inputs, v)
	return Table(len(p.Inputs) - 1)
}

// Ignore adds an input that nothing reads.
func (p *Program) Ignore(shape executor.Shape) {
	p.Table(View{Shape: shape, Strides: make([]int, len(p.Dims))}, 0, 1)
}

// Ignores reports whether nothing reads an input.
func (p *Program) Ignores(input int) bool {
	return !slices.ContainsFunc(p.Nodes, func(n Node) bool { return (n.Op == Load || n.Op == Fetch) && n.Input == input })
}

// Fetch adds an indexed load.
func (p *Program) Fetch(t Table, index Ref) Ref {
	return p.add(Node{Op: Fetch, Type: p.Inputs[t].Shape.DType, Input: int(t), Args: []Ref{index}})
}

// Const adds a constant.
func (p *Program) Const(t executor.DType, value float64) Ref {
	return p.add(Node{Op: Const, Type: t, Value: value})
}

// Cast converts a value, rounding it to the type.
func (p *Program) Cast(t executor.DType, x Ref) Ref {
	return p.add(Node{Op: Cast, Type: t, Args: []Ref{x}})
}

// Apply adds an operation on values of one type, apart from the condition of a Select and the position of an
// ArgMax or ArgMin. Validate reports any misuse.
func (p *Program) Apply(op Op, args ...Ref) Ref {
	n := Node{Op: op, Args: slices.Clone(args)}
	n.Type = op.Result(p.argumentType(n))
	return p.add(n)
}

// Type returns the type of a value, or 0 if there is no such value.
func (p *Program) Type(x Ref) executor.DType {
	if x < 0 || int(x) >= len(p.Nodes) {
		return 0
	}
	return p.Nodes[x].Type
}

// argumentType returns the type that a node works on, which is that of its last argument.
func (p *Program) argumentType(n Node) executor.DType {
	if len(n.Args) == 0 {
		return n.Type
	}
	return p.Type(n.Args[len(n.Args)-1])
}

// Store adds a contiguous output that spans the index space.
func (p *Program) Store(x Ref) {
	p.StoreAt(p.Broadcast(p.Type(x).Shape(p.Dims...)), x)
}

// StoreAt adds an output.
func (p *Program) StoreAt(v View, x Ref) {
	p.Outputs = append(p.Outputs, Output{View: v, Value: x})
}

func (p *Program) add(n Node) Ref {
	p.Nodes = append(p.Nodes, n)
	return Ref(len(p.Nodes) - 1)
}
