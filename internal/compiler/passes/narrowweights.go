package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

const (
	// leastSide spares small matrices, such as routers and the heads of classifiers, which decide much and weigh little.
	leastSide = 64
	// fourBitGroup is the number of four-bit codes that share a scale and a zero point.
	fourBitGroup = 64
	// leastScale keeps weights that are all 0 from being divided by 0.
	leastScale = 0x1p-126
)

// An encoder adds the nodes that quantise a matrix with a row for each column of a product.
type encoder func(b *builder, rows ir.Value) (codes ir.Value, s ir.Scaling[ir.Value], op ir.QuantizedMatMul)

var encoders = map[string]encoder{"fp8": byRow(executor.F8E4M3), "int8": byRow(executor.I8), "int4": inFourBits}

// CheckWeights checks the name of a format for [NarrowWeights].
func CheckWeights(format string) error {
	if format != "" && encoders[format] == nil {
		return errs.Invalid("the format of weights is %q: want fp8, int8 or int4", format)
	}
	return nil
}

// NarrowWeights returns a graph whose products read their constant matrices as codes, in a format that may be empty for none.
// The nodes that make the codes depend on no input, so a program runs them once and keeps only what they yield.
func NarrowWeights(ctx context.Context, g *ir.Graph, format string) (*ir.Graph, error) {
	if err := CheckWeights(format); err != nil || format == "" {
		return g, err
	}
	if g.Fused() {
		return nil, errs.Invalid("the graph is already fused: to keep its weights in %s, use the unfused graph", format)
	}
	kept, tables, heads := findMeasures(g).kept, findTables(g), findHeads(g)
	chosen := func(n *ir.Node) bool { return hasWeights(n) && !kept[n.ID] && !tables[storedAs(n.Args[1])] }
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		a, encode := b.Moved(n.Args[0])[0], encoders[format]
		if heads[n.ID] {
			encode = encoders["int8"]
		}
		codes, s, op := b.encodeWeights(n, encode)
		vector := a.Shape().Rank() == 1
		if vector {
			a = b.value("/row", ir.Reshape{Dims: []int{1, a.Shape().Len()}}, a)
		}
		var args []ir.Value
		op.Has, args = s.After(a, codes)
		y := b.value("", op, args...)
		if vector {
			y = b.value("/vector", ir.Reshape{Dims: n.Shapes[0].Dims}, y)
		}
		b.Replace(n.Result(0), y)
	})
}

// hasWeights reports whether n is a product with a constant matrix that is worth encoding.
func hasWeights(n *ir.Node) bool {
	op, ok := n.Op.(ir.MatMul)
	if !ok || op.TransposeA || !n.Varies || n.Args[1].Varies() {
		return false
	}
	w := n.Args[1].Shape()
	return w.Rank() == 2 && slices.Min(w.Dims) >= leastSide && (w.DType == executor.F32 || isHalf(w.DType))
}

// encodeWeights encodes the matrix of such a product, with the product's own factor in its scales.
func (b *builder) encodeWeights(n *ir.Node, encode encoder) (ir.Value, ir.Scaling[ir.Value], ir.QuantizedMatMul) {
	product, rows := n.Op.(ir.MatMul), b.Moved(n.Args[1])[0]
	if !product.TransposeB {
		rows = b.value("/weights", ir.Transpose{Perm: []int{1, 0}}, rows)
	}
	codes, s, op := encode(b, rows)
	if product.Scale != 0 {
		s.Scale = b.with(expr.Mul, b.value("/weights", ir.Cast{To: executor.F32}, s.Scale), product.Scale)
	}
	return codes, s, op
}

// storedAs returns the value that v is only another arrangement or type of.
func storedAs(v ir.Value) ir.Value {
	for ir.Is[ir.Transpose](v.Node) || ir.Is[ir.Reshape](v.Node) || ir.Is[ir.Cast](v.Node) {
		v = v.Node.Args[0]
	}
	return v
}

// findTables marks the embeddings that runs look up. They stay in memory whole, so codes for them would only add to it.
func findTables(g *ir.Graph) map[ir.Value]bool {
	tables := map[ir.Value]bool{}
	for _, n := range g.LiveNodes() {
		if ir.Is[ir.Gather](n) && n.Varies {
			tables[storedAs(n.Args[0])] = true
		}
	}
	return tables
}

// findHeads marks the products that score a vocabulary: they widen their input several times, and no product follows
// them. Nothing averages their errors out, and formats with few digits ruin some models there.
func findHeads(g *ir.Graph) []bool {
	const widening = 4
	feeds, heads := make([]bool, len(g.Nodes())), make([]bool, len(g.Nodes()))
	for _, n := range slices.Backward(g.LiveNodes()) {
		for _, arg := range n.Args {
			feeds[arg.Node.ID] = feeds[arg.Node.ID] || feeds[n.ID] || n.Traits().Half == ir.Product
		}
		heads[n.ID] = ir.Is[ir.MatMul](n) && !feeds[n.ID] && n.Shapes[0].Len()/widening > n.Args[0].Shape().Len()
	}
	return heads
}

// with applies an operation to F32 numbers and one more.
func (b *builder) with(op expr.Op, x ir.Value, number float64) ir.Value {
	return b.value("/weights", ir.Elementwise(op), x, b.value("/weights", ir.Fill{Shape: executor.F32.Shape(), Value: number}))
}

// reach returns how far the numbers along the last axis go below 0 and above it, as F32 that is not negative.
func (b *builder) reach(x ir.Value) (below, above ir.Value) {
	extreme := func(op expr.Op, sign float64) ir.Value {
		found := b.value("/weights", ir.Reduce{Op: op, Axes: []int{-1}, KeepDims: true}, x)
		return b.with(expr.Max, b.with(expr.Mul, b.value("/weights", ir.Cast{To: executor.F32}, found), sign), 0)
	}
	return extreme(expr.ReduceMin, -1), extreme(expr.ReduceMax, 1)
}

// byRow gives each row's greatest magnitude the greatest code.
func byRow(to executor.DType) encoder {
	return func(b *builder, rows ir.Value) (ir.Value, ir.Scaling[ir.Value], ir.QuantizedMatMul) {
		_, greatest := ir.CodeRange(to, 0)
		below, above := b.reach(rows)
		scale := b.with(expr.Max, b.with(expr.Div, b.value("/weights", ir.Elementwise(expr.Max), below, above), greatest), leastScale)
		return b.value("/weights", ir.Quantize{To: to}, rows, scale), ir.Scaling[ir.Value]{Scale: scale}, ir.QuantizedMatMul{}
	}
}

// inFourBits spreads each group's range, widened to include 0, over the 16 codes.
func inFourBits(b *builder, rows ir.Value) (ir.Value, ir.Scaling[ir.Value], ir.QuantizedMatMul) {
	n, k := rows.Shape().Dims[0], rows.Shape().Dims[1]
	groups, quantize := (k+fourBitGroup-1)/fourBitGroup, ir.Quantize{To: executor.U8, Bits: 4}
	reshape := func(x ir.Value, dims ...int) ir.Value { return b.value("/weights", ir.Reshape{Dims: dims}, x) }
	if k%fourBitGroup != 0 {
		rows = b.value("/weights", ir.Pad{Before: []int{0, 0}, After: []int{0, groups*fourBitGroup - k}}, rows)
	}
	rows = reshape(rows, n, groups, fourBitGroup)
	below, above := b.reach(rows)
	scale := b.with(expr.Max, b.with(expr.Div, b.value("/weights", ir.Elementwise(expr.Add), below, above), 15), leastScale)
	scale = b.value("/weights", ir.Cast{To: executor.BF16}, scale)
	zero := b.value("/weights", quantize, below, scale)
	codes := reshape(b.value("/weights", quantize, rows, scale, zero), n, groups*fourBitGroup)
	if k%fourBitGroup != 0 {
		codes = b.value("/weights", ir.Slice{Ranges: []ir.Range{{Axis: 1, End: k}}}, codes)
	}
	s := ir.Scaling[ir.Value]{Scale: reshape(scale, n, groups), Zero: reshape(zero, n, groups)}
	return b.value("/weights", ir.PackCodes{Bits: 4}, codes), s, ir.QuantizedMatMul{Bits: 4, Group: fourBitGroup}
}
