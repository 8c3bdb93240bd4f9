package expr

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Epilogue is elementwise work that a product's kernel does on its sums before it stores them. It sees the result as
// a matrix, whose rows are a convolution's pixels and whose columns are its channels. It knows no count of rows.
type Epilogue struct {
	// Nodes have no Iota, Fetch or reduction, and the last is the result. A Load's Input is [Sums], [Partners],
	// or [FirstOperand] plus an index into Operands.
	Nodes    []Node
	Operands []EpilogueOperand
	// Gated says that the product has twice the result's columns. Column c of the result then has the sums of column c,
	// and as their partners those of the same column in the second half.
	Gated bool
}

// The inputs of an epilogue.
const (
	Sums = iota
	Partners
	FirstOperand
)

// EpilogueOperand is a contiguous matrix that an epilogue reads.
type EpilogueOperand struct {
	Type executor.DType
	// Columns is the result's number of columns, or 1 if one element serves a whole row.
	Columns int
	// The result's row r reads row r / Repeat % Period. Repeat is at least 1, and a Period of 0 is endless.
	Repeat, Period int
}

// Shape returns the matrix that a result of so many rows reads.
func (o EpilogueOperand) Shape(rows int) executor.Shape {
	return o.Type.Shape(cmp.Or(o.Period, (rows+o.Repeat-1)/o.Repeat), o.Columns)
}

// Plain is the epilogue that leaves the sums as they are.
func Plain() Epilogue { return Epilogue{Nodes: []Node{{Op: Load, Type: executor.F32, Input: Sums}}} }

// Program returns the epilogue as a pass of its own. Its inputs are the stored sums, again as the partners if it is
// gated, and then the operands.
func (e Epilogue) Program(sums executor.Shape) (*Program, error) {
	width := sums.Dims[sums.Rank()-1]
	rows, columns := sums.Len()/max(width, 1), pick(e.Gated, width/2, width)
	// The rows become several axes, with a cut wherever an operand starts or stops repeating.
	cuts := []int{1, rows}
	for _, o := range e.Operands {
		cuts = append(cuts, o.Repeat, max(o.Repeat*o.Period, 1))
	}
	cuts = slices.Compact(slices.Sorted(slices.Values(cuts)))
	p := New(columns)
	for i, cut := range cuts[1:] {
		if cuts[i] == 0 || cut%cuts[i] != 0 || cut > rows {
			return nil, errs.Unsupported("its operands do not repeat along the axes of any one shape of %d rows", rows)
		}
		p.Dims = slices.Insert(p.Dims, 0, cut/cuts[i])
	}
	load := func(o EpilogueOperand, offset int) Ref {
		strides := []int{min(o.Columns-1, 1)}
		for _, cut := range cuts[:len(cuts)-1] {
			moves := cut >= o.Repeat && (o.Period == 0 || cut < o.Repeat*o.Period)
			strides = slices.Insert(strides, 0, pick(moves, cut/o.Repeat*o.Columns, 0))
		}
		return p.Load(View{Shape: o.Shape(rows), Offset: offset, Strides: strides})
	}
	whole := EpilogueOperand{Type: sums.DType, Columns: width, Repeat: 1}
	inputs := []Ref{Sums: load(whole, 0), Partners: 0}
	if e.Gated {
		inputs[Partners] = load(whole, columns)
	}
	for _, o := range e.Operands {
		inputs = append(inputs, load(o, 0))
	}
	as := func(t executor.DType, x Ref) Ref {
		if p.Type(x) == t {
			return x
		}
		return p.Cast(t, x)
	}
	refs := make([]Ref, len(e.Nodes))
	for i, n := range e.Nodes {
		if n.Op == Load {
			refs[i] = as(n.Type, inputs[n.Input])
			continue
		}
		n.Args = slices.Clone(n.Args)
		for a, arg := range n.Args {
			n.Args[a] = refs[arg]
		}
		refs[i] = p.add(n)
	}
	p.Store(as(sums.DType, refs[len(refs)-1]))
	return p, nil
}
