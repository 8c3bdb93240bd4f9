package fusion

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

type (
	value  = graph.Value
	counts = map[string]int
)

// builder makes operands whose axes are all 3 long, so that a bias on the wrong axis still broadcasts.
type builder struct{ *graph.Graph }

func (b builder) of(dims ...int) value { return b.Fill(executor.F32.Shape(dims...), 1) }

func (b builder) image() value { return b.of(3, 3, 3, 3) }

func (b builder) conv(opts graph.ConvOptions) value {
	opts.Padding = []int{1}
	return b.Conv(b.image(), b.image(), opts)
}

func (b builder) nhwc() value { return b.conv(graph.ConvOptions{}) }

func (b builder) nchw() value { return b.conv(graph.ConvOptions{Layout: graph.NCHW}) }

func (b builder) normGrad(dy value) value {
	dx, _, _ := b.BatchNormGrad(dy, b.image(), b.of(3), b.of(3), b.of(3), graph.BatchNormGradOptions{})
	return dx
}

func apply(t *testing.T, opts Options, build func(builder) value) (*ir.Graph, Report) {
	g := builder{graph.New()}
	g.Output("y", build(g))
	before := g.String()
	fused, report, err := Apply(g.Graph, opts)
	require.NoError(t, err)
	require.Equal(t, before, g.String())
	return (*ir.Graph)(fused), report
}

func TestPatterns(t *testing.T) {
	cba, addRelu, chained, none := counts{"cba": 1}, counts{"addrelu": 1}, counts{"chain": 1}, counts{}
	for name, c := range map[string]struct {
		want   counts
		reason string
		build  func(g builder) value
	}{
		"bias as an input": {cba, "", func(g builder) value { return g.Tanh(g.conv(graph.ConvOptions{Bias: g.of(3)})) }},
		"BiasAdd":          {cba, "", func(g builder) value { return g.Relu6(g.BiasAdd(g.nhwc(), g.of(3))) }},
		"BiasAdd in NCHW":  {cba, "", func(g builder) value { return g.Sigmoid(g.BiasAddNCHW(g.nchw(), g.of(3))) }},
		"bias first":       {cba, "", func(g builder) value { return g.Relu(g.Add(g.of(1, 3), g.nhwc())) }},
		"reshaped bias":    {cba, "", func(g builder) value { return g.Relu(g.Add(g.nchw(), g.Reshape(g.of(3), 3, 1, 1))) }},
		"a dead reader": {cba, "", func(g builder) value {
			conv := g.nhwc()
			g.Sqrt(conv)
			return g.Relu(g.Add(conv, g.of(3)))
		}},
		"no bias":               {counts{"convact": 1}, "", func(g builder) value { return g.Relu(g.nhwc()) }},
		"BiasAdd along width":   {chained, "each channel", func(g builder) value { return g.Relu(g.BiasAdd(g.nchw(), g.of(3))) }},
		"Add along width":       {addRelu, "each channel", func(g builder) value { return g.Relu(g.Add(g.nchw(), g.of(3))) }},
		"Add that gains a rank": {addRelu, "each channel", func(g builder) value { return g.Relu(g.Add(g.nhwc(), g.of(1, 1, 1, 1, 3))) }},
		"two biases": {addRelu, "already has a bias", func(g builder) value {
			return g.Relu(g.Add(g.conv(graph.ConvOptions{Bias: g.of(3)}), g.of(3)))
		}},
		"a second reader": {chained, `Conv "c" has another reader`, func(g builder) value {
			conv := g.nhwc().Named("c")
			return g.Mul(conv, g.Relu(g.Add(conv, g.of(3))))
		}},
		"an output": {chained, `is the output "sum"`, func(g builder) value {
			sum := g.Add(g.of(3), g.of(3))
			g.Output("sum", sum)
			return g.Relu(sum)
		}},
		"two devices": {none, "different devices", func(g builder) value { return g.Relu(g.Add(g.of(3), g.of(3)).On("cuda:1")).On("cuda") }},
		"one device":  {addRelu, "", func(g builder) value { return g.Relu(g.Add(g.of(3), g.of(3)).On("cuda:0")).On("CUDA") }},
		"activated mean": {none, "", func(g builder) value {
			_, mean, _ := g.BatchNormTraining(g.image(), g.of(3), g.of(3), graph.BatchNormOptions{})
			return g.Relu(mean)
		}},
		"Add as two addends": {counts{"addnrelugrad": 1}, "", func(g builder) value { return g.ReluGrad(g.Add(g.of(3), g.of()), g.of(3)) }},
		"a sum as y":         {chained, "", func(g builder) value { return g.ReluGrad(g.of(3), g.AddN(g.of(3), g.of(3))) }},
		"a sum as dy and y": {counts{"addnrelugrad": 1}, "", func(g builder) value {
			sum := g.AddN(g.of(3), g.of(3))
			return g.ReluGrad(sum, sum)
		}},
		"rivals": {counts{"bna": 1}, "belongs to a bna group", func(g builder) value {
			return g.normGrad(g.ReluGrad(g.AddN(g.image(), g.image()), g.image()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			fused, report := apply(t, Options{Enable: On}, c.build)
			assert.Equal(t, c.want, report.Fusions)
			if c.reason == "" {
				assert.Empty(t, report.Skipped)
			} else if assert.Len(t, report.Skipped, 1) {
				assert.Contains(t, report.Skipped[0].Reason, c.reason)
			}
			again, _, err := Apply((*graph.Graph)(fused), Options{Enable: On})
			require.NoError(t, err)
			assert.Equal(t, fused.String(), again.String())
		})
	}
}

func TestBackwardReadsYUnlessItKnowsIt(t *testing.T) {
	for _, change := range []string{"nothing", "vouched", "y", "activation", "residual", "x", "scale", "mean", "epsilon", "layout"} {
		fused, _ := apply(t, Options{Enable: On}, func(g builder) value {
			x, scale, offset, activate := g.image(), g.of(3), g.of(3).Named("offset"), g.Relu
			y, mean, variance := g.BatchNormTraining(x, scale, offset, graph.BatchNormOptions{})
			var opts graph.BatchNormGradOptions
			switch change {
			case "vouched":
				y, opts.Offset = g.image(), offset
			case "y":
				y = g.image()
			case "activation":
				activate = g.Tanh
			case "residual":
				y = g.Add(y, x)
			case "x":
				x = g.image()
			case "scale":
				scale = g.of(3)
			case "mean":
				mean = variance
			case "epsilon":
				opts.Epsilon = 1
			case "layout":
				opts.Layout = graph.NCHW
			}
			dx, _, _ := g.BatchNormGrad(g.ReluGrad(g.image(), activate(y).Named("y")), x, scale, mean, variance, opts)
			return dx
		})
		want := "y"
		if change == "nothing" || change == "vouched" {
			want = "offset"
		}
		assert.Equal(t, want, fused.Outputs()[0].Value.Node.Args[5].Node.Name, change)
	}
}
