package conformance

import (
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/conformance/internal/tensorref"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// indexing is a way for indices to name parts of a tensor.
type indexing struct {
	// picked is the shape of what they name.
	picked  ints
	named   tensorref.Addresses
	gather  func(x, indices graph.Value) graph.Value
	scatter func(x, indices, updates graph.Value, c graph.Combiner) graph.Value
}

func bySlices(g *graph.Graph, x ints, indices reference.Array, axis int) indexing {
	return indexing{
		slices.Concat(x[:axis], indices.Dims, x[axis+1:]), tensorref.Slices(x, indices, axis),
		func(x, i graph.Value) graph.Value { return g.Gather(x, i, axis) },
		func(x, i, u graph.Value, c graph.Combiner) graph.Value { return g.Scatter(x, i, u, axis, c) },
	}
}

func byElements(g *graph.Graph, x ints, indices reference.Array, axis int) indexing {
	return indexing{
		indices.Dims, tensorref.Elements(x, indices, axis),
		func(x, i graph.Value) graph.Value { return g.GatherElements(x, i, axis) },
		func(x, i, u graph.Value, c graph.Combiner) graph.Value { return g.ScatterElements(x, i, u, axis, c) },
	}
}

func byTuples(g *graph.Graph, x ints, indices reference.Array, _ int) indexing {
	lead := indices.Dims[:len(indices.Dims)-1]
	return indexing{slices.Concat(lead, x[indices.Channels():]), tensorref.Tuples(x, indices), g.GatherND, g.ScatterND}
}

// wildIndices has repeats, negative indices, and some just outside an axis and far outside it.
func (m *model) wildIndices(dtype executor.DType, size int, dims ints) reference.Array {
	if dtype.IsUnsigned() {
		return m.between(0, size+1, dims...)
	}
	indices := m.between(-size-2, size+1, dims...)
	// In 32 bits, the I64 ones would be 0.
	far := float64(int(1) << (4 * dtype.Size()))
	plant(indices, far, -far)
	return indices
}

func tensorIndexCases() (cases []Case) {
	for _, row := range []struct {
		name             string
		by               func(*graph.Graph, ints, reference.Array, int) indexing
		dtype, indexType executor.DType
		x, indices       ints
		axis             int
		folding          folding
	}{
		{"embedding", bySlices, executor.F16, executor.I64, ints{50, 64}, ints{4, 75}, 0, foldSum},
		{"middle-axis", bySlices, executor.F32, executor.I32, ints{3, 9, 5}, ints{20}, 1, foldLast},
		{"many", bySlices, executor.I32, executor.U16, ints{900}, ints{5000}, 0, foldLast},
		{"empty-axis", bySlices, executor.F32, executor.I64, ints{0, 4}, ints{3}, 0, foldSum},
		{"elements", byElements, executor.BF16, executor.I64, ints{6, 11, 4}, ints{5, 14, 3}, 1, foldMax},
		{"last-elements", byElements, executor.F64, executor.I32, ints{4, 7}, ints{4, 5}, 1, foldProd},
		{"tuples", byTuples, executor.I8, executor.I64, ints{7, 5, 6}, ints{4, 10, 2}, 0, foldMin},
	} {
		start := func(m *model) (x, indices value, by indexing) {
			// Whole numbers keep sums and products exact.
			x = m.anyInput("X", m.dtype, m.between(-9, 9, row.x...))
			indices = m.anyInput("Indices", row.indexType, m.wildIndices(row.indexType, row.x[row.axis], row.indices))
			return x, indices, row.by(m.g, row.x, indices.want, row.axis)
		}
		cases = append(cases, graphCase("gather", row.dtype, row.name, plain, Small, func(m *model) {
			x, indices, by := start(m)
			m.anyOutput("Y", by.gather(x.Value, indices.Value), tensorref.Gather(x.want, by.picked, by.named))
		}), graphCase("scatter", row.dtype, row.folding.name+"/"+row.name, plain, Small, func(m *model) {
			x, indices, by := start(m)
			updates := m.anyInput("Updates", m.dtype, m.between(-9, 9, by.picked...))
			y := by.scatter(x.Value, indices.Value, updates.Value, row.folding.scatter)
			m.anyOutput("Y", y, tensorref.Scatter(x.want, updates.want, by.named, row.folding.combine))
		}))
	}
	return append(cases, graphCase("gather", executor.F16, "shared-elements", plain, Small, gatherShared),
		graphCase("scatter", executor.F16, "sum/rows", plain, Small, scatterRows))
}

// gatherShared picks the same elements for each head, as relative positions do.
func gatherShared(m *model) {
	x, indices := m.given("X", m.between(-9, 9, 3, 6, 11)), m.anyInput("Indices", executor.I64, m.wildIndices(executor.I64, 11, ints{6, 8}))
	picked := ints{3, 6, 8}
	spread := reference.Generate(picked, func(i int) float64 { return indices.want.Data[i%len(indices.want.Data)] })
	y := m.g.GatherElements(x.Value, m.g.Broadcast(indices.Value, picked...), 2)
	m.anyOutput("Y", y, tensorref.Gather(x.want, picked, tensorref.Elements(x.want.Dims, spread, 2)))
}

// scatterRows adds to rows that differ by sequence, and are the same for each head.
func scatterRows(m *model) {
	x, positions := m.given("X", m.between(-9, 9, 3, 2, 7, 8)), m.anyInput("Positions", executor.I32, m.wildIndices(executor.I32, 7, ints{3, 1, 5}))
	updates := m.given("Updates", m.between(-9, 9, 3, 2, 5, 8))
	named := tensorref.Elements(x.want.Dims, reference.Generate(updates.want.Dims, func(i int) float64 {
		at := reference.Index(updates.want.Dims, i)
		return tensorref.At(positions.want, 0, at[0], 0, at[2])
	}), 2)
	y := m.g.ScatterRows(x.Value, positions.Value, updates.Value, foldSum.scatter)
	m.anyOutput("Y", y, tensorref.Scatter(x.want, updates.want, named, foldSum.combine))
}
