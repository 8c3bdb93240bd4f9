package rand_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/rand"
)

func TestBadDistributionsAreRefused(t *testing.T) {
	_, s := devicetest.Open(t, "host")
	g, invalid, unsupported := must(rand.NewPhilox(s, rand.Position{})), executor.ErrInvalid, errors.ErrUnsupported
	for message, c := range map[string]struct {
		distribution rand.Distribution
		dtype        executor.DType
		kind         error
	}{
		"the distribution is nil":           {nil, executor.F32, invalid},
		"distribution is nil":               {(*rand.Normal)(nil), executor.F32, invalid},
		"bits cannot be f32":                {rand.Bits{}, executor.F32, unsupported},
		"values cannot be i32":              {rand.Normal{StdDev: 1}, executor.I32, unsupported},
		"values cannot be c64":              {rand.Bernoulli{}, executor.C64, unsupported},
		"probability NaN":                   {rand.Bernoulli{P: math.NaN()}, executor.Bool, invalid},
		"f32 has no value from 0 up to 0":   {rand.Uniform{}, executor.F32, invalid},
		"bf16 has no value from 1.001":      {rand.Uniform{Low: 1.001, High: 1.002}, executor.BF16, invalid},
		"high 70000 is not a finite f16":    {rand.Uniform{High: 70000}, executor.F16, invalid},
		"too great to compute with":         {rand.Uniform{Low: -3e38, High: 3e38}, executor.F32, invalid},
		"standard deviation -1 is negative": {rand.LogNormal{Sigma: -1}, executor.F32, invalid},
		"mean +Inf is not a finite f64":     {rand.Normal{Mean: math.Inf(1)}, executor.F64, invalid},
		"low < high":                        {rand.TruncatedNormal{StdDev: 1, Low: 1}, executor.F32, invalid},
		"f16 has no value from 70000":       {rand.TruncatedNormal{StdDev: 1, Low: 7e4, High: 8e4}, executor.F16, invalid},
		"too unlikely":                      {rand.TruncatedNormal{StdDev: 1, Low: 20, High: 21}, executor.F32, unsupported},
	} {
		_, err := rand.NewSampler(t.Context(), g, rand.SamplerConfig{Y: c.dtype.Shape(4), Distribution: c.distribution})
		assert.ErrorIs(t, err, c.kind, message)
		assert.ErrorContains(t, err, message)
	}
}

func TestRoundingNeverLeavesTheBounds(t *testing.T) {
	_, s := devicetest.Open(t, "host")
	g := must(rand.NewPhilox(s, rand.Position{}))
	for _, c := range []struct {
		distribution    rand.Distribution
		dtype           executor.DType
		lowest, highest float64
	}{
		{rand.Uniform{Low: 0.5, High: 1}, executor.BF16, 0.5, 1 - 0x1p-8},
		{rand.Uniform{Low: 1 + 0x1p-20, High: 1 + 0x1p-7}, executor.F16, 1 + 0x1p-10, 1 + 0x1p-7 - 0x1p-10},
		{rand.Uniform{Low: -0x1p-22}, executor.F16, -0x1p-22, -0x1p-24},
		{rand.Uniform{Low: 1, High: 1 + 0x1p-50}, executor.F64, 1, 1 + 0x1p-50 - 0x1p-52},
		{rand.TruncatedNormal{StdDev: 1, Low: -0.999, High: 0.999}, executor.BF16, -1 + 0x1p-8, 1 - 0x1p-8},
		{rand.Bernoulli{P: 1}, executor.I16, 1, 1},
		{rand.Bernoulli{}, executor.F64, 0, 0},
	} {
		values := draw(t, s, g, c.distribution, c.dtype.Shape(20001))
		assert.Equal(t, [2]float64{c.lowest, c.highest}, [2]float64{slices.Min(values), slices.Max(values)}, "%+v", c)
	}
}
