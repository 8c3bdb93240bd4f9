package conformance

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

var poolGradients = []pooling{
	{name: "max", reduce: dnn.MaxPool, x: ints{2, 10, 12, 16}, window: halving, forms: []form{nhwcBF16, nchwF32}},
	{name: "max-dilation-nan", reduce: dnn.MaxPool, x: ints{2, 7, 9, 4}, window: skewed, special: true, mode: captured, forms: f16Only},
	{name: "max-of-padding", reduce: dnn.MaxPool, x: ints{1, 4, 3, 2, 3}, window: outlying, forms: f32Only},
	{name: "global-max", reduce: dnn.MaxPool, x: ints{1, 13, 21, 2}, special: true, forms: []form{nchwF16}},
	{name: "average", reduce: dnn.AveragePool, x: ints{2, 7, 9, 3}, window: halving, special: true, forms: []form{nchwF32}},
	{name: "padded-average-3d", reduce: dnn.PaddedAveragePool, x: ints{1, 4, 5, 6, 2}, window: halving, forms: []form{nchwF16}},
	{name: "average-ceil", reduce: dnn.AveragePool, x: ints{2, 8, 5, 8}, window: partial, forms: []form{nhwcF16, nchwBF16}},
	{name: "average-dilation-nan", reduce: dnn.AveragePool, x: ints{2, 7, 9, 3}, window: skewed, special: true, forms: f32Only},
	{name: "padded-average-ceil", reduce: dnn.PaddedAveragePool, x: ints{2, 8, 5, 4}, window: partial, mode: misaligned, forms: f32Only},
	{name: "max-overhanging", reduce: dnn.MaxPool, x: ints{2, 2, 2, 8}, window: overhanging, forms: f16Only},
	{name: "average-overhanging", reduce: dnn.AveragePool, x: ints{2, 5, 2, 3}, window: overhanging, forms: f32Only},
	{name: "global-average", reduce: dnn.AveragePool, x: ints{3, 7, 7, 72}, forms: bf16Only},
}

func poolGradCases() (cases []Case) {
	for _, p := range poolGradients {
		for _, f := range p.forms {
			cases = append(cases, rigged("dnn/pool-grad", f, p.name, p.mode, Small, p.grad))
			if p.reduce == dnn.MaxPool {
				cases = append(cases, rigged("dnn/pool-indices", f, p.name, p.mode, Small, p.indices))
			}
		}
	}
	return cases
}

// tied returns an input of few different values, so that most windows have a tie. Most are negative, as is no padding.
func (p pooling) tied(r *rig) reference.Array {
	values := []float64{-3, -2, -1, math.Inf(-1)}
	x := reference.Generate(p.x, func(int) float64 { return values[r.random.IntN(len(values))] })
	if p.special {
		plantSpecials(x)
	}
	return x
}

func (p pooling) config(r *rig, dtype executor.DType) dnn.PoolConfig {
	w := p.window
	return dnn.PoolConfig{
		X: r.shape(dtype, p.x), Layout: r.layout, Mode: p.reduce,
		Window: w.Size, Stride: w.Stride, Dilation: w.Dilation, Padding: w.Before, PaddingAfter: w.After, Ceil: w.Ceil,
	}
}

func (p pooling) grad(r *rig, dtype executor.DType) {
	x := p.tied(r)
	dy := r.normal(dtype, 0, 1, reference.MaxPool(x, p.window).Dims...)
	if p.special {
		plant(dy, math.NaN(), math.Inf(1))
	}
	args := dnn.PoolGradArgs{DY: r.input("DY", dtype, dy)}
	if p.reduce == dnn.MaxPool {
		args.X, args.DX = r.input("X", dtype, x), r.output("DX", dtype, reference.MaxPoolGrad(dy, x, p.window))
	} else {
		args.DX = r.output("DX", dtype, reference.AveragePoolGrad(dy, p.window, p.reduce == dnn.PaddedAveragePool, p.x))
	}
	config := p.config(r, dtype)
	everyCandidate(r, dnn.NewPoolGrad, &config, &config.Tuning, (*dnn.PoolGrad).Backward, args)
}

func (p pooling) indices(r *rig, dtype executor.DType) {
	x, config := p.tied(r), p.config(r, dtype)
	// The order has no bearing on the type, so it may as well follow it.
	if config.Indices = dnn.RowMajorIndices; dtype == executor.F32 {
		config.Indices = dnn.ColumnMajorIndices
	}
	want := &poolWinners{want: r.arrange(reference.MaxPoolIndices(x, p.window, config.Indices == dnn.ColumnMajorIndices))}
	want.guarded = r.newGuarded("Indices", executor.I64.Shape(want.want.Dims...), outputGuard, 0)
	r.operands = append(r.operands, want)
	everyCandidate(r, dnn.NewPool, &config, &config.Tuning, (*dnn.Pool).Forward, dnn.PoolArgs{
		X: r.input("X", dtype, x), Y: r.output("Y", dtype, reference.MaxPool(x, p.window)), Indices: want.tensor,
	})
}

// poolWinners is the operand for max pooling's indices.
type poolWinners struct {
	guarded
	want reference.Array
}

func (w *poolWinners) reset(t *trial) {
	w.resetGuards(t)
	check(t.stream.Memset16(w.tensor.Buffer(), poison))
}

func (w *poolWinners) check(t *trial) error {
	data := t.read(t.stream, w.tensor.Buffer())
	for i, want := range w.want.Data {
		if got := int64(binary.LittleEndian.Uint64(data[8*i:])); got != int64(want) {
			return fmt.Errorf("%s%v: got %d, want %v", w.name, reference.Index(w.want.Dims, i), got, want)
		}
	}
	return w.checkGuards(t)
}
