package passes

import (
	"context"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/attend"
)

// SummariseMasks gives attention and its gradient the spans of its mask, where the keys that they let it skip may pay for them. All
// layers that share a mask share its summary.
func SummariseMasks(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	readers := map[ir.Value]int{}
	for _, n := range g.LiveNodes() {
		if ir.Is[ir.Spannable](n) {
			readers[n.Arg("Mask")]++
		}
	}
	wanted := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.Spannable)
		mask := n.Arg("Mask")
		return ok && mask.Node != nil && n.Arg("Spans").Node == nil && op.Config(n.ArgShapes()).GainsBySpans(!mask.Varies() || readers[mask] > 1)
	}
	type summary struct {
		mask     ir.Value
		prefixes bool
	}
	made := map[summary]ir.Value{}
	return rewrite(ctx, g, wanted, func(b *builder, n *ir.Node) {
		op := n.Op.(ir.Spannable)
		c := op.Config(n.ArgShapes())
		s := summary{b.Moved(n.Arg("Mask"))[0], c.Causal || c.Lengths != 0}
		if made[s].Node == nil {
			made[s] = b.value("/spans", ir.MaskSpans{SpansConfig: attend.SpansConfig{Prefixes: s.prefixes}}, s.mask)
		}
		b.CopyWith(n, op.WithSpans(), append(b.Moved(n.Args...), made[s])...)
	})
}
