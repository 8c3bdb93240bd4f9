package fusion

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// tracked is a batch normalisation for training whose mean is read at once.
func (b builder) tracked(x value, name string) value {
	y, mean, _ := b.BatchNormTraining(x, b.of(3), b.of(3), graph.BatchNormOptions{})
	b.Output(name, b.Sqrt(mean))
	return y
}

func TestResidualBlocksFuseInBothPassesAndShareMasks(t *testing.T) {
	fused, report := apply(t, Options{Enable: On}, func(g builder) value {
		x := g.Input("x", executor.F32.Shape(3, 3, 3, 3))
		conv := func(v value) value { return g.Conv(v, g.image(), graph.ConvOptions{Padding: []int{1}}) }
		v := g.Relu(g.Add(g.tracked(conv(x), "main"), g.tracked(conv(x), "projection")))
		v = g.Relu(g.Add(g.tracked(conv(v), "second"), v))
		return g.Gradients(g.ReduceSum(conv(v), graph.ReduceOptions{}), x)[0]
	})
	assert.Equal(t, 4, report.Fusions["bnadd"])
	var sums []bool
	for _, n := range fused.Nodes() {
		if op, ok := n.Op.(ir.NormAddGrad); ok {
			sums = append(sums, op.DY2)
			assert.Equal(t, executor.U8, n.Args[len(n.Args)-1].Shape().DType)
		}
	}
	assert.Equal(t, []bool{false, true}, sums)
}

func TestBNAddNeedsAPlaceBetweenItsArgumentsAndItsReaders(t *testing.T) {
	for reason, build := range map[string]func(builder) value{
		`comes before CumSum "residual"`: func(g builder) value {
			y := g.tracked(g.image(), "mean")
			return g.Add(y, g.CumSum(g.image(), 0, graph.ScanOptions{}).Named("residual"))
		},
		`ReluGrad "g" has a reader`: func(g builder) value {
			dy := g.ReluGrad(g.image(), g.image()).Named("g")
			g.Output("early", g.Sqrt(dy))
			return g.normGrad(dy)
		},
	} {
		_, report := apply(t, Options{Enable: On}, build)
		assert.Zero(t, report.Fusions["bnadd"], reason)
		if assert.NotEmpty(t, report.Skipped, reason) {
			assert.Contains(t, report.Skipped[0].Reason, reason)
		}
	}
}

func TestNoGroupDelaysWhatAnEarlyBNAddReads(t *testing.T) {
	for name, later := range map[string]func(g builder, x value) value{
		"chain":   func(g builder, x value) value { return g.Exp(x) },
		"addnorm": func(g builder, x value) value { return g.LayerNorm(x, graph.LayerNormOptions{}) },
	} {
		_, report := apply(t, Options{Enable: On}, func(g builder) value {
			residual := g.Add(g.image(), g.image())
			y := g.tracked(g.image(), "mean")
			g.Output("later", later(g, residual))
			return g.Add(y, residual)
		})
		assert.Equal(t, counts{"bnadd": 1}, report.Fusions, name)
	}
}
