package passes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// KeepFloat32 returns a graph in which half precision spares the named nodes, and those whose names continue a name
// with a slash. They may lie in branches and loops.
func KeepFloat32(ctx context.Context, g *ir.Graph, names []string) (*ir.Graph, error) {
	for _, name := range names {
		if !HasNamed(g, name) {
			return nil, CoversNothing(name)
		}
	}
	return markKept(ctx, g, names)
}

func markKept(ctx context.Context, g *ir.Graph, names []string) (*ir.Graph, error) {
	if len(names) == 0 {
		return g, nil
	}
	var failure error
	g, err := walk(ctx, g, func(b *builder, n *ir.Node) {
		copied := b.Copy(n)
		copied.KeepFloat32 = n.KeepFloat32 || slices.ContainsFunc(names, func(name string) bool { return Covers(name, n.Name) })
		if op, ok := copied.Op.(ir.Control); ok && failure == nil {
			copied.Op, failure = ir.MapBodies(op, func(body *ir.Graph) (*ir.Graph, error) { return markKept(ctx, body, names) })
		}
	}).Finish()
	return g, cmp.Or(failure, err)
}

// HasNamed reports whether a name that is given to [KeepFloat32] applies to any node of a graph or of its bodies.
func HasNamed(g *ir.Graph, name string) bool {
	return slices.ContainsFunc(g.Nodes(), func(n *ir.Node) bool {
		return Covers(name, n.Name) || inBodies(n, func(body *ir.Graph) bool { return HasNamed(body, name) })
	})
}

// KeepMeasures marks what measures need in F32, in a graph that is about to be cut into programs which are each narrowed
// alone. A branch or a loop that a measure enters or leaves is kept whole.
func KeepMeasures(ctx context.Context, g *ir.Graph, precision executor.DType) (*ir.Graph, error) {
	if !isHalf(precision) || !slices.ContainsFunc(g.Nodes(), func(n *ir.Node) bool { return ir.Is[ir.Control](n) || n.Device != "" }) {
		return g, nil
	}
	m := findMeasures(g)
	return walk(ctx, g, func(b *builder, n *ir.Node) {
		// A branch whose predicate is known gives way to its nodes, which are judged then.
		known := ir.Is[ir.If](n) && !n.Args[0].Varies()
		b.Copy(n).KeepFloat32 = n.KeepFloat32 || !known && (m.kept[n.ID] || m.sharp[n.ID] && n.Traits().Half != ir.Product)
	}).Finish()
}

// inBodies reports whether n is a branch or a loop, and has is true of one of its bodies.
func inBodies(n *ir.Node, has func(body *ir.Graph) bool) bool {
	op, ok := n.Op.(ir.Control)
	return ok && slices.ContainsFunc(op.Bodies(), has)
}

func takesSharp(body *ir.Graph) bool {
	sharp := findMeasures(body).sharp
	return slices.ContainsFunc(body.Nodes(), func(n *ir.Node) bool { return ir.Is[ir.Input](n) && sharp[n.ID] })
}

func yieldsWhole(body *ir.Graph) bool {
	whole := findWhole(body)
	for _, out := range body.Outputs() {
		if whole[out.Value.Node.ID] {
			return true
		}
	}
	return false
}

// Covers reports whether a name that is given to [KeepFloat32] applies to a node.
func Covers(name, node string) bool {
	return name != "" && strings.HasPrefix(node+"/", strings.TrimSuffix(name, "/")+"/")
}

// CoversNothing is the error for a name that applies to none.
func CoversNothing(name string) error {
	return errs.Invalid("cannot keep %q in float32: no node that computes has that name, or begins with it and a slash", name)
}

// measures finds the values of which every unit counts, however large they are: positions, times, counts, angles and
// coordinates. One is known by the integers that it comes from, or by a reader that wraps or rounds it. Either mark
// ends at a network's features, which bear rounding. The lists are by node.
type measures struct {
	// sharp marks what such a reader depends on.
	sharp []bool
	// kept marks the nodes that must be F32 whatever their arguments are.
	kept []bool
	// ramp marks positions times a table of slopes, as in ALiBi. A mask is made of integers too, but with one factor.
	ramp []bool
}

func findMeasures(g *ir.Graph) measures {
	m := measures{sharp: make([]bool, len(g.Nodes())), kept: make([]bool, len(g.Nodes()))}
	products, whole := findProducts(g), findWhole(g)
	features := findFeatures(g, products)
	m.ramp = findRamps(g, whole)
	for _, n := range slices.Backward(g.Nodes()) {
		multiplies := n.Traits().Half == ir.Product
		sharp := m.sharp[n.ID] && (!multiplies || !features[n.ID])
		m.kept[n.ID] = m.kept[n.ID] || n.KeepFloat32 || sharp && multiplies
		// A product that is divided by a count is the sum of a mean, and grows with that count.
		if applies(n, expr.Div) && ir.Is[ir.MatMul](n.Args[0].Node) && n.Args[1].Varies() && !products[n.Args[1].Node.ID] {
			m.kept[n.Args[0].Node.ID] = true
		}
		sharpens := sharp || wrapsOrRounds(n) || inBodies(n, takesSharp)
		for i, arg := range n.Args {
			if !arg.Shape().DType.IsFloat() || n.ArgName(i) == "Mask" {
				continue
			}
			id := arg.Node.ID
			m.sharp[id] = m.sharp[id] || sharpens
			m.kept[n.ID] = m.kept[n.ID] || whole[id] && (multiplies || applies(n, expr.Div) || ir.Is[ir.Control](n))
		}
	}
	return m
}

func wrapsOrRounds(n *ir.Node) bool {
	if cast, ok := n.Op.(ir.Cast); ok {
		return cast.To.IsSigned() || cast.To.IsUnsigned()
	}
	return applies(n, expr.Sin, expr.Cos, expr.Rem, expr.Mod, expr.Floor, expr.Ceil, expr.Round)
}

// findProducts marks each product, and what depends on one.
func findProducts(g *ir.Graph) []bool {
	marks := make([]bool, len(g.Nodes()))
	for _, n := range g.Nodes() {
		marks[n.ID] = n.Traits().Half == ir.Product || anyOf(n.Args, marks)
	}
	return marks
}

// findFeatures marks what has passed through a layer: a convolution, attention, or a product and then an activation.
func findFeatures(g *ir.Graph, products []bool) []bool {
	marks := make([]bool, len(g.Nodes()))
	for _, n := range g.Nodes() {
		marks[n.ID] = products[n.ID] && !n.Traits().Arithmetic || anyOf(n.Args, marks)
	}
	return marks
}

// findWhole marks what arithmetic makes from integers, Bools and constants alone. Bytes, such as pixels, fit a half type.
func findWhole(g *ir.Graph) []bool {
	marks := make([]bool, len(g.Nodes()))
	other := func(v ir.Value) bool { return v.Varies() && v.Shape().DType.IsFloat() && !marks[v.Node.ID] }
	for _, n := range g.Nodes() {
		marks[n.ID] = inBodies(n, func(body *ir.Graph) bool { return anyOf(n.Args, marks) || yieldsWhole(body) })
		if !n.Varies || !n.Traits().Arithmetic || !n.Shapes[0].DType.IsFloat() {
			continue
		}
		from := n.Args[0].Shape().DType
		counts := ir.Is[ir.Cast](n) && !from.IsFloat() && (from.Size() > 1 || from == executor.Bool)
		marks[n.ID] = counts || anyOf(n.Args, marks) && !slices.ContainsFunc(n.Args, other)
	}
	return marks
}

func findRamps(g *ir.Graph, whole []bool) []bool {
	marks := make([]bool, len(g.Nodes()))
	slopes := func(v ir.Value) bool { return !v.Varies() && v.Shape().Len() > 1 }
	for _, n := range g.Nodes() {
		marks[n.ID] = whole[n.ID] && (anyOf(n.Args, marks) || applies(n, expr.Mul) && slices.ContainsFunc(n.Args, slopes))
	}
	return marks
}

// isOffset reports whether a node's i'th argument, a constant, gives an origin to the other, as a grid of boxes does.
func isOffset(n *ir.Node, i int) bool {
	return ir.Is[ir.AddN](n) || ir.Is[ir.Concat](n) || applies(n, expr.Sub) || applies(n, expr.Add) && !isBias(n.Args[i], n.Args[1-i].Node)
}

// isBias reports whether v has at most one value for each channel or column of a layer's result.
func isBias(v ir.Value, layer *ir.Node) bool {
	if channelAxis(layer) >= 0 {
		return perChannel(layer, v)
	}
	dims := v.Shape().Dims
	return layer.Traits().Half == ir.Product && (len(dims) == 0 || dims[len(dims)-1] == v.Shape().Len())
}
