package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// gatherPatches rewrites a convolution of few channels whose windows do not overlap, as a vision transformer's first is.
// One copy makes each window the channels of a pixel, for a pointwise convolution that keeps the matrix units full.
// Where the windows of a long signal overlap, as an audio model's first do, each stride becomes a pixel.
func (o Options) gatherPatches(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	return rewrite(ctx, g, func(n *ir.Node) bool { return o.GatherPatches && embedsPatches(n) }, func(b *builder, n *ir.Node) {
		conv, args := n.Op.(ir.Conv), b.Moved(n.Args...)
		images, layout := &ir.Relayout{Rank: n.Shapes[0].Rank()}, conv.Layout
		// An image whose channels have only just been moved last is better read where it was.
		if t, ok := args[0].Node.Op.(ir.Transpose); ok && layout == dnn.NHWC && slices.Equal(t.Perm, images.ToLast()) {
			args[0], args[1], layout = args[0].Node.Args[0], b.value("/nchw", ir.Transpose{Perm: images.ToSecond()}, args[1]), dnn.NCHW
		}
		for i := range 2 {
			args[i] = b.patches(args[i], layout, axesOf(n))
		}
		y := b.value("", ir.Conv{ConvConfig: dnn.ConvConfig{Layout: dnn.NHWC, Bias: conv.Bias}}, args...)
		if conv.Layout == dnn.NCHW {
			y = b.value("/nchw", ir.Transpose{Perm: images.ToSecond()}, y)
		}
		b.Replace(n.Result(0), y)
	})
}

func embedsPatches(n *ir.Node) bool {
	const mostChannels, fewestTerms, shortestStride = 15, 32, 4
	conv, ok := n.Op.(ir.Conv)
	if !ok || !n.Varies || conv.Groups > 1 || n.Shapes[0].Len() == 0 {
		return false
	}
	w := n.Args[1].Shape()
	if w.Dims[ir.ChannelAxis(conv.Layout, w.Rank())] > mostChannels {
		return false
	}
	axes := axesOf(n)
	if a := axes[0]; len(axes) == 1 && a.stride >= shortestStride && a.size%a.stride == 0 {
		return a == axis{size: a.size, stride: a.stride, dilation: 1}
	}
	overlaps := func(a axis) bool { return a != axis{size: a.size, stride: a.size, dilation: 1} }
	return w.Len()/w.Dims[0] >= fewestTerms && !slices.ContainsFunc(axes, overlaps)
}

// patches returns images, or filters, with a last axis that holds one stride. Zeros fill that up to whole packs, and to
// the depth of a matrix unit.
func (b *builder) patches(x ir.Value, layout dnn.Layout, axes []axis) ir.Value {
	const pack, depth = 8, 16
	dims, first := x.Shape().Dims, firstSpatial(layout)
	split, outer, inner := slices.Clone(dims[:first]), []int{0}, []int{}
	if layout == dnn.NCHW {
		inner = []int{1}
	}
	for i, a := range axes {
		size := dims[first+i]
		if left := size % a.stride; left > 0 {
			x = b.value("/whole", ir.Slice{Ranges: []ir.Range{{Axis: first + i, End: size - left, Step: 1}}}, x)
		}
		outer, inner = append(outer, len(split)), append(inner, len(split)+1)
		split = append(split, size/a.stride, a.stride)
	}
	if layout == dnn.NHWC {
		inner, split = append(inner, len(split)), append(split, dims[len(dims)-1])
	}
	x = b.value("/split", ir.Reshape{Dims: split}, x)
	x = b.value("/gathered", ir.Transpose{Perm: slices.Concat(outer, inner)}, x)
	x = b.value("/patches", ir.Reshape{Dims: append(slices.Clone(x.Shape().Dims[:len(outer)]), -1)}, x)
	if terms := x.Shape().Dims[len(outer)]; terms%pack > 0 || terms < depth {
		zeros := max(depth-terms, -terms&(pack-1))
		x = b.value("/filled", ir.Pad{Before: make([]int, len(dims)), After: append(make([]int, len(outer)), zeros)}, x)
	}
	return x
}

// axis is a convolution's window along one spatial axis.
type axis struct{ size, stride, dilation, before, after int }

func axesOf(conv *ir.Node) (axes []axis) {
	c, w := conv.Op.(ir.Conv), conv.Args[1].Shape()
	for i := range w.Rank() - 2 {
		along := func(values []int, usual int) int {
			if len(values) == 0 {
				return usual
			}
			return values[i%len(values)]
		}
		before := along(c.Padding, 0)
		axes = append(axes, axis{w.Dims[firstSpatial(c.Layout)+i], along(c.Stride, 1), along(c.Dilation, 1), before, along(c.PaddingAfter, before)})
	}
	return axes
}

func firstSpatial(layout dnn.Layout) int {
	if layout == dnn.NCHW {
		return 2
	}
	return 1
}
