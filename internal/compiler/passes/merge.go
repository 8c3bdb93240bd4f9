package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// projection is a product with a constant matrix, and the constant vector that is added to it, if there is one.
type projection struct {
	product *ir.Node
	bias    ir.Value
	// last yields its result.
	last *ir.Node
}

func (p projection) columns() int { return lastDim(p.last.Result(0)) }

func lastDim(v ir.Value) int {
	if dims := v.Shape().Dims; len(dims) > 0 {
		return dims[len(dims)-1]
	}
	return 1
}

// MergeProducts makes one product and its slices of those that share an input and follow one another, where the slices
// need no copy: the two factors of a gate, and results that are cut into heads. No size decides it, so the programs
// for all shapes of a model share the merged weights.
func MergeProducts(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if g.Fused() {
		return g, nil
	}
	sets := findSiblings(g)
	if len(sets) == 0 {
		return g, nil
	}
	done, live := map[*ir.Node]bool{}, g.Live(false)
	g, err := walk(ctx, g, func(b *builder, n *ir.Node) {
		if set := sets[n]; set != nil {
			b.merge(set, done)
		} else if !done[n] && (live[n.ID] || ir.Is[ir.Input](n)) {
			b.Copy(n)
			done[n] = true
		}
	}).Finish()
	if err != nil {
		return nil, err
	}
	return simplify(ctx, g) // Layers that share their weights then share the merged ones.
}

// findSiblings lists each set to merge under its first product. A set ends at any other layer, so that results which
// are needed far apart are not all kept at once.
func findSiblings(g *ir.Graph) map[*ir.Node][]projection {
	readers, sets := g.Readers(), map[*ir.Node][]projection{}
	var run []projection
	end := func() {
		if len(run) != 2 || !isGate(readers, run[0], run[1]) {
			run = slices.DeleteFunc(run, func(p projection) bool { return !cutUp(readers, p) })
		}
		if len(run) > 1 {
			sets[run[0].product] = run
		}
		run = nil
	}
	for _, n := range g.LiveNodes() {
		if !n.Varies || n.Traits().Half != ir.Product || len(n.Args) < 2 || n.Args[1].Varies() {
			continue
		}
		p, ok := projectionAt(readers, n)
		if len(run) > 0 && (!ok || !alikeProducts(run[0].product, n)) {
			end()
		}
		if ok {
			run = append(run, p)
		}
	}
	end()
	return sets
}

func projectionAt(readers [][]*ir.Node, n *ir.Node) (p projection, ok bool) {
	const aligned = 8 // columns, which keep the next slice at a multiple of 16 bytes
	switch op := n.Op.(type) {
	case ir.MatMul:
		ok = !op.TransposeA && !isDequantized(n.Args[1])
	case ir.QuantizedMatMul:
		ok = n.Args[0].Shape().DType.IsFloat()
	}
	if !ok || !n.Varies || n.Args[1].Shape().Rank() != 2 || slices.ContainsFunc(n.Args[1:], ir.Value.Varies) {
		return p, false
	}
	p = projection{product: n, last: n}
	if all := readers[n.ID]; len(all) == 1 && addsAlongRows(all[0]) && all[0].Device == n.Device && all[0].Shapes[0].Equal(n.Shapes[0]) {
		for _, arg := range all[0].Args {
			if !arg.Varies() && lastDim(arg) == p.columns() && arg.Shape().Len() == p.columns() {
				p.bias, p.last = arg, all[0]
			}
		}
	}
	return p, p.columns() > 0 && p.columns()%aligned == 0
}

// addsAlongRows reports whether n, which may be nil, is a sum that would lay a vector along the last axis.
func addsAlongRows(n *ir.Node) bool {
	return applies(n, expr.Add) || n != nil && n.Op == ir.Op(ir.BiasAdd{Layout: dnn.NHWC})
}

func alikeProducts(a, b *ir.Node) bool {
	if a.Op != b.Op || a.Args[0] != b.Args[0] || a.Device != b.Device || a.KeepFloat32 != b.KeepFloat32 || a.Arg("Levels") != b.Arg("Levels") {
		return false
	}
	return slices.EqualFunc(a.Args, b.Args, func(x, y ir.Value) bool { return x.Shape().DType == y.Shape().DType })
}

// cutUp reports whether all that reads a projection takes its columns apart.
func cutUp(readers [][]*ir.Node, p projection) bool {
	return !slices.ContainsFunc(readers[p.last.ID], func(r *ir.Node) bool {
		return r == nil || !ir.Is[ir.Slice](r) && (!ir.Is[ir.Reshape](r) || lastDim(r.Result(0)) >= p.columns())
	})
}

// isGate reports whether two projections meet in elementwise work, and nothing else reads them on the way.
func isGate(readers [][]*ir.Node, a, b projection) bool {
	const mostSteps = 32
	waiting := slices.Concat(readers[a.last.ID], readers[b.last.ID])
	for range mostSteps {
		if len(waiting) == 0 || slices.Contains(waiting, nil) {
			return false
		}
		n := slices.MinFunc(waiting, func(x, y *ir.Node) int { return x.ID - y.ID })
		if !ir.Is[ir.Pointwise](n) || !slices.Equal(n.Shapes[0].Dims, a.last.Shapes[0].Dims) {
			return false
		}
		if waiting = slices.DeleteFunc(waiting, func(r *ir.Node) bool { return r == n }); len(waiting) == 0 {
			return true
		}
		waiting = append(waiting, readers[n.ID]...)
	}
	return false
}

// early carries a constant value over ahead of its place.
func (b *builder) early(v ir.Value, done map[*ir.Node]bool) ir.Value {
	if n := v.Node; !done[n] {
		for _, arg := range n.Args {
			b.early(arg, done)
		}
		b.Copy(n)
		done[n] = true
	}
	return b.Moved(v)[0]
}

func (b *builder) merge(set []projection, done map[*ir.Node]bool) {
	first := set[0].product
	joined := func(suffix string, axis int, part func(projection) ir.Value) ir.Value {
		var parts []ir.Value
		for _, p := range set {
			parts = append(parts, part(p))
		}
		return b.value(suffix, ir.Concat{Axis: axis}, parts...)
	}
	across, args := 0, b.Moved(first.Args...)
	if op, ok := first.Op.(ir.MatMul); ok && !op.TransposeB {
		across = 1
	}
	for i := 1; i < len(args); i++ {
		if first.ArgName(i) != "Levels" {
			args[i] = joined("/weights", across, func(p projection) ir.Value { return b.early(p.product.Args[i], done) })
		}
	}
	y := b.value("/merged", first.Op, args...)
	if slices.ContainsFunc(set, func(p projection) bool { return p.bias.Node != nil }) {
		y = b.value("/biased", add, y, joined("/bias", 0, func(p projection) ir.Value {
			if p.bias.Node == nil {
				return b.value("/bias", ir.Fill{Shape: first.Shapes[0].DType.Shape(p.columns())})
			}
			return b.value("/bias", ir.Reshape{Dims: []int{p.columns()}}, b.early(p.bias, done))
		}))
	}
	part := ir.Range{Axis: y.Shape().Rank() - 1}
	for _, p := range set {
		part.Start, part.End = part.End, part.End+p.columns()
		b.old, done[p.product], done[p.last] = p.last, true, true
		b.become(b.node("", ir.Slice{Ranges: []ir.Range{part}}, y))
	}
}
