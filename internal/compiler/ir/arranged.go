package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// Arranged says where the elements of an array lie among those of a value, its base. It survives reshapes that no
// strides could describe, such as that which joins an axis to one that repeats it.
type Arranged struct {
	Base   Value
	Offset int
	Axes   []Runs
	// Nodes are those between the array and the base.
	Nodes []*Node
}

// Runs lists an axis's elements in order, as nested loops. The outermost comes first, and none has a size of 1.
type Runs []Run

// Run is one loop.
type Run struct{ Size, Stride int }

// Whole returns a value as it lies in its own memory.
func Whole(v Value) Arranged {
	dims := v.Shape().Dims
	a, runs, stride := Arranged{Base: v, Axes: make([]Runs, len(dims))}, make(Runs, len(dims)), 1
	for axis, size := range slices.Backward(dims) {
		if size != 1 {
			runs[axis], a.Axes[axis] = Run{size, stride}, runs[axis:axis+1:axis+1]
		}
		stride *= max(size, 1)
	}
	return a
}

// Arrangements returns v among its own elements, and then among those of each value that it is moved from. source
// returns the argument that a node's result comes from, or the zero Value to stop. Any node that it passes and that
// is no movement must keep its argument's shape.
func Arrangements(v Value, source func(*Node) Value) (all []Arranged) {
	const deepest = 12
	var nodes []*Node
	for v.Node != nil && v.Shape().Len() > 0 && len(nodes) <= deepest {
		a, ok := Whole(v), true
		for i := len(nodes) - 1; i >= 0 && ok; i-- {
			a, ok = a.after(nodes[i])
		}
		if a.Nodes = slices.Clip(nodes); ok {
			all = append(all, a)
		}
		v, nodes = source(v.Node), append(nodes, v.Node)
	}
	return all
}

// MovedFrom is a source for [Arrangements] that passes all that it can.
func MovedFrom(n *Node) Value {
	switch n.Op.(type) {
	case Reshape, Transpose, Broadcast, Slice:
		return n.Args[0]
	}
	return Value{}
}

func (a Arranged) after(n *Node) (Arranged, bool) {
	switch op := n.Op.(type) {
	case Reshape:
		return a.Reshaped(n.Shapes[0].Dims...)
	case Transpose:
		return a.Transposed(op.Perm...), true
	case Broadcast:
		return a.Repeated(n.Shapes[0].Dims...), true
	case Slice:
		return a.sliced(op, n.Args[0].Shape().Dims)
	}
	return a, true
}

// Undone returns the argument of the first of some nodes among the elements of the last one's result. Each node reads
// the one before it, and is a reshape, a transpose, or keeps its argument's shape.
func Undone(nodes []*Node) (a Arranged, ok bool) {
	a, ok = Whole(nodes[len(nodes)-1].Result(0)), true
	for i := len(nodes) - 1; i >= 0 && ok; i-- {
		if op, transposes := nodes[i].Op.(Transpose); transposes {
			a = a.Transposed(inverse(op.Perm)...)
		} else {
			a, ok = a.Reshaped(nodes[i].Args[0].Shape().Dims...)
		}
	}
	a.Nodes = nodes
	return a, ok
}

// Transposed is that of [Transpose].
func (a Arranged) Transposed(perm ...int) Arranged {
	a.Axes = Permuted(a.Axes, perm)
	return a
}

// Repeated is that of [Broadcast].
func (a Arranged) Repeated(dims ...int) Arranged {
	a.Axes = append(make([]Runs, len(dims)-len(a.Axes)), a.Axes...)
	for axis, size := range dims {
		if len(a.Axes[axis]) == 0 {
			a.Axes[axis] = Runs{{size, 0}}.merged()
		}
	}
	return a
}

func (a Arranged) sliced(op Slice, dims []int) (Arranged, bool) {
	a.Axes = slices.Clone(a.Axes)
	for _, r := range op.Ranges {
		axis := fromStart(r.Axis, len(dims))
		first, step, count := r.Over(dims[axis])
		if count == dims[axis] && first == 0 {
			continue
		}
		stride, ok := a.Axes[axis].Stride()
		if !ok {
			return a, false
		}
		a.Offset, a.Axes[axis] = a.Offset+first*stride, Runs{{count, step * stride}}.merged()
	}
	return a, true
}

// Reshaped is that of [Reshape]. It fails if a run would be cut unevenly, or the number of elements differs.
func (a Arranged) Reshaped(dims ...int) (Arranged, bool) {
	left := make(Runs, 0, 2*executor.MaxRank)
	for _, runs := range a.Axes {
		left = runs.mergedAfter(left)
	}
	dealt := make(Runs, 0, len(left)+len(dims))
	a.Axes = make([]Runs, len(dims))
	for axis, size := range dims {
		for first := len(dealt); size != 1; a.Axes[axis] = slices.Clip(dealt[first:]) {
			if len(left) == 0 || size == 0 || left[0].Size == 0 {
				return a, false
			}
			switch r := left[0]; {
			case size%r.Size == 0:
				dealt, left, size = append(dealt, r), left[1:], size/r.Size
			case r.Size%size == 0:
				left[0].Size = r.Size / size
				dealt, size = append(dealt, Run{size, r.Stride * left[0].Size}), 1
			default:
				return a, false
			}
		}
	}
	return a, len(left) == 0
}

// Len is the size of the axis.
func (all Runs) Len() int {
	size := 1
	for _, r := range all {
		size *= r.Size
	}
	return size
}

// Stride returns the axis's one stride, which is 0 if its size is 1.
func (all Runs) Stride() (stride int, ok bool) {
	if len(all) == 1 {
		return all[0].Stride, true
	}
	return 0, len(all) == 0
}

// merged returns the fewest runs that list the same elements.
func (all Runs) merged() Runs { return all.mergedAfter(nil) }

func (all Runs) mergedAfter(merged Runs) Runs {
	for _, r := range all {
		if last := len(merged) - 1; last >= 0 && r.Size > 1 && merged[last].Stride == r.Size*r.Stride {
			merged[last] = Run{merged[last].Size * r.Size, r.Stride}
		} else if r.Size != 1 {
			merged = append(merged, r)
		}
	}
	return merged
}
