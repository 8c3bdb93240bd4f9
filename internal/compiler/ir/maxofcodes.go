package ir

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// MaxOfCodes is max pooling of integers. Only a pass makes it, and only where it [MaxOfCodes.Applies].
type MaxOfCodes struct{ Pool dnn.PoolConfig }

func (MaxOfCodes) Kind() string { return "MaxPool" }

// Applies reports whether the windows are small, have no gaps, and each hold some of the input. A tap in the padding
// can then read the nearest element, which is in its window anyway.
func (op MaxOfCodes) Applies() bool {
	const widest = 3
	c := op.Pool
	if len(c.Window) == 0 || len(c.Window) > 2 || c.Indices != dnn.NoIndices {
		return false
	}
	return slices.Max(c.Window) <= widest && slices.Max(slices.Concat([]int{1}, c.Dilation)) == 1 &&
		slices.Max(slices.Concat([]int{0}, c.Padding, c.PaddingAfter)) < slices.Min(c.Window)
}

// Config is the same pooling of floats.
func (op MaxOfCodes) Config(x executor.Shape) dnn.PoolConfig {
	op.Pool.X = executor.F32.Shape(x.Dims...)
	return op.Pool
}

func (op MaxOfCodes) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	y, err := op.Config(args[0]).Output()
	return one(args[0].DType.Shape(y.Dims...), err)
}

func (op MaxOfCodes) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Pool.Layout) }

func (op MaxOfCodes) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, index := args[0], newIndexer(e, args[0].Len())
	var axes []int
	// Each tap has a coordinate for each spatial axis so far.
	taps := [][]expr.Ref{nil}
	for axis := 1; axis < x.Rank(); axis++ {
		if axis == ChannelAxis(op.Pool.Layout, x.Rank()) {
			continue
		}
		setting := func(values []int, absent int) int {
			if len(values) == 0 {
				return absent
			}
			return values[len(axes)%len(values)]
		}
		start := index.with(expr.Mul, index.iota(axis), setting(op.Pool.Stride, 1))
		var longer [][]expr.Ref
		for i := range setting(op.Pool.Window, 1) {
			at := index.clamp(index.with(expr.Add, start, i-setting(op.Pool.Padding, 0)), x.Dims[axis])
			for _, tap := range taps {
				longer = append(longer, append(slices.Clone(tap), at))
			}
		}
		axes, taps = append(axes, axis), longer
	}
	codes := index.picker(x, axes)
	largest := codes.at(taps[0])
	for _, tap := range taps[1:] {
		largest = e.Apply(expr.Max, largest, codes.at(tap))
	}
	return largest
}
