package gomlx

import (
	"math/bits"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Sort is always stable. The comparator takes the two elements of the first input, then those of the second, and so on.
func (f *function) Sort(comparator compute.Function, axis int, _ bool, inputs ...compute.Value) ([]compute.Value, error) {
	inputs = slices.Clone(inputs)
	return f.record(compute.OpTypeSort, func(tr *translation) []graph.Value {
		before := tr.closure(comparator, "the comparator")
		tr.foresee(func() []shapes.Shape {
			operands := each(inputs, tr.shape)
			checkSort(before, operands)
			tr.g.axis(tr.node(inputs[0]), axis)
			return operands
		})
		g, values := tr.g, each(inputs, tr.node)
		along, dims := g.axis(values[0], axis), g.dims(values[0])
		for _, v := range values {
			need(slices.Equal(g.dims(v), dims), "the inputs are %v and %v, but must have the same dimensions", values[0].Shape(), v.Shape())
		}
		if dims[along] < 2 || product(dims) == 0 {
			return values
		}
		order := g.plainOrder(before, values, along)
		if order == absent {
			rest := others(len(dims), []int{along})
			lines := each(values, func(v graph.Value) graph.Value { return g.rows(g.transpose(v, rest, []int{along}), 1) })
			order = g.untranspose(g.reshape(tr.networkOrder(before, lines), pick(dims, rest), dims[along:along+1]), rest, []int{along})
		}
		return each(values, func(v graph.Value) graph.Value { return g.GatherElements(v, order, along) })
	})
}

func checkSort(before *function, operands []shapes.Shape) {
	need(len(operands) > 0 && len(before.parameters) == 2*len(operands),
		"there are %d inputs, and the comparator, which must take two of each, takes %d", len(operands), len(before.parameters))
	need(len(before.results) == 1 && before.results[0].shape.Equal(shapes.Make(dtypes.Bool)), "the comparator must return one Bool")
	for i, v := range before.parameters {
		x := operands[i/2]
		need(v.shape.Equal(shapes.Make(x.DType)), "parameter %d of the comparator is %v, but must be one %v", i, v.shape, x.DType)
		need(slices.Equal(x.Dimensions, operands[0].Dimensions), "the inputs are %v and %v, but must have the same dimensions", operands[0], x)
		if x.DType.IsPacked() || before.interrupted() {
			check(unsupported("integers of less than a byte, or a comparator in which a size depends on data"))
		}
	}
}

// plainOrder returns the sorted positions if the comparator only asks which element of one input is less, or else is absent.
func (g lowering) plainOrder(before *function, values []graph.Value, axis int) graph.Value {
	op := before.results[0].source
	if op == nil || len(op.operands) != 2 {
		return absent
	}
	left, right := slices.Index(before.parameters, op.operands[0]), slices.Index(before.parameters, op.operands[1])
	if min(left, right) < 0 || left/2 != right/2 {
		return absent
	}
	key, ascending := values[left/2], left < right
	switch op.kind {
	case compute.OpTypeLessThan:
	case compute.OpTypeGreaterThan:
		ascending = !ascending
	case compute.OpTypeLessThanTotalOrder:
		key = g.totalKey(key)
	case compute.OpTypeGreaterThanTotalOrder:
		key, ascending = g.totalKey(key), !ascending
	default:
		return absent
	}
	search := g.TopK
	if ascending {
		search = g.BottomK
	}
	_, positions := search(g.counted(key), g.dims(key)[axis], axis)
	return positions
}

// networkOrder sorts the positions in each row of some matrices with Batcher's bitonic network. Rows are lengthened to a
// power of two with positions that come last.
func (tr *translation) networkOrder(before *function, lines []graph.Value) graph.Value {
	g := tr.g
	rows, length := g.dims(lines[0])[0], g.dims(lines[0])[1]
	width := 1 << bits.Len(uint(length-1))
	var runs, distances []int
	for run := 2; run <= width; run *= 2 {
		for distance := run / 2; distance > 0; distance /= 2 {
			runs, distances = append(runs, run), append(distances, distance)
		}
	}
	places := g.count(width)
	zero, end := g.number(places, 0), g.number(places, float64(length))
	last, _ := g.Scan([]graph.Value{g.Iota(executor.I64.Shape(rows, width), 1)}, []graph.Value{g.integers(runs), g.integers(distances)},
		func(state, stage []graph.Value) (_, _ []graph.Value) {
			own, partner := state[0], g.Gather(state[0], g.Xor(places, stage[1]), 1)
			earlier, later := g.Min(own, partner), g.Max(own, partner)
			var args []graph.Value
			for _, line := range lines {
				args = append(args, g.GatherElements(line, later, 1), g.GatherElements(line, earlier, 1))
			}
			overtakes := g.And(tr.compareAll(before, args), g.Less(later, end))
			takesFirst := g.Equal(g.Equal(g.And(places, stage[1]), zero), g.Equal(g.And(places, stage[0]), zero))
			return []graph.Value{g.Select(g.Equal(takesFirst, overtakes), later, earlier)}, nil
		})
	return g.columns(last[0], 0, length)
}

// compareAll applies a comparator to each element of some tensors: at once if it is made of elementwise operations on
// scalars, and otherwise to one after another.
func (tr *translation) compareAll(before *function, args []graph.Value) graph.Value {
	g := tr.g
	takesTensors := !slices.ContainsFunc(before.operations, func(op *operation) bool {
		return !op.elementwise && op.varies || slices.ContainsFunc(op.results, func(v *value) bool { return v != nil && v.shape.Rank() > 0 })
	})
	if takesTensors {
		return tr.inline(before, args)[0]
	}
	flat := each(args, func(v graph.Value) graph.Value { return g.Reshape(v, -1) })
	_, verdicts := g.Scan(nil, flat, func(_, scalars []graph.Value) (_, _ []graph.Value) { return nil, tr.inline(before, scalars) })
	return g.reshape(verdicts[0], g.dims(args[0]))
}
