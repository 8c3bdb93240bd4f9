package passes

import (
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// transposeWeights stores the constant matrix of a half-precision or TF32 product as a convolution's filters are, with a
// row for each column of the result. More tensor-core kernels take that form.
func (o Options) transposeWeights(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	chosen := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.MatMul)
		if !o.TransposeWeights || !ok || op.TransposeB || !n.Varies || n.Args[1].Varies() {
			return false
		}
		w := n.Args[1].Shape()
		return w.Rank() == 2 && (isHalf(w.DType) || w.DType == executor.F32 && o.AllowTF32)
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		op, args := n.Op.(ir.MatMul), b.Moved(n.Args...)
		op.TransposeB = true
		args[1] = b.value("/weights", ir.Transpose{Perm: []int{1, 0}}, args[1])
		b.become(b.instead(op, args...))
	})
}
