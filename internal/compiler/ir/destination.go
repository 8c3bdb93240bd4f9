package ir

import (
	"slices"

	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Destination says where a node puts the elements of one value, in a result whose other elements it leaves alone.
type Destination struct {
	Source, Result Value
	// view takes an index space of dims, which the source fills, into the result.
	dims []int
	view expr.View
	// indices, if there are any, are read through indexView, and choose along the view's indexed axis.
	indices   Value
	indexView expr.View
}

// Destination returns that of a node that works in its first argument's memory, if no two elements can go to one place.
func (n *Node) Destination() (Destination, bool) {
	op, ok := n.Op.(interface {
		destination(*Node, *Destination) bool
	})
	if !ok {
		return Destination{}, false
	}
	to := Destination{Source: n.Args[len(n.Args)-1], Result: n.Result(0), view: expr.View{Shape: n.Shapes[0]}}
	ok = to.Source.Shape().Len() > 0 && n.Shapes[0].Len() > 0 && op.destination(n, &to)
	return to, ok
}

func (op Append) destination(n *Node, to *Destination) bool {
	to.dims, to.view.Strides = to.Source.Shape().Dims, n.Shapes[0].Strides()
	to.view.Offset = op.At * to.view.Strides[op.Axis]
	return true
}

// destination needs a lone index, or one for each line.
func (op Scatter) destination(n *Node, to *Destination) bool {
	x, indices, lines := n.Shapes[0], n.Args[1], op.lines(n.Shapes[0])
	to.dims, to.view.Strides, to.indexView.Strides = []int{lines.Outer}, []int{lines.Length * lines.Inner}, []int{0}
	if rows := indices.Node; Is[RowOffsets](rows) && op.Axis == 0 && rows.Args[0].Shape().Equal(x) && op.Span == indices.Shape().Rank() {
		indices, lines.Length = rows.Args[1], x.Dims[op.Span-1]
		to.dims, to.view.Strides = x.Dims[:op.Span-1], x.Strides()[:op.Span-1]
		to.indexView.Strides = expr.New(rows.Shapes[0].Dims...).Broadcast(indices.Shape()).Strides[:op.Span-1]
		if indices.Shape().Dims[op.Span-1] != 1 {
			return false
		}
	} else if indices.Shape().Len() != 1 {
		return false
	}
	to.dims, to.view.Strides = append(slices.Clip(to.dims), lines.Inner), append(slices.Clip(to.view.Strides), 1)
	to.indices, to.indexView.Strides = indices, append(to.indexView.Strides, 0)
	to.view.Indexed = expr.Axis{Size: lines.Length, Stride: lines.Inner}
	return op.Op == expr.Replace
}

// Call returns one that only copies the source to its destination.
func (to Destination) Call() (Call, bool) {
	w := newWork(nil, []Value{to.Source})
	w.into = map[int]Destination{0: to}
	return w.call(nil)
}

// LowerInto returns a call that computes a node, with some of its results, by number, sent straight to their destinations.
// It fails unless the node is a chain, or could be in one.
func (n *Node) LowerInto(into map[int]Destination) (Call, bool) {
	w, outer := newWork([]*Node{n}, n.Results()), map[Value]Value(nil)
	if chain, ok := n.Op.(Chain); ok {
		w, outer = chain.work(n)
	} else if !Chainable(n) && !Moves(n) {
		return Call{}, false
	}
	w.into = into
	call, ok := w.call(outer)
	return call, ok && call.Key.(expr.Primitive).Validate() == nil
}
