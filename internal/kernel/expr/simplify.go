package expr

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// Operands returns the views of the inputs and then those of the outputs.
func (p *Program) Operands() []View {
	views := slices.Clone(p.Inputs)
	for _, o := range p.Outputs {
		views = append(views, o.View)
	}
	return views
}

// views returns the operands and then the counters.
func (p *Program) views() []View { return append(p.Operands(), p.Counters...) }

// reads reports whether a node has a view.
func (n Node) reads() bool { return n.Op == Load || n.Op == Iota || n.Op == Fetch }

// viewOf returns the place in views of what a node reads.
func (p *Program) viewOf(n Node) int {
	return n.Input + pick(n.Op == Iota, len(p.Inputs)+len(p.Outputs), 0)
}

// Simplify returns a copy of a valid program that does the same to the same operands, with no unused nodes and with as
// few dimensions as possible, but at least one. They follow the order in memory of the first output, or in a
// reduction that of an input. Rows of one point leave no reduction.
func (p *Program) Simplify() *Program {
	q := &Program{}
	views := p.views()
	q.Dims, q.Reduced = p.mergeAxes(views)
	q.Inputs, q.Counters = slices.Clip(views[:len(p.Inputs)]), append(q.Counters, views[len(views)-len(p.Counters):]...)

	renamed := map[Ref]Ref{}
	var place func(Ref) Ref
	place = func(x Ref) Ref {
		if _, done := renamed[x]; !done {
			n := p.Nodes[x]
			n.Args = slices.Clone(n.Args)
			for a, arg := range n.Args {
				n.Args[a] = place(arg)
			}
			if n.Op.reduces() && q.Reduced == nil {
				renamed[x] = n.Args[len(n.Args)-1]
			} else {
				renamed[x] = q.add(n)
			}
		}
		return renamed[x]
	}
	// A Load or Const waits for its first reader, so that a long sum holds few values at once.
	for i, used := range p.usedNodes() {
		if used && len(p.Nodes[i].Args) > 0 {
			place(Ref(i))
		}
	}
	for i, o := range p.Outputs {
		o.View, o.Value = views[len(p.Inputs)+i], place(o.Value)
		if o.indexed() {
			o.At = place(o.At)
		}
		q.Outputs = append(q.Outputs, o)
	}
	return q
}

func (p *Program) usedNodes() []bool {
	used := make([]bool, len(p.Nodes))
	for _, o := range p.Outputs {
		for _, x := range o.refs() {
			used[x] = true
		}
	}
	for i, n := range slices.Backward(p.Nodes) {
		for _, arg := range n.Args {
			used[arg] = used[arg] || used[i]
		}
	}
	return used
}

// leader returns the view whose order in memory the index space should follow.
func (p *Program) leader() View {
	if p.RowLength() == 1 {
		v := View{Strides: slices.Clone(p.Outputs[0].Strides)}
		for d, stride := range v.Strides {
			v.Strides[d] = cmp.Or(stride, p.Outputs[0].Indexed.Stride)
		}
		return v
	}
	for _, v := range p.Operands() {
		if !slices.ContainsFunc(p.axesBy(v), func(d int) bool { return v.Strides[d] == 0 }) {
			return v
		}
	}
	return View{Strides: executor.Shape{Dims: p.Dims}.Strides()}
}

// mergeAxes returns the smaller index space, and rewrites views for it.
func (p *Program) mergeAxes(views []View) (dims []int, reduced []bool) {
	old := slices.Clone(views)
	for i, v := range old {
		views[i] = View{Shape: v.Shape.DType.Shape(v.Shape.Dims...), Offset: v.Offset, Indexed: v.Indexed}
	}
	if p.Points() <= 1 {
		for i := range views {
			views[i].Strides = []int{1}
		}
		return []int{p.Points()}, nil
	}
	leader := p.leader()
	for _, d := range p.axesBy(leader) {
		size, last := p.Dims[d], len(dims)-1
		// Walking an axis so that the leader moves forward lets its accesses be wide.
		direction := pick(leader.Strides[d] < 0, -1, 1)
		merges := last >= 0 && reduced[last] == p.reduces(d)
		for i := range views {
			v, stride := &views[i], old[i].Strides[d]*direction
			if direction < 0 {
				v.Offset -= stride * (size - 1)
			}
			merges = merges && v.Strides[last] == stride*size
			v.Strides = append(v.Strides, stride)
		}
		if !merges {
			dims, reduced = append(dims, size), append(reduced, p.reduces(d))
			continue
		}
		dims[last] *= size
		for i := range views {
			views[i].Strides = slices.Delete(views[i].Strides, last, last+1)
		}
	}
	return dims, pick(slices.Contains(reduced, true), reduced, nil)
}

// Coincides reports whether two views of a simplified program take each point to the same bytes of their operands.
// An output may then be the very memory of an input.
func (v View) Coincides(other View) bool {
	return !v.indexed() && !other.indexed() &&
		v.Shape.DType.Size() == other.Shape.DType.Size() && v.Offset == other.Offset && slices.Equal(v.Strides, other.Strides)
}
