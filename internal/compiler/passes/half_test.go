package passes_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/tune/sample"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

// exact is a graph whose inputs have chosen values.
type exact struct {
	*net
	data [][]byte
}

// given repeats values to fill an input.
func (e *exact) given(shape executor.Shape, values ...float64) value {
	i := -1
	next := func() float64 {
		i++
		return values[i%len(values)]
	}
	e.data = append(e.data, sample.Encode(shape.DType, shape.Len(), next))
	return e.Input(e.name(), shape)
}

func (e *exact) product(a, b value) value { return e.MatMul(a, b, graph.MatMulOptions{}) }

func (e *exact) table(dims []int, values ...float32) value {
	return graph.Constant(e.Graph, values, dims...)
}

// times multiplies by a matrix of one element.
func (e *exact) times(x value, factor float32) value {
	return e.product(x, e.table([]int{1, 1}, factor))
}

func (e *exact) position(at float64) value {
	return e.Cast(e.Cast(e.given(f32(1, 1), at), executor.I64), executor.F32)
}

// attend is attention spelled out, over two keys and the values 0 to 7.
func (e *exact) attend(t executor.DType, query float64, keys [2]float64, mask value) value {
	q := e.given(t.Shape(1, 1, 2, 4), query)
	k := e.given(t.Shape(1, 1, 4, 2), keys[:]...)
	scores := e.Div(e.product(q, k), e.Fill(t.Shape(), 2))
	return e.product(e.Softmax(e.Add(scores, mask), -1), e.given(t.Shape(1, 1, 2, 4), 0, 1, 2, 3, 4, 5, 6, 7))
}

type exactCase struct {
	build func(e *exact) value
	want  []float64
	// pattern, if it is set, must fuse.
	pattern string
}

func (c exactCase) check(t *testing.T, opts program.Options, share float64) {
	dev, err := executor.Open("")
	require.NoError(t, err)
	s, err := dev.NewStream()
	require.NoError(t, err)
	e := &exact{net: newNet()}
	e.yield(c.build(e))
	for _, opts.Fusion.Enable = range []fusion.Switch{fusion.Off, fusion.On} {
		p, err := program.Compile(t.Context(), dev, e.Graph, opts)
		require.NoError(t, err)
		if c.pattern != "" && opts.Fusion.Enable == fusion.On {
			assert.Equal(t, 1, p.Report().Fusion.Fusions[c.pattern], c.pattern)
		}
		inputs := make([]*executor.Tensor, len(e.data))
		for i, data := range e.data {
			inputs[i], err = executor.NewTensor(s, p.Inputs()[i].Shape)
			require.NoError(t, err)
			require.NoError(t, s.Write(inputs[i].Buffer(), data))
		}
		outputs, err := p.NewOutputs(s)
		require.NoError(t, err)
		require.NoError(t, p.Run(t.Context(), s, inputs, outputs))
		data := make([]byte, outputs[0].Shape().Size())
		require.NoError(t, s.Read(t.Context(), data, outputs[0].Buffer()))
		got := sample.Decode(outputs[0].Shape().DType, data)
		assert.InEpsilonSlice(t, c.want, got[:len(c.want)], share, "%v, fusion %v: %v", opts.Precision, opts.Fusion.Enable, got)
	}
	require.NoError(t, dev.Synchronize(t.Context()))
	require.NoError(t, dev.Close())
}

// branch yields what build does, from within a branch that a run decides.
func (e *exact) branch(build func() value) value {
	body := func() []value { return []value{build()} }
	return e.If(e.Greater(e.given(f32(1), 1), e.number(0)), body, body)[0]
}

func TestMeasuresKeepTheirPrecision(t *testing.T) {
	cosine := []float64{math.Cos(2049)}
	for name, c := range map[string]exactCase{
		"position": {build: func(e *exact) value { return e.times(e.times(e.position(70001), 1), 1) }, want: []float64{70001}},
		"rotary angle": {build: func(e *exact) value {
			angles := e.Transpose(e.product(e.table([]int{2, 1}, 1, 0.5), e.position(2049)), 1, 0)
			return e.Cos(e.Concat(1, angles, angles))
		}, want: []float64{math.Cos(2049), math.Cos(1024.5)}},
		"time": {build: func(e *exact) value { return e.Cos(e.times(e.times(e.given(f32(1, 1), 2049), 0.5), 2)) }, want: cosine},
		"angle between layers": {build: func(e *exact) value {
			y := e.Relu(e.times(e.given(f32(1, 1), 1), 1))
			return e.Sign(e.times(e.Sub(e.Cos(e.Mul(y, e.number(2049))), e.number(0.8)), 1))
		}, want: []float64{-1}},
		"count": {build: func(e *exact) value {
			mask := e.Cast(e.Greater(e.given(f32(1, 2049), 1), e.number(0)), executor.F32)
			return e.product(mask, e.Fill(f32(2049, 1), 1))
		}, want: []float64{2049}},
		"mean under a mask": {build: func(e *exact) value {
			mask := e.given(f32(1, 2049), 1)
			return e.Div(e.product(mask, e.given(f32(2049, 1), 100)), e.ReduceSum(mask, graph.ReduceOptions{}))
		}, want: []float64{100}},
		"box on a grid": {build: func(e *exact) value {
			shifts := e.Reshape(e.times(e.given(f32(2, 1), 0.25), 1), 1, 2)
			return e.Mul(e.Add(shifts, e.table([]int{1, 2}, 1024.5, 1025.5)), e.number(8))
		}, want: []float64{8198, 8206}},
		"positions in scores": {build: func(e *exact) value {
			positions := e.Cast(e.Cast(e.given(f32(1, 2), 8200, 8201), executor.I64), executor.F32)
			scores := e.product(e.given(f32(2, 1), 0), e.table([]int{1, 2}, 1, 1))
			weights := e.Softmax(e.Add(scores, e.Mul(positions, e.table([]int{2, 1}, 1, 0.5))), -1)
			return e.Sign(e.product(weights, e.table([]int{2, 1}, -1, 1)))
		}, want: []float64{1, 1}},
		"angle out of a branch": {build: func(e *exact) value {
			x := e.given(f32(1, 1), 2049)
			return e.Cos(e.branch(func() value { return e.times(x, 1) }))
		}, want: cosine},
		"angle into a branch": {build: func(e *exact) value {
			x := e.times(e.given(f32(1, 1), 2049), 1)
			return e.branch(func() value { return e.Cos(x) })
		}, want: cosine},
		"position into a branch": {build: func(e *exact) value {
			x := e.position(2049)
			return e.branch(func() value { return e.times(x, 1) })
		}, want: []float64{2049}},
		"position out of a branch": {build: func(e *exact) value {
			x := e.Cast(e.given(f32(1, 1), 2049), executor.I64)
			return e.times(e.branch(func() value { return e.Cast(x, executor.F32) }), 1)
		}, want: []float64{2049}},
		"cell": {build: func(e *exact) value { return e.Floor(e.times(e.given(f32(1, 1), 1024.75), 2)) }, want: []float64{2049}},
	} {
		t.Run(name, func(t *testing.T) {
			c.check(t, program.Options{Precision: executor.F16}, 1e-5)
			c.check(t, program.Options{Precision: executor.BF16}, 1e-5)
		})
	}
}

func TestLayersAroundMeasuresStayHalf(t *testing.T) {
	n := newNet()
	positions := n.Cast(n.Input("positions", executor.I64.Shape(4, 4)), executor.F32)
	pixels := n.Cast(n.Input("pixels", executor.U8.Shape(4, 4)), executor.F32)
	rotated := n.Mul(n.dense(pixels), n.Cos(n.dense(positions)))
	g := n.yield(n.Sin(n.dense(n.Relu(n.dense(rotated)))))
	var types []executor.DType
	for _, node := range eachRun(run(t, g, passes.Options{Precision: executor.F16})) {
		if node.Kind() == "MatMul" {
			types = append(types, node.Shapes[0].DType)
		}
	}
	assert.Equal(t, []executor.DType{executor.F16, executor.F32, executor.F16, executor.F16}, types)
}

func TestNamedNodesStayFloat32(t *testing.T) {
	c := exactCase{want: []float64{2049}, build: func(e *exact) value {
		x := e.given(f32(1, 1), 2049)
		// The first is equal to the second, and stands for it.
		return e.Max(e.times(x, 1), e.times(x, 1).Named("/head/MatMul"))
	}}
	for _, name := range []string{"/head/MatMul", "/head", "/head/"} {
		c.check(t, program.Options{Precision: executor.F16, KeepFloat32: []string{name}}, 1e-6)
	}
	e := &exact{net: newNet()}
	g := e.yield(c.build(e))
	for _, name := range []string{"/hea", ""} {
		_, err := passes.KeepFloat32(t.Context(), g, []string{"/head", name})
		assert.ErrorContains(t, err, `cannot keep "`+name+`"`)
	}
}

func TestNarrowedStepsDoNotOverflow(t *testing.T) {
	const lowest = -math.MaxFloat32
	average := []float64{2, 3, 4, 5}
	for name, c := range map[string]exactCase{
		"mask as an input": {func(e *exact) value {
			return e.attend(executor.F32, 1, [2]float64{-8, -8}, e.given(f32(2, 2), lowest, lowest, 0, 0))
		}, average, "attention"},
		"mask as a constant": {func(e *exact) value {
			return e.attend(executor.F32, 1, [2]float64{-8, -8}, e.table([]int{2, 2}, lowest, lowest, 0, 0))
		}, average, "attention"},
		"mask of a whole attention": {build: func(e *exact) value {
			shape := f32(1, 1, 2, 4)
			mask := e.given(f32(2, 2), lowest, lowest, 0, 0)
			return e.Attention(e.given(shape, 1), e.given(shape, -4), e.given(shape, 0, 1, 2, 3, 4, 5, 6, 7), graph.AttentionOptions{Mask: mask})
		}, want: average},
		"scores before their scale": {func(e *exact) value {
			return e.attend(executor.F32, 128, [2]float64{128, 128}, e.given(f32(2, 2), 0))
		}, average, "attention"},
		"last product before its scale": {build: func(e *exact) value {
			return e.Div(e.times(e.given(f32(1, 1), 512), 512), e.number(8))
		}, want: []float64{32768}},
	} {
		t.Run(name, func(t *testing.T) {
			c.check(t, program.Options{Precision: executor.F16}, 1e-3)
			c.check(t, program.Options{Precision: executor.BF16}, 1e-2)
		})
	}
}

func TestF16StepsDoNotOverflow(t *testing.T) {
	f16, rows := executor.F16.Shape, graph.ReduceOptions{Axes: []int{-1}, KeepDims: true}
	slope := func(at float64, f func(e *exact, x value) value) func(e *exact) value {
		return func(e *exact) value {
			x := e.given(f16(), at)
			return e.Gradients(e.Mul(f(e, x), e.Fill(f16(), 0x1p-10)), x)[0]
		}
	}
	for name, c := range map[string]exactCase{
		"masked row": {func(e *exact) value {
			return e.attend(executor.F16, 1, [2]float64{-8, -8}, e.given(f16(2, 2), -ir.Largest(executor.F16)))
		}, []float64{2, 3, 4, 5}, "attention"},
		"RMS norm": {func(e *exact) value {
			x := e.given(f16(1, 4), 300, -300)
			return e.Div(x, e.Sqrt(e.Add(e.ReduceMean(e.Pow(x, e.Fill(f16(), 2)), rows), e.Fill(f16(), 1e-5))))
		}, []float64{1, -1}, "layernorm"},
		"L2 norm": {build: func(e *exact) value {
			x := e.given(f16(2), 300, 400)
			return e.Sqrt(e.ReduceSum(e.Mul(x, x), rows))
		}, want: []float64{500}},
		"variance": {build: func(e *exact) value {
			x := e.given(f16(4), 300, -300, 0, 0)
			d := e.Sub(x, e.ReduceMean(x, rows))
			return e.ReduceMean(e.Mul(d, d), rows)
		}, want: []float64{45000}},
		"log-sum-exp": {build: func(e *exact) value { return e.Log(e.ReduceSum(e.Exp(e.given(f16(2), 20)), rows)) }, want: []float64{20 + math.Ln2}},
		"sum over a count": {build: func(e *exact) value {
			return e.Div(e.ReduceSum(e.given(f16(3), 30000), rows), e.given(f16(1), 3))
		}, want: []float64{30000}},
		"mean": {build: func(e *exact) value { return e.ReduceMean(e.given(f16(70000), 30000), rows) }, want: []float64{30000}},
		"average pool": {build: func(e *exact) value {
			return e.GlobalAveragePool(e.AveragePool(e.given(f16(1, 4, 4, 1), 30000), graph.PoolOptions{Window: []int{2}}), graph.NHWC)
		}, want: []float64{30000}},
		"slope of a reciprocal": {build: slope(0x1p-9, (*exact).Reciprocal), want: []float64{-256}},
		"slope of a root":       {build: slope(0x1p-12, (*exact).Rsqrt), want: []float64{-128}},
		"slope of a divisor":    {build: slope(0x1p-9, func(e *exact, x value) value { return e.Div(e.Fill(f16(), 1), x) }), want: []float64{-256}},
		"slope of a power":      {build: slope(0x1p-9, func(e *exact, x value) value { return e.Pow(x, e.Fill(f16(), -1)) }), want: []float64{-256}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, program.Options{}, 1e-3) })
	}
}

func TestInFloat32RoundsOnlyTheOutputs(t *testing.T) {
	n := newNet()
	x := n.Cast(n.input(4, 4), executor.F16)
	big := n.Fill(executor.F16.Shape(), 4096)
	wide, err := passes.InFloat32(t.Context(), n.yield(n.Sub(n.Add(x, big), big)))
	require.NoError(t, err)
	m := newNet()
	assert.InDeltaSlice(t, evaluate(t, m.yield(m.Neg(m.Neg(m.input(4, 4)))))[0], evaluate(t, wide)[0], 3e-3)
	assert.Equal(t, executor.F16, wide.Outputs()[0].Value.Shape().DType)
}
