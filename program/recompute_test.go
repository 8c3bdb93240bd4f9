package program_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

func TestTrainingComputesItsLargestActivationAgain(t *testing.T) {
	g := graph.New()
	x, filters := g.Input("x", f32(4, 128, 128, 4)), []graph.Value{}
	for i := range 12 {
		filters = append(filters, g.Input(fmt.Sprint("w", i), f32(4, 1, 1, 4)))
		y, _, _ := g.BatchNormTraining(g.Conv(x, filters[i], graph.ConvOptions{}), g.Fill(f32(4), 0.5), g.Fill(f32(4), 0.1), graph.BatchNormOptions{})
		x = g.Tanh(y).Named(fmt.Sprint("y", i))
	}
	outputAll(g, g.Gradients(g.ReduceMean(g.Mul(x, x), graph.ReduceOptions{}), filters...)...)

	host := newRig(t, "host")
	p := host.compile(g, fused)
	var again []string
	for _, step := range p.Report().Steps {
		if strings.HasSuffix(step.Name, "/again") {
			again = append(again, step.Name)
		}
	}
	assert.Equal(t, []string{"y0/again"}, again, "a second would pass the share of the traffic")
	// The backward pass starts with twelve norms' inputs, the eleven other activations, and a gradient.
	assert.Less(t, p.Report().ArenaBytes, 25<<20)
	requireClose(t, host.run(host.compile(g, unfused)), host.run(p))
}

func TestTrainingComputesAnActivationAgainFromItsInput(t *testing.T) {
	g := graph.New()
	x, weights := g.Input("x", f32(1024, 256)), []graph.Value{}
	for i := range 12 {
		weights = append(weights, g.Input(fmt.Sprint("w", i), f32(256, 256)))
		x = g.Gelu(g.MatMul(x, weights[i], graph.MatMulOptions{})).Named(fmt.Sprint("y", i))
	}
	outputAll(g, g.Gradients(g.ReduceMean(x, graph.ReduceOptions{}), weights...)...)
	steps := newRig(t, "host").compile(g, fused).Report().Steps
	assert.True(t, slices.ContainsFunc(steps, func(s program.Step) bool { return s.Name == "y0/again" }))
}
