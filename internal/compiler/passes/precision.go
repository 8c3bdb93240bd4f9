package passes

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// tolerance says when an operation may run in a half type.
type tolerance uint8

const (
	// never is for statistics, and for whatever has results far larger or smaller than its arguments.
	never tolerance = iota
	// between runs in the half type only on the way from one product to another. An optimiser's steps and a loss's
	// squares are not on such a way, and would leave the type's range.
	between
	// after runs in it after a product, whatever comes next.
	after
	product
)

func toleranceOf(n *ir.Node) tolerance {
	switch op := n.Op.(type) {
	case ir.Conv, ir.ConvTranspose, ir.ConvGrad, ir.MatMul, ir.Attention, ir.AttentionGrad:
		return product
	case ir.BatchNorm, ir.BatchNormTraining, ir.BatchNormGrad, ir.LayerNorm, ir.LayerNormGrad, ir.GroupNorm, ir.GroupNormGrad,
		ir.LRN, ir.LRNGrad, ir.Pool, ir.PoolGrad, ir.BiasAdd, ir.AddN, ir.Parametric, ir.StopGradient,
		ir.Reshape, ir.Strided, ir.Concat, ir.Pad, ir.Tile, ir.Resize, ir.Gather, ir.GatherElements:
		return after
	case ir.Softmax:
		if !op.Log {
			return between
		}
	case ir.SoftmaxGrad:
		if !op.Of.Log {
			return between
		}
	case ir.Elementwise:
		return elementwiseTolerance(expr.Op(op))
	}
	return never
}

// isData reports whether a node's i'th argument shares the type of its result. Parameters and statistics stay F32.
func isData(n *ir.Node, i int) bool {
	if n.Args[i].Shape().DType != executor.F32 {
		return false
	}
	switch n.Op.(type) {
	case ir.BatchNorm, ir.BatchNormTraining, ir.LayerNorm, ir.GroupNorm:
		return i == 0
	case ir.BatchNormGrad, ir.LayerNormGrad, ir.GroupNormGrad:
		return i <= 1
	case ir.AttentionGrad:
		return i != 2
	}
	return true
}

// retyped amends an operation that holds the shapes of its forward pass.
func retyped(op ir.Op, half executor.DType) ir.Op {
	switch op := op.(type) {
	case ir.ConvGrad:
		op.Forward.X.DType, op.Forward.W.DType = half, half
		return op
	case ir.PoolGrad:
		op.Forward.X.DType = half
		return op
	case ir.LayerNormGrad:
		op.Forward.X.DType = half
		return op
	case ir.GroupNormGrad:
		op.Forward.X.DType = half
		return op
	}
	return op
}

func elementwiseTolerance(op expr.Op) tolerance {
	switch op {
	case expr.Exp, expr.Expm1, expr.Log, expr.Log1p, expr.Sqrt, expr.Rsqrt, expr.Reciprocal, expr.Rem, expr.Mod:
		return never
	case expr.Mul, expr.Div, expr.Pow, expr.Sigmoid:
		return between
	}
	return after
}

// narrower's lists are by old node.
type narrower struct {
	half    executor.DType
	varies  []bool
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
func narrow(g *ir.Graph, half executor.DType) (*ir.Graph, error) {
	count, varies := len(g.Nodes()), varying(g)
	p := narrower{
		half: half, varies: varies, readers: readersOf(g), measures: findMeasures(g, varies), scores: findScores(g),
		feeds: make([]bool, count), statistic: make([]bool, count), huge: make([]bool, count),
	}
	for _, n := range slices.Backward(g.Nodes()) {
		p.feeds[n.ID] = p.feeds[n.ID] && !p.sharp[n.ID]
		if t := toleranceOf(n); !p.kept[n.ID] && (t == product || t != never && p.feeds[n.ID]) {
			for i, arg := range n.Args {
				p.feeds[arg.Node.ID] = p.feeds[arg.Node.ID] || isData(n, i)
			}
		}
	}
	return walk(g, p.visit).finishAsDeclared(g)
}

// finishAsDeclared is Finish with the outputs in the types that they have in the old graph, g.
func (b *builder) finishAsDeclared(g *ir.Graph) (*ir.Graph, error) {
	for _, out := range g.Outputs() {
		if !b.failed {
			b.old = out.Value.Node
			b.Replace(out.Value, b.declared(out.Value))
		}
	}
	return b.Finish()
}

func (p *narrower) visit(b *builder, n *ir.Node) {
	t, op := toleranceOf(n), n.Op
	narrows := p.varies[n.ID] && t != never && !p.kept[n.ID] && p.narrows(b, t)
	if narrows {
		op = retyped(op, p.half)
	} else {
		delicate := t == never && p.varies[n.ID] && !is[ir.Input](n) && !is[ir.Cast](n)
		p.statistic[n.ID] = n.Shapes[0].DType == executor.F32 && (delicate || anyOf(n.Args, p.statistic))
		x, _ := number(n)
		p.huge[n.ID] = p.exceeds(x) || t != never && anyOf(n.Args, p.huge)
	}
	args := make([]ir.Value, len(n.Args))
	for i, arg := range n.Args {
		if narrows && isData(n, i) {
			args[i] = p.narrowed(b, arg, isMask(n, i) || t != product && p.scores[n.ID])
		} else {
			args[i] = b.declared(arg)
		}
	}
	b.become(b.node("", op, args...))
}

func anyOf(values []ir.Value, marks []bool) bool {
	return slices.ContainsFunc(values, func(v ir.Value) bool { return marks[v.Node.ID] })
}

// isMask reports whether a node's i'th argument is the mask of attention.
func isMask(n *ir.Node, i int) bool {
	return is[ir.Attention](n) && i == 3 || is[ir.AttentionGrad](n) && i == 6
}

// narrows decides for the builder's node.
func (p *narrower) narrows(b *builder, t tolerance) bool {
	n, feeds, follows := b.old, p.feeds[b.old.ID], false
	if t == product {
		return isData(n, 0)
	}
	if is[ir.AddN](n) && slices.ContainsFunc(p.readers[n.ID], func(r *ir.Node) bool { return applies(r, expr.Div) }) {
		// The sum of a mean need not fit.
		return false
	}
	// The product will take this factor over. A smaller one, such as a learning rate, could leave nothing of its results.
	const leastFactor = 1.0 / 32
	if s, ok := scaledProduct(n, p.readers); ok && s.factor >= leastFactor && p.half == executor.F16 {
		t = after
	}
	for i, arg := range n.Args {
		switch id := arg.Node.ID; {
		case !isData(n, i):
		case !p.varies[id]:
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
	return follows && (t == after || feeds)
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
	if x, ok := number(old.Node); ok {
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

// number returns the one floating-point number that a node holds, if it is such a node.
func number(n *ir.Node) (float64, bool) {
	switch op := n.Op.(type) {
	case ir.Fill:
		if op.Shape.DType.IsFloat() {
			return op.Value, true
		}
	case ir.Constant:
		if op.Shape.DType.IsFloat() && op.Shape.Len() == 1 {
			return sample.Decode(op.Shape.DType, op.Data)[0], true
		}
	}
	return 0, false
}
