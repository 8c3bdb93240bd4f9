package passes

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// SplitSums returns a copy of g in which no sum has more addends than one kernel can take.
func SplitSums(g *ir.Graph) (*ir.Graph, error) {
	r := ir.NewRewriter(g)
	for _, n := range g.Nodes() {
		if _, ok := n.Op.(ir.AddN); ok {
			r.Add(ir.Node{Name: n.Name, Op: n.Op, Args: partialSums(r, n), KeepFloat32: n.KeepFloat32}, n.Result(0))
		} else {
			r.Copy(n)
		}
	}
	return r.Finish()
}

// partialSums returns few enough addends for one kernel, with room left for a fused gradient's y and the result.
func partialSums(r *ir.Rewriter, n *ir.Node) []ir.Value {
	const most = expr.MaxOperands - 2
	addends := r.Moved(n.Args...)
	for len(addends) > most {
		sum := r.Add(ir.Node{Name: n.Name + "/partial", Op: ir.AddN{}, Args: slices.Clone(addends[:most]), KeepFloat32: n.KeepFloat32})
		addends = addends[most-1:]
		addends[0] = sum.Result(0)
	}
	return addends
}
