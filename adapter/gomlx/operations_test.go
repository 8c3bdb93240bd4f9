package gomlx_test

import (
	"math"
	"math/bits"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/support/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	fn     = compute.Function
	values = []compute.Value
	body   = func(f fn, p values) (compute.Value, error)
)

func unary(op func(fn, compute.Value) (compute.Value, error)) body {
	return func(f fn, p values) (compute.Value, error) { return op(f, p[0]) }
}

func binary(op func(fn, compute.Value, compute.Value) (compute.Value, error)) body {
	return func(f fn, p values) (compute.Value, error) { return op(f, p[0], p[1]) }
}

// These are the corners of the translation that GoMLX's suite does not reach.
func TestOperations(t *testing.T) {
	b, _ := open(t)
	nan, inf := math.NaN(), math.Inf(1)
	grid := [][]float32{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}
	for name, c := range map[string]struct {
		body   body
		inputs []any
		want   any
	}{
		"ShiftLeft": {binary(fn.ShiftLeft), []any{[]int8{-1, 1, 1, 1}, []int8{1, 7, 8, -1}}, []int8{-2, -128, 0, 0}},
		"ShiftRightLogical": {
			binary(fn.ShiftRightLogical), []any{[]int64{-1, -1, -1}, []int64{1, 63, 64}}, []int64{math.MaxInt64, 1, 0},
		},
		"ShiftRightArithmetic": {
			binary(fn.ShiftRightArithmetic), []any{[]int32{-5, 5, -5, 5}, []int32{1, 1, 40, 40}}, []int32{-3, 2, -1, 0},
		},
		"BitCount": {
			unary(fn.BitCount), []any{[]uint64{0, math.MaxUint64, 0xdeadbeef12345678}},
			[]uint64{0, 64, uint64(bits.OnesCount64(0xdeadbeef12345678))},
		},
		"ArgMax of Bools": {func(f fn, p values) (compute.Value, error) {
			return f.ArgMinMax(p[0], 0, dtypes.Int32, false)
		}, []any{[]bool{false, true, true}}, int32(1)},
		"DynamicUpdateSlice of a box that sticks out": {func(f fn, p values) (compute.Value, error) {
			return f.DynamicUpdateSlice(p[0], p[1], p[2:])
		}, []any{grid, [][]float32{{-1, -2}, {-3, -4}}, []int32{5, -1}}, [][]float32{{1, 2, 3}, {-1, -2, 6}, {-3, -4, 9}}},
		"Clz":      {unary(fn.Clz), []any{[]int16{0, 1, -1, 300}}, []int16{16, 15, 0, 7}},
		"IsFinite": {unary(fn.IsFinite), []any{[]float64{1, nan, -inf}}, []bool{true, false, false}},
		"TotalOrder": {
			binary(fn.LessThanTotalOrder),
			[]any{[]float64{math.Copysign(0, -1), inf, math.Copysign(nan, -1), -1, -2}, []float64{0, nan, -inf, -2, -1}},
			[]bool{true, true, true, false, true},
		},
		"Bitcast keeps a NaN's bits": {func(f fn, p values) (compute.Value, error) {
			return f.Bitcast(testutil.Must1(f.Bitcast(p[0], dtypes.Float16)), dtypes.Uint32)
		}, []any{[]uint32{0x7c01fc02}}, []uint32{0x7c01fc02}},
		"Pad crops into the padding": {func(f fn, p values) (compute.Value, error) {
			return f.Pad(p[0], p[1], compute.PadAxis{Start: -4, End: 3})
		}, []any{[]int32{1, 2, 3}, int32(9)}, []int32{9, 9}},
		"Gather with swapped coordinates and a leading window": {func(f fn, p values) (compute.Value, error) {
			return f.Gather(p[0], p[1], 0, []int{0}, []int{0}, []int{1, 0}, []int{1, 2}, false)
		}, []any{grid, [][]int32{{0, 5, 1}, {2, -1, 1}}}, [][]float32{{7, 2, 5}, {8, 3, 6}}},
		"Gather part of each column": {func(f fn, p values) (compute.Value, error) {
			return f.Gather(p[0], p[1], 1, []int{1}, []int{1}, []int{1}, []int{2, 1}, false)
		}, []any{grid, []uint64{1, math.MaxUint64}}, [][]float32{{2, 5}, {3, 6}}},
		"Scatter skips a window that sticks out": {func(f fn, p values) (compute.Value, error) {
			return f.ScatterSum(p[0], p[1], p[2], 1, []int{1}, nil, []int{0}, false, false)
		}, []any{[]int32{0, 0, 0}, []int32{0, 1, 2, -1}, [][]int32{{1, 2}, {10, 20}, {100, 200}, {300, 400}}}, []int32{1, 12, 20}},
		"ReduceWindow of float64": {func(f fn, p values) (compute.Value, error) {
			return f.ReduceWindow(p[0], compute.ReduceOpMax, []int{1, 2, 1}, nil, nil, nil, [][2]int{{}, {1, 0}, {}})
		}, []any{[][][]float64{{{-3}, {-2}, {-5}}}}, [][][]float64{{{-3}, {-2}}}},
		"ReduceWindow of integers": {func(f fn, p values) (compute.Value, error) {
			return f.ReduceWindow(p[0], compute.ReduceOpMax, []int{2}, nil, nil, nil, [][2]int{{3, 0}})
		}, []any{[]int8{-3, -2, -5}}, []int8{-128, -3, -2}},
		"ReduceWindow as pooling": {func(f fn, p values) (compute.Value, error) {
			return f.ReduceWindow(p[0], compute.ReduceOpMax, []int{1, 2, 1}, nil, nil, nil, [][2]int{{}, {1, 0}, {}})
		}, []any{[][][]float32{{{-3}, {-2}, {-5}}}}, [][][]float32{{{-3}, {-2}}}},
		"ReduceWindow as pooling, with a window of padding alone": {func(f fn, p values) (compute.Value, error) {
			return f.ReduceWindow(p[0], compute.ReduceOpMax, []int{1, 2, 1}, nil, nil, nil, [][2]int{{}, {2, 1}, {}})
		}, []any{[][][]float32{{{-3}}}}, [][][]float32{{{float32(math.Inf(-1))}, {-3}}}},
		"SelectAndScatter never picks padding": {func(f fn, p values) (compute.Value, error) {
			return f.SelectAndScatterMax(p[0], p[1], []int{2}, []int{2}, [][2]int{{1, 0}})
		}, []any{[]float64{-inf, 4, 4}, []float64{1, 2}}, []float64{1, 2, 0}},
		"DotGeneral widens integers": {func(f fn, p values) (compute.Value, error) {
			return f.DotGeneral(p[0], []int{-1}, nil, p[0], []int{0}, nil, compute.DotGeneralConfig{OutputDType: dtypes.Int32})
		}, []any{[]int8{100, -100}}, int32(20000)},
		"ConvGeneral splits a batch into adjacent groups": {func(f fn, p values) (compute.Value, error) {
			return f.ConvGeneral(p[0], p[1], compute.ConvolveAxesConfig{
				InputSpatial: []int{1}, InputChannels: 2, KernelInputChannels: 1, KernelOutputChannels: 2, KernelSpatial: []int{0},
				OutputSpatial: []int{1}, OutputChannels: 2,
			}, nil, nil, nil, nil, 1, 2)
		}, []any{[][][]float32{{{1}}, {{2}}, {{3}}, {{4}}}, [][][]float32{{{10, 100}}}}, [][][]float32{{{10, 300}}, {{20, 400}}}},
		"SwiGLU gradient": {func(f fn, p values) (compute.Value, error) {
			return f.FusedActivationVJP(nil, p[0], p[1], compute.ActivationConfig{Type: compute.ActivationSwiGLU})
		}, []any{[]float32{0, 3}, []float32{2}}, []float32{3, 0}},
		"ConvGeneral with empty lists": {func(f fn, p values) (compute.Value, error) {
			axes := compute.ConvolveAxesConfig{
				InputSpatial: []int{1}, InputChannels: 2, OutputSpatial: []int{1}, OutputChannels: 2,
				KernelSpatial: []int{0}, KernelInputChannels: 1, KernelOutputChannels: 2,
			}
			return f.ConvGeneral(p[0], p[1], axes, []int{}, [][2]int{}, []int{}, []int{}, 1, 1)
		}, []any{[][][]float32{{{1}, {2}}}, [][][]float32{{{3}}}}, [][][]float32{{{3}, {6}}}},
		"HardSwish gradient": {func(f fn, p values) (compute.Value, error) {
			return f.FusedActivationVJP(nil, p[0], p[1], compute.ActivationConfig{Type: compute.ActivationHardSwish})
		}, []any{[]float32{-4, 0, 4}, []float32{2, 2, 2}}, []float32{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := testutil.Exec1(b, c.inputs, c.body)
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
		})
	}
}

func TestDenseGradients(t *testing.T) {
	b, _ := open(t)
	for layout, c := range map[compute.DenseLayout]struct{ w, dw [][]float32 }{
		compute.DenseLayoutInputOutputs: {[][]float32{{1, 0, -1}, {2, 1, 0}}, [][]float32{{1, 10, 0}, {2, 20, 0}}},
		compute.DenseLayoutOutputsInput: {[][]float32{{1, 2}, {0, 1}, {-1, 0}}, [][]float32{{1, 2}, {10, 20}, {0, 0}}},
	} {
		config := compute.DenseConfig{Activation: compute.ActivationConfig{Type: compute.ActivationRelu}, WeightLayout: layout}
		inputs := []any{[][]float32{{1, 2}}, c.w, []float32{0, 0, 0}, [][]float32{{1, 10, 100}}}
		dx, dw, dbias, err := testutil.Exec3(b, inputs, func(f fn, p values) (_, _, _ compute.Value, _ error) {
			return f.FusedDenseVJP(p[0], p[1], p[2], testutil.Must1(f.FusedDense(p[0], p[1], p[2], config)), p[3], config)
		})
		require.NoError(t, err)
		assert.Equal(t, []any{[][]float32{{1, 12}}, c.dw, []float32{1, 10, 0}}, []any{dx, dw, dbias}, "%v", layout)
	}
}

// With equal scores, an addend that shows one key to each head's query picks that key's value.
func TestAttentionAddendAxes(t *testing.T) {
	type (
		tensor = [][][][]float32
		config = compute.ScaledDotProductAttentionConfig
	)
	b, _ := open(t)
	first, second := []float32{0, -1e9}, []float32{-1e9, 0}
	zeros, v := tensor{{{{0}, {0}}, {{0}, {0}}}}, tensor{{{{1}, {10}}, {{2}, {20}}}}
	asBias := func(x compute.Value) *config { return &config{Bias: x} }
	asMask := func(x compute.Value) *config { return &config{Mask: x} }
	byHead, byQuery := tensor{{{{1}, {20}}, {{1}, {20}}}}, tensor{{{{1}, {10}}, {{2}, {20}}}}
	for name, c := range map[string]struct {
		as     func(compute.Value) *config
		addend any
		want   tensor
	}{
		"whole bias":          {asBias, tensor{{{first, first}, {second, second}}}, byHead},
		"bias for each head":  {asBias, tensor{{{first}, {second}}}, byHead},
		"bias for each query": {asBias, tensor{{{first, second}}}, byQuery},
		"whole mask":          {asMask, tensor{{{first, first}, {second, second}}}, byQuery},
		"mask for each head":  {asMask, tensor{{{first, second}}}, byHead},
		"mask with no heads":  {asMask, [][][]float32{{first, second}}, byQuery},
		"mask with no batch":  {asMask, [][]float32{first, second}, byQuery},
	} {
		got, err := testutil.Exec1(b, []any{zeros, v, c.addend}, func(f fn, p values) (compute.Value, error) {
			y, _, err := f.FusedScaledDotProductAttention(p[0], p[0], p[1], compute.AttentionAxesLayoutBSHD, c.as(p[2]))
			return y, err
		})
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}
