package passes

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// wideOperands are the parameters and statistics, which stay F32.
var wideOperands = []string{"Scale", "Offset", "Mean", "Variance", "InvStdDev", "LogSumExp", "Levels"}

// isData reports whether a node's i'th argument shares the type of its result.
func isData(n *ir.Node, i int) bool {
	return n.Args[i].Shape().DType == executor.F32 && !slices.Contains(wideOperands, n.ArgName(i))
}

// narrower's lists are by old node.
type narrower struct {
	half    executor.DType
	readers [][]*ir.Node
	measures
	// scores marks what a softmax reads.
	scores []bool
	// feeds marks what reaches a product with no operation on the way that must be F32.
	feeds []bool
	// statistic marks F32 results that come from such an operation.
	statistic []bool
	// huge marks F32 results that come from a number beyond the half type's range, as an attention mask does.
	huge []bool
}

// narrow runs F32 products, and what lies between them, in a half type. Each reader gets a cast of its own, and
// [simplify] merges them.
func (o Options) narrow(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if !isHalf(o.Precision) {
		return g, nil
	}
	count := len(g.Nodes())
	p := narrower{
		half: o.Precision, readers: g.Readers(), measures: findMeasures(g), scores: findScores(g),
		feeds: make([]bool, count), statistic: make([]bool, count), huge: make([]bool, count),
	}
	for _, n := range slices.Backward(g.Nodes()) {
		p.feeds[n.ID] = p.feeds[n.ID] && !p.sharp[n.ID]
		if t := n.Traits().Half; !p.kept[n.ID] && (t == ir.Product || t != ir.Never && p.feeds[n.ID]) {
			for i, arg := range n.Args {
				p.feeds[arg.Node.ID] = p.feeds[arg.Node.ID] || isData(n, i)
			}
		}
	}
	return walk(ctx, g, p.visit).finishAsDeclared(ctx, g)
}

// finishAsDeclared is Finish with the outputs in the types that they have in the old graph, g.
func (b *builder) finishAsDeclared(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	for _, out := range g.Outputs() {
		if !b.Stopped(ctx) {
			b.old = out.Value.Node
			b.Replace(out.Value, b.declared(out.Value))
		}
	}
	return b.Finish()
}

func (p *narrower) visit(b *builder, n *ir.Node) {
	t := n.Traits().Half
	narrows := n.Varies && t != ir.Never && !p.kept[n.ID] && p.narrows(b, t)
	if !narrows {
		delicate := t == ir.Never && n.Varies && !ir.Is[ir.Input](n) && !ir.Is[ir.Cast](n)
		p.statistic[n.ID] = n.Shapes[0].DType == executor.F32 && (delicate || anyOf(n.Args, p.statistic))
		x, _ := n.Number()
		// A scalar that varies is no mask. It may be a loss scale, whose gradients must overflow for it to shrink.
		factor := n.Varies && n.Shapes[0].Rank() == 0
		p.huge[n.ID] = p.exceeds(x) || t != ir.Never && !factor && anyOf(n.Args, p.huge)
	}
	args := make([]ir.Value, len(n.Args))
	for i, arg := range n.Args {
		if narrows && isData(n, i) {
			args[i] = p.narrowed(b, arg, n.ArgName(i) == "Mask" || t != ir.Product && p.scores[n.ID])
		} else {
			args[i] = b.declared(arg)
		}
	}
	b.become(b.node("", n.Op, args...))
}

func anyOf(values []ir.Value, marks []bool) bool {
	return slices.ContainsFunc(values, func(v ir.Value) bool { return marks[v.Node.ID] })
}

// narrows decides for the builder's node.
func (p *narrower) narrows(b *builder, t ir.Tolerance) bool {
	n, feeds, follows := b.old, p.feeds[b.old.ID], false
	if t == ir.Product {
		return isData(n, 0)
	}
	if ir.Is[ir.AddN](n) && slices.ContainsFunc(p.readers[n.ID], func(r *ir.Node) bool { return applies(r, expr.Div) }) {
		// The sum of a mean need not fit.
		return false
	}
	// The product will take this factor over. A smaller one, such as a learning rate, could leave nothing of its results.
	const leastFactor = 1.0 / 32
	if s, ok := scaledProduct(n, p.readers); ok && s.factor >= leastFactor && p.half == executor.F16 {
		t = ir.AfterProduct
	}
	for i, arg := range n.Args {
		switch id := arg.Node.ID; {
		case !isData(n, i):
		case !arg.Varies():
			if !feeds && isOffset(n, i) {
				return false
			}
		case b.Moved(arg)[0].Shape().DType == p.half:
			follows = true
		case p.ramp[id] && p.scores[n.ID] && !p.huge[id]:
			// A softmax sees only the differences of positions, which rounding would lose.
			return false
		case !feeds, p.statistic[id] && arg.Shape().Len() < n.Shapes[0].Len():
			// The second is a normalisation that is spelled out. A residual sum, whose addends are alike, is not.
			return false
		}
	}
	return follows && (t == ir.AfterProduct || feeds)
}

// declared returns what stands for an old value, in that value's type.
func (b *builder) declared(old ir.Value) ir.Value {
	v := b.Moved(old)[0]
	if want := old.Shape().DType; v.Shape().DType != want {
		return b.value("/f32", ir.Cast{To: want}, v)
	}
	return v
}

// narrowed returns what stands for an old F32 value, in the half type. What is huge, or may be a mask, stays finite,
// so that a row that is wholly masked does not become NaN.
func (p *narrower) narrowed(b *builder, old ir.Value, mask bool) ir.Value {
	v, suffix := b.Moved(old)[0], "/"+p.half.String()
	if v.Shape().DType == p.half {
		return v
	}
	if x, ok := old.Node.Number(); ok {
		if p.exceeds(x) {
			x = math.Copysign(ir.Largest(p.half), x)
		}
		return b.value(suffix, ir.Fill{Shape: p.half.Shape(old.Shape().Dims...), Value: x})
	}
	cast := ir.Cast{To: p.half}
	if mask || p.huge[old.Node.ID] {
		return b.value(suffix, ir.SaturatingCast{Cast: cast}, v)
	}
	return b.value(suffix, cast, v)
}

func (p *narrower) exceeds(x float64) bool {
	return math.Abs(x) > ir.Largest(p.half) && !math.IsInf(x, 0)
}
