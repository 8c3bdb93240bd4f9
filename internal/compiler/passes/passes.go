// Package passes improves a graph before it is fused. It touches no device, and its time grows linearly with the graph.
package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Options chooses the passes that not every graph gets.
type Options struct {
	Layout Layout
	// TransposeWeights transposes the constant matrices of half-precision products, which pays on a GPU.
	TransposeWeights bool
	// AllowTF32 has it transpose those of F32 products too.
	AllowTF32 bool
	// GatherPatches makes patch embeddings pointwise convolutions, which pays there too.
	GatherPatches bool
	// Precision is F16 or BF16 to run F32 products in that type. 0 and F32 change nothing.
	Precision executor.DType
	// Products is "fp8" to run large products with constant matrices in that format, or is empty.
	Products string
}

// ForAccelerator returns the passes that a GPU gets by default.
func ForAccelerator() Options {
	return Options{Layout: ChannelsLastIfFaster, TransposeWeights: true, GatherPatches: true}
}

// Run returns a graph with the same inputs and outputs. One that is already fused comes back as it is.
func Run(ctx context.Context, g *ir.Graph, opts Options) (*ir.Graph, error) {
	switch half := isHalf(opts.Precision); {
	case !half && opts.Precision != 0 && opts.Precision != executor.F32:
		return nil, errs.Invalid("precision is %v: want f16, bf16 or f32", opts.Precision)
	case half && g.Fused():
		return nil, errs.Invalid("the graph is already fused: to run it in %v, use the unfused graph", opts.Precision)
	case CheckProducts(opts.Products) != nil:
		return nil, CheckProducts(opts.Products)
	case opts.Products != "" && g.Fused():
		return nil, errs.Invalid("the graph is already fused: to run its products in %s, use the unfused graph", opts.Products)
	case g.Fused():
		return g, nil
	}
	g, err := simplify(ctx, g)
	if err != nil {
		return nil, err
	}
	// Scales are folded before weights are rounded, and inputs are narrowed before they are transposed.
	// A change of layout brings more scales next to their layers.
	for _, pass := range []func(context.Context, *ir.Graph) (*ir.Graph, error){
		unsignCodes, poolCodes, averageCodes,
		findGroupNorms, foldScales, foldUpsampling, opts.narrow, guardScores, opts.relayout, foldScales, opts.gatherPatches,
		opts.narrowProducts, opts.transposeWeights,
	} {
		next, err := pass(ctx, g)
		if err == nil && next != g {
			g, err = simplify(ctx, next)
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

// builder adds the nodes that stand for an old one.
type builder struct {
	*ir.Rewriter
	old *ir.Node
}

// walk calls visit for each node, until one makes an error or ctx ends. Finish then returns the error.
func walk(ctx context.Context, g *ir.Graph, visit func(*builder, *ir.Node)) *builder {
	b := &builder{Rewriter: ir.NewRewriter(g)}
	b.Walk(ctx, func(n *ir.Node) {
		b.old = n
		visit(b, n)
	})
	return b
}

// rewrite has visit replace the chosen nodes, and copies the others. If none is chosen, it returns g itself.
func rewrite(ctx context.Context, g *ir.Graph, chosen func(*ir.Node) bool, visit func(*builder, *ir.Node)) (*ir.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), chosen) {
		return g, nil
	}
	return walk(ctx, g, func(b *builder, n *ir.Node) {
		if chosen(n) {
			visit(b, n)
		} else {
			b.Copy(n)
		}
	}).Finish()
}

// node adds a node whose name is the old one's with a suffix.
func (b *builder) node(suffix string, op ir.Op, args ...ir.Value) *ir.Node {
	return b.Add(ir.Node{Name: b.old.Name + suffix, Device: b.old.Device, Op: op, Args: args, KeepFloat32: b.old.KeepFloat32})
}

// instead adds a node whose results have the shapes of the old one's.
func (b *builder) instead(op ir.Op, args ...ir.Value) *ir.Node {
	return b.AddLike(b.old, ir.Node{Name: b.old.Name, Device: b.old.Device, Op: op, Args: args, KeepFloat32: b.old.KeepFloat32})
}

func (b *builder) value(suffix string, op ir.Op, args ...ir.Value) ir.Value {
	return b.node(suffix, op, args...).Result(0)
}

// become makes a new node's results stand for the old one's.
func (b *builder) become(n *ir.Node) {
	for i := range n.Shapes {
		b.Replace(b.old.Result(i), n.Result(i))
	}
}

// applies reports whether n, which may be nil, is one of some elementwise operations.
func applies(n *ir.Node, ops ...expr.Op) bool {
	if n == nil {
		return false
	}
	op, ok := n.Op.(ir.Elementwise)
	return ok && slices.Contains(ops, expr.Op(op))
}

// padded puts axes of size 1 in front, as broadcasting does.
func padded(dims []int, rank int) []int {
	return append(slices.Repeat([]int{1}, rank-len(dims)), dims...)
}
