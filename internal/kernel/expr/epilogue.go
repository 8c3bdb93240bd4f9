package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/csource"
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

// approximations are in source/epilogue.tmpl. A division and a full exponential would hold up the next product.
var (
	approximations = map[Op]string{Sigmoid: "quick_sigmoid", Silu: "quick_silu", GeluTanh: "quick_gelu_tanh", GeluTanhGrad: "quick_gelu_tanh_grad"}
	forHalves      = map[Op]string{Gelu: "gelu_of_half", Silu: "silu_of_half", GeluTanh: "gelu_tanh_of_half"}
)

// Source returns the text that source/epilogue.tmpl describes. It goes after the prelude.
func (e Epilogue) Source() string {
	type operand struct {
		EpilogueOperand
		Stored csource.Type
	}
	text := struct {
		Gated     bool
		Operands  []operand
		Functions []string
		Nodes     []nodeText
		Last      int
	}{Gated: e.Gated, Last: len(e.Nodes) - 1}
	for _, o := range e.Operands {
		text.Operands = append(text.Operands, operand{o, storedType(o.Type)})
	}
	p := Program{Nodes: e.Nodes}
	for i, n := range e.Nodes {
		node := nodeText{ID: i, Type: heldType(n.Type), Value: p.valueText(i)}
		switch {
		case n.Op == Load && n.Input < FirstOperand:
			node.Raw = pick(n.Input == Sums, "sums", "partners")
		case n.Op == Load:
			node.Raw = fmt.Sprint("o.e", n.Input-FirstOperand)
		case forHalves[n.Op] != "" && n.Type.Size() == 2:
			node.Value = fmt.Sprintf("%s(n%d[k])", forHalves[n.Op], n.Args[0])
		case approximations[n.Op] != "" && n.Type != executor.F64:
			var args []string
			for _, arg := range n.Args {
				args = append(args, fmt.Sprintf("n%d[k]", arg))
			}
			node.Value = fmt.Sprintf("%s(%s)", approximations[n.Op], strings.Join(args, ", "))
		case table[n.Op].c != "":
			text.Functions = append(text.Functions, functionText(n.Op, p.argumentType(n)))
		}
		text.Nodes = append(text.Nodes, node)
	}
	slices.Sort(text.Functions)
	text.Functions = slices.Compact(text.Functions)
	var body strings.Builder
	if err := templates.ExecuteTemplate(&body, "epilogue.tmpl", text); err != nil {
		return "#error " + err.Error()
	}
	return sourceOf("functions.h") + body.String()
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
