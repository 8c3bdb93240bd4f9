package fuse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// spelling is the way from the product of queries and keys to that of weights and values.
type spelling struct {
	first, softmax, last *ir.Node
	scale, cap           float64
	// masks add to the scores or hide some, in order.
	masks []masking
	// nodes are all of them, and flaw says why one is no part of attention.
	nodes []*ir.Node
	flaw  string
}

// masking is a node, and the place of the scores among its arguments.
type masking struct {
	*ir.Node
	scores int
}

// shallow reports whether it replaces scores by a number such as -10,000. In a row that is all hidden, other masks
// then decide the weights in a way that no sum with the scores can.
func (m masking) shallow() bool {
	const lowestHalf = -65504
	replaces := is(m.Node, expr.Select) || is(m.Node, expr.Max)
	return replaces && slices.ContainsFunc(m.Args, func(v ir.Value) bool {
		x, _ := uniform(v)
		return hides(v) && x > lowestHalf
	})
}

// maxPath bounds how far the first product may be from the softmax, and that from the last.
const maxPath = 2 * maxSpelling

// spellingOf returns nil unless a product takes what a softmax made of another product.
func (p *pass) spellingOf(last *ir.Node) *spelling {
	if !isMatrixProduct(last) || !p.free(last) {
		return nil
	}
	weighing, end := pathTo(last.Args[0], func(n *ir.Node) bool { return p.rowSoftmax(n) != nil })
	if end == nil {
		return nil
	}
	weights := p.rowSoftmax(end)
	scoring, first := pathTo(weights.Args[0], isMatrixProduct)
	if first == nil {
		return nil
	}
	s := &spelling{first: first, softmax: end, last: last, scale: cmp.Or(first.Op.(ir.MatMul).Scale, 1)}
	s.nodes = slices.Concat([]*ir.Node{first, last}, scoring, weights.Members, weighing)
	from := first
	for _, n := range scoring {
		if !s.score(n, slices.IndexFunc(n.Args, func(v ir.Value) bool { return v.Node == from })) {
			s.flaw = cmp.Or(s.flaw, fmt.Sprintf("%v, before the softmax, is not a scale, a cap or a mask, in that order", n))
		}
		from = n
	}
	if i := slices.IndexFunc(s.masks, masking.shallow); i >= 0 && len(s.masks) > 1 {
		s.flaw = cmp.Or(s.flaw, fmt.Sprintf("%v hides with a number too high to be joined with other masks", s.masks[i].Node))
	}
	for _, n := range weighing {
		guard := guardOf(n, weights.Args[0])
		if s.nodes = append(s.nodes, guard...); guard == nil && !keepsRows(n) {
			s.flaw = cmp.Or(s.flaw, fmt.Sprintf("%v changes the weights after the softmax", n))
		}
	}
	if op := last.Op.(ir.MatMul); op.TransposeA || op.Scale != 0 {
		s.flaw = cmp.Or(s.flaw, fmt.Sprintf("%v transposes or scales the weights", last))
	}
	return s
}

func isMatrixProduct(n *ir.Node) bool {
	return ir.Is[ir.MatMul](n) && min(n.Args[0].Shape().Rank(), n.Args[1].Shape().Rank()) >= 2
}

// pathTo returns the nearest node before v that is wanted, and in order those after it that lead to v. It follows only
// elementwise work and movement, and only those of their arguments that are floats and are not broadcast.
func pathTo(v ir.Value, wanted func(*ir.Node) bool) (path []*ir.Node, found *ir.Node) {
	const mostVisits = 4 * maxPath
	after := map[*ir.Node]*ir.Node{v.Node: nil}
	for queue := []*ir.Node{v.Node}; len(queue) > 0 && len(after) < mostVisits; queue = queue[1:] {
		n := queue[0]
		if wanted(n) {
			for step := after[n]; step != nil; step = after[step] {
				path = append(path, step)
			}
			return path, n
		}
		_, pointwise := n.Op.(ir.Pointwise)
		for _, arg := range n.Args {
			whole := pointwise && arg.Shape().Len() == n.Shapes[0].Len() || ir.MovedFrom(n) == arg || ir.Is[ir.Concat](n)
			if _, seen := after[arg.Node]; whole && !seen && arg.Shape().DType.IsFloat() {
				after[arg.Node], queue = n, append(queue, arg.Node)
			}
		}
	}
	return nil, nil
}

// rowSoftmax returns the softmax along the last axis, in one node or spelled out, that ends at n.
func (p *pass) rowSoftmax(n *ir.Node) *match {
	m := p.usable(softmax, matchSoftmax(n))
	if op, ok := n.Op.(ir.Softmax); ok {
		m = newMatch(n).as(op, n.Args...)
	}
	if m == nil || m.Op != (ir.Softmax{Axis: n.Shapes[0].Rank() - 1}) && m.Op != (ir.Softmax{Axis: -1}) {
		return nil
	}
	return m
}

// keepsRows reports whether a node leaves each row as it is, but for rounding.
func keepsRows(n *ir.Node) bool {
	if ir.Is[ir.Cast](n) || ir.Is[ir.SaturatingCast](n) {
		return computes(n.Shapes[0].DType) && computes(n.Args[0].Shape().DType)
	}
	return ir.Is[ir.Reshape](n) && n.Shapes[0].Rank() >= 2 && n.Args[0].Shape().Rank() >= 2 && columns(n.Shapes[0]) == columns(n.Args[0].Shape())
}

func computes(t executor.DType) bool {
	return t == executor.F16 || t == executor.BF16 || t == executor.F32
}

func columns(s executor.Shape) int { return s.Dims[s.Rank()-1] }

// guardOf returns the test of a Select that gives zeros to a query that sees no key: whether a weight is NaN, or
// whether the largest score is -∞.
func guardOf(n *ir.Node, scores ir.Value) []*ir.Node {
	if !is(n, expr.Select) {
		return nil
	}
	switch test := n.Args[0].Node; {
	case !holds(n.Args[1], 0):
	case is(test, expr.IsNaN) && test.Args[0] == n.Args[2]:
		return []*ir.Node{test}
	case is(test, expr.Equal) && holds(test.Args[1], math.Inf(-1)):
		peak := test.Args[0].Node
		if slices.Equal(reducedAxes(peak, "ReduceMax"), []int{scores.Shape().Rank() - 1}) && peak.Args[0] == scores {
			return []*ir.Node{peak, test}
		}
	}
	return nil
}

// uniform returns the one number, finite or not, that fills a constant.
func uniform(v ir.Value) (x float64, ok bool) {
	for i := 0; i < maxSpelling && (ir.Is[ir.Reshape](v.Node) || ir.Is[ir.Broadcast](v.Node) || ir.Is[ir.Cast](v.Node)); i++ {
		v = v.Node.Args[0]
	}
	return v.Node.Number()
}

func holds(v ir.Value, want float64) bool {
	x, ok := uniform(v)
	return ok && x == want
}

// hides reports whether a constant is so low that it stands for -∞.
func hides(v ir.Value) bool {
	x, ok := uniform(v)
	return ok && x <= -joined.HiddenBelow
}

// score takes in the next node on the way to the softmax, one of whose arguments is the scores.
func (s *spelling) score(n *ir.Node, at int) bool {
	if keepsRows(n) {
		return true
	}
	if !slices.Equal(n.Args[at].Shape().Dims, n.Shapes[0].Dims) {
		return false
	}
	masked := len(s.masks) > 0
	if x, factor, ok := scaling(n); ok && x == n.Args[at] {
		s.scale, s.cap = s.scale*factor, s.cap*factor
		return !masked
	}
	switch {
	case is(n, expr.Tanh) && s.cap == 0 && !masked:
		s.cap = 1
	case is(n, expr.Add), n.Op == ir.MaskAdd{} && at == 0, is(n, expr.Sub) && at == 0,
		is(n, expr.Select) && hides(n.Args[3-at]), is(n, expr.Max) && masked && hides(n.Args[1-at]):
		s.masks = append(s.masks, masking{n, at})
	default:
		return false
	}
	return true
}

// finest returns the scores' dimensions where they have the most axes.
func (s *spelling) finest() []int {
	dims := s.softmax.Shapes[0].Dims
	for _, n := range s.nodes {
		if shape := n.Shapes[0]; shape.Rank() > len(dims) && shape.Len() == s.softmax.Shapes[0].Len() && n != s.last {
			dims = shape.Dims
		}
	}
	return dims
}

// absorbing is so low that adding a score leaves it as it is. As a power of two, it is scaled without rounding.
const absorbing = -0x1p40

// maskOf returns what the masks make of scores of 0. It broadcasts to the scores, when those have the given dimensions.
func (d *drafts) maskOf(masks []masking, dims []int) (mask ir.Value) {
	for _, m := range masks {
		dtype := m.Shapes[0].DType
		if mask.Node != nil && mask.Shape().DType != dtype {
			dtype = executor.F32
		}
		operand := func(i int) ir.Value { return d.regrouped(m.Args[i], m.Shapes[0].Dims, dims) }
		scalar := func(x float64) ir.Value { return d.of(ir.Fill{Shape: dtype.Shape(), Value: x}) }
		switch {
		case is(m.Node, expr.Select):
			// The scores that it replaces have no say, even in a row of nothing else.
			low, _ := uniform(m.Args[3-m.scores])
			if dtype == executor.F16 && !math.IsInf(low, -1) {
				dtype = executor.F32
			}
			args := []ir.Value{operand(0), scalar(min(low, absorbing)), scalar(min(low, absorbing))}
			args[m.scores] = d.cast(cmp.Or(mask, scalar(0)), dtype)
			mask = d.of(m.Op, args...)
		case mask.Node == nil && !is(m.Node, expr.Sub):
			mask = operand(1 - m.scores)
		case m.Op == ir.MaskAdd{} && dtype == executor.F32:
			mask = d.of(ir.Elementwise(expr.Add), d.cast(mask, dtype), d.cast(operand(1), dtype))
		default:
			mask = d.of(m.Op, d.cast(cmp.Or(mask, scalar(0)), dtype), d.cast(operand(1-m.scores), dtype))
		}
	}
	return mask
}

func (d *drafts) cast(v ir.Value, to executor.DType) ir.Value {
	if v.Shape().DType == to {
		return v
	}
	return d.of(ir.Cast{To: to}, v)
}

// regrouped takes a value that broadcasts to some dimensions, and returns the smallest that broadcasts to a reshape of them.
func (d *drafts) regrouped(v ir.Value, from, to []int) ir.Value {
	for ir.Is[ir.Broadcast](v.Node) {
		v = v.Node.Args[0]
	}
	a, ok := ir.Whole(v).Repeated(from...).Reshaped(to...)
	dims := slices.Clone(to)
	for axis := 0; ok && axis < len(dims); axis++ {
		var stride int
		if stride, ok = a.Axes[axis].Stride(); stride == 0 {
			dims[axis] = 1
		}
	}
	if !ok {
		return d.reshaped(d.repeated(v, from...), to...)
	}
	return d.reshaped(v, dims...)
}
