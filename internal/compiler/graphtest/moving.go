package graphtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Moving is a random graph that moves, adds and compares small whole numbers, so that every way to run it is exact.
type Moving struct {
	*graph.Graph
	// Inputs and Outputs are worked out in plain Go, element by element. The variables must start as zeros.
	Inputs, Outputs [][]float64

	random *rand.Rand
	arrays []array
}

// array is a value with its elements.
type array struct {
	graph.Value
	dims []int
	data []float64
}

func (a array) at(point []int) float64 {
	place := 0
	for d, i := range point {
		place = place*a.dims[d] + i
	}
	return a.data[place]
}

func newArray(v graph.Value, dims []int, element func(point []int) float64) array {
	a := array{Value: v, dims: dims}
	for place := range (executor.Shape{Dims: dims}).Len() {
		point := make([]int, len(dims))
		for d, size := range slices.Backward(dims) {
			point[d], place = place%size, place/size
		}
		a.data = append(a.data, element(point))
	}
	return a
}

// NewMoving makes a graph of so many steps, each of a few nodes.
func NewMoving(seed uint64, steps int) *Moving {
	m := &Moving{Graph: graph.New(), random: rand.New(rand.NewPCG(seed, 0))}
	moves := []func(array) array{
		m.transpose, m.reshape, m.reshape, m.slice, m.roll, m.concat, m.pad, m.repeat, m.combine, m.combine, m.reduce, m.remember,
	}
	dims := []int{m.among(1, 2, 3), m.among(2, 4, 6, 7), m.among(8, 12, 16, 64)}
	m.arrays = []array{m.input(dims, 9)}
	for range steps {
		const most = 1 << 13
		if y := moves[m.random.IntN(len(moves))](m.recent()); len(y.data) <= most {
			m.arrays = append(m.arrays, y)
		}
	}
	for i, a := range m.arrays {
		if i == len(m.arrays)-1 || m.random.IntN(6) == 0 {
			m.output(a)
		}
	}
	return m
}

func (m *Moving) output(a array) {
	m.Output(fmt.Sprint("y", len(m.Outputs)), a.Value)
	m.Outputs = append(m.Outputs, a.data)
}

func (m *Moving) among(choices ...int) int { return choices[m.random.IntN(len(choices))] }

func (m *Moving) recent() array { return m.arrays[max(len(m.arrays)-m.among(1, 1, 1, 1, 2, 3), 0)] }

func (m *Moving) input(dims []int, bound int) array {
	v := m.Input(fmt.Sprint("x", len(m.Inputs)), executor.F32.Shape(dims...))
	a := newArray(v, dims, func([]int) float64 { return float64(m.random.IntN(2*bound+1) - bound) })
	m.Inputs = append(m.Inputs, a.data)
	return a
}

// like returns an earlier array of some dimensions if it meets one, or else a new input.
func (m *Moving) like(dims []int) array {
	for _, a := range m.arrays {
		if slices.Equal(a.dims, dims) && m.random.IntN(2) == 0 {
			return a
		}
	}
	return m.input(dims, 9)
}

func with(list []int, at, value int) []int {
	list = slices.Clone(list)
	list[at] = value
	return list
}

func (m *Moving) transpose(x array) array {
	perm, dims := m.random.Perm(len(x.dims)), []int{}
	for _, axis := range perm {
		dims = append(dims, x.dims[axis])
	}
	return newArray(m.Transpose(x.Value, perm...), dims, func(point []int) float64 {
		from := make([]int, len(perm))
		for d, axis := range perm {
			from[axis] = point[d]
		}
		return x.at(from)
	})
}

// reshape deals the factors of the length out afresh.
func (m *Moving) reshape(x array) array {
	dims := slices.Repeat([]int{1}, 1+m.random.IntN(4))
	for left, factor := len(x.data), 2; left > 1; {
		if left%factor != 0 {
			factor++
			continue
		}
		dims[m.random.IntN(len(dims))] *= factor
		left /= factor
	}
	return array{m.Reshape(x.Value, dims...), dims, x.data}
}

func (m *Moving) part(x array, axis, first, step, count int) array {
	r := graph.Range{Axis: axis, Start: first, End: first + step*(count-1) + 1, Step: step}
	if step < 0 {
		r.End = first + step*(count-1) - 1 - x.dims[axis]
	}
	return newArray(m.Slice(x.Value, r), with(x.dims, axis, count), func(point []int) float64 {
		return x.at(with(point, axis, first+step*point[axis]))
	})
}

func (m *Moving) slice(x array) array {
	axis, step := m.random.IntN(len(x.dims)), m.among(1, 1, 1, 2, -1)
	size := x.dims[axis]
	first := m.among(0, size/2, m.random.IntN(size))
	if step < 0 {
		return m.part(x, axis, size-1-first, step, size-first)
	}
	return m.part(x, axis, first, step, max((size-first)/step/m.among(1, 1, 2), 1))
}

func (m *Moving) join(axis int, a, b array) array {
	size := a.dims[axis]
	return newArray(m.Concat(axis, a.Value, b.Value), with(a.dims, axis, size+b.dims[axis]), func(point []int) float64 {
		if point[axis] < size {
			return a.at(point)
		}
		return b.at(with(point, axis, point[axis]-size))
	})
}

func (m *Moving) roll(x array) array {
	axis := m.random.IntN(len(x.dims))
	size := x.dims[axis]
	if size == 1 {
		return x
	}
	by := m.among(size/2, 1+m.random.IntN(size-1))
	return m.join(axis, m.combine(m.part(x, axis, by, 1, size-by)), m.part(x, axis, 0, 1, by))
}

func (m *Moving) concat(x array) array {
	axis := m.among(0, m.random.IntN(len(x.dims)))
	return m.join(axis, x, m.combine(m.like(with(x.dims, axis, m.among(x.dims[axis], 1, 3)))))
}

func (m *Moving) pad(x array) array {
	before, after, dims := make([]int, len(x.dims)), make([]int, len(x.dims)), slices.Clone(x.dims)
	for d, size := range dims {
		before[d], after[d] = m.among(0, 0, 0, 2, -min(size-1, 1)), m.among(0, 0, 0, 1)
		dims[d] += before[d] + after[d]
	}
	return newArray(m.Pad(x.Value, graph.PadOptions{Before: before, After: after}), dims, func(point []int) float64 {
		for d := range point {
			if point[d] -= before[d]; point[d] < 0 || point[d] >= x.dims[d] {
				return 0
			}
		}
		return x.at(point)
	})
}

// repeat repeats an axis as a whole, or each of its elements.
func (m *Moving) repeat(x array) array {
	axis, times := m.random.IntN(len(x.dims)), m.among(2, 3)
	dims := with(x.dims, axis, times*x.dims[axis])
	if m.random.IntN(2) == 0 {
		y := m.Tile(x.Value, with(slices.Repeat([]int{1}, len(dims)), axis, times)...)
		return newArray(y, dims, func(point []int) float64 { return x.at(with(point, axis, point[axis]%x.dims[axis])) })
	}
	y := m.Resize(x.Value, graph.ResizeOptions{Axes: []int{axis}, Sizes: []int{dims[axis]}})
	return newArray(y, dims, func(point []int) float64 { return x.at(with(point, axis, point[axis]/times)) })
}

// combine takes an operand that may repeat along one axis.
func (m *Moving) combine(x array) array {
	axis := m.random.IntN(len(x.dims))
	return m.apply(x, m.like(with(x.dims, axis, m.among(x.dims[axis], 1))), axis)
}

func (m *Moving) apply(x, y array, axis int) array {
	node, f := m.Sub, func(a, b float64) float64 { return a - b }
	if m.random.IntN(3) == 0 {
		node, f = m.Max, func(a, b float64) float64 { return max(a, b) }
	}
	return newArray(node(x.Value, y.Value), x.dims, func(point []int) float64 {
		return f(x.at(point), y.at(with(point, axis, point[axis]%y.dims[axis])))
	})
}

// reduce yields the greatest along an axis, or combines each element with that.
func (m *Moving) reduce(x array) array {
	axis := m.random.IntN(len(x.dims))
	v := m.ReduceMax(x.Value, graph.ReduceOptions{Axes: []int{axis}, KeepDims: true})
	y := newArray(v, with(x.dims, axis, 1), func(point []int) float64 {
		greatest := x.at(point)
		for i := range x.dims[axis] {
			greatest = max(greatest, x.at(with(point, axis, i)))
		}
		return greatest
	})
	if m.random.IntN(3) == 0 {
		return y
	}
	return m.apply(x, y, axis)
}

// remember writes x into a variable, as one row of each line or as several. Places may be outside it, or the same.
func (m *Moving) remember(x array) array {
	const room = 3
	axis := m.random.IntN(len(x.dims))
	if len(x.dims) < 4 && m.random.IntN(3) > 0 {
		dims := slices.Insert(slices.Clone(x.dims), axis, 1)
		x = array{m.Reshape(x.Value, dims...), dims, x.data}
	}
	dims, rows := with(x.dims, axis, room), x.dims[axis]
	cache := m.Variable(fmt.Sprint("cache", len(m.Inputs)), executor.F32.Shape(dims...))
	var places array
	var longer graph.Value
	if m.random.IntN(3) == 0 {
		places = m.input([]int{rows}, room+1)
		longer = m.Scatter(cache, m.Cast(places.Value, executor.I64), x.Value, axis, graph.ScatterReplace)
	} else {
		lines := with(slices.Repeat([]int{1}, axis+1), 0, m.among(1, dims[0]))
		places = m.input(with(lines, axis, rows), room+1)
		longer = m.ScatterRows(cache, m.Cast(places.Value, executor.I32), x.Value, graph.ScatterReplace)
	}
	m.Assign(cache, longer)
	return newArray(longer, dims, func(point []int) float64 {
		for row, place := range slices.Backward(places.data[point[0]*rows%len(places.data):][:rows]) {
			if int(place) == point[axis] || int(place)+room == point[axis] {
				return x.at(with(point, axis, row))
			}
		}
		return 0
	})
}
