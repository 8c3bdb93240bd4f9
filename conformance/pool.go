package conformance

import (
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

type pooling struct {
	name    string
	reduce  dnn.PoolMode
	x       ints
	window  reference.Window
	special bool
	mode    mode
	forms   []form
}

var (
	halving = reference.Window{Size: ints{3}, Stride: ints{2}, Before: ints{1}}
	// partial has a last window that reaches past the padding along one axis, and is dropped along the other.
	partial = reference.Window{Size: ints{3, 2}, Stride: ints{2}, Before: ints{1}, Ceil: true}
	// overhanging has a window even for an input of 2.
	overhanging = reference.Window{Size: ints{3}, Stride: ints{2}, Ceil: true}
	skewed      = reference.Window{Size: ints{2, 3}, Stride: ints{1, 2}, Dilation: ints{2, 1}, Before: ints{0, 2}, After: ints{1, 0}}
	// outlying has windows that lie wholly in the padding.
	outlying = reference.Window{Size: ints{2}, Stride: ints{2}, Before: ints{2}}
)

var poolings = []pooling{
	{name: "max", reduce: dnn.MaxPool, x: ints{2, 10, 12, 16}, window: halving, forms: allForms},
	{name: "average-odd", reduce: dnn.AveragePool, x: ints{3, 7, 9, 5}, window: halving, forms: allForms},
	{name: "padded-average", reduce: dnn.PaddedAveragePool, x: ints{2, 7, 8, 8}, window: halving},
	{name: "max-ceil", reduce: dnn.MaxPool, x: ints{2, 8, 5, 3}, window: partial},
	{name: "average-ceil", reduce: dnn.AveragePool, x: ints{2, 8, 5, 8}, window: partial},
	{name: "padded-average-ceil", reduce: dnn.PaddedAveragePool, x: ints{2, 8, 5, 4}, window: partial},
	{name: "max-overhanging", reduce: dnn.MaxPool, x: ints{2, 2, 2, 8}, window: overhanging},
	{name: "padded-average-overhanging", reduce: dnn.PaddedAveragePool, x: ints{2, 2, 5, 3}, window: overhanging},
	{name: "max-dilation", reduce: dnn.MaxPool, x: ints{2, 7, 9, 8}, window: skewed},
	{name: "average-dilation", reduce: dnn.AveragePool, x: ints{2, 7, 9, 3}, window: skewed},
	{name: "max-of-padding", reduce: dnn.MaxPool, x: ints{1, 4, 3, 8}, window: outlying},
	{name: "average-of-padding", reduce: dnn.AveragePool, x: ints{1, 4, 3, 8}, window: outlying},
	{name: "global-average", reduce: dnn.AveragePool, x: ints{3, 7, 7, 72}, forms: allForms},
	{name: "global-max", reduce: dnn.MaxPool, x: ints{2, 19, 23, 5}},
	{name: "max-1d", reduce: dnn.MaxPool, x: ints{3, 31, 6}, window: halving},
	{name: "average-3d", reduce: dnn.AveragePool, x: ints{2, 4, 5, 6, 8}, window: halving},
	{name: "max-nan", reduce: dnn.MaxPool, x: ints{2, 10, 12, 16}, window: halving, special: true, forms: allForms},
	{name: "average-nan", reduce: dnn.AveragePool, x: ints{3, 7, 9, 5}, window: halving, special: true},
	{name: "max-many-blocks", reduce: dnn.MaxPool, x: ints{3, 56, 56, 32}, window: halving},
	{name: "max", reduce: dnn.MaxPool, x: ints{2, 10, 12, 16}, window: halving, mode: captured},
	{name: "max", reduce: dnn.MaxPool, x: ints{2, 10, 12, 16}, window: halving, mode: misaligned},
}

func poolCases() (cases []Case) {
	for i, p := range poolings {
		for _, f := range formsOf(p.forms, i) {
			cases = append(cases, rigged("dnn/pool", f, p.name, p.mode, sizeOf(reference.Count(p.x), smallElements), p.run))
		}
	}
	return cases
}

func (p pooling) run(r *rig, dtype executor.DType) {
	// Most values are negative, so that padding would win if it counted as zero.
	x := r.normal(dtype, -1, 1, p.x...)
	if p.special {
		plantSpecials(x)
	}
	y := reference.MaxPool(x, p.window)
	if p.reduce != dnn.MaxPool {
		y = reference.AveragePool(x, p.window, p.reduce == dnn.PaddedAveragePool)
	}
	args, config := dnn.PoolArgs{X: r.input("X", dtype, x), Y: r.output("Y", dtype, y)}, p.config(r, dtype)
	everyCandidate(r, dnn.NewPool, &config, &config.Tuning, (*dnn.Pool).Forward, args)
}
