package passes

import (
	"context"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/attend"
)

// SummariseMasks gives attention the spans of its mask, where the keys that they let it skip may pay for them. All
// layers that share a mask share its summary.
func SummariseMasks(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	readers := map[ir.Value]int{}
	for _, n := range g.LiveNodes() {
		if ir.Is[ir.Attention](n) {
			readers[n.Arg("Mask")]++
		}
	}
	wanted := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.Attention)
		mask := n.Arg("Mask")
		return ok && mask.Node != nil && !op.Spans && op.Config(n.ArgShapes()).GainsBySpans(!mask.Varies() || readers[mask] > 1)
	}
	type summary struct {
		mask     ir.Value
		prefixes bool
	}
	made := map[summary]ir.Value{}
	return rewrite(ctx, g, wanted, func(b *builder, n *ir.Node) {
		op := n.Op.(ir.Attention)
		s := summary{b.Moved(n.Arg("Mask"))[0], op.Causal || op.Lengths != 0}
		if made[s].Node == nil {
			made[s] = b.value("/spans", ir.MaskSpans{SpansConfig: attend.SpansConfig{Prefixes: s.prefixes}}, s.mask)
		}
		op.Spans = true
		b.CopyWith(n, op, append(b.Moved(n.Args...), made[s])...)
	})
}
