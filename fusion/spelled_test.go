package fusion

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

var lastAxis = graph.ReduceOptions{Axes: []int{-1}, KeepDims: true}

func (b builder) number(x float64) value { return b.Fill(executor.F32.Shape(), x) }

func (b builder) input(name string, dims ...int) value {
	return b.Input(name, executor.F32.Shape(dims...))
}

func (b builder) product(x, y value) value { return b.MatMul(x, y, graph.MatMulOptions{}) }

func (b builder) spelledGELU(x value) value {
	return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, b.number(math.Sqrt2))), b.number(1))), b.number(0.5))
}

func (b builder) spelledSoftmax(x value) value {
	e := b.Exp(b.Sub(x, b.ReduceMax(x, lastAxis)))
	return b.Div(e, b.ReduceSum(e, lastAxis))
}

func (b builder) spelledRMSNorm(x value) value {
	return b.Div(x, b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, b.number(2)), lastAxis), b.number(1e-12))))
}

// encoderLayer is BERT's, in the operations that PyTorch exports it as.
func encoderLayer(g builder) value {
	dense := func(x value) value { return g.Add(g.of(8), g.product(x, g.of(8, 8))) }
	norm := func(x value) value {
		return g.Add(g.Mul(g.spelledRMSNorm(g.Sub(x, g.ReduceMean(x, lastAxis))), g.of(8)), g.of(8))
	}
	x := g.input("x", 2, 5, 8)
	heads := func(perm ...int) value { return g.Transpose(g.Reshape(dense(x), 2, 5, 2, 4), perm...) }
	q, k, v := heads(0, 2, 1, 3), heads(0, 2, 3, 1), heads(0, 2, 1, 3)
	scores := g.Add(g.Div(g.product(q, k), g.number(2)), g.input("mask", 2, 1, 1, 5))
	context := g.Reshape(g.Transpose(g.product(g.Softmax(scores, -1), v), 0, 2, 1, 3), 2, 5, 8)
	x = norm(g.Add(dense(context), x))
	return norm(g.Add(dense(g.spelledGELU(dense(x))), x))
}

func TestAnExportedEncoderLayerLeavesNothingUnfused(t *testing.T) {
	fused, report := apply(t, Options{Enable: On}, encoderLayer)
	assert.Equal(t, counts{"matmul": 4, "attention": 1, "addnorm": 2}, report.Fusions)
	assert.Empty(t, report.Skipped)
	others := counts{}
	for _, n := range fused.Nodes() {
		if n.Fusion == nil && !slices.Contains([]string{"Input", "Fill", "Reshape"}, n.Kind()) {
			others[n.Kind()]++
		}
	}
	assert.Equal(t, counts{"Concat": 2}, others, "the three projections are one product of joined constants")
}

func TestALargerPatternLeavesADisabledSpellingAlone(t *testing.T) {
	fused, report := apply(t, Options{Enable: On, Gelu: Off, LayerNorm: Off}, encoderLayer)
	assert.Equal(t, counts{"matmul": 4, "attention": 1}, report.Fusions)
	unfused := counts{}
	for _, n := range fused.Nodes() {
		unfused[n.Kind()]++
	}
	assert.Subset(t, unfused, counts{"Erf": 1, "ReduceMean": 4, "Sqrt": 2})
}

func TestChainsLeaveADisabledMultiplyAddAlone(t *testing.T) {
	build := func(g builder) value { return g.Sin(g.Relu(g.Add(g.Mul(g.Cos(g.image()), g.image()), g.image()))) }
	_, report := apply(t, Options{Enable: On}, build)
	assert.Equal(t, counts{"chain": 1}, report.Fusions)
	_, report = apply(t, Options{Enable: On, FMA: Off}, build)
	assert.Equal(t, counts{"addrelu": 1}, report.Fusions)
}

func TestChains(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []int
		build func(g builder, x value) value
	}{
		"a path outside the chain": {[]int{2, 2}, func(g builder, x value) value {
			v := g.Sin(g.Cos(x))
			return g.Exp(g.Max(v, g.Softmax(v, 0)))
		}},
		"siblings": {[]int{3}, func(g builder, x value) value {
			v := g.Sin(x)
			return g.MatMul(g.Cos(v), g.Exp(v), graph.MatMulOptions{})
		}},
		"a rotation": {[]int{7}, func(g builder, x value) value {
			low, high := g.Slice(x, graph.Range{Axis: 1, End: 2}), g.Slice(x, graph.Range{Axis: 1, Start: 2, End: 3})
			return g.Mul(g.Sin(g.Transpose(x, 1, 0)), g.Concat(1, g.Neg(high), low))
		}},
		"the host turns a sum once": {[]int{2}, func(g builder, x value) value {
			return g.Transpose(g.Sin(g.Sub(x, g.input("y", 3, 3))), 1, 0)
		}},
		"costly and read twice": {[]int{2}, func(g builder, x value) value { return g.Neg(g.Tile(g.Sin(x), 2, 1)) }},
		"a reshape between":     {[]int{3}, func(g builder, x value) value { return g.Sin(g.Reshape(g.Cos(x), 9)) }},
		"reshapes around":       {nil, func(g builder, x value) value { return g.Reshape(g.Sin(g.Reshape(x, 9)), 3, 3) }},
		"constants stay apart":  {[]int{2}, func(g builder, x value) value { return g.Exp(g.Max(x, g.Neg(g.of(3, 3)))) }},
		"costly and smaller":    {[]int{2}, func(g builder, x value) value { return g.Exp(g.Max(x, g.Sin(g.input("v", 3)))) }},
		"too long for one": {[]int{2, fuse.MaxChainReads}, func(g builder, x value) value {
			for range fuse.MaxChainReads + 2 {
				x = g.Sin(x)
			}
			return x
		}},
	} {
		_, report := apply(t, Options{Enable: On}, func(g builder) value { return c.build(g, g.input("x", 3, 3)) })
		var sizes []int
		for _, group := range report.Groups {
			sizes = append(sizes, len(group.Nodes))
		}
		assert.Equal(t, c.sizes, sizes, name)
	}
}

func TestLargeFiltersAreScaledOnlyIfTheyAreConstant(t *testing.T) {
	for _, constant := range []bool{true, false} {
		fused, report := apply(t, Options{Enable: On}, func(g builder) value {
			w, v := g.image(), g.of(3)
			if !constant {
				w = g.input("w", 3, 3, 3, 3)
			}
			return g.Relu(g.BatchNorm(g.Conv(g.input("x", 1, 3, 3, 3), w, graph.ConvOptions{}), v, v, v, v, graph.BatchNormOptions{}))
		})
		_, folded := fused.Outputs()[0].Value.Node.Op.(ir.Conv)
		assert.Equal(t, constant, folded)
		assert.Equal(t, constant, len(report.Skipped) == 0)
	}
}
