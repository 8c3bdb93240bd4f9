package gomlx_test

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/support/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAtan2(t *testing.T) {
	b, _ := open(t)
	var ys, xs []float64
	numbers := []float64{0, math.Copysign(0, -1), 1e-300, 0.3, -1, 1, 7, -1e300, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, y := range numbers {
		for _, x := range numbers {
			ys, xs = append(ys, y), append(xs, x)
		}
	}
	for i, got := range must(testutil.Exec1(b, []any{ys, xs}, binary(fn.Atan2))).([]float64) {
		want := math.Atan2(ys[i], xs[i])
		assert.InDelta(t, want, got, math.Abs(want)*1e-15, "atan2(%v, %v)", ys[i], xs[i])
		assert.True(t, math.IsNaN(want) || math.Signbit(want) == math.Signbit(got), "the sign of atan2(%v, %v)", ys[i], xs[i])
	}
}

func TestComplexFunctions(t *testing.T) {
	b, _ := open(t)
	xs, y := []complex128{3 + 4i, -2, -0.5 - 1e-3i}, 0.5-2i
	for name, c := range map[string]struct {
		body body
		want func(complex128) complex128
	}{
		"Exp": {unary(fn.Exp), cmplx.Exp}, "Log": {unary(fn.Log), cmplx.Log}, "Sqrt": {unary(fn.Sqrt), cmplx.Sqrt},
		"Conj":  {unary(fn.Conj), cmplx.Conj},
		"Rsqrt": {unary(fn.Rsqrt), func(x complex128) complex128 { return 1 / cmplx.Sqrt(x) }},
		"Sign":  {unary(fn.Sign), func(x complex128) complex128 { return x / complex(cmplx.Abs(x), 0) }},
		"Div":   {binary(fn.Div), func(x complex128) complex128 { return x / y }},
		"Pow":   {binary(fn.Pow), func(x complex128) complex128 { return cmplx.Pow(x, y) }},
	} {
		got, err := testutil.Exec1(b, []any{xs, y}, c.body)
		require.NoError(t, err, name)
		for i, x := range xs {
			assert.Less(t, cmplx.Abs(got.([]complex128)[i]/c.want(x)-1), 1e-14, "%s(%v)", name, x)
		}
	}
}

func TestFFT(t *testing.T) {
	b, _ := open(t)
	signal := [][]float32{{1, 2, 3, 4}, {0, 1, 0, 0}}
	spectrum, back, err := testutil.Exec2(b, []any{signal}, func(f fn, p values) (_, _ compute.Value, _ error) {
		spectrum := must(f.FFT(p[0], compute.FFTForwardReal, []int{4}))
		return spectrum, must(f.FFT(spectrum, compute.FFTInverseReal, []int{4})), nil
	})
	require.NoError(t, err)
	for i, row := range [][]complex64{{10, -2 + 2i, -2}, {1, -1i, -1}} {
		assert.InDeltaSlice(t, signal[i], back.([][]float32)[i], 1e-6)
		for j, want := range row {
			assert.Less(t, cmplx.Abs(complex128(spectrum.([][]complex64)[i][j]-want)), 1e-6)
		}
	}
}

func TestNarrowIntegersRoundTrip(t *testing.T) {
	b, _ := open(t)
	wide, bytes, err := testutil.Exec2(b, []any{[][]int32{{-8, 7, -1}, {1, 2, 3}}}, func(f fn, p values) (_, _ compute.Value, _ error) {
		narrow := must(f.Transpose(must(f.ConvertDType(p[0], dtypes.Int4)), 1, 0))
		return must(f.ConvertDType(narrow, dtypes.Float32)), must(f.Bitcast(narrow, dtypes.Uint8)), nil
	})
	require.NoError(t, err)
	assert.Equal(t, []any{[][]float32{{-8, 1}, {7, 2}, {-1, 3}}, []uint8{0x18, 0x27, 0x3f}}, []any{wide, bytes})
}

// The gradient of the fused attention must be that of its own results.
func TestAttentionGradient(t *testing.T) {
	b, _ := open(t)
	random := rand.New(rand.NewPCG(1, 2))
	tensor := func(heads int) [][][][]float32 {
		sequence := make([][][]float32, 3)
		for i := range sequence {
			for range heads {
				sequence[i] = append(sequence[i], []float32{random.Float32(), -random.Float32()})
			}
		}
		return [][][][]float32{sequence}
	}
	inputs := []any{tensor(2), tensor(1), tensor(1), tensor(2)}
	const layout, step = compute.AttentionAxesLayoutBSHD, 1.0 / 64
	config := &compute.ScaledDotProductAttentionConfig{Causal: true}
	run := func() []any {
		return must(testutil.Exec(b, inputs, func(f fn, p values) (values, error) {
			y, states, err := f.FusedScaledDotProductAttention(p[0], p[1], p[2], layout, config)
			require.NoError(t, err)
			dq, dk, dv, err := f.FusedScaledDotProductAttentionVJP(p[0], p[1], p[2], layout, config, y, states, p[3])
			return values{dq, dk, dv, must(f.ReduceSum(must(f.Mul(y, p[3]))))}, err
		}))
	}
	for i, gradient := range run()[:3] {
		element := &inputs[i].([][][][]float32)[0][1][0][1]
		*element += step
		above := run()[3].(float32)
		*element -= 2 * step
		below := run()[3].(float32)
		*element += step
		assert.InDelta(t, (above-below)/(2*step), gradient.([][][][]float32)[0][1][0][1], 1e-4, "operand %d", i)
	}
}
