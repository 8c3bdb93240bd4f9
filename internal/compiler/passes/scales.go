package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

var mul, add = ir.Elementwise(expr.Mul), ir.Elementwise(expr.Add)

// affine is a convolution, a product, a group norm or an inference batch norm with constant parameters, and a constant
// scale and shift after it.
type affine struct {
	layer *ir.Node
	// Each has one value for every channel, or one for all. shift may be the zero Value.
	scale, shift ir.Value
	// bias, unless it is the zero Value, is added to a product before the scale.
	bias ir.Value
}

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
		op, _ := n.Op.(ir.Elementwise)
		if op != mul && op != add {
			continue
		}
		for i, arg := range n.Args {
			x, operand := arg.Node, n.Args[1-i]
			if !x.Varies || operand.Varies() || len(readers[x.ID]) > 1 || x.Device != n.Device || x.KeepFloat32 != n.KeepFloat32 {
				continue
			}
			if a, ok := found[x]; op == add && ok && a.shift.Node == nil && perChannel(a.layer, operand) {
				delete(found, x)
				a.shift = operand
				found[n] = a
			} else if p, ok := scalableProduct(readers, x); ok && op == mul && lastDim(operand) > 1 && perColumn(p.product, operand) {
				found[n] = affine{layer: p.product, scale: operand, bias: p.bias}
			} else if op == mul && perChannel(x, operand) && !slices.ContainsFunc(x.Args[1:], ir.Value.Varies) {
				found[n] = affine{layer: x, scale: operand}
			}
		}
	}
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
	op, args, columns := a.layer.Op.(ir.MatMul), b.Moved(a.layer.Args...), lastDim(a.scale)
	shaped := func(old ir.Value, dims ...int) ir.Value {
		return b.value("/vector", ir.Reshape{Dims: dims}, b.Moved(old)[0])
	}
	factors := shaped(a.scale, columns)
	if op.TransposeB {
		factors = shaped(a.scale, columns, 1)
	}
	y := b.value("", op, args[0], b.value("/weights", mul, args[1], factors))
	if a.bias.Node != nil {
		y = b.value("/biased", add, y, b.value("/bias", mul, shaped(a.bias, columns), shaped(a.scale, columns)))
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
	scale, column := vector(a.scale), padded(nil, weights.Rank())
	column[0] = channels
	args[1] = b.value("/weights", mul, args[1], b.value("/column", ir.Reshape{Dims: column}, scale))
	if len(args) > 2 {
		args[2] = b.value("/bias", mul, vector(a.layer.Args[2]), scale)
	}
	if a.shift.Node != nil && len(args) > 2 {
		args[2] = b.value("/bias", add, args[2], vector(a.shift))
	} else if a.shift.Node != nil {
		conv := op.(ir.Conv)
		conv.Bias = true
		op, args = conv, append(args, vector(a.shift))
	}
	b.become(b.node("", op, args...))
}
