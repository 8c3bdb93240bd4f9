package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// These bound the source of one kernel, and the registers that one of its threads needs.
const (
	maxBoxes = 16
	maxUses  = 512
	maxLoads = 48
)

// maxRow bounds the rows of a reduction in several boxes, which gives each row to one block.
const maxRow = 1 << 14

// work is [Chainable] nodes that are to run as one, with no memory for the values between them.
type work struct {
	// space is the index space. A result has an element for each of its points, or else for each of its rows.
	space   *expr.Program
	results []Value
	// members has, for each that only picks elements, the program that does so.
	members map[*Node]*expr.Program
	// into has the destinations of the results, by number, that do not fill memory of their own.
	into map[int]Destination
}

// use is a value at one position, for each point of a box.
type use struct {
	Value
	at position
	// A value from outside is loaded. Any other is computed from args, or is its one arg if it only moves.
	loaded bool
	args   []*use
}

// trace follows a work's results back to what it reads, within one box or several of the same dimensions.
type trace struct {
	work
	box
	uses    []*use
	byValue map[Value][]*use
	stores  []store
}

// store puts a use in a result. index is nil unless the view has an indexed axis.
type store struct {
	result       int
	view         expr.View
	value, index *use
}

// traces divides the space into boxes in which every value is read through strides. It is nil if that takes too many.
func (w work) traces() (all []*trace) {
	boxes := 0
	for pending := []box{newBox(w.space)}; len(pending) > 0; {
		t := &trace{work: w, box: pending[0], byValue: map[Value][]*use{}}
		t.follow()
		pending = append(t.finer, pending[1:]...)
		if t.stuck && t.finer == nil || boxes+len(pending) > maxBoxes {
			return nil
		}
		if t.stuck {
			continue
		}
		if boxes++; boxes > 1 && (&expr.Program{Dims: t.dims, Reduced: t.reduced}).RowLength() > maxRow {
			return nil
		}
		if i := slices.IndexFunc(all, t.sharesWith); i >= 0 {
			all[i].whole = t.whole
			all[i].follow()
		} else {
			all = append(all, t)
		}
	}
	return all
}

// sharesWith reports whether one thread had better take a point of each box, as it should both halves of a rotation.
func (t *trace) sharesWith(other *trace) bool {
	return t.reduced == nil && other.reduced == nil && slices.Equal(t.dims, other.dims) && t.loads()+other.loads() <= maxLoads &&
		slices.ContainsFunc(t.uses, func(u *use) bool {
			return u.loaded && u.Shape().Len() >= t.points() && other.find(u.Value, u.at) != nil
		})
}

func (t *trace) loads() (count int) {
	for _, u := range t.uses {
		if u.loaded {
			count++
		}
	}
	return count
}

// follow adds the stores of the current box.
func (t *trace) follow() {
	for i, v := range t.results {
		s := store{result: i, view: t.whole}
		if v.Shape().Len() != t.space.Points() {
			s.view = t.row()
		}
		s.value, s.view.Shape = t.use(v, s.view), v.Shape()
		if to, ok := t.into[i]; ok {
			if to.Indices.Node != nil {
				s.index = t.use(to.Indices, t.through(s.view, to.dims, to.indexView))
			}
			s.view = t.through(s.view, to.dims, to.view)
			s.view.Shape, s.view.Indexed = to.view.Shape, to.view.Indexed
		}
		t.stores = append(t.stores, s)
	}
}

// row returns the number of each point's row.
func (t *trace) row() position {
	return t.through(t.whole, t.space.Dims, t.space.PerRow(executor.Shape{}))
}

func (t *trace) find(v Value, at position) *use {
	for _, u := range t.byValue[v] {
		if samePosition(u.at, at) {
			return u
		}
	}
	return nil
}

func (t *trace) use(v Value, at position) *use {
	if u := t.find(v, at); u != nil || t.stuck {
		return u
	}
	_, inside := t.members[v.Node]
	u := &use{Value: v, at: at, loaded: !inside}
	if !u.loaded {
		u.args = t.argsOf(v, at)
	}
	t.uses, t.byValue[v] = append(t.uses, u), append(t.byValue[v], u)
	return u
}

func (t *trace) argsOf(v Value, at position) (args []*use) {
	n, dims := v.Node, v.Shape().Dims
	switch op := n.Op.(type) {
	case Reduce:
		if !samePosition(at, t.row()) {
			t.refine()
		}
		return []*use{t.use(n.Args[0], t.whole)}
	case Concat:
		return t.joined(op, n, at)
	case Pad:
		return t.padded(op, n, at)
	case Reshape:
		return []*use{t.use(n.Args[0], at)}
	case LayerNorm:
		t.needRows(at, op.rowLength(v.Shape()))
	}
	if e := t.members[n]; e != nil {
		return []*use{t.use(n.Args[0], t.through(at, e.Dims, e.Inputs[0]))}
	}
	for _, arg := range n.Args {
		from := at
		if !slices.Equal(arg.Shape().Dims, dims) {
			from = t.through(at, dims, expr.New(dims...).Broadcast(arg.Shape()))
		}
		args = append(args, t.use(arg, from))
	}
	return args
}

// joined finds the piece that the whole box lies in.
func (t *trace) joined(op Concat, n *Node, at position) []*use {
	dims := n.Shapes[0].Dims
	axis, start := fromStart(op.Axis, len(dims)), 0
	coordinate := t.coordinate(at, dims, axis)
	for _, piece := range n.Args {
		shape := piece.Shape()
		if t.below(coordinate, start+shape.Dims[axis]) {
			strides := shape.Strides()
			return []*use{t.use(piece, t.through(at, dims, expr.View{Offset: -start * strides[axis], Strides: strides}))}
		}
		start += shape.Dims[axis]
	}
	return nil
}

// padded returns no argument for a border of zeros.
func (t *trace) padded(op Pad, n *Node, at position) []*use {
	dims, x := n.Shapes[0].Dims, n.Args[0].Shape()
	view := expr.View{Strides: x.Strides()}
	for d, before := range op.Before {
		if view.Offset -= before * view.Strides[d]; before <= 0 && op.After[d] <= 0 {
			continue
		}
		switch i := t.coordinate(at, dims, d); {
		case !t.below(i, before) && t.below(i, before+x.Dims[d]):
		case len(n.Args) > 1:
			return []*use{t.use(n.Args[1], t.nowhere())}
		default:
			return nil
		}
	}
	return []*use{t.use(n.Args[0], t.through(at, dims, view))}
}

// program also returns the value that each of its inputs reads.
func (t *trace) program() (e *expr.Program, reads []Value) {
	e = expr.New(t.dims...)
	e.Reduced = t.reduced
	refs := map[*use]expr.Ref{}
	var ref func(*use) expr.Ref
	ref = func(u *use) expr.Ref {
		if _, done := refs[u]; done {
			return refs[u]
		}
		args := make([]expr.Ref, len(u.args))
		for i, arg := range u.args {
			args[i] = ref(arg)
		}
		if u.loaded {
			refs[u], reads = e.Load(expr.View{Shape: u.Shape(), Offset: u.at.Offset, Strides: u.at.Strides}), append(reads, u.Value)
		} else {
			refs[u] = emit(e, u.Node, args)
		}
		return refs[u]
	}
	// The graph's order holds few values at once, as a long sum's does.
	for _, u := range slices.SortedStableFunc(slices.Values(t.uses), func(a, b *use) int { return cmp.Compare(a.Node.ID, b.Node.ID) }) {
		if !u.loaded {
			ref(u)
		}
	}
	for _, s := range t.stores {
		out := expr.Output{View: s.view, Value: ref(s.value)}
		if s.index != nil {
			out.At = userIndex(e, ref(s.index), s.view.Indexed.Size)
		}
		e.Outputs = append(e.Outputs, out)
	}
	return e, reads
}

// call returns the one call that does the work, if it can be traced. outer renames the values that are its operands.
func (w work) call(outer map[Value]Value) (Call, bool) {
	var inputs, outputs []Value
	var bundle expr.Bundle
	traces := w.traces()
	for _, t := range traces {
		e, reads := t.program()
		part := expr.Part{Program: *e}
		for _, v := range reads {
			if !slices.Contains(inputs, v) {
				inputs = append(inputs, v)
			}
			part.Operands = append(part.Operands, slices.Index(inputs, v))
		}
		bundle.Parts = append(bundle.Parts, part)
	}
	for i, t := range traces {
		for _, s := range t.stores {
			bundle.Parts[i].Operands = append(bundle.Parts[i].Operands, len(inputs)+s.result)
		}
	}
	for i, v := range w.results {
		outputs = append(outputs, cmp.Or(w.into[i].Result, v))
	}
	bundle.Inputs, bundle.Outputs = shapesOf(inputs), shapesOf(outputs)
	var operands []Operand
	for _, v := range slices.Concat(inputs, outputs) {
		operands = append(operands, Operand{Value: cmp.Or(outer[v], v), Shape: v.Shape()})
	}
	return BundleCall(bundle, operands), traces != nil
}
