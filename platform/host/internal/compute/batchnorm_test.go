package compute

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/vector"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// averages returns the mean of f over each channel.
func averages(c dnndriver.Channels, f func(i, channel int) float64) []float64 {
	means := make([]float64, c.Count)
	for i := range c.Outer * c.Count * c.Inner {
		channel := i / c.Inner % c.Count
		means[channel] += f(i, channel) / float64(c.Outer*c.Inner)
	}
	return means
}

func TestBatchNormTraining(t *testing.T) {
	for _, c := range []dnndriver.Channels{{Outer: 30000, Count: 3, Inner: 1}, {Outer: 9, Count: 3, Inner: 2500}, {Outer: 1, Count: 3, Inner: 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			n := c.Outer * c.Count * c.Inner
			p := dnndriver.BatchNorm{Mode: dnndriver.BatchNormForward, DType: executor.F32, Channels: c, Epsilon: 1e-5, Activation: dnndriver.Tanh}
			x, y := generate(p.DType, n, sample.Normal(1, 10000, 1)), poisoned(p.DType, n)
			scale, offset, mean, variance := given(1, -2, 3), given(0.5, 0, -1), poisoned(p.DType, 3), poisoned(p.DType, 3)
			BatchNorm(p, argsOf(x, scale, offset, mean, variance, y, nil, nil, nil))

			xs, scales, offsets, means := x.values(), scale.values(), offset.values(), mean.values()
			exact := averages(c, func(i, _ int) float64 { return xs[i] })
			assert.InDeltaSlice(t, exact, means, 1e-3)
			variances := averages(c, func(i, ch int) float64 { return (xs[i] - exact[ch]) * (xs[i] - exact[ch]) })
			requireClose(t, variances, variance)
			normal := func(i, ch int) float64 { return (xs[i] - means[ch]) / math.Sqrt(variances[ch]+p.Epsilon) }
			dy := random(p.DType, n, 2)
			want, g := make([]float64, n), dy.values()
			for i := range want {
				ch := i / c.Inner % c.Count
				want[i] = math.Tanh(normal(i, ch)*scales[ch] + offsets[ch])
				g[i] *= 1 - want[i]*want[i]
			}
			requireClose(t, want, y)

			meanG := averages(c, func(i, _ int) float64 { return g[i] })
			meanGX := averages(c, func(i, ch int) float64 { return g[i] * normal(i, ch) })
			for i := range want {
				ch := i / c.Inner % c.Count
				want[i] = (g[i] - meanG[ch] - normal(i, ch)*meanGX[ch]) * scales[ch] / math.Sqrt(variances[ch]+p.Epsilon)
			}
			p.Mode = dnndriver.BatchNormBackward
			for _, p.SavedOutput = range []bool{false, true} {
				dx, dScale, dOffset := poisoned(p.DType, n), poisoned(p.DType, 3), poisoned(p.DType, 3)
				BatchNorm(p, argsOf(dy, x, scale, offset, mean, variance, y, dx, dScale, dOffset, nil))
				requireClose(t, want, dx)
				assert.InDelta(t, meanGX[1]*float64(n/3), dScale.values()[1], 1e-3)
				assert.InDelta(t, meanG[1]*float64(n/3), dOffset.values()[1], 1e-3)
			}
		})
	}
}

func TestBatchNormOfLargeTensorMatchesThatOfItsHalves(t *testing.T) {
	const n = vector.Large / 4
	p := dnndriver.BatchNorm{Mode: dnndriver.BatchNormInference, DType: executor.F32, Epsilon: 1e-5, Activation: dnndriver.Relu}
	repeated := bytes.Repeat(random(p.DType, 1<<10, 1).data, n>>10)
	run := func(elements int) []byte {
		p.Channels = dnndriver.Channels{Outer: elements / 2, Count: 2, Inner: 1}
		y := &operand{p.DType, make([]byte, 4*elements)}
		BatchNorm(p, argsOf(&operand{p.DType, repeated}, given(1, -2), given(0.5, 0), given(1, 2), given(3, 4), y, nil))
		return y.data
	}
	assert.True(t, bytes.Equal(bytes.Repeat(run(n/2), 2), run(n)))
}

func TestBatchNormOfConstantChannelIsItsOffset(t *testing.T) {
	p := dnndriver.BatchNorm{
		Mode: dnndriver.BatchNormForward, DType: executor.F32, Channels: dnndriver.Channels{Outer: 3, Count: 1, Inner: 1}, Epsilon: 1e-5, Running: true,
	}
	y, runningMean, runningVariance := poisoned(p.DType, 3), given(0), given(4)
	args := argsOf(given(1000.1, 1000.1, 1000.1), given(3), given(0.1), given(0), given(0), y, nil, runningMean, runningVariance)
	args.Scalars = []float64{0.75}
	BatchNorm(p, args)
	assert.Equal(t, given(0.1, 0.1, 0.1).values(), y.values())
	requireClose(t, []float64{250.025}, runningMean)
	requireClose(t, []float64{3}, runningVariance)
}
