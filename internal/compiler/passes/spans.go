package passes

import (
	"context"

	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/attend"
)

// SummariseMasks gives attention and its gradient the spans of its mask, where the keys that they let it skip may pay for them. All
// layers that share a mask share its summary.
func SummariseMasks(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	wanted := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.Spannable)
		return ok && n.Arg("Mask").Node != nil && n.Arg("Spans").Node == nil && op.Config(n.ArgShapes()).GainsBySpans(haste.On(ctx))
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
