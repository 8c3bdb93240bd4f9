// Package passes improves a graph before it is fused. It touches no device, and its time grows linearly with the graph.
package passes

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Options chooses the passes that not every graph gets.
type Options struct {
	Layout Layout
	// TurnWeights transposes the constant matrices of half-precision products, which pays on a GPU.
	TurnWeights bool
	// Precision is F16 or BF16 to run F32 products in that type. 0 and F32 change nothing.
	Precision executor.DType
}

// ForAccelerator returns the passes that a GPU gets by default.
func ForAccelerator() Options { return Options{Layout: ChannelsLastIfFaster, TurnWeights: true} }

type pass func(*ir.Graph) (*ir.Graph, error)

// Run returns a graph with the same inputs and outputs. One that is already fused comes back as it is.
func Run(g *ir.Graph, opts Options) (_ *ir.Graph, err error) {
	half := isHalf(opts.Precision)
	fused := slices.ContainsFunc(g.Nodes(), func(n *ir.Node) bool { return n.Fusion != nil })
	switch {
	case !half && opts.Precision != 0 && opts.Precision != executor.F32:
		return nil, errs.Invalid("precision is %v: want f16, bf16 or f32", opts.Precision)
	case fused && half:
		return nil, errs.Invalid("the graph is already fused: to run it in %v, use the unfused graph", opts.Precision)
	case fused:
		return g, nil
	}
	// Scales are folded before weights are rounded, and inputs are narrowed before they are transposed.
	list := []pass{foldScales}
	if half {
		list = append(list, func(g *ir.Graph) (*ir.Graph, error) { return narrow(g, opts.Precision) })
	}
	list = append(list, guardScores, opts.Layout.apply)
	if opts.TurnWeights {
		list = append(list, turnWeights)
	}

	if g, err = simplify(g); err != nil {
		return nil, err
	}
	for _, p := range list {
		next, err := p(g)
		if err == nil && next != g {
			g, err = simplify(next)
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
	old    *ir.Node
	failed bool
}

// walk calls visit for each node, until one makes an error, which Finish then returns.
func walk(g *ir.Graph, visit func(*builder, *ir.Node)) *builder {
	b := &builder{Rewriter: ir.NewRewriter(g)}
	for _, n := range g.Nodes() {
		b.old = n
		if visit(b, n); b.failed {
			break
		}
	}
	return b
}

// node adds a node whose name is the old one's with a suffix.
func (b *builder) node(suffix string, op ir.Op, args ...ir.Value) *ir.Node {
	n := b.Add(ir.Node{Name: b.old.Name + suffix, Device: b.old.Device, Op: op, Args: args, KeepFloat32: b.old.KeepFloat32})
	b.failed = b.failed || n.Shapes == nil
	return n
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

// varying reports, for each node, whether it depends on an input. A program computes the others only once.
func varying(g *ir.Graph) []bool {
	varies := make([]bool, len(g.Nodes()))
	for _, n := range g.Nodes() {
		varies[n.ID] = is[ir.Input](n) || slices.ContainsFunc(n.Args, func(arg ir.Value) bool { return varies[arg.Node.ID] })
	}
	return varies
}

// readersOf lists the nodes that read each node, with nil for each output that it is.
func readersOf(g *ir.Graph) [][]*ir.Node {
	readers := make([][]*ir.Node, len(g.Nodes()))
	for _, n := range g.Nodes() {
		for _, arg := range n.Args {
			readers[arg.Node.ID] = append(readers[arg.Node.ID], n)
		}
	}
	for _, out := range g.Outputs() {
		readers[out.Value.Node.ID] = append(readers[out.Value.Node.ID], nil)
	}
	return readers
}

// applies reports whether n, which may be nil, is one of some elementwise operations.
func applies(n *ir.Node, ops ...expr.Op) bool {
	if n == nil {
		return false
	}
	op, ok := n.Op.(ir.Elementwise)
	return ok && slices.Contains(ops, expr.Op(op))
}

func is[T ir.Op](n *ir.Node) bool {
	_, ok := n.Op.(T)
	return ok
}

// padded puts axes of size 1 in front, as broadcasting does.
func padded(dims []int, rank int) []int {
	return append(slices.Repeat([]int{1}, rank-len(dims)), dims...)
}
