package expr

import "slices"

// reduces reports whether an axis is reduced.
func (p *Program) reduces(d int) bool { return d < len(p.Reduced) && p.Reduced[d] }

// RowLength returns the number of points in a row, which is 1 if no axis is reduced.
func (p *Program) RowLength() int {
	n := 1
	for d, size := range p.Dims {
		n *= pick(p.reduces(d), size, 1)
	}
	return n
}

// perRow reports whether a view takes all the points of a row to one element.
func (p *Program) perRow(v View) bool {
	for d, stride := range v.Strides {
		if stride != 0 && p.reduces(d) && p.Dims[d] > 1 {
			return false
		}
	}
	return true
}

// varies reports which nodes may differ within some set of points, given which views do and whether reductions do.
func (p *Program) varies(view func(View) bool, reductions bool) []bool {
	varies, views := make([]bool, len(p.Nodes)), p.views()
	for i, n := range p.Nodes {
		varies[i] = n.reads() && view(views[p.viewOf(n)]) || slices.ContainsFunc(n.Args, func(arg Ref) bool { return varies[arg] })
		if n.Op.reduces() {
			varies[i] = reductions
		}
	}
	return varies
}

func (p *Program) variesInRow() []bool {
	return p.varies(func(v View) bool { return !p.perRow(v) }, false)
}

// pass is one walk over the index space. It computes again whatever it needs but the earlier passes' reductions.
type pass struct {
	reductions []Ref
	outputs    []int
}

// passes puts each reduction, and each output that has an element for every point, in the first pass that can have it.
// rows holds the other outputs.
func (p *Program) passes() (passes []pass, rows pass) {
	at := func(i int) *pass {
		for len(passes) <= i {
			passes = append(passes, pass{})
		}
		return &passes[i]
	}
	ready := make([]int, len(p.Nodes))
	for i, n := range p.Nodes {
		for _, arg := range n.Args {
			ready[i] = max(ready[i], ready[arg])
		}
		if n.Op.reduces() {
			s := at(ready[i])
			s.reductions = append(s.reductions, Ref(i))
			ready[i]++
		}
	}
	for i, o := range p.Outputs {
		s := &rows
		if !p.perRow(o.View) {
			s = at(ready[o.Value])
		}
		s.outputs = append(s.outputs, i)
	}
	return passes, rows
}

// needs lists, in order, the nodes that a pass computes or takes from an earlier one.
func (p *Program) needs(s pass) (nodes []Ref) {
	needed := make([]bool, len(p.Nodes))
	mark := func(refs ...Ref) {
		for _, x := range refs {
			needed[x] = true
		}
	}
	for _, r := range s.reductions {
		mark(p.Nodes[r].Args...)
	}
	for _, i := range s.outputs {
		mark(p.Outputs[i].refs()...)
	}
	for i, n := range slices.Backward(p.Nodes) {
		if !needed[i] {
			continue
		}
		if nodes = append(nodes, Ref(i)); !n.Op.reduces() {
			mark(n.Args...)
		}
	}
	slices.Reverse(nodes)
	return nodes
}
