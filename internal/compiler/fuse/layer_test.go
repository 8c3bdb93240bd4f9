package fuse_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
)

type value = graph.Value

const half = executor.F16

// net is a graph of halves that names its own ports.
type net struct {
	*graph.Graph
	count uint64
}

func (n *net) name() string {
	n.count++
	return strconv.FormatUint(n.count, 10)
}

func (n *net) input(dims ...int) value { return n.Input(n.name(), half.Shape(dims...)) }

func (n *net) weights(dims ...int) value {
	n.count++
	shape := half.Shape(dims...)
	return n.ConstantBytes(shape, sample.Encode(half, shape.Len(), sample.Normal(n.count, 0, 0.2)))
}

func (n *net) number(like value, x float64) value { return n.Fill(like.Shape().DType.Shape(), x) }

func (n *net) project(x value, columns int) value {
	dims := x.Shape().Dims
	return n.MatMul(x, n.weights(dims[len(dims)-1], columns), graph.MatMulOptions{})
}

func (n *net) silu(x value) value { return n.Mul(x, n.Sigmoid(x)) }

func (n *net) columns(x value, from, to int) value {
	return n.Slice(x, graph.Range{Axis: -1, Start: from, End: to})
}

// normalised spells out RMS norm in F32, with no scale.
func (n *net) normalised(x value, over func(d, v value) value) value {
	d := n.Cast(x, executor.F32)
	return over(d, n.Add(n.ReduceMean(n.Pow(d, n.number(d, 2)), graph.ReduceOptions{Axes: []int{-1}, KeepDims: true}), n.number(d, 0.1)))
}

func (n *net) rms(x value) value {
	y := n.normalised(x, func(d, v value) value { return n.Mul(d, n.Reciprocal(n.Sqrt(v))) })
	return n.Mul(n.weights(64), n.Cast(y, half))
}

func (n *net) swiGLU(x value) value { return n.Mul(n.silu(n.project(x, 64)), n.project(x, 64)) }

type steps = map[string]int

var layerGraphs = map[string]struct {
	build   func(n *net) []value
	weights string
	want    steps
	reason  string
}{
	"a decoder's block": {want: steps{"matmul": 2, "layer": 1}, build: func(n *net) []value {
		x := n.Add(n.input(2, 1, 64), n.project(n.input(2, 1, 64), 64))
		return []value{n.Add(x, n.project(n.swiGLU(n.rms(x)), 64))}
	}},
	"a block of codes": {weights: "int8", want: steps{"layer": 3}, build: func(n *net) []value {
		x := n.Add(n.input(2, 1, 64), n.project(n.input(2, 1, 64), 64))
		return []value{n.Add(x, n.project(n.swiGLU(n.rms(x)), 64))}
	}},
	"a lone row's residual is no bias": {weights: "int8", want: steps{"layer": 1}, build: func(n *net) []value {
		return []value{n.Add(n.input(1, 1, 64), n.project(n.input(1, 1, 64), 64))}
	}},
	"many rows keep their norm": {want: steps{"addnorm": 1, "layer": 1}, build: func(n *net) []value {
		return []value{n.swiGLU(n.rms(n.Add(n.input(40, 64), n.input(40, 64))))}
	}},
	"a sum that is kept": {want: steps{"matmul": 1, "layernorm": 1}, build: func(n *net) []value {
		x := n.Add(n.input(40, 64), n.project(n.input(40, 64), 64))
		return []value{x, n.rms(x)}
	}},
	"a sum that is only normalised": {want: steps{"MatMul": 1, "addnorm": 1}, build: func(n *net) []value {
		return []value{n.rms(n.Add(n.input(40, 64), n.project(n.input(40, 64), 64)))}
	}},
	"a scale of one more than its weights": {want: steps{"layer": 1}, build: func(n *net) []value {
		y := n.normalised(n.input(3, 1, 64), func(d, v value) value { return n.Mul(n.Pow(v, n.number(v, -0.5)), d) })
		y = n.Cast(n.Mul(y, n.Add(n.number(y, 1), n.Cast(n.weights(64), executor.F32))), half)
		return []value{n.Relu(n.project(n.Reshape(y, 3, 64), 8))}
	}},
	"halves in the other order": {want: steps{"layer": 1}, build: func(n *net) []value {
		y := n.Reshape(n.Add(n.project(n.input(6, 16), 24), n.weights(24)), 2, 3, 24)
		return []value{n.Mul(n.columns(y, 0, 12), n.Gelu(n.columns(y, 12, 24)))}
	}},
	"a reshape before the residual": {want: steps{"matmul": 1}, build: func(n *net) []value {
		return []value{n.Tanh(n.Add(n.Reshape(n.project(n.input(6, 16), 8), 2, 3, 8), n.input(2, 3, 8)))}
	}},
	"a constant layer scale": {want: steps{"matmul": 1}, build: func(n *net) []value {
		return []value{n.Add(n.Mul(n.Add(n.project(n.input(40, 16), 8), n.weights(8)), n.weights(8)), n.input(40, 8))}
	}},
	"operands of each kind": {want: steps{"layer": 1}, build: func(n *net) []value {
		y := n.Relu(n.Conv(n.input(2, 3, 5, 4), n.weights(8, 1, 1, 4), graph.ConvOptions{Bias: n.weights(8)}))
		y = n.Reshape(n.Sub(n.Mul(y, n.input(2, 1, 1, 8)), n.input(3, 1, 1)), 2, 15, 8)
		return []value{n.Div(n.Add(y, n.weights(15, 8)), n.number(y, 6))}
	}},
	"an operand with a gap": {want: steps{"MatMul": 1, "Mul": 1}, reason: "both between its axes", build: func(n *net) []value {
		return []value{n.Mul(n.project(n.input(2, 3, 5, 16), 8), n.input(2, 1, 5, 8))}
	}},
	"sums that are an output": {want: steps{"MatMul": 1, "chain": 1}, reason: "is the output", build: func(n *net) []value {
		y := n.project(n.input(3, 16), 8)
		return []value{y, n.silu(y)}
	}},
	"a wider result": {want: steps{"layer": 1, "Cast": 1}, build: func(n *net) []value {
		return []value{n.Cast(n.silu(n.project(n.input(3, 16), 8)), executor.F32)}
	}},
	"a batch": {want: steps{"MatMul": 1, "chain": 1}, reason: "batch", build: func(n *net) []value {
		return []value{n.silu(n.MatMul(n.input(2, 3, 16), n.input(2, 8, 16), graph.MatMulOptions{TransposeB: true}))}
	}},
}

// run returns a graph's results on the host, which runs layers apart if it is given them, and its kinds of step.
func run(t *testing.T, g *ir.Graph) (results [][]float64, kinds steps) {
	dev, s := devicetest.Open(t, "host")
	p, err := program.Compile(t.Context(), dev, (*graph.Graph)(g), program.Options{Fusion: fusion.Options{Enable: fusion.Off}})
	require.NoError(t, err)
	var inputs []*executor.Tensor
	for i, in := range g.Inputs() {
		x, err := executor.NewTensor(s, in.Shapes[0])
		require.NoError(t, err)
		require.NoError(t, s.Write(x.Buffer(), sample.Encode(x.Shape().DType, x.Shape().Len(), sample.Normal(uint64(i), 0, 1))))
		inputs = append(inputs, x)
	}
	outputs, err := p.NewOutputs(s)
	require.NoError(t, err)
	require.NoError(t, p.Run(t.Context(), s, inputs, outputs))
	for _, y := range outputs {
		data := make([]byte, y.Shape().Size())
		require.NoError(t, s.Read(t.Context(), data, y.Buffer()))
		results = append(results, sample.Decode(y.Shape().DType, data))
	}
	kinds = steps{}
	for _, step := range p.Report().Steps {
		kinds[step.Operation]++
	}
	return results, kinds
}

// fused is what an accelerator with every kernel would make of a graph.
func fused(t *testing.T, g *ir.Graph) (*ir.Graph, fuse.Report) {
	g, err := passes.Run(t.Context(), g, passes.ForAccelerator())
	require.NoError(t, err)
	g, report, err := fuse.Apply(t.Context(), g, fuse.Options{Enable: fusion.On}, fuse.Device{Offers: func(*ir.Node) bool { return true }})
	require.NoError(t, err)
	return g, report
}

// grow adds a random step to some values, which are all [2 3 8], and favours the latest.
func (n *net) grow(random *rand.Rand, values []value) value {
	some := func() value { return values[max(len(values)-1-int(random.ExpFloat64()*0.8), 0)] }
	small := func() []int {
		return []int{1 + random.IntN(2), 1 + 2*random.IntN(2), 1 + 7*random.IntN(2)}[random.IntN(4):]
	}
	x := some()
	switch random.IntN(12) {
	case 0, 1:
		return n.project(x, 8)
	case 2:
		return n.Reshape(n.project(n.Reshape(x, 6, 8), 8), 2, 3, 8)
	case 3:
		return n.Conv(x, n.weights(8, 1, 8), graph.ConvOptions{})
	case 4:
		y, first := n.project(x, 16), []int{0, 0, 4}[random.IntN(3)]
		return n.Sub(n.Tanh(n.columns(y, 8, 16)), n.columns(y, first, first+8))
	case 5:
		return n.Cast(n.normalised(x, func(d, v value) value { return n.Mul(d, n.Rsqrt(v)) }), half)
	case 6:
		return n.LayerNorm(x, graph.LayerNormOptions{Offset: n.weights(8), Epsilon: 0.5})
	case 7:
		return n.Add(x, some())
	case 8:
		return n.Mul(n.Sigmoid(some()), x)
	case 9:
		return n.Add(n.weights(small()...), x)
	case 10:
		return n.Mul(x, n.Tanh(n.input(small()...)))
	}
	return n.Relu(x)
}

func TestLayersChangeNoResult(t *testing.T) {
	layers := 0
	for seed := range uint64(60) {
		n, random := &net{Graph: graph.New()}, rand.New(rand.NewPCG(seed, 0))
		values := []value{n.input(2, 3, 8)}
		for i := range 10 {
			if values = append(values, n.grow(random, values)); i == 9 || random.IntN(10) == 0 {
				n.Output(n.name(), values[i+1])
			}
		}
		require.NoError(t, n.Err())
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			want, _ := run(t, (*ir.Graph)(n.Graph))
			g, _ := fused(t, (*ir.Graph)(n.Graph))
			got, kinds := run(t, g)
			for i := range want {
				require.InDeltaSlice(t, want[i], got[i], 0.05, "%v", g)
			}
			layers += kinds["layer"]
		})
	}
	assert.Greater(t, layers, 30)
}

func TestLayers(t *testing.T) {
	for name, c := range layerGraphs {
		n := &net{Graph: graph.New()}
		for _, y := range c.build(n) {
			n.Output(n.name(), y)
		}
		require.NoError(t, n.Err(), name)
		g, err := passes.NarrowWeights(t.Context(), (*ir.Graph)(n.Graph), c.weights)
		require.NoError(t, err, name)
		want, _ := run(t, g)
		g, report := fused(t, g)
		got, kinds := run(t, g)
		assert.Equal(t, c.want, kinds, name)
		for i := range want {
			assert.InDeltaSlice(t, want[i], got[i], 0.02, name)
		}
		if c.reason == "" {
			assert.Empty(t, report.Skipped, name)
		} else if assert.Len(t, report.Skipped, 1, name) {
			assert.Contains(t, report.Skipped[0].Reason, c.reason, name)
		}
	}
}
