package conformance

import (
	"math"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/conformance/internal/tensorref"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// movingCase checks an operation of which source takes each point of the result to one of x, or to none for a 0.
func movingCase(operation string, dtype executor.DType, name string, x, y ints, node func(*model, graph.Value) graph.Value,
	source tensorref.Addresses,
) Case {
	return graphCase(operation, dtype, name, plain, Small, func(m *model) {
		in := m.anyInput("X", dtype, m.anyValues(x...))
		m.anyOutput("Y", node(m, in.Value), tensorref.Gather(in.want, y, source))
	})
}

func tensorShapeCases() []Case {
	return []Case{
		movingCase("transpose", executor.F16, "planes", ints{2, 40, 72}, ints{72, 2, 40},
			func(m *model, x graph.Value) graph.Value { return m.g.Transpose(x, 2, 0, 1) },
			func(at []int) []int { return ints{at[1], at[2], at[0]} }),
		movingCase("slice", executor.I16, "backwards", ints{9, 20}, ints{3, 7},
			func(m *model, x graph.Value) graph.Value {
				return m.g.Slice(x, graph.Range{Start: 2, End: 5}, graph.Range{Axis: 1, Start: -1, End: math.MinInt, Step: -3})
			},
			func(at []int) []int { return ints{at[0] + 2, 19 - 3*at[1]} }),
		movingCase("concat", executor.F32, "twice", ints{3, 5}, ints{3, 10},
			func(m *model, x graph.Value) graph.Value { return m.g.Concat(1, x, x) },
			func(at []int) []int { return ints{at[0], at[1] % 5} }),
		movingCase("tile", executor.U8, "two-axes", ints{2, 3, 16}, ints{6, 6, 16},
			func(m *model, x graph.Value) graph.Value { return m.g.Tile(x, 3, 2, 1) },
			func(at []int) []int { return ints{at[0] % 2, at[1] % 3, at[2]} }),
		movingCase("depth-to-space", executor.F16, "apart", ints{2, 3, 5, 20}, ints{2, 6, 10, 5},
			func(m *model, x graph.Value) graph.Value { return m.g.DepthToSpace(x, 2, graph.DepthToSpaceOptions{}) },
			func(at []int) []int { return ints{at[0], at[1] / 2, at[2] / 2, (at[1]%2*2+at[2]%2)*5 + at[3]} }),
		movingCase("depth-to-space", executor.U8, "adjacent", ints{2, 18, 4, 5}, ints{2, 2, 12, 15},
			func(m *model, x graph.Value) graph.Value {
				return m.g.DepthToSpace(x, 3, graph.DepthToSpaceOptions{Layout: graph.NCHW, Adjacent: true})
			},
			func(at []int) []int { return ints{at[0], at[1]*9 + at[2]%3*3 + at[3]%3, at[2] / 3, at[3] / 3} }),
		paddingCase(executor.F16, "constant", graph.PadConstant, func(i, _ int) int { return i }),
		paddingCase(executor.F32, "edge", graph.PadEdge, func(i, size int) int { return min(max(i, 0), size-1) }),
		paddingCase(executor.F64, "wrap", graph.PadWrap, func(i, size int) int { return (i + 9*size) % size }),
		paddingCase(executor.I32, "reflect", graph.PadReflect, func(i, size int) int {
			for i < 0 || i >= size {
				i = min(max(i, -i), 2*(size-1)-i)
			}
			return i
		}),
		resizingCase(executor.U8, "nearest", graph.AlignCenters, graph.Nearest),
		resizingCase(executor.F16, "previous", graph.AlignStarts, graph.Previous),
		resizingCase(executor.BF16, "linear", graph.AlignCenters, graph.Linear),
		resizingCase(executor.F32, "linear-corners", graph.AlignCorners, graph.Linear),
		graphCase("iota", executor.F32, "middle-axis", plain, Small, func(m *model) {
			dims := ints{3, 70, 4}
			m.anyOutput("Y", m.g.Iota(m.dtype.Shape(dims...), -2), tensorref.Build(dims, func(at []int) float64 { return float64(at[1]) }))
		}),
	}
}

// paddingCase pads one axis by more than its size, and cuts another.
func paddingCase(dtype executor.DType, name string, mode graph.PadMode, source func(i, size int) int) Case {
	opts := graph.PadOptions{Before: ints{0, 7, -1, 0}, After: ints{0, 2, 3, 0}, Mode: mode}
	return movingCase("pad", dtype, name, ints{2, 4, 6, 8}, ints{2, 13, 8, 8},
		func(m *model, x graph.Value) graph.Value { return m.g.Pad(x, opts) },
		func(at []int) []int { return ints{at[0], source(at[1]-7, 4), source(at[2]+1, 6), at[3]} })
}

// resizingCase enlarges one axis and shrinks another.
func resizingCase(dtype executor.DType, name string, alignment graph.Alignment, interpolation graph.Interpolation) Case {
	from, to := ints{2, 5, 12, 8}, ints{2, 13, 8, 8}
	// weight is the share of input i in output j along an axis.
	weight := func(axis, i, j int) float64 {
		n, m, at := float64(from[axis]), float64(to[axis]), float64(j)
		at = map[graph.Alignment]float64{
			graph.AlignCenters: (at+0.5)*n/m - 0.5, graph.AlignCorners: at * (n - 1) / (m - 1), graph.AlignStarts: at * n / m,
		}[alignment]
		at = min(max(at, 0), n-1)
		at = map[graph.Interpolation]float64{graph.Nearest: math.Round(at), graph.Previous: math.Floor(at), graph.Linear: at}[interpolation]
		return max(1-math.Abs(at-float64(i)), 0)
	}
	return graphCase("resize", dtype, name, plain, Small, func(m *model) {
		x := m.anyInput("X", dtype, m.anyValues(from...))
		want := x.want
		for _, axis := range (ints{1, 2}) {
			want = tensorref.Lines(want, axis, to[axis], func(line []float64, out reference.Array) {
				for j := range out.Data {
					for i, v := range line {
						out.Data[j] += v * weight(axis, i, j)
					}
				}
			})
		}
		y := m.g.Resize(x.Value, graph.ResizeOptions{Axes: ints{1, -2}, Sizes: to[1:3], Alignment: alignment, Interpolation: interpolation})
		m.anyOutput("Y", y, tensorref.Loosen(want, 32*m.roundoff(), 1))
	})
}
