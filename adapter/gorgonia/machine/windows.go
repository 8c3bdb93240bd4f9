package machine

import (
	G "gorgonia.org/gorgonia"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Gorgonia spells a convolution and its gradients as patches and products. Both those and pooling gather their windows
// through a table of places, which serves float64 too.

// sweep is how windows move along one axis of an image.
type sweep struct{ size, windows, taps, stride, dilation, padding int }

func (s sweep) at(window, tap int) int { return window*s.stride + tap*s.dilation - s.padding }

// places lists, for each window, each channel and each tap, what place says of that tap's row and column.
func places(rows, columns sweep, channels int, place func(channel, row, column int) int) (all []int32) {
	taps := rows.taps * columns.taps
	for window := range rows.windows * columns.windows {
		for i := range channels * taps {
			row, column := rows.at(window/columns.windows, i%taps/columns.taps), columns.at(window%columns.windows, i%columns.taps)
			all = append(all, int32(place(i/taps, row, column)))
		}
	}
	return all
}

// patchPlaces are within one image. Those of the padding are past its end, where a gather gives 0 and a scatter nothing.
func (t translator) patchPlaces(n *G.Node, image, patches []int) graph.Value {
	along := func(axis int, suffix, taps string) sweep {
		return sweep{image[axis], patches[axis-1], intField(n, taps), intField(n, "stride"+suffix), intField(n, "dilation"+suffix), intField(n, "pad"+suffix)}
	}
	rows, columns := along(2, "H", "h"), along(3, "W", "w")
	return graph.Constant(t.Graph, places(rows, columns, image[1], func(channel, row, column int) int {
		if min(row, column) < 0 || row >= rows.size || column >= columns.size {
			channel, row, column = image[1], 0, 0
		}
		return (channel*rows.size+row)*columns.size + column
	}))
}

func (t translator) patches(n *G.Node, x values) graph.Value {
	image := x[0].Shape().Dims
	return t.Gather(t.Reshape(x[0], image[0], -1), t.patchPlaces(n, image, n.Shape()), 1)
}

func (t translator) patchesGrad(n *G.Node, x values) graph.Value {
	image := n.Shape()
	zeros := t.Reshape(t.Fill(shapeOf(n), 0), image[0], -1)
	return t.Scatter(zeros, t.patchPlaces(n, image, x[0].Shape().Dims), t.Reshape(x[0], image[0], -1), 1, graph.ScatterAdd)
}

// poolWindows returns the windows of each plane, and their places in it. A tap in the padding repeats the nearest element.
func (t translator) poolWindows(n *G.Node, x graph.Value, pooled []int) (windows, at graph.Value) {
	image, top, left := x.Shape().Dims, "padNorth", "padWest"
	if field(n, "explicitPadding").Bool() { // This is how gorgonia reads four paddings.
		top, left = "padSouth", "padEast"
	}
	rows := sweep{image[2], pooled[2], intField(n, "h"), intField(n, "strideH"), 1, intField(n, top)}
	columns := sweep{image[3], pooled[3], intField(n, "w"), intField(n, "strideW"), 1, intField(n, left)}
	at = graph.Constant(t.Graph, places(rows, columns, 1, func(_, row, column int) int {
		return min(max(row, 0), rows.size-1)*columns.size + min(max(column, 0), columns.size-1)
	}), rows.windows*columns.windows, rows.taps*columns.taps)
	return t.Gather(t.Reshape(x, image[0]*image[1], -1), at, 1), at
}

func (t translator) maxPool(n *G.Node, x values) graph.Value {
	windows, _ := t.poolWindows(n, x[0], n.Shape())
	return t.ReduceMax(windows, graph.ReduceOptions{Axes: []int{2}})
}

// maxPoolGrad gives each window's gradient to the first of its greatest elements.
func (t translator) maxPoolGrad(n *G.Node, x values) graph.Value {
	windows, at := t.poolWindows(n, x[0], x[1].Shape().Dims)
	if t.Err() != nil {
		return windows
	}
	dims := windows.Shape().Dims
	wins := t.Equal(t.ArgMax(windows, 2, graph.ArgOptions{KeepDims: true}), t.Iota(executor.I64.Shape(dims[2]), 0))
	shares := t.Select(wins, t.Reshape(x[2], dims[0], dims[1], 1), t.number(x[2], 0))
	return t.Scatter(t.Reshape(t.Fill(shapeOf(n), 0), dims[0], -1), at, shares, 1, graph.ScatterAdd)
}
