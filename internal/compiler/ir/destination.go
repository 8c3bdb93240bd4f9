package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Destination says where a node puts the elements of one value, in a result whose other elements it leaves alone.
type Destination struct {
	Source, Result Value
	// view takes an index space of dims, which the source fills, into the result.
	dims []int
	view expr.View
	// Indices, if there are any, are read through indexView, and choose along the view's indexed axis.
	Indices   Value
	indexView expr.View
	// Rivals, if it is set, must first make other Indices of them, since two may name one place.
	Rivals Latest
}

// Destination returns that of a node that works in its first argument's memory.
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

func (op Scatter) destination(n *Node, to *Destination) bool {
	x, lines := n.Shapes[0], op.lines(n.Shapes[0])
	to.Indices = n.Args[1]
	count := to.Indices.Shape().Len()
	to.dims, to.view.Strides, to.indexView.Strides = []int{lines.Outer}, []int{lines.Length * lines.Inner}, []int{0}
	if rows := to.Indices.Node; Is[RowOffsets](rows) && op.Axis == 0 && rows.Args[0].Shape().Equal(x) && op.Span == rows.Shapes[0].Rank() {
		axis, positions := op.Span-1, rows.Args[1].Shape()
		to.Indices, count, lines.Length = rows.Args[1], positions.Dims[axis], x.Dims[axis]
		to.dims, to.view.Strides = x.Dims[:axis], x.Strides()[:axis]
		to.indexView.Strides = expr.New(rows.Shapes[0].Dims...).Broadcast(positions).Strides[:axis]
	}
	to.dims, to.view.Strides = slices.Concat(to.dims, []int{count, lines.Inner}), slices.Concat(to.view.Strides, []int{0, 1})
	to.view.Indexed, to.indexView.Strides = expr.Axis{Size: lines.Length, Stride: lines.Inner}, append(to.indexView.Strides, 1, 0)
	if count > 1 && !n.Appends() {
		to.Rivals = Latest{Count: count, Length: lines.Length}
	}
	const mostPairs = 1 << 26
	return op.Op == expr.Replace && to.Rivals.Count <= mostPairs/to.Indices.Shape().Len()
}

// Latest takes twice the same runs of Count indices into a line of some Length, and yields them as I64. One that is outside
// the line, or that a later one of its run repeats, becomes Length.
type Latest struct{ Count, Length int }

func (Latest) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(executor.I64.Shape(args[0].Dims...), nil)
}

func (op Latest) primitive(args, results []executor.Shape) expr.Primitive {
	e := expr.NewReduction([]int{args[0].Len() / op.Count, op.Count, op.Count}, 2)
	x := indexer{e, executor.I64}
	own := userIndex(e, e.Load(expr.View{Shape: args[0], Strides: []int{op.Count, 1, 0}}), op.Length)
	other := userIndex(e, e.Load(expr.View{Shape: args[1], Strides: []int{op.Count, 0, 1}}), op.Length)
	later := e.Apply(expr.Less, e.Iota(executor.I32, 1), e.Iota(executor.I32, 2))
	repeated := e.Apply(expr.ReduceMax, e.Apply(expr.And, later, e.Apply(expr.Equal, own, other)))
	wins := e.Apply(expr.And, x.inside(own, op.Length), e.Apply(expr.Not, repeated))
	e.StoreAt(e.PerRow(results[0]), e.Apply(expr.Select, wins, own, x.number(op.Length)))
	return e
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
