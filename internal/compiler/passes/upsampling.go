package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// foldUpsampling runs a 3×3 convolution on an image before its pixels are doubled. Each window of the large image covers
// only 2×2 pixels of the small one, so four 2×2 filters of summed weights give the same with 4/9 of the products.
func foldUpsampling(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	readers := g.Readers()
	chosen := func(n *ir.Node) bool { return readsDoubled(n) && len(readers[n.Args[0].Node.ID]) == 1 }
	return rewrite(ctx, g, chosen, func(b *builder, n *ir.Node) {
		layout, args := n.Op.(ir.Conv).Layout, b.Moved(n.Args...)
		args[0] = b.Moved(n.Args[0].Node.Args[0])[0]
		height, w := firstSpatial(layout), b.value("/weights", ir.Cast{To: executor.F32}, args[1])
		args[1] = b.value("/weights", ir.Cast{To: args[1].Shape().DType}, b.phases(b.phases(w, height+1), height))
		if len(args) > 2 {
			bias := b.value("/bias", ir.Reshape{Dims: []int{-1}}, args[2])
			args[2] = b.value("/bias", ir.Concat{}, bias, bias, bias, bias)
		}
		conv := ir.Conv{ConvConfig: dnn.ConvConfig{Layout: layout, Padding: []int{1}, Bias: len(args) > 2}}
		b.become(b.node("/interleaved", ir.DepthToSpace{Block: 2, Layout: layout, Staggered: true}, b.value("", conv, args...)))
	})
}

// phases returns the filters of the even outputs along an axis, and then those of the odd ones.
func (b *builder) phases(w ir.Value, axis int) ir.Value {
	tap := func(i int) ir.Value {
		return b.value("/tap", ir.Slice{Ranges: []ir.Range{{Axis: axis, Start: i, End: i + 1, Step: 1}}}, w)
	}
	even := b.value("/even", ir.Concat{Axis: axis}, tap(0), b.value("/taps", add, tap(1), tap(2)))
	odd := b.value("/odd", ir.Concat{Axis: axis}, b.value("/taps", add, tap(0), tap(1)), tap(2))
	return b.value("/phases", ir.Concat{}, even, odd)
}

// readsDoubled reports whether n is such a convolution, and large enough that its products are what it costs.
func readsDoubled(n *ir.Node) bool {
	const fewestChannels, shortestSide = 16, 4
	conv, ok := n.Op.(ir.Conv)
	if !ok || !n.Varies || n.Shapes[0].Rank() != 4 || conv.Groups > 1 || slices.ContainsFunc(n.Args[1:], ir.Value.Varies) {
		return false
	}
	large := n.Args[0].Node
	resize, ok := large.Op.(ir.Resize)
	if !ok || large.Device != n.Device {
		return false
	}
	x, height := large.Args[0].Shape(), firstSpatial(conv.Layout)
	repeats := []int{1, 1, 1, 1}
	for i, a := range axesOf(n) {
		if a != (axis{size: 3, stride: 1, dilation: 1, before: 1, after: 1}) || x.Dims[height+i] < shortestSide {
			return false
		}
		repeats[height+i] = 2
	}
	channels := ir.ChannelAxis(conv.Layout, 4)
	return min(x.Dims[channels], n.Shapes[0].Dims[channels]) >= fewestChannels && resize.Repeats(large, repeats)
}
