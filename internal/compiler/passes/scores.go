package passes

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// guardScores keeps F16 attention that is spelled out from overflowing before its softmax. A product takes over a factor
// that shrinks it, and a mask is added by [ir.MaskAdd].
func guardScores(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), inF16) {
		return g, nil
	}
	readers, scores, products := g.Readers(), findScores(g), findProducts(g)
	maskOf := func(n *ir.Node) int {
		if !scores[n.ID] || !applies(n, expr.Add) {
			return -1
		}
		for i, arg := range n.Args {
			if !products[arg.Node.ID] && (arg.Varies() || !isBias(arg, n.Args[1-i].Node)) {
				return i
			}
		}
		return -1
	}
	return walk(ctx, g, func(b *builder, n *ir.Node) {
		if s, ok := scaledProduct(n, readers); ok && inF16(n) && inF16(s.product) {
			b.scale(s)
		} else if i := maskOf(n); i >= 0 && inF16(n) {
			b.become(b.node("", ir.MaskAdd{}, b.Moved(n.Args[1-i], n.Args[i])...))
		} else {
			b.Copy(n)
		}
	}).Finish()
}

func inF16(n *ir.Node) bool { return n.Shapes[0].DType == executor.F16 }

// findScores marks what a softmax reads, back through its masks. One that is spelled out is known by its maximum.
func findScores(g *ir.Graph) []bool {
	marks := make([]bool, len(g.Nodes()))
	for _, n := range slices.Backward(g.Nodes()) {
		switch {
		case ir.Is[ir.Softmax](n):
			marks[n.Args[0].Node.ID] = true
		case applies(n, expr.Sub) && n.Args[1].Node.Kind() == "ReduceMax":
			marks[n.Args[0].Node.ID] = true
		case marks[n.ID] && (applies(n, expr.Add, expr.Select) || ir.Is[ir.Reshape](n) || ir.Is[ir.Cast](n)):
			for _, arg := range n.Args {
				marks[arg.Node.ID] = true
			}
		}
	}
	return marks
}

// scaled is a matrix product that is read only to be multiplied by a factor between 0 and 1.
type scaled struct {
	product *ir.Node
	factor  float64
}

// scaledProduct returns the one that ends at n.
func scaledProduct(n *ir.Node, readers [][]*ir.Node) (s scaled, ok bool) {
	x, factor := scaling(n)
	if !(0 < factor && factor < 1) || !x.Shapes[0].Equal(n.Shapes[0]) {
		return s, false
	}
	// Heads may be split off after the product of queries and keys. A projection's factor is left to fused attention.
	if ir.Is[ir.Reshape](x) && len(readers[x.ID]) == 1 {
		if x = x.Args[0].Node; len(x.Args) == 2 && x.Args[1].Shape().Rank() <= 2 {
			return s, false
		}
	}
	if !ir.Is[ir.MatMul](x) || len(readers[x.ID]) > 1 || x.Device != n.Device {
		return s, false
	}
	// A matrix of weights has its fastest kernels without a scale, which are not worth losing for one bit of range.
	if factor >= 0.5 && x.Args[1].Shape().Rank() <= 2 {
		return s, false
	}
	// An average under a softmax's weights cannot overflow, and fused attention could not scale it.
	weights := x.Args[0].Node
	if ir.Is[ir.Cast](weights) {
		weights = weights.Args[0].Node
	}
	averages := ir.Is[ir.Softmax](weights) || applies(weights, expr.Select) || applies(weights, expr.Div) && applies(weights.Args[0].Node, expr.Exp)
	return scaled{x, factor}, !averages
}

// scaling splits a node that multiplies or divides another by a number. For any other, the factor is 0.
func scaling(n *ir.Node) (x *ir.Node, factor float64) {
	if !applies(n, expr.Mul, expr.Div) {
		return nil, 0
	}
	if divisor, ok := n.Args[1].Node.Number(); ok && applies(n, expr.Div) {
		return n.Args[0].Node, 1 / divisor
	}
	for i, arg := range n.Args {
		if factor, ok := arg.Node.Number(); ok && applies(n, expr.Mul) {
			return n.Args[1-i].Node, factor
		}
	}
	return nil, 0
}

// scale makes a scaled product stand for the builder's node.
func (b *builder) scale(s scaled) {
	op := s.product.Op.(ir.MatMul)
	op.Scale = cmp.Or(op.Scale, 1) * s.factor
	y := b.Add(ir.Node{Name: s.product.Name, Device: s.product.Device, Op: op, Args: b.Moved(s.product.Args...)})
	b.become(b.node("", ir.Reshape{Dims: b.old.Shapes[0].Dims}, y.Result(0)))
}
