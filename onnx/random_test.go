package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/streamexec/streamexec/executor"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

const draws = 20000

var seeded = attr("seed", 3.0)

// drawn runs nodes that take x, which is all ones, to z. It returns z as float64.
func drawn(t *testing.T, dev *executor.Device, nodes ...[]byte) []float64 {
	model := mustLoad(t, operatorTest{opset: 22, in: []int{draws}, graph: append(nodes, std("Cast", "z,y", attr("to", 11)))}.model())
	out, err := model.Run(t.Context(), dev, tensors{"x": tensor(slices.Repeat([]float32{1}, draws), draws)}, bothWays["fused"])
	require.NoError(t, err)
	return elements[float64](t, out["y"])
}

// steps returns the distribution function of some values, each with its probability.
func steps(chances map[float64]float64) func(float64) float64 {
	return func(x float64) (total float64) {
		for value, chance := range chances {
			if value <= x {
				total += chance
			}
		}
		return total
	}
}

// This is Kolmogorov and Smirnov's test, which a true sample fails once in 1,000 seeds.
func TestRandomOperatorsHaveTheirDistributions(t *testing.T) {
	dev, shape := open(t), attr("shape", []int{100, draws / 100})
	inf := float32(math.Inf(1))
	for name, test := range map[string]struct {
		nodes []byte
		cdf   func(float64) float64
	}{
		"uniform":        {std("RandomUniform", "z", seeded, shape, attr("low", -1.0), attr("high", 3.0)), distuv.Uniform{Min: -1, Max: 3}.CDF},
		"uniform in f64": {std("RandomUniformLike", "x,z", seeded, attr("dtype", 11)), distuv.UnitUniform.CDF},
		"uniform in f16": {std("RandomUniformLike", "x,z", seeded, attr("dtype", c.F16)), distuv.UnitUniform.CDF},
		"normal":         {std("RandomNormal", "z", seeded, shape, attr("mean", 2.0), attr("scale", 0.5)), distuv.Normal{Mu: 2, Sigma: 0.5}.CDF},
		"normal in f64":  {std("RandomNormalLike", "x,z", seeded, attr("dtype", 11)), distuv.UnitNormal.CDF},
		"Bernoulli":      {join(c.Floats("p", nil, 0.2), std("Mul", "x,p,ps"), std("Bernoulli", "ps,z", seeded)), steps(map[float64]float64{0: 0.8, 1: 0.2})},
		"Multinomial": {
			join(c.Floats("logits", []int{1, 5}, -inf, 100, -inf, 100+float32(math.Log(3)), -inf), std("Multinomial", "logits,z", seeded, attr("sample_size", draws))),
			steps(map[float64]float64{1: 0.25, 3: 0.75}),
		},
		"Dropout": {
			join(c.Floats("ratio", nil, 0.75), constantOf("yes", tensor([]bool{true})), std("Dropout", "x,ratio,yes,z", attr("seed", 3))),
			steps(map[float64]float64{0: 0.75, 4: 0.25}),
		},
	} {
		sample := drawn(t, dev, test.nodes)
		require.Len(t, sample, draws, name)
		slices.Sort(sample)
		distance := 0.0
		for i, x := range sample {
			below := test.cdf(math.Nextafter(x, math.Inf(-1)))
			distance = max(distance, float64(i+1)/draws-test.cdf(x), below-float64(i)/draws)
		}
		assert.Less(t, distance, 1.95/math.Sqrt(draws), name)
	}
}

func TestUniformHalvesStayBelowOne(t *testing.T) {
	const bf16 = 16
	sample := drawn(t, open(t), std("RandomUniformLike", "x,z", seeded, attr("dtype", bf16)))
	assert.Equal(t, []float64{0, 255.0 / 256}, []float64{slices.Min(sample), slices.Max(sample)})
}

func TestOnlyASeedRepeatsADraw(t *testing.T) {
	dev := open(t)
	draw := func(attributes ...[]byte) []float64 {
		return drawn(t, dev, std("RandomNormalLike", "x,z", attributes...))[:8]
	}
	assert.Equal(t, draw(seeded), draw(seeded))
	assert.NotEqual(t, draw(seeded), draw(attr("seed", 3.5)))
	assert.NotEqual(t, draw(), draw())
}
