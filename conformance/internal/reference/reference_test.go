package reference

import (
	"go/build"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func of(dims []int, values ...float64) Array {
	return Generate(dims, func(i int) float64 { return values[i] })
}

func counting(dims ...int) Array {
	return Generate(dims, func(i int) float64 { return float64(i + 1) })
}

func normal(seed uint64, f Format, dims ...int) Array {
	random := rand.New(rand.NewPCG(seed, 0))
	return Generate(dims, func(int) float64 { return f.Round(random.NormFloat64()) })
}

func TestSharesNoCode(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.NotEmpty(t, pkg.Imports)
	for _, path := range pkg.Imports {
		assert.NotContains(t, path, ".", "only the standard library may be imported")
	}
}

func TestWorkedExamples(t *testing.T) {
	image, pairs := counting(1, 3, 3, 1), Window{Size: []int{2}, Stride: []int{2}, Before: []int{1}, After: []int{0}}
	ceil := Window{Size: []int{3}, Stride: []int{2}, Before: []int{1}, Ceil: true}
	mean, variance := Moments(of([]int{2, 2}, 1, 10, 3, 20))
	for name, c := range map[string]struct {
		got  Array
		want []float64
	}{
		"move axis":       {counting(2, 3).MoveAxis(1, 0), []float64{1, 4, 2, 5, 3, 6}},
		"broadcast":       {Add(counting(2, 1), counting(3)), []float64{2, 3, 4, 3, 4, 5}},
		"conv":            {Conv(image, counting(1, 2, 2, 1), Window{}), []float64{37, 47, 67, 77}},
		"padded conv":     {Conv(image, counting(1, 2, 2, 1), pairs), []float64{4, 18, 36, 77}},
		"dilated conv":    {Conv(image, counting(1, 2, 2, 1), Window{Dilation: []int{2}}), []float64{64}},
		"grouped conv":    {Conv(counting(1, 1, 4), counting(2, 1, 2), Window{}), []float64{5, 25}},
		"max pool":        {MaxPool(image, pairs), []float64{1, 3, 7, 9}},
		"average pool":    {AveragePool(image, pairs, false), []float64{1, 2.5, 5.5, 7}},
		"padded average":  {AveragePool(counting(1, 4, 1), ceil, true), []float64{1, 3, 2}},
		"gemm":            {GEMM(F32, 2, counting(2, 2), counting(2, 2), -1, counting(2, 2)), []float64{13, 18, 27, 40}},
		"gemm, shared a":  {GEMM(F32, 1, counting(1, 2), counting(2, 2, 1), 0, Array{}), []float64{5, 11}},
		"softmax":         {Softmax(of([]int{2}, 0, math.Log(3)), false), []float64{0.25, 0.75}},
		"mean":            {mean, []float64{2, 15}},
		"biased variance": {variance, []float64{1, 25}},
		"blend":           {Blend(Scalar(4), Scalar(8), 0.75), []float64{5}},
		"relu6 gradient":  {Relu6.Grad(counting(4), of([]int{4}, 0, 3, 6, math.NaN())), []float64{0, 2, 0, 4}},
	} {
		require.Len(t, c.got.Data, len(c.want), name)
		assert.InDeltaSlice(t, c.want, c.got.Data, 1e-12, name)
	}
}

func TestGradientsMatchDifferences(t *testing.T) {
	x, dy := normal(1, F64, 7, 3), normal(2, F64, 7, 3)
	norm := Norm{Scale: normal(3, F64, 3), Offset: normal(4, F64, 3), Epsilon: 0.01}
	for _, f := range []Activation{Identity, Relu, Relu6, Sigmoid, Tanh} {
		forward := func() Array {
			norm.Mean, norm.Variance = Moments(x)
			return f.Of(norm.Of(x))
		}
		g := f.Grad(dy, forward())
		dx, dScale, dOffset := norm.Grad(g, x)
		for _, pair := range [][2]Array{{x, dx}, {norm.Scale, dScale}, {norm.Offset, dOffset}} {
			for i, v := range pair[0].Data {
				const h = 1e-6
				loss := func(at float64) float64 {
					pair[0].Data[i] = at
					defer func() { pair[0].Data[i] = v }()
					return dot(forward().Data, dy.Data)
				}
				require.InDelta(t, (loss(v+h)-loss(v-h))/(2*h), pair[1].Data[i], 1e-6)
			}
		}
	}
}

func worst(f Format, got []float64, want Array) (share float64) {
	for i, v := range got {
		share = max(share, f.Error(f.Round(v), want.Data[i], want.Slack[i]))
	}
	return share
}

// sandwich returns m * a * transpose(m) in float32, for a square a.
func sandwich(m [][]float32, a func(row, column int) float32) (out []float32) {
	for _, left := range m {
		for _, right := range m {
			var sum float32
			for i, l := range left {
				var inner float32
				for j, r := range right {
					inner += a(i, j) * r
				}
				sum += l * inner
			}
			out = append(out, sum)
		}
	}
	return out
}

// winograd is F(4×4, 3×3) on one tile and one filter: of the vendors' usual algorithms, the least accurate.
func winograd(x, w Array) (out []float64) {
	data := [][]float32{{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0}, {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}}
	filter := [][]float32{{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6}, {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1}}
	inverse := [][]float32{{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}
	var sums [36]float32
	for c := range x.Channels() {
		u := sandwich(filter, func(i, j int) float32 { return float32(w.Data[(i*3+j)*x.Channels()+c]) })
		for k, v := range sandwich(data, func(i, j int) float32 { return float32(x.Data[(i*6+j)*x.Channels()+c]) }) {
			sums[k] += u[k] * v
		}
	}
	for _, v := range sandwich(inverse, func(i, j int) float32 { return sums[i*6+j] }) {
		out = append(out, float64(v))
	}
	return out
}

func TestConvToleranceAdmitsWinogradButNotTF32(t *testing.T) {
	for _, channels := range []int{3, 32, 512} {
		for seed := range uint64(20) {
			x, w := normal(seed, F32, 1, 6, 6, channels), normal(seed+100, F32, 1, 3, 3, channels)
			want := Conv(x, w, Window{})
			assert.Less(t, worst(F32, winograd(x, w), want), 1.0, channels)
			assert.Greater(t, worst(F32, Conv(TF32.Stored(x), TF32.Stored(w), Window{}).Data, want), 1.0, channels)
		}
	}
}

func TestHalfToleranceRefusesAHalfAccumulator(t *testing.T) {
	const n, k = 64, 64
	for _, f := range []Format{F16, BF16} {
		a, b, got := normal(1, f, n, k), normal(2, f, k, 1), make([]float64, n)
		// Tensor cores round their accumulator once for every 16 terms.
		for i := 0; i < n*k; i += 16 {
			got[i/k] = f.Round(got[i/k] + dot(a.Data[i:i+16], b.Data[i%k:]))
		}
		assert.Greater(t, worst(f, got, GEMM(f, 1, a, b, 0, Array{})), 1.0)
	}
}

func TestVarianceToleranceAdmitsWelfordButNotSquares(t *testing.T) {
	x := F32.Stored(Add(normal(1, F32, 256, 1), Scalar(10000)))
	var mean, spread, squares, n float32
	for _, v := range x.Data {
		n++
		d := float32(v) - mean
		mean += d / n
		spread, squares = spread+d*(float32(v)-mean), squares+float32(v*v)
	}
	_, want := Moments(x)
	assert.Less(t, worst(F32, []float64{float64(spread / n)}, want), 1.0)
	assert.Greater(t, worst(F32, []float64{float64(squares/n - mean*mean)}, want), 1.0)
}
