package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

type reduction func(g lowering, x graph.Value, opts graph.ReduceOptions) graph.Value

func (f *function) reduce(op compute.OpType, lower reduction, x compute.Value, axes []int) (compute.Value, error) {
	detach(&axes)
	return f.build(op, func(tr *translation) graph.Value {
		g, v := tr.g, tr.node(x)
		over := g.axes(v, axes)
		if len(over) == 0 {
			over = span(0, g.rank(v))
		}
		tr.infer(shapeinference.Reduce(tr.shape(x), over))
		if len(over) == 0 {
			v, over = g.Reshape(v, 1), []int{0}
		}
		if !g.isComplex(v) {
			return lower(g, v, graph.ReduceOptions{Axes: over})
		}
		if op != compute.OpTypeReduceSum {
			check(unsupported("complex numbers are not supported"))
		}
		return g.fromPairs(g.sum(g.asPairs(v), over))
	})
}

func (f *function) ReduceSum(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceSum, lowering.ReduceSum, x, axes)
}

func (f *function) ReduceProduct(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceProduct, lowering.ReduceProd, x, axes)
}

func (f *function) ReduceMax(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceMax, lowering.ReduceMax, x, axes)
}

func (f *function) ReduceMin(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceMin, lowering.ReduceMin, x, axes)
}

func (f *function) ReduceLogicalAnd(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceLogicalAnd, logical(lowering.ReduceMin), x, axes)
}

func (f *function) ReduceLogicalOr(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceLogicalOr, logical(lowering.ReduceMax), x, axes)
}

func (f *function) ReduceLogicalXor(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceLogicalXor, logical(lowering.ReduceSum), x, axes)
}

func (f *function) ReduceBitwiseAnd(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceBitwiseAnd, eachBit(lowering.ReduceMin), x, axes)
}

func (f *function) ReduceBitwiseOr(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceBitwiseOr, eachBit(lowering.ReduceMax), x, axes)
}

func (f *function) ReduceBitwiseXor(x compute.Value, axes ...int) (compute.Value, error) {
	return f.reduce(compute.OpTypeReduceBitwiseXor, eachBit(lowering.ReduceSum), x, axes)
}

func (f *function) CumSum(x compute.Value, axis int, opts compute.CumSumOptions) (compute.Value, error) {
	return f.build(compute.OpTypeCumSum, func(tr *translation) graph.Value {
		tr.infer(shapeinference.CumSum(tr.shape(x), axis))
		return tr.g.CumSum(tr.node(x), axis, graph.ScanOptions(opts))
	})
}

func (f *function) CumMax(x compute.Value, axis int, opts compute.CumSumOptions) (compute.Value, error) {
	return f.build(compute.OpTypeCumMax, func(tr *translation) graph.Value {
		tr.infer(shapeinference.CumMax(tr.shape(x), axis))
		return tr.g.CumMax(tr.node(x), axis, graph.ScanOptions(opts))
	})
}

func (f *function) ArgMinMax(x compute.Value, axis int, t dtypes.DType, isMin bool) (compute.Value, error) {
	return f.build(compute.OpTypeArgMinMax, func(tr *translation) graph.Value {
		v := tr.node(x)
		tr.infer(shapeinference.ArgMinMax(withType(tr.shape(x), theirTypes[tr.g.typeOf(tr.g.counted(v))]), tr.g.axis(v, axis), t))
		search := tr.g.ArgMax
		if isMin {
			search = tr.g.ArgMin
		}
		return tr.g.cast(search(tr.g.counted(v), axis, graph.ArgOptions{}), must(toType(t)))
	})
}

func (f *function) FusedTopK(x compute.Value, k int, c compute.FusedTopKConfig) (values, indices compute.Value, err error) {
	values, indices, _, err = f.build3(compute.OpTypeFusedTopK, func(tr *translation) (_, _, _ graph.Value) {
		foundShape, positionsShape, err := shapeinference.FusedTopK(tr.shape(x), k, c)
		check(invalid(err))
		tr.yields(foundShape, positionsShape)
		search := tr.g.TopK
		if c.Smallest {
			search = tr.g.BottomK
		}
		found, positions := search(tr.node(x), k, c.Axis)
		return found, tr.g.Cast(positions, executor.I32), absent
	})
	return values, indices, err
}
