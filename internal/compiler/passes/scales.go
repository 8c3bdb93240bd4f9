package passes

import (
	"context"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

var mul, add = ir.Elementwise(expr.Mul), ir.Elementwise(expr.Add)

// affine is a convolution, a product, a group norm or an inference batch norm with constant parameters, and the constant
// scales and shifts after it. A batch norm that is spelled out is four of those.
type affine struct {
	layer *ir.Node
	// A product has only one.
	adjustments []adjustment
	// bias, unless it is the zero Value, is added to a product before the scale.
	bias ir.Value
}

// adjustment is arithmetic with a constant that has one value for every channel, or one for all.
type adjustment struct {
	op ir.Elementwise
	by ir.Value
}

func (a adjustment) scales() bool { return a.op == mul || a.op == ir.Elementwise(expr.Div) }

// foldScales moves such scales and shifts into the parameters. A shift alone is a bias, which is left to fusion.
func foldScales(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	found := findAffines(g)
	chosen := func(n *ir.Node) bool { return found[n].layer != nil }
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		if a := found[n]; ir.Is[ir.MatMul](a.layer) {
			b.foldIntoProduct(a)
		} else {
			b.fold(a)
		}
	})
}

// findAffines lists each by its last node.
func findAffines(g *ir.Graph) map[*ir.Node]affine {
	readers, found := g.Readers(), map[*ir.Node]affine{}
	for _, n := range g.Nodes() {
		if !applies(n, expr.Mul, expr.Add, expr.Div, expr.Sub) {
			continue
		}
		op, sides := n.Op.(ir.Elementwise), n.Args
		if op != mul && op != add {
			sides = sides[:1]
		}
		for i, arg := range sides {
			x, operand := arg.Node, n.Args[1-i]
			if !x.Varies || operand.Varies() || len(readers[x.ID]) > 1 || x.Device != n.Device || x.KeepFloat32 != n.KeepFloat32 {
				continue
			}
			next := []adjustment{{op, operand}}
			if a, ok := found[x]; ok && perChannel(a.layer, operand) {
				delete(found, x)
				found[n] = affine{layer: a.layer, adjustments: append(a.adjustments, next...)}
			} else if p, ok := scalableProduct(readers, x); ok && op == mul && lastDim(operand) > 1 && perColumn(p.product, operand) {
				found[n] = affine{layer: p.product, adjustments: next, bias: p.bias}
			} else if perChannel(x, operand) && !slices.ContainsFunc(x.Args[1:], ir.Value.Varies) {
				found[n] = affine{layer: x, adjustments: next}
			}
		}
	}
	maps.DeleteFunc(found, func(_ *ir.Node, a affine) bool { return !slices.ContainsFunc(a.adjustments, adjustment.scales) })
	return found
}

// scalableProduct returns the projection that n yields, if nothing else reads its weights, which would then be kept twice.
func scalableProduct(readers [][]*ir.Node, n *ir.Node) (p projection, ok bool) {
	heads := []*ir.Node{n}
	for _, arg := range n.Args {
		heads = append(heads, arg.Node)
	}
	for _, head := range heads {
		if p, ok = projectionAt(readers, head); ok && p.last == n && ir.Is[ir.MatMul](head) && head.KeepFloat32 == n.KeepFloat32 {
			w := head.Args[1]
			return p, len(readers[w.Node.ID]) == 1 && len(readers[storedAs(w).Node.ID]) == 1
		}
	}
	return p, false
}

func perColumn(product *ir.Node, v ir.Value) bool {
	y := product.Result(0)
	return v.Shape().Rank() <= y.Shape().Rank() && v.Shape().Len() == lastDim(y) && lastDim(v) == lastDim(y)
}

// foldIntoProduct leaves the bias a sum of its own, as fusion expects.
func (b *builder) foldIntoProduct(a affine) {
	scale := a.adjustments[0].by
	op, args, columns := a.layer.Op.(ir.MatMul), b.Moved(a.layer.Args...), lastDim(scale)
	shaped := func(old ir.Value, dims ...int) ir.Value {
		return b.value("/vector", ir.Reshape{Dims: dims}, b.Moved(old)[0])
	}
	factors := shaped(scale, columns)
	if op.TransposeB {
		factors = shaped(scale, columns, 1)
	}
	y := b.value("", op, args[0], b.value("/weights", mul, args[1], factors))
	if a.bias.Node != nil {
		y = b.value("/biased", add, y, b.value("/bias", mul, shaped(a.bias, columns), shaped(scale, columns)))
	}
	b.Replace(b.old.Result(0), y)
}

// channelAxis returns that of a layer that can take a scale, or -1.
func channelAxis(layer *ir.Node) int {
	switch op := layer.Op.(type) {
	case ir.Conv:
		return ir.ChannelAxis(op.Layout, layer.Shapes[0].Rank())
	case ir.BatchNorm:
		return ir.ChannelAxis(op.Layout, layer.Shapes[0].Rank())
	case ir.GroupNorm:
		if op.Scale && op.Offset && !op.Statistics {
			return ir.ChannelAxis(op.Layout, layer.Shapes[0].Rank())
		}
	}
	return -1
}

func perChannel(layer *ir.Node, v ir.Value) bool {
	y, axis := layer.Shapes[0], channelAxis(layer)
	if axis < 0 || v.Shape().Rank() > y.Rank() {
		return false
	}
	for d, size := range padded(v.Shape().Dims, y.Rank()) {
		if size != 1 && (d != axis || size != y.Dims[d]) {
			return false
		}
	}
	return true
}

// fold relies on each layer having what multiplies as its second argument, and what is added as its third.
func (b *builder) fold(a affine) {
	op, args, y := a.layer.Op, b.Moved(a.layer.Args...), a.layer.Shapes[0]
	weights, channels := args[1].Shape(), y.Dims[channelAxis(a.layer)]
	vector := func(old ir.Value) ir.Value {
		v := b.value("/vector", ir.Reshape{Dims: []int{old.Shape().Len()}}, b.Moved(old)[0])
		return b.value("/vector", ir.Broadcast{Dims: []int{channels}}, b.value("/vector", ir.Cast{To: weights.DType}, v))
	}
	column := padded(nil, weights.Rank())
	column[0] = channels
	if len(args) > 2 {
		args[2] = vector(a.layer.Args[2])
	}
	for _, next := range a.adjustments {
		by := vector(next.by)
		if next.scales() {
			args[1] = b.value("/weights", next.op, args[1], b.value("/column", ir.Reshape{Dims: column}, by))
		}
		switch {
		case len(args) > 2:
			args[2] = b.value("/bias", next.op, args[2], by)
		case !next.scales():
			if next.op != add {
				by = b.value("/bias", ir.Elementwise(expr.Neg), by)
			}
			conv := op.(ir.Conv)
			conv.Bias = true
			op, args = conv, append(args, by)
		}
	}
	b.become(b.node("", op, args...))
}
