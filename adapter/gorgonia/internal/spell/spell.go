// Package spell adds to a graph the operations that gorgonia has and package graph does not. Axes count from the start.
package spell

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Softmax is spelled out in float64, which the library's kernels lack.
func Softmax(g *graph.Graph, x graph.Value, axis int, log bool) graph.Value {
	switch wide := x.Shape().DType == executor.F64; {
	case !wide && log:
		return g.LogSoftmax(x, axis)
	case !wide:
		return g.Softmax(x, axis)
	}
	// No exponential of these overflows.
	shifted := g.Sub(x, g.ReduceMax(x, graph.ReduceOptions{Axes: []int{axis}, KeepDims: true}))
	powers := g.Exp(shifted)
	if log {
		return g.Sub(shifted, g.Log(total(g, powers, axis)))
	}
	return g.Div(powers, total(g, powers, axis))
}

// SoftmaxGrad takes the result of [Softmax], and the gradient at that.
func SoftmaxGrad(g *graph.Graph, y, dy graph.Value, axis int, log bool) graph.Value {
	if log {
		return g.Sub(dy, g.Mul(g.Exp(y), total(g, dy, axis)))
	}
	return g.Mul(y, g.Sub(dy, total(g, g.Mul(y, dy), axis)))
}

func total(g *graph.Graph, x graph.Value, axis int) graph.Value {
	return g.ReduceSum(x, graph.ReduceOptions{Axes: []int{axis}, KeepDims: true})
}

// Cube returns the third power.
func Cube(g *graph.Graph, x graph.Value) graph.Value { return g.Mul(g.Mul(x, x), x) }

// Outer multiplies each element of a by each of b.
func Outer(g *graph.Graph, a, b graph.Value) graph.Value {
	return g.Mul(g.Reshape(a, -1, 1), g.Reshape(b, -1))
}

// Contract sums products along pairs of axes. The result has the other axes of a and then those of b, or else one of size 1.
func Contract(g *graph.Graph, a, b graph.Value, axesA, axesB []int) graph.Value {
	var dims []int
	rows := func(x graph.Value, summed []int) graph.Value {
		var kept []int
		count := 1
		for axis, size := range x.Shape().Dims {
			if !slices.Contains(summed, axis) {
				kept, dims, count = append(kept, axis), append(dims, size), count*size
			}
		}
		return g.Reshape(g.Transpose(x, slices.Concat(kept, summed)...), count, -1)
	}
	y := g.MatMul(rows(a, axesA), rows(b, axesB), graph.MatMulOptions{TransposeB: true})
	if dims == nil {
		dims = []int{1}
	}
	return g.Reshape(y, dims...)
}

// Select takes the slices along an axis that some indices name, whatever their shape.
func Select(g *graph.Graph, x, indices graph.Value, axis int) graph.Value {
	return g.Gather(x, g.Reshape(indices, -1), axis)
}

// SelectGrad is the gradient of [Select] at x.
func SelectGrad(g *graph.Graph, x, dy, indices graph.Value, axis int) graph.Value {
	return g.Scatter(g.Fill(x.Shape(), 0), g.Reshape(indices, -1), dy, axis, graph.ScatterAdd)
}
