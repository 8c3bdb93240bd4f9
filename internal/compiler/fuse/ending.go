package fuse

import (
	"fmt"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// An ending shares a product's registers, and holds up its next tile.
const (
	maxEndingSteps    = 32
	maxEndingOperands = 4
)

// ending is the elementwise work after a product, as an epilogue.
type ending struct {
	expr.Epilogue
	// groups are what it computes, and args its operands.
	groups []*match
	args   []ir.Value
	// blocked, if there are no groups, may be elementwise work that follows, with a flaw that says why it stays apart.
	blocked *match
}

// growing is an ending that takes the readers of its values in the graph's order. It is whole whenever only its latest
// value is needed outside it.
type growing struct {
	*pass
	ending
	head    *match
	program expr.Program
	// values are those that it has, in order, and refs their nodes. Each is a matrix of that many columns.
	values  []ir.Value
	refs    map[ir.Value]expr.Ref
	columns int
}

// endingOf returns the longest ending of a group, which begins with that group's own activation.
func (p *pass) endingOf(head *match, activation expr.Op) ending {
	sums := head.Results[0]
	g := &growing{pass: p, head: head, refs: map[ir.Value]expr.Ref{}, columns: columnsOf(sums)}
	first := g.load(expr.Sums, sums.Shape().DType)
	if activation != expr.Load {
		first = g.program.Apply(activation, first)
	}
	best := g.whole()
	if activation != expr.Load || !g.takeHalves(sums) {
		g.note(sums, first)
	}
	var started *match
	for range maxEndingSteps {
		next := g.next()
		if next == nil {
			break
		}
		if _, works := next.Op.(ir.Pointwise); works && started == nil {
			started = join(append(slices.Clone(g.groups), next)...)
		}
		if obstacle := g.take(next); obstacle != "" {
			if started != nil {
				started.flaw = obstacle
			}
			break
		}
		if started == nil || keepsColumns(next.at) {
			continue
		}
		if started.flaw = g.unfinished(); started.flaw == "" {
			best = g.whole()
		}
	}
	best.blocked = started
	return best
}

func (g *growing) whole() ending {
	e := g.ending
	e.Nodes = g.program.Nodes
	return e
}

func (g *growing) load(input int, t executor.DType) expr.Ref {
	g.program.Nodes = append(g.program.Nodes, expr.Node{Op: expr.Load, Type: t, Input: input})
	return expr.Ref(len(g.program.Nodes) - 1)
}

func (g *growing) note(v ir.Value, ref expr.Ref) { g.values, g.refs[v] = append(g.values, v), ref }

// takeHalves starts a gate, if all that reads the sums is a slice of each half of their columns.
func (g *growing) takeHalves(sums ir.Value) bool {
	var groups []*match
	if keepsColumns(g.pass.next(sums)) {
		groups, sums = append(groups, g.groupOf(g.pass.next(sums))), g.pass.next(sums).Result(0)
	}
	u, half, halves := g.usesOf(sums), g.columns/2, map[int]ir.Value{}
	for _, r := range u.readers {
		op, ok := r.Op.(ir.Slice)
		if !ok || !g.free(r) || !alike(r, sums.Node) || 2*columnsOf(r.Result(0)) != g.columns || 2*r.Shapes[0].Len() != sums.Shape().Len() {
			return false
		}
		if view := op.View(nil, sums.Shape()); slices.Equal(view.Strides, sums.Shape().Strides()) {
			halves[view.Offset], groups = r.Result(0), append(groups, g.groupOf(r))
		}
	}
	if u.output != "" || len(u.readers) != 2 || !slices.Equal(slices.Sorted(maps.Keys(halves)), []int{0, half}) {
		return false
	}
	g.groups, g.Gated, g.columns = groups, true, half
	g.note(halves[0], 0)
	g.note(halves[half], g.load(expr.Partners, sums.Shape().DType))
	return true
}

// next returns the first reader that the ending lacks, if that is free elementwise work on a matrix of the same size.
func (g *growing) next() *match {
	var first *ir.Node
	for _, v := range g.values {
		for _, r := range g.usesOf(v).readers {
			if !anyHas(g.groups, r) && (first == nil || g.doneAt(r) < g.doneAt(first)) {
				first = r
			}
		}
	}
	if first == nil || !ir.Is[ir.Pointwise](first) && !keepsColumns(first) || !g.free(first) && g.nodes[first.ID].owner != gelu {
		return nil
	}
	if y := first.Result(0); y.Shape().Len() != g.values[0].Shape().Len() || y.Shape().Rank() == 0 || columnsOf(y) != g.columns {
		return nil
	}
	return g.groupOf(first)
}

// take adds a reader, or says why it cannot.
func (g *growing) take(m *match) (obstacle string) {
	if !alike(m.at, g.head.at) {
		return fmt.Sprintf("%v and %v are placed on different devices", g.head.at, m.at)
	}
	args := make([]expr.Ref, len(m.Args))
	for i, arg := range m.Args {
		if args[i], obstacle = g.argument(m.at, arg); obstacle != "" {
			return obstacle
		}
	}
	result := args[0]
	if latest := len(g.program.Nodes) - 1; g.spellsSilu(m.at) {
		g.program.Nodes[latest].Op, result = expr.Silu, expr.Ref(latest)
	} else if op, ok := m.Op.(ir.Pointwise); ok {
		result = g.emit(op, args)
	}
	for _, n := range g.program.Nodes {
		if t := n.Type; t.IsFloat8() || t.IsComplex() || t == executor.F64 {
			return fmt.Sprintf("%v computes in %v", m.at, t)
		}
	}
	g.groups = append(g.groups, m)
	g.note(m.Results[0], result)
	return ""
}

// spellsSilu reports whether n multiplies a value by its sigmoid, which is the latest node and has no other reader.
func (g *growing) spellsSilu(n *ir.Node) bool {
	gate := g.values[len(g.values)-1]
	return is(n, expr.Mul) && is(gate.Node, expr.Sigmoid) && !g.head.has(gate.Node) && g.pass.next(gate) == n &&
		beside(n, gate) == gate.Node.Args[0]
}

// emit multiplies halves where a quotient would take many instructions.
func (g *growing) emit(op ir.Pointwise, args []expr.Ref) expr.Ref {
	e := &g.program
	if by := e.Nodes[args[len(args)-1]]; op == ir.Elementwise(expr.Div) && by.Op == expr.Const && by.Type.Size() == 2 && by.Value >= 1 {
		return e.Apply(expr.Mul, args[0], e.Const(by.Type, 1/by.Value))
	}
	return op.Emit(e, args)
}

// argument returns the node of a reader's argument, which is a value of the ending, a number or an operand.
func (g *growing) argument(reader *ir.Node, v ir.Value) (_ expr.Ref, obstacle string) {
	if ref, ok := g.refs[v]; ok {
		return ref, ""
	}
	if x, ok := number(v); ok {
		return g.program.Const(v.Shape().DType, x), ""
	}
	o, ok := operandOver(reader.Shapes[0].Dims, v.Shape())
	switch {
	case !ok:
		return 0, fmt.Sprintf("%v repeats %v both between its axes and around them", reader, v.Shape())
	case len(g.Operands) == maxEndingOperands:
		return 0, fmt.Sprintf("%v needs more than %d operands", reader, maxEndingOperands)
	}
	g.Operands, g.args = append(g.Operands, o), append(g.args, v)
	return g.load(expr.FirstOperand+len(g.args)-1, o.Type), ""
}

// operandOver describes a value that is broadcast to some dimensions, if the rows that it has are adjacent axes of them.
func operandOver(dims []int, shape executor.Shape) (o expr.EpilogueOperand, ok bool) {
	own := append(slices.Repeat([]int{1}, len(dims)-shape.Rank()), shape.Dims...)
	o = expr.EpilogueOperand{Type: shape.DType, Columns: own[len(own)-1], Repeat: 1, Period: 1}
	wraps := false
	for axis, size := range slices.Backward(dims[:len(dims)-1]) {
		switch {
		case size == 1:
		case own[axis] == size && wraps:
			return o, false
		case own[axis] == size:
			o.Period *= size
		case o.Period == 1:
			o.Repeat *= size
		default:
			wraps = true
		}
	}
	// What the other rows change must not be in a kernel's source.
	if o.Period == 1 {
		o.Repeat = 1
	} else if !wraps {
		o.Period = 0
	}
	return o, true
}

// unfinished says why the ending cannot stop at its latest value, or is empty.
func (g *growing) unfinished() string {
	last := len(g.values) - 1
	for _, v := range g.values[:last] {
		if name := g.usesOf(v).output; name != "" {
			return fmt.Sprintf("the result of %v is the output %q", v.Node, name)
		} else if !g.onlyFor(v, g.groups) {
			return fmt.Sprintf("the result of %v has another reader", v.Node)
		}
	}
	switch v, want := g.values[last], g.head.Results[0].Shape().DType; {
	case v.Shape().DType != want:
		return fmt.Sprintf("%v is %v, but the product stores %v", v.Node, v.Shape().DType, want)
	case int(g.refs[v]) != len(g.program.Nodes)-1:
		return fmt.Sprintf("%v computes nothing", v.Node)
	}
	return ""
}
