package ir

import (
	"math/bits"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/tune/attend"
)

// Choices lists, for each of attention's Q, K, V and Y, the places where it could lie, each as
// [batch, heads, sequence, size]. The later ones are the better.
type Choices [4][]Arranged

// placed is an arrangement that attention's kernels can follow.
type placed struct {
	Arranged
	view dnndriver.HeadView
	// shape has only the heads that differ.
	shape executor.Shape
}

// place fails unless each vector is whole, and starts at a multiple of unit. Heads may repeat if they are shared.
func place(a Arranged, unit int, shared bool) (p placed, ok bool) {
	axes := slices.Clone(a.Axes)
	if last := len(axes[1]) - 1; shared && last >= 0 && axes[1][last].Stride == 0 {
		axes[1] = axes[1][:last]
	}
	p = placed{Arranged: a, shape: a.Base.Shape().DType.Shape(axes[0].Len(), axes[1].Len(), axes[2].Len(), axes[3].Len())}
	// The stride of an axis of size 1 is one that stays the same as a cache fills.
	size := axes[3].Len()
	strides := [...]int{(a.Base.Shape().Len() + unit - 1) / unit * unit, size, size, 1}
	for axis, runs := range axes {
		if len(runs) == 0 {
			continue
		}
		strides[axis], ok = runs.Stride()
		if !ok || strides[axis] < 1 {
			return p, false
		}
	}
	p.view = dnndriver.HeadView{Offset: a.Offset, Batch: strides[0], Head: strides[1], Position: strides[2]}
	return p, strides[3] == 1 && (a.Offset|strides[0]|strides[1]|strides[2])%unit == 0
}

// best returns the choices that can be followed, best first.
func (c Choices) best() (all [4][]placed) {
	const widestAccess = 16
	sizes := c[0][0].Axes[3].Len() | c[2][0].Axes[3].Len() | widestAccess/c[0][0].Base.Shape().DType.Size()
	for i, choices := range c {
		for _, a := range slices.Backward(choices) {
			if p, ok := place(a, 1<<bits.TrailingZeros(uint(sizes)), i == 1 || i == 2); ok {
				all[i] = append(all[i], p)
			}
		}
	}
	return all
}

// Among returns the attention that takes the best of the choices, and those. The first that it reads are [Attention.Bases].
func (op Attention) Among(c Choices) (_ Attention, chosen [4]Arranged, ok bool) {
	if slices.ContainsFunc(c[:], func(choices []Arranged) bool { return len(choices) == 0 }) {
		return op, chosen, false
	}
	all := c.best()
	for _, k := range all[1] {
		i := slices.IndexFunc(all[2], func(v placed) bool { return v.shape.Dims[1] == k.shape.Dims[1] })
		if i >= 0 && len(all[0]) > 0 && len(all[3]) > 0 {
			q, v, y := all[0][0], all[2][i], all[3][0]
			return op.placedAt(q, k, v, y), [...]Arranged{q.Arranged, k.Arranged, v.Arranged, y.Arranged}, true
		}
	}
	return op, chosen, false
}

func (op Attention) placedAt(q, k, v, y placed) Attention {
	op.Layout, op.Q, op.K, op.V = dnn.HeadsFirst, q.shape, k.shape, v.shape
	op.Placed = attend.Placement{Output: y.Base.Shape(), Q: q.view, K: k.view, V: v.view, Y: y.view}
	bases := []Value{q.Base, k.Base, v.Base}
	for i, view := range []*dnndriver.HeadView{&op.Placed.Q, &op.Placed.K, &op.Placed.V} {
		view.Operand = slices.Index(bases, bases[i])
		op.Placed.Inputs[view.Operand] = bases[i].Shape()
	}
	return op
}

// Bases returns the arguments of a placed attention that hold Q, K and V, given the value in which each lies.
func (op Attention) Bases(q, k, v Value) (args []Value) {
	for i, base := range []Value{q, k, v} {
		if op.Placed.Inputs[i].DType != 0 {
			args = append(args, base)
		}
	}
	return args
}

// ChoicesOf returns where a node's attention, which is not placed, could find Q, K and V, and leaves Y where it is.
func ChoicesOf(n *Node, source func(*Node) Value) (c Choices) {
	for i, v := range []Value{n.Args[0], n.Args[1], n.Args[2]} {
		c[i] = Arrangements(v, source)
	}
	c[3] = []Arranged{Whole(n.Result(0))}
	return c.HeadsFirst(n.Op.(Attention).Layout)
}

// HeadsFirst takes choices whose axes are in the order of a layout.
func (c Choices) HeadsFirst(from dnn.AttentionLayout) Choices {
	for i := 0; i < len(c) && from != dnn.HeadsFirst; i++ {
		for j, a := range c[i] {
			c[i][j] = a.Transposed(0, 2, 1, 3)
		}
	}
	return c
}
