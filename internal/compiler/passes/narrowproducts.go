package passes

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

const (
	// leastRows spares the products whose time goes on reading their weights.
	leastRows = 128
	// alignedCodes is the number of codes that matrix units fetch together.
	alignedCodes = 16
)

// CheckProducts checks the name of a format for [Options.Products].
func CheckProducts(format string) error {
	if format != "" && format != "fp8" {
		return errs.Invalid("the format of products is %q: want fp8", format)
	}
	return nil
}

// narrowProducts makes codes of both factors of each large product with a constant matrix. A row of the first is scaled
// by its greatest magnitude, which multiplies that row of the result again. What lies between is then no greater than
// the sum of a column's weights, and so fits the product's own type.
func (o Options) narrowProducts(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if o.Products == "" {
		return g, nil
	}
	// Products that share an input are harder to tell once each has its factor.
	g, err := MergeProducts(ctx, g)
	if err != nil {
		return nil, err
	}
	p := productNarrower{roles: map[*ir.Node]func(*builder){}, readers: g.Readers()}
	kept, heads := findMeasures(g).kept, findHeads(g)
	for _, n := range g.LiveNodes() {
		if (hasWeights(n) || hasFloat8Weights(n)) && !kept[n.ID] && !heads[n.ID] && isLarge(n) {
			p.choose(n)
		}
	}
	chosen := func(n *ir.Node) bool { return p.roles[n] != nil }
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) { p.roles[n](b) })
}

func isLarge(product *ir.Node) bool {
	terms, columns := lastDim(product.Args[0]), lastDim(product.Result(0))
	return (terms|columns)%alignedCodes == 0 && product.Shapes[0].Len() >= leastRows*columns
}

type productNarrower struct {
	readers [][]*ir.Node
	// roles has what takes the place of each node that changes.
	roles map[*ir.Node]func(*builder)
}

// choose narrows a product, and puts its neighbours in the forms that then fuse.
func (p productNarrower) choose(n *ir.Node) {
	var sums, magnitudes ir.Value
	p.roles[n] = func(b *builder) {
		sums, magnitudes = b.multiplyCodes()
		b.become(b.node("", ir.Elementwise(expr.Mul), sums, magnitudes))
	}
	norm := beforeReshapes(n.Args[0]).Node
	if op, ok := norm.Op.(ir.LayerNorm); ok && op.Axes <= 1 && !op.Statistics {
		p.roles[norm] = (*builder).spellNorm
	}
	// A gate is part of its product only if it takes its halves straight from the sums.
	whole, _ := projectionAt(p.readers, n)
	if whole.last == nil {
		return
	}
	halves := p.readers[whole.last.ID]
	if len(halves) != 2 || slices.ContainsFunc(halves, isNoHalf) || !isGate(p.readers, projection{last: halves[0]}, projection{last: halves[1]}) {
		return
	}
	for _, half := range halves {
		p.roles[half] = func(b *builder) {
			y := b.value("/scaled", ir.Elementwise(expr.Mul), b.value("", half.Op, sums), magnitudes)
			if whole.bias.Node != nil {
				dims := padded([]int{whole.columns()}, sums.Shape().Rank())
				y = b.value("/biased", add, y, b.value("/bias", half.Op, b.value("/bias", ir.Reshape{Dims: dims}, b.Moved(whole.bias)...)))
			}
			b.become(y.Node)
		}
	}
}

// isNoHalf reports whether n, which may be nil, is anything but a slice of half of the columns.
func isNoHalf(n *ir.Node) bool {
	if n == nil || !ir.Is[ir.Slice](n) || len(n.Args) > 1 {
		return true
	}
	ranges, rank := n.Op.(ir.Slice).Ranges, n.Shapes[0].Rank()
	return len(ranges) != 1 || (ranges[0].Axis+rank)%rank != rank-1 || 2*lastDim(n.Result(0)) != lastDim(n.Args[0])
}

// multiplyCodes returns the builder's product but for a factor in each row, and those factors.
func (b *builder) multiplyCodes() (sums, magnitudes ir.Value) {
	args := b.Moved(b.old.Args...)
	x, weights := args[0], args[1]
	var s ir.Scaling[ir.Value]
	if op, ok := b.old.Op.(ir.QuantizedMatMul); ok {
		s = ir.ScalingOf(op.Has, args)
	} else {
		weights, s, _ = b.encodeWeights(b.old, byRow(executor.F8E4M3))
	}
	_, greatest := ir.CodeRange(executor.F8E4M3, 0)
	s.Scale = b.with(expr.Div, b.value("/weights", ir.Cast{To: executor.F32}, s.Scale), greatest)
	codes, magnitudes := b.encodeRows(x, greatest)
	op := ir.QuantizedMatMul{Result: b.old.Shapes[0].DType, FastSums: true}
	op.Has, args = s.After(codes, weights)
	return b.value("/codes", op, args...), magnitudes
}

// spellNorm writes the builder's normalisation as reductions, which share a kernel with the encoding of its rows.
func (b *builder) spellNorm() {
	op, args := b.old.Op.(ir.LayerNorm), b.Moved(b.old.Args...)
	apply := func(op expr.Op, args ...ir.Value) ir.Value { return b.value("", ir.Elementwise(op), args...) }
	wide := func(v ir.Value) ir.Value { return b.value("", ir.Cast{To: executor.F32}, v) }
	mean := func(v ir.Value) ir.Value {
		return b.value("", ir.Reduce{Op: expr.ReduceSum, Mean: true, Axes: []int{-1}, KeepDims: true}, v)
	}
	x := wide(args[0])
	if !op.RMS {
		x = apply(expr.Sub, x, mean(x))
	}
	epsilon := b.value("", ir.Fill{Shape: executor.F32.Shape(), Value: cmp.Or(op.Epsilon, 1e-5)})
	x = apply(expr.Mul, x, apply(expr.Rsqrt, apply(expr.Add, mean(apply(expr.Mul, x, x)), epsilon)))
	if op.Scale {
		x = apply(expr.Mul, x, wide(args[1]))
	}
	if op.Offset {
		x = apply(expr.Add, x, wide(args[len(args)-1]))
	}
	b.become(b.node("", ir.Cast{To: b.old.Shapes[0].DType}, x))
}

// hasFloat8Weights reports whether n is a product of floats as [NarrowWeights] leaves it in fp8.
func hasFloat8Weights(n *ir.Node) bool {
	op, ok := n.Op.(ir.QuantizedMatMul)
	return ok && op.Group == 0 && op.Has == ir.Scaling[bool]{Scale: true} && n.Varies && n.Args[0].Shape().DType.IsFloat() &&
		n.Args[1].Shape().DType == executor.F8E4M3 && n.Args[1].Shape().Rank() == 2
}

// encodeRows gives each row's greatest magnitude the greatest code, and returns those magnitudes too.
func (b *builder) encodeRows(x ir.Value, greatest float64) (codes, magnitudes ir.Value) {
	// leastMagnitude keeps the factor of a row of zeros finite. It is added, since NVRTC would divide again for each
	// element after a Max.
	const leastMagnitude = 0x1p-100
	apply := func(op expr.Op, args ...ir.Value) ir.Value { return b.value("/rows", ir.Elementwise(op), args...) }
	number := func(v float64) ir.Value { return b.value("/rows", ir.Fill{Shape: executor.F32.Shape(), Value: v}) }
	wide := func(v ir.Value) ir.Value { return b.value("/rows", ir.Cast{To: executor.F32}, v) }
	dims := x.Shape().Dims
	x = beforeReshapes(x)
	magnitudes = b.value("/rows", ir.Reduce{Op: expr.ReduceMax, Axes: []int{-1}, KeepDims: true}, apply(expr.Abs, x))
	factors := apply(expr.Div, number(greatest), apply(expr.Add, wide(magnitudes), number(leastMagnitude)))
	codes = b.value("/rows", ir.Cast{To: executor.F8E4M3}, apply(expr.Mul, wide(x), factors))
	column := append(slices.Clone(dims[:len(dims)-1]), 1)
	return b.value("/rows", ir.Reshape{Dims: dims}, codes), b.value("/rows", ir.Reshape{Dims: column}, magnitudes)
}

// beforeReshapes returns the value that has the same rows as v, and was computed in its own shape.
func beforeReshapes(v ir.Value) ir.Value {
	for ir.Is[ir.Reshape](v.Node) && lastDim(v.Node.Args[0]) == lastDim(v) {
		v = v.Node.Args[0]
	}
	return v
}
