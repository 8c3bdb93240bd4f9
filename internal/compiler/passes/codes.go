package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// ExposeCodes gives each product and convolution a Dequantize of its own for each factor that comes from one, so that
// the two can be fused. The transposes and casts that lay between them move onto the codes, or into that node.
// Its scale and zero point then have the rank of the codes, unless they are scalars.
func ExposeCodes(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	chosen := func(n *ir.Node) bool {
		return (ir.Is[ir.MatMul](n) || ir.Is[ir.Conv](n)) && n.Varies && n.Fusion == nil && isDequantized(n.Args[1])
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		args := b.Moved(n.Args...)
		for i, factor := range n.Args[:2] {
			if isDequantized(factor) {
				d, name := b.dequantization(factor)
				args[i] = b.Add(ir.Node{Name: name, Device: n.Device, Op: d.Op(), Args: d.Args}).Result(0)
			}
		}
		b.become(b.node("", n.Op, args...))
	})
}

// isDequantized reports whether v is the result of a Dequantize, but for steps that can be taken before that.
func isDequantized(v ir.Value) bool {
	const mostSteps = 8
	for range mostSteps {
		n := v.Node
		if _, ok := ir.DequantizationOf(n); ok || n.Fusion != nil {
			return n.Fusion == nil
		}
		switch n.Op.(type) {
		case ir.Transpose:
		case ir.Reshape:
			if !slices.Equal(longAxes(v.Shape().Dims), longAxes(n.Args[0].Shape().Dims)) || v.Shape().Len() < 2 {
				return false
			}
		case ir.Cast:
			if n.Args[0].Shape().DType != executor.F32 || !isHalf(v.Shape().DType) {
				return false
			}
		default:
			return false
		}
		v = n.Args[0]
	}
	return false
}

func longAxes(dims []int) []int {
	return slices.DeleteFunc(slices.Clone(dims), func(size int) bool { return size == 1 })
}

// dequantization returns one that yields an old value from new ones, and the name of the node that it comes from.
func (b *builder) dequantization(v ir.Value) (ir.Dequantization, string) {
	n := v.Node
	d, ok := ir.DequantizationOf(n)
	if ok {
		d.Args = b.Moved(d.Args...)
		b.moveOperands(d, func(x executor.Shape) ir.Op { return ir.Reshape{Dims: padded(x.Dims, v.Shape().Rank())} })
		return d, n.Name
	}
	d, name := b.dequantization(n.Args[0])
	switch op := n.Op.(type) {
	case ir.Cast:
		d.To = op.To
	case ir.Transpose:
		d.Axis = slices.Index(op.Perm, d.Axis)
		b.moveOperands(d, func(executor.Shape) ir.Op { return op })
	case ir.Reshape:
		sources := sourceAxes(n.Args[0].Shape().Dims, v.Shape().Dims)
		d.Axis = slices.Index(sources, d.Axis)
		b.moveOperands(d, func(x executor.Shape) ir.Op {
			dims := slices.Repeat([]int{1}, len(sources))
			for axis, source := range sources {
				if source >= 0 {
					dims[axis] = x.Dims[source]
				}
			}
			return ir.Reshape{Dims: dims}
		})
	}
	return d, name
}

// sourceAxes returns the axis that each of a reshape's comes from, or -1. It adds and drops only axes of size 1.
func sourceAxes(from, to []int) []int {
	sources, next := slices.Repeat([]int{-1}, len(to)), 0
	for axis, size := range to {
		if size != 1 {
			sources[axis] = next + slices.Index(from[next:], size)
			next = sources[axis] + 1
		}
	}
	return sources
}

// moveOperands applies an operation to the codes, and to those of the parameters that follow their axes.
func (b *builder) moveOperands(d ir.Dequantization, opFor func(executor.Shape) ir.Op) {
	for i, arg := range d.Args {
		if i > 0 && d.Block == 0 && arg.Shape().Rank() == 0 {
			continue
		}
		op := opFor(arg.Shape())
		if reshape, ok := op.(ir.Reshape); !ok || !slices.Equal(reshape.Dims, arg.Shape().Dims) {
			d.Args[i] = b.value("/codes", op, arg)
		}
	}
}
