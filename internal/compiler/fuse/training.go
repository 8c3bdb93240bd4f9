package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// matchResidualNorm finds either pass of a layer normalisation with more of its neighbours than package dnn takes.
func (p *pass) matchResidualNorm(n *ir.Node) *match {
	if p.offers == nil || !p.free(n) || n.Shapes[0].Len() == 0 {
		return nil
	}
	switch op := n.Op.(type) {
	case ir.LayerNorm:
		return p.matchNormWithCasts(n, op)
	case ir.LayerNormGrad:
		return p.matchNormGrad(n, op)
	}
	return nil
}

// widened reports whether v is a half type cast to F32 for one reader.
func (p *pass) widened(v ir.Value) bool {
	return ir.Is[ir.Cast](v.Node) && p.private(v) && v.Shape().DType == executor.F32 && isHalf(v.Node.Args[0].Shape().DType)
}

// narrows reports whether n, which may be nil, casts F32 to a half type.
func narrows(n *ir.Node) bool {
	return n != nil && ir.Is[ir.Cast](n) && n.Args[0].Shape().DType == executor.F32 && isHalf(n.Shapes[0].DType)
}

func isHalf(t executor.DType) bool { return t == executor.F16 || t == executor.BF16 }

func (p *pass) matchNormWithCasts(n *ir.Node, op ir.LayerNorm) *match {
	x := n.Args[0]
	m, b := newMatch(n), joined.Branches{Added: x.Shape().DType, Result: x.Shape().DType}
	args, results := slices.Clone(n.Args), m.Results
	if cast := p.next(results[0]); narrows(cast) {
		m.take(cast)
		results[0], b.Result = cast.Result(0), cast.Shapes[0].DType
	}
	if add := x.Node; addsTwo(add) && p.free(add) && alike(add, n) && !p.readBefore(x, n, newMatch(n)) {
		m.take(add)
		stream, added := add.Args[0], add.Args[1]
		if p.widened(stream) {
			stream, added = added, stream
		}
		if p.widened(added) {
			m.take(added.Node)
			added = added.Node.Args[0]
		}
		op.Residual, op.Sum, b.Added = true, !p.private(x), added.Shape().DType
		if args = append([]ir.Value{stream, added}, args[1:]...); op.Sum {
			results = append(results, x)
		}
	}
	// In inference, other patterns do more with a cast of the result alone.
	if b.Added == x.Shape().DType && (b.Result == b.Added || !op.Statistics) {
		return nil
	}
	m.Op, m.Args, m.Results, m.at = ir.ResidualNorm{Norm: op, Branches: b}, args, results, n
	return m
}

// matchNormGrad follows the gradient back along the residual stream, into the branch that added to it, and to its bias.
func (p *pass) matchNormGrad(n *ir.Node, op ir.LayerNormGrad) *match {
	x := n.Shapes[0]
	m, b := newMatch(n), joined.Branches{Added: x.DType, Result: x.DType}
	args, results := slices.Clone(n.Args), m.Results
	if dy := args[0]; p.widened(dy) {
		m.take(dy.Node)
		args[0] = dy.Node.Args[0]
		b.Result = args[0].Shape().DType
	}
	if add := p.next(results[0]); add != nil && addsTwo(add) && p.doneAt(beside(add, results[0]).Node) < n.ID {
		m.take(add)
		args, results[0], b.Carried = append(args, beside(add, results[0])), add.Result(0), true
	}
	added := results[0]
	if cast := p.freeReader(added, narrows); cast != nil {
		m.take(cast)
		added = cast.Result(0)
		results, b.Added, b.Copied = append(results, added), added.Shape().DType, true
	}
	if sum := p.freeReader(added, sumsColumns); sum != nil && op.Forward.Axes <= 1 && sum.Shapes[0].Len() <= joined.MostSummed {
		m.take(sum)
		results, b.Summed = append(results, sum.Result(0)), true
	}
	if len(m.Members) == 1 {
		return nil
	}
	m.Op, m.Args, m.Results, m.at = ir.ResidualNormGrad{Grad: op, Branches: b}, args, results, n
	return m
}

// freeReader returns the first of v's readers that is wanted and can be fused with v's node, or nil.
func (p *pass) freeReader(v ir.Value, wanted func(*ir.Node) bool) *ir.Node {
	for _, r := range p.usesOf(v).readers {
		if p.free(r) && alike(r, v.Node) && wanted(r) {
			return r
		}
	}
	return nil
}

// sumsColumns reports whether n adds up all the rows of its argument into one vector.
func sumsColumns(n *ir.Node) bool {
	op, ok := n.Op.(ir.Reduce)
	if !ok || op.Op != expr.ReduceSum || op.Mean || n.Shapes[0].Rank() != 1 {
		return false
	}
	last := n.Args[0].Shape().Rank() - 1
	return len(op.Axes) > 0 && !slices.Contains(op.Axes, last) && !slices.Contains(op.Axes, -1)
}

func (p *pass) matchSoftmaxOrLoss(n *ir.Node) *match {
	if ir.Is[ir.CrossEntropyGrad](n) {
		return p.matchLoss(n)
	}
	return matchSoftmax(n)
}

// fewestClasses keeps a block of threads busy with one sample.
const fewestClasses = 1024

// matchLoss finds a cross-entropy's gradient, which can be made while each sample's logits are still in the cache.
func (p *pass) matchLoss(n *ir.Node) *match {
	forward, logits := n.Arg("LogSumExp").Node, n.Shapes[0]
	op, ok := forward.Op.(ir.CrossEntropy)
	if !ok || p.offers == nil || logits.Len() == 0 || op.Layout != dnn.NHWC && logits.Rank() > 2 || logits.Dims[logits.Rank()-1] < fewestClasses {
		return nil
	}
	m := newMatch(forward, n)
	m.Op, m.Args = ir.LossAndGradient{Loss: op}, append([]ir.Value{n.Arg("DLoss")}, forward.Args...)
	for i := range forward.Shapes {
		m.Results = append(m.Results, forward.Result(i))
	}
	p.findPlace(m)
	return m
}
