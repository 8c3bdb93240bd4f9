package passes

import (
	"context"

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
	kept, heads := findMeasures(g).kept, findHeads(g)
	chosen := func(n *ir.Node) bool {
		if !hasWeights(n) && !hasFloat8Weights(n) || kept[n.ID] || heads[n.ID] {
			return false
		}
		terms, columns := lastDim(n.Args[0]), lastDim(n.Result(0))
		return (terms|columns)%alignedCodes == 0 && n.Shapes[0].Len() >= leastRows*columns
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		args := b.Moved(n.Args...)
		x, weights := args[0], args[1]
		var s ir.Scaling[ir.Value]
		if op, ok := n.Op.(ir.QuantizedMatMul); ok {
			s = ir.ScalingOf(op.Has, args)
		} else {
			weights, s, _ = b.encodeWeights(n, encoders[o.Products])
		}
		_, greatest := ir.CodeRange(executor.F8E4M3, 0)
		s.Scale = b.with(expr.Div, b.value("/weights", ir.Cast{To: executor.F32}, s.Scale), greatest)
		codes, magnitudes := b.encodeRows(x, greatest)
		op := ir.QuantizedMatMul{Result: n.Shapes[0].DType, FastSums: true}
		op.Has, args = s.After(codes, weights)
		b.become(b.node("", ir.Elementwise(expr.Mul), b.value("/codes", op, args...), magnitudes))
	})
}

// hasFloat8Weights reports whether n is a product of floats as [NarrowWeights] leaves it in fp8.
func hasFloat8Weights(n *ir.Node) bool {
	op, ok := n.Op.(ir.QuantizedMatMul)
	return ok && op.Group == 0 && op.Has == ir.Scaling[bool]{Scale: true} && n.Varies && n.Args[0].Shape().DType.IsFloat() &&
		n.Args[1].Shape().DType == executor.F8E4M3 && n.Args[1].Shape().Rank() == 2
}

// encodeRows gives each row's greatest magnitude the greatest code, and returns those magnitudes too.
func (b *builder) encodeRows(x ir.Value, greatest float64) (codes, magnitudes ir.Value) {
	// leastMagnitude keeps the factor of a row of zeros finite.
	const leastMagnitude = 0x1p-100
	apply := func(op expr.Op, args ...ir.Value) ir.Value { return b.value("/rows", ir.Elementwise(op), args...) }
	number := func(v float64) ir.Value { return b.value("/rows", ir.Fill{Shape: executor.F32.Shape(), Value: v}) }
	wide := b.value("/rows", ir.Cast{To: executor.F32}, x)
	most := b.value("/rows", ir.Reduce{Op: expr.ReduceMax, Axes: []int{-1}, KeepDims: true}, apply(expr.Abs, wide))
	factors := apply(expr.Div, number(greatest), apply(expr.Max, most, number(leastMagnitude)))
	return b.value("/rows", ir.Cast{To: executor.F8E4M3}, apply(expr.Mul, wide, factors)), b.value("/rows", ir.Cast{To: x.Shape().DType}, most)
}
