package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// unsignCodes holds as U8, with no zero point, the codes that would be I8 with one of -128. Quantisers give those to
// whatever follows a Relu, and a zero point costs a product a correction, and padding of its own.
func unsignCodes(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	lowest := func(n *ir.Node) bool {
		zero, _ := n.Args[len(n.Args)-1].Storage().Node.Op.(ir.Constant)
		return len(n.Args) == 3 && zero.Shape.DType == executor.I8 && slices.Equal(zero.Data, []byte{0x80})
	}
	chosen := func(n *ir.Node) bool {
		op, ok := n.Op.(ir.Dequantize)
		return ok && op.Bits == 0 && n.Varies && n.Args[0].Node.Op == ir.Quantize{To: executor.I8} && lowest(n) && lowest(n.Args[0].Node)
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		from := n.Args[0].Node
		codes := b.Add(ir.Node{Name: from.Name, Device: from.Device, Op: ir.Quantize{To: executor.U8}, Args: b.Moved(from.Args[:2]...)})
		b.become(b.node("", n.Op, codes.Result(0), b.Moved(n.Args[1])[0]))
	})
}

// poolCodes takes the largest of some codes, where they would be made numbers, pooled, and made codes again as they were.
func poolCodes(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	chosen := func(n *ir.Node) bool {
		if len(n.Args) == 0 {
			return false
		}
		pool := n.Args[0].Node
		op, ok := pool.Op.(ir.Pool)
		return ok && op.Mode == dnn.MaxPool && ir.MaxOfCodes{Pool: op.PoolConfig}.Applies() && pool.Args[0].Shape().Len() > 0 &&
			restoresBytes(n, pool.Args[0].Node)
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		pool := n.Args[0].Node
		op := ir.MaxOfCodes{Pool: pool.Op.(ir.Pool).PoolConfig}
		b.become(b.Add(ir.Node{Name: pool.Name, Device: pool.Device, Op: op, Args: b.Moved(pool.Args[0].Node.Args[0])}))
	})
}

// restoresBytes reports whether a node undoes another, which makes numbers of bytes and keeps their order.
func restoresBytes(n, numbers *ir.Node) bool {
	if len(numbers.Args) == 0 {
		return false
	}
	codes := numbers.Args[0].Shape().DType
	switch {
	case codes != executor.I8 && codes != executor.U8:
		return false
	case n.Op == (ir.Cast{To: codes}):
		return ir.Is[ir.Cast](numbers)
	case n.Op != (ir.Quantize{To: codes}) || numbers.Op != (ir.Dequantize{To: executor.F32}):
		return false
	}
	scale, _ := n.Args[1].Storage().Node.Number()
	return scale > 0 && slices.Equal(numbers.Args[1:], n.Args[1:]) && n.Args[len(n.Args)-1].Shape().Len() == 1
}

// averageCodes makes a reduction of global average pooling after a Dequantize, so that the two can be one kernel.
func averageCodes(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	chosen := func(n *ir.Node) bool {
		op, _ := n.Op.(ir.Pool)
		return op.Global && op.Mode != dnn.MaxPool && ir.Is[ir.Dequantize](n.Args[0].Node) && n.Args[0].Shape().Len() > 0
	}
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		mean, rank := ir.Reduce{Op: expr.ReduceSum, Mean: true, KeepDims: true}, n.Shapes[0].Rank()
		for axis := 1; axis < rank; axis++ {
			if axis != ir.ChannelAxis(n.Op.(ir.Pool).Layout, rank) {
				mean.Axes = append(mean.Axes, axis)
			}
		}
		b.become(b.node("", mean, b.Moved(n.Args...)...))
	})
}
