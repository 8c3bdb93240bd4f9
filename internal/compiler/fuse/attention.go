package fuse

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// matchAttention finds attention that is spelled out, or that is one node with movement around it.
func (p *pass) matchAttention(n *ir.Node) *match {
	if op, whole := n.Op.(ir.Attention); whole {
		return p.placeAttention(n, op)
	}
	s := p.spellingOf(n)
	if s == nil || s.softmax.Shapes[0].Len() == 0 {
		return nil
	}
	if s.flaw != "" {
		return flawed(s.nodes, s.flaw)
	}
	var best *match
	for _, f := range p.framesOf(s) {
		if m := p.spelledAttention(s, f); best == nil || m.flaw == "" && (best.flaw != "" || len(m.Members) > len(best.Members)) {
			best = m
		}
	}
	return best
}

func flawed(nodes []*ir.Node, flaw string) *match {
	m := newMatch(nodes...)
	m.flaw = flaw
	return m
}

// placeAttention returns a group if one node can do without any movement around it.
func (p *pass) placeAttention(n *ir.Node, op ir.Attention) *match {
	if op.Placed.IsSet() || !p.free(n) {
		return nil
	}
	choices := ir.ChoicesOf(n, func(m *ir.Node) ir.Value { return p.movedFrom(m, n) })
	choices[3] = ir.Choices{3: p.destinations(n.Result(0))}.HeadsFirst(op.Layout)[3]
	op, chosen, ok := op.Among(ofType(choices, n.Shapes[0].DType))
	copies := func(a ir.Arranged) bool {
		return slices.ContainsFunc(a.Nodes, func(m *ir.Node) bool { return !m.Traits().View })
	}
	if !ok || !slices.ContainsFunc(chosen[:], copies) {
		return nil
	}
	m := p.attentionGroup([]*ir.Node{n}, op, chosen, n.Args[3:]...)
	if op.Statistics && m.at != n {
		m.Results = append(m.Results, n.Result(1))
		p.findPlace(m)
	}
	return m
}

// movedFrom returns the argument that a node only moves, if a reader can take it from there.
func (p *pass) movedFrom(n, reader *ir.Node) ir.Value {
	from := ir.MovedFrom(n)
	if from.Node == nil || !p.free(n) || !alike(n, reader) || !from.Varies() && reader.Varies {
		return ir.Value{}
	}
	if slices.ContainsFunc(p.usesOf(from).readers, func(r *ir.Node) bool { return r.Traits().Overwrites }) {
		return ir.Value{}
	}
	return from
}

// destinations returns y in its own memory, and in that of each value that it is only rearranged or rounded into.
func (p *pass) destinations(y ir.Value) []ir.Arranged {
	all := []ir.Arranged{ir.Whole(y)}
	var nodes []*ir.Node
	for n := p.next(y); n != nil && len(nodes) < maxSpelling; n = p.next(n.Result(0)) {
		if !ir.Is[ir.Reshape](n) && !ir.Is[ir.Transpose](n) && !ir.Is[ir.Cast](n) {
			break
		}
		nodes = append(nodes, n)
		if a, ok := ir.Undone(slices.Clip(nodes)); ok && !ir.Is[ir.Reshape](n) {
			all = append(all, a)
		}
	}
	return all
}

// ofType keeps the choices that have a type, as have all values on the way to them that are not F32.
func ofType(c ir.Choices, dtype executor.DType) ir.Choices {
	rounds := func(n *ir.Node) bool { return n.Shapes[0].DType != dtype && n.Shapes[0].DType != executor.F32 }
	for i := range c {
		c[i] = slices.DeleteFunc(slices.Clone(c[i]), func(a ir.Arranged) bool {
			return a.Base.Shape().DType != dtype || slices.ContainsFunc(a.Nodes, rounds)
		})
	}
	return c
}

// attentionGroup adds to some nodes those on the way to Y, and those from Q, K and V that nothing else needs.
func (p *pass) attentionGroup(nodes []*ir.Node, op ir.Attention, chosen [4]ir.Arranged, others ...ir.Value) *match {
	m := newMatch(slices.Concat(nodes, chosen[3].Nodes)...)
	passed := slices.Concat(chosen[0].Nodes, chosen[1].Nodes, chosen[2].Nodes)
	args := append(op.Bases(chosen[0].Base, chosen[1].Base, chosen[2].Base), others...)
	slices.SortFunc(passed, byPlace)
	for _, n := range slices.Backward(passed) {
		u := p.usesOf(n.Result(0))
		if u.output == "" && !slices.Contains(sourcesOf(args), n.Result(0)) && !slices.ContainsFunc(u.readers, func(r *ir.Node) bool { return !m.has(r) }) {
			m.take(n)
		}
	}
	if _, err := op.Infer((&ir.Node{Args: args}).ArgShapes(), nil); err != nil {
		return flawed(nodes, err.Error())
	}
	m.Op, m.Args = op, args
	p.drafts.supply(m)
	return m
}

// frame gives the axes of the scores their roles: all but the last two count sequences, and then heads.
type frame struct {
	dims []int
	// firstHead is the first axis of the heads.
	firstHead int
}

func (f frame) sizes() (batch, heads, queries, keys int) {
	last := len(f.dims) - 1
	return executor.Shape{Dims: f.dims[:f.firstHead]}.Len(), executor.Shape{Dims: f.dims[f.firstHead : last-1]}.Len(), f.dims[last-1], f.dims[last]
}

// framesOf lists the likely frames. Where batch and heads are one axis, the queries may show how they were joined.
func (p *pass) framesOf(s *spelling) []frame {
	dims := s.finest()
	switch rank := len(dims); {
	case rank > 4:
		return []frame{{dims, rank - 3}, {dims, rank - 4}}
	case rank == 4:
		return []frame{{dims, 1}}
	case rank == 2:
		return []frame{{slices.Concat([]int{1, 1}, dims), 1}}
	}
	frames := []frame{{slices.Concat([]int{1}, dims), 1}}
	for _, q := range ir.Arrangements(s.first.Args[0], p.factorSource(s.last)) {
		if runs := q.Axes[0]; len(runs) == 2 && runs.Len() == dims[0] {
			return append(frames, frame{slices.Concat([]int{runs[0].Size, runs[1].Size}, dims[1:]), 1})
		}
	}
	return frames
}

// factorSource passes movement, scalings and exact casts.
func (p *pass) factorSource(reader *ir.Node) func(*ir.Node) ir.Value {
	return func(n *ir.Node) ir.Value {
		from := p.movedFrom(n, reader)
		if !p.free(n) || !alike(n, reader) || from.Node != nil {
			return from
		}
		if x, _, ok := scaling(n); ok && x.Shape().Equal(n.Shapes[0]) {
			return x
		}
		if ir.Is[ir.Cast](n) && n.Shapes[0].DType == executor.F32 && !n.KeepFloat32 {
			return n.Args[0]
		}
		return from
	}
}

// factors returns the places of one of a product's arguments, as matrices whose rows are positions. They are
// broadcast as the product does. A copy comes first, for one whose rows are not whole.
func (p *pass) factors(product *ir.Node, arg int, transposed bool, source func(*ir.Node) ir.Value) (all []ir.Arranged) {
	v := product.Args[arg]
	rank := v.Shape().Rank()
	swap := make([]int, rank)
	for axis := range swap {
		swap[axis] = axis
	}
	swap[rank-2], swap[rank-1] = rank-1, rank-2
	all = ir.Arrangements(v, source)
	if transposed && len(all) > 0 {
		unmoved := all[0]
		for _, a := range all {
			if !slices.ContainsFunc(a.Nodes, func(n *ir.Node) bool { return ir.MovedFrom(n).Node != nil }) {
				unmoved = a
			}
		}
		for i, a := range all {
			all[i] = a.Transposed(swap...)
		}
		copied := ir.Whole(p.drafts.of(ir.Transpose{Perm: swap}, unmoved.Base))
		copied.Nodes = unmoved.Nodes
		all = append([]ir.Arranged{copied}, all...)
	}
	batches := product.Shapes[0].Dims[:product.Shapes[0].Rank()-2]
	for i, a := range all {
		all[i] = a.Repeated(slices.Concat(batches, []int{a.Axes[rank-2].Len(), a.Axes[rank-1].Len()})...)
	}
	return all
}

// byQuery keeps the matrices that can be seen as [batch, heads, queries, size].
func (f frame) byQuery(matrices []ir.Arranged) (all []ir.Arranged) {
	batch, heads, queries, _ := f.sizes()
	for _, a := range matrices {
		if a, ok := a.Reshaped(batch, heads, queries, a.Axes[len(a.Axes)-1].Len()); ok {
			all = append(all, a)
		}
	}
	return all
}

// byKey does that for keys or values, whose product may have the queries of several heads as the rows of one matrix.
func (f frame) byKey(matrices []ir.Arranged, product *ir.Node) (all []ir.Arranged) {
	batch, heads, queries, keys := f.sizes()
	at := product.Shapes[0].Rank() - 2
	for _, a := range matrices {
		size := a.Axes[at+1].Len()
		a.Axes = slices.Insert(slices.Clone(a.Axes), at, ir.Runs{{Size: product.Shapes[0].Dims[at]}})
		a, ok := a.Reshaped(batch, heads, queries, keys, size)
		if stride, single := a.Axes[2].Stride(); ok && single && stride == 0 {
			a.Axes = slices.Delete(a.Axes, 2, 3)
			all = append(all, a)
		}
	}
	return all
}

func (p *pass) spelledAttention(s *spelling, f frame) *match {
	first, last, source := s.first.Op.(ir.MatMul), s.last.Op.(ir.MatMul), p.factorSource(s.last)
	unscaled := func(n *ir.Node) ir.Value {
		if _, _, scales := scaling(n); scales {
			return ir.Value{}
		}
		return source(n)
	}
	choices := ir.Choices{
		f.byQuery(p.factors(s.first, 0, first.TransposeA, source)), f.byKey(p.factors(s.first, 1, !first.TransposeB, source), s.first),
		f.byKey(p.factors(s.last, 1, last.TransposeB, unscaled), s.last), f.byQuery(p.destinations(s.last.Result(0))),
	}
	// A result that is rounded at once is computed in the type that it is rounded to, if the operands come from that.
	for _, y := range slices.Backward(choices[3]) {
		if op, chosen, ok := (ir.Attention{Cap: s.cap}).Among(ofType(choices, y.Base.Shape().DType)); ok {
			return p.scaledAndMasked(s, f, op, chosen)
		}
	}
	q, k, v := s.first.Args[0].Shape(), s.first.Args[1].Shape(), s.last.Args[1].Shape()
	return flawed(s.nodes, fmt.Sprintf("the queries %v, keys %v and values %v differ in type, or in more than how many heads they have", q, k, v))
}

func (p *pass) scaledAndMasked(s *spelling, f frame, op ir.Attention, chosen [4]ir.Arranged) *match {
	op.Scale = s.scale
	for _, n := range slices.Concat(chosen[0].Nodes, chosen[1].Nodes) {
		if _, factor, ok := scaling(n); ok {
			op.Scale *= factor
		}
	}
	if op.Scale == 0 { // That would ask for the default.
		return flawed(s.nodes, "its scale is 0")
	}
	mask := p.drafts.maskOf(s.masks, f.dims)
	if mask.Node == nil {
		return p.attentionGroup(s.nodes, op, chosen)
	}
	if mask.Shape().DType != op.Q.DType && computes(op.Q.DType) {
		mask = p.drafts.cast(mask, executor.F32)
	}
	if mask = f.fourAxes(&p.drafts, mask); costs(mask) && p.disabled[chain] == "" {
		mask = p.redrafted(mask, 0)
	}
	return p.attentionGroup(s.nodes, op, chosen, mask)
}

// fourAxes merges a mask's axes into batch, heads, queries and keys. Its batch may then be a divisor of the scores'.
func (f frame) fourAxes(d *drafts, mask ir.Value) ir.Value {
	filled := frame{slices.Clone(mask.Shape().Dims), f.firstHead}
	_, heads, _, _ := filled.sizes()
	varies := false
	for axis := range len(f.dims) - 2 {
		if axis == f.firstHead {
			varies = heads > 1
		}
		if varies = varies || filled.dims[axis] > 1; varies {
			filled.dims[axis] = f.dims[axis]
		}
	}
	batch, heads, queries, keys := filled.sizes()
	return d.reshaped(d.repeated(mask, filled.dims...), batch, heads, queries, keys)
}
