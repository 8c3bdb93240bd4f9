package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// WidenSums computes in F32 each F16 sum that is a step to a smaller result, as in a norm, a mean or a log-sum-exp that
// is spelled out, and the elementwise steps after it that keep its size. It comes after fusion, whose nodes do that
// anyway, and leaves the nodes that it replaces unread.
func WidenSums(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	readers := g.Readers()
	chosen := func(n *ir.Node) bool { return overflows(n, readers[n.ID]) }
	if !slices.ContainsFunc(g.Nodes(), chosen) {
		return g, nil
	}
	wide := map[ir.Value]ir.Value{}
	return walk(ctx, g, func(b *builder, n *ir.Node) {
		continues := func(v ir.Value) bool { return wide[v].Node != nil && v.Shape().Len() == n.Shapes[0].Len() }
		y := n.Result(0)
		switch {
		case chosen(n):
			term, x := termOf(n.Args[0])
			wide[y] = b.value("", ir.WideSum{Sum: n.Op.(ir.Reduce), Term: term}, b.Moved(x)...)
		case (ir.Is[ir.Elementwise](n) || ir.Is[ir.Reshape](n)) && n.Fusion == nil && inF16(n) && slices.ContainsFunc(n.Args, continues):
			args := make([]ir.Value, len(n.Args))
			for i, arg := range n.Args {
				if args[i] = wide[arg]; args[i].Node == nil {
					args[i] = b.widened(b.Moved(arg)[0])
				}
			}
			wide[y] = b.value("", n.Op, args...)
		default:
			b.Copy(n)
			return
		}
		b.Replace(y, b.value("/f16", ir.Cast{To: executor.F16}, wide[y]))
	}).Finish()
}

// overflows reports whether n is an F16 sum that may be too large, or whose terms may be, where what follows is not.
func overflows(n *ir.Node, readers []*ir.Node) bool {
	op, ok := n.Op.(ir.Reduce)
	if !ok || op.Op != expr.ReduceSum || n.Fusion != nil || !inF16(n) || n.Args[0].Shape().Len() == 0 {
		return false
	}
	term, _ := termOf(n.Args[0])
	return term != expr.Load || !op.Mean && slices.ContainsFunc(readers, func(r *ir.Node) bool {
		return applies(r, expr.Mul, expr.Div) && r.Shapes[0].Len() == n.Shapes[0].Len()
	})
}

// termOf takes a square or an exponential apart, as [ir.WideSum] wants it.
func termOf(v ir.Value) (term expr.Op, x ir.Value) {
	switch n := v.Node; {
	case applies(n, expr.Exp):
		return expr.Exp, n.Args[0]
	case applies(n, expr.Mul) && n.Args[0] == n.Args[1]:
		return expr.Mul, n.Args[0]
	case applies(n, expr.Pow) && n.Args[0].Shape().Equal(v.Shape()):
		if power, _ := n.Args[1].Node.Number(); power == 2 {
			return expr.Mul, n.Args[0]
		}
	}
	return expr.Load, v
}

func isHalf(t executor.DType) bool { return t == executor.F16 || t == executor.BF16 }

// widened takes a new value of a half type to F32.
func (b *builder) widened(v ir.Value) ir.Value {
	if !isHalf(v.Shape().DType) {
		return v
	}
	if fill, ok := v.Node.Op.(ir.Fill); ok {
		return b.value("/f32", ir.Fill{Shape: executor.F32.Shape(v.Shape().Dims...), Value: fill.Value})
	}
	return b.value("/f32", ir.Cast{To: executor.F32}, v)
}

// InFloat32 returns a graph with the same inputs and outputs that computes in F32 wherever g does in a half type.
// g has no gradients and is not fused.
func InFloat32(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	b := walk(ctx, g, func(b *builder, n *ir.Node) {
		op, args := n.Op, b.Moved(n.Args...)
		if cast, ok := op.(ir.Cast); ok && isHalf(cast.To) {
			op = ir.Cast{To: executor.F32}
		} else if ir.Is[ir.Bitcast](n) || ir.Is[ir.Control](n) {
			for i, arg := range n.Args {
				args[i] = b.declared(arg)
			}
		}
		made := b.node("", op, args...)
		for i := range made.Shapes {
			b.Replace(n.Result(i), b.widened(made.Result(i)))
		}
	})
	return b.finishAsDeclared(ctx, g)
}
