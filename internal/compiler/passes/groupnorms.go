package passes

import (
	"context"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// findGroupNorms undoes how exporters write a group norm: they reshape images to [batch, groups, rest], normalise each
// row, and reshape the result back. As one node it can have its channels last, and take the scale and shift after it.
func findGroupNorms(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	readers := g.Readers()
	chosen := func(n *ir.Node) bool {
		if !ir.Is[ir.Reshape](n) || len(readers[n.Args[0].Node.ID]) > 1 {
			return false
		}
		_, ok := asGroupNorm(n.Args[0].Node)
		rows, images := n.Args[0].Shape(), n.Shapes[0]
		return ok && images.Rank() > 2 && images.Len() > 0 && images.Dims[0] == rows.Dims[0] &&
			images.Dims[1] > rows.Dims[1] && images.Dims[1]%rows.Dims[1] == 0
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		norm, images := n.Args[0].Node, n.Shapes[0]
		c, _ := asGroupNorm(norm)
		args, channels := b.Moved(norm.Args...), images.Dims[1]
		b.old = norm
		args[0] = b.value("/images", ir.Reshape{Dims: images.Dims}, args[0])
		for i := 1; i < len(args); i++ {
			column := b.value("/column", ir.Reshape{Dims: []int{c.Groups, 1}}, args[i])
			each := b.value("/each", ir.Broadcast{Dims: []int{c.Groups, channels / c.Groups}}, column)
			args[i] = b.value("/vector", ir.Reshape{Dims: []int{channels}}, each)
		}
		b.Replace(n.Result(0), b.value("", ir.GroupNorm{GroupNormConfig: c}, args...))
	})
}

// asGroupNorm returns the config of an instance norm, or of a bare layer norm that is one.
func asGroupNorm(n *ir.Node) (c dnn.GroupNormConfig, ok bool) {
	if len(n.Shapes) > 1 || n.Shapes[0].Rank() < 3 {
		return c, false
	}
	c = dnn.GroupNormConfig{Layout: dnn.NCHW, Groups: n.Shapes[0].Dims[1]}
	switch op := n.Op.(type) {
	case ir.GroupNorm:
		c.Epsilon, c.Scale, c.Offset = op.Epsilon, op.Scale, op.Offset
		return c, op.Instance && op.Layout == dnn.NCHW
	case ir.LayerNorm:
		c.Epsilon = op.Epsilon
		return c, len(n.Args) == 1 && !op.RMS && max(op.Axes, 1) == n.Shapes[0].Rank()-2
	}
	return c, false
}
