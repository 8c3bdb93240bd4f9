package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// SplitSums returns a graph in which no sum has more addends than one kernel can take.
func SplitSums(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	// This leaves room for a fused gradient's y and the result.
	const most = expr.MaxOperands - 2
	long := func(n *ir.Node) bool { return ir.Is[ir.AddN](n) && len(n.Args) > most }
	return rewrite(ctx, g, long, func(b *builder, n *ir.Node) {
		addends := b.Moved(n.Args...)
		for len(addends) > most {
			sum := b.value("/partial", ir.AddN{}, slices.Clone(addends[:most])...)
			addends = addends[most-1:]
			addends[0] = sum
		}
		b.become(b.node("", n.Op, addends...))
	})
}
