package passes

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// turnWeights stores the constant matrix of a half-precision product as a convolution's filters are, with a row for
// each column of the result. More tensor-core kernels take that form.
func turnWeights(g *ir.Graph) (*ir.Graph, error) {
	varies := varying(g)
	chosen := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.MatMul)
		if !ok || op.TransposeB || !varies[n.ID] || varies[n.Args[1].Node.ID] {
			return false
		}
		w := n.Args[1].Shape()
		return w.Rank() == 2 && (w.DType == executor.F16 || w.DType == executor.BF16)
	}
	if !slices.ContainsFunc(g.Nodes(), chosen) {
		return g, nil
	}
	return walk(g, func(b *builder, n *ir.Node) {
		if !chosen(n) {
			b.Copy(n)
			return
		}
		op, args := n.Op.(ir.MatMul), b.Moved(n.Args...)
		op.TransposeB = true
		b.become(b.node("", op, args[0], b.value("/weights", ir.Transpose{Perm: []int{1, 0}}, args[1])))
	}).Finish()
}
