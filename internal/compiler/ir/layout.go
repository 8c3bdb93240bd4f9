package ir

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// Relayout is how a node computes once each argument and result of some rank has its second axis last.
type Relayout struct {
	Op   Op
	Rank int
	// Broadcasts says that arguments of lower rank line up with the last axes.
	Broadcasts bool
	// Spreads says that the result is larger than the one argument that it is made from.
	Spreads bool
	// A convolution reads a filter as its second argument, unless it makes one.
	Convolves, MakesFilter bool

	result executor.Shape
}

// ChannelsLast returns nil for a node that must keep its layout.
func (n *Node) ChannelsLast() *Relayout {
	if len(n.Args) == 0 {
		return nil
	}
	r := &Relayout{Rank: max(n.Args[0].Shape().Rank(), n.Shapes[0].Rank()), result: n.Shapes[0]}
	if r.Rank < 3 {
		return nil
	}
	switch op := n.Op.(type) {
	case interface{ channelsLast(*Relayout) Op }:
		r.Op = op.channelsLast(r)
	case Pointwise:
		r.Op, r.Broadcasts = op, true
	}
	if r.Op == nil {
		return nil
	}
	return r
}

// IsFilter reports whether an argument is a convolution's filter.
func (r *Relayout) IsFilter(arg int) bool { return r.Convolves && !r.MakesFilter && arg == 1 }

// Moves reports whether an argument must be transposed.
func (r *Relayout) Moves(arg executor.Shape) bool {
	return arg.Rank() == r.Rank || r.Broadcasts && arg.Len() != 1
}

// ToLast is the transpose from NCHW to NHWC.
func (r *Relayout) ToLast() []int {
	perm := []int{0}
	for axis := 2; axis < r.Rank; axis++ {
		perm = append(perm, axis)
	}
	return append(perm, 1)
}

// ToSecond undoes [Relayout.ToLast].
func (r *Relayout) ToSecond() []int { return inverse(r.ToLast()) }

// axis returns where an axis has gone.
func (r *Relayout) axis(old int) int { return r.ToSecond()[fromStart(old, r.Rank)] }

func (r *Relayout) axes(old []int) (axes []int) {
	for _, axis := range old {
		axes = append(axes, r.axis(axis))
	}
	return axes
}

func (r *Relayout) shape(old executor.Shape) executor.Shape {
	return old.DType.Shape(Permuted(old.Dims, r.ToLast())...)
}

// inNHWC returns an operation with its layout changed, or nil if that was not NCHW.
func inNHWC[T Op](op *T, layout *dnn.Layout) Op {
	if *layout != dnn.NCHW {
		return nil
	}
	*layout = dnn.NHWC
	return *op
}
