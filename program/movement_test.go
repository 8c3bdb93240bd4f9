package program_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/program"
)

func TestMovementIsExactFusedOrNot(t *testing.T) {
	var steps [3]int
	rapid.Check(t, func(t *rapid.T) {
		m, host := graphtest.NewMoving(rapid.Uint64().Draw(t, "seed"), 10), newRig(t, "host")
		partly := fused
		*graphtest.Switches(&partly.Fusion)[rapid.SampledFrom([]string{"chain", "reduction"}).Draw(t, "disabled")] = fusion.Off
		for i, opts := range []program.Options{unfused, fused, partly} {
			opts.Variables = program.Variables{}
			require.NoError(t, opts.Variables.Allocate(host.stream, m.Graph))
			p := host.compile(m.Graph, opts)
			require.Equal(t, m.Outputs, host.run(p, m.Inputs...), "%v", p.Report().Fusion.Groups)
			for _, skip := range p.Report().Fusion.Skipped {
				require.NotContains(t, skip.Reason, "cannot build")
			}
			steps[i] += len(p.Report().Steps)
		}
	})
	assert.Less(t, 2*steps[1], steps[0], "most movement takes no step")
}

func TestStretchesOfMemoryAreNotCopied(t *testing.T) {
	g := graph.New()
	x := g.Input("x", f32(4, 64))
	rows := func(v graph.Value, start, end int) graph.Value {
		return g.Slice(v, graph.Range{Start: start, End: end})
	}
	inner := g.Concat(0, g.Neg(rows(x, 3, 4)), g.Abs(rows(x, 0, 2)))
	g.Output("y", g.Concat(0, g.Relu(rows(inner, 1, 3)), inner))

	host, given, want := newRig(t, "host"), make([]float64, 4*64), make([]float64, 5*64)
	for i := range given {
		given[i] = float64(-i)
	}
	for i := range 128 {
		want[i], want[128+i%64], want[192+i] = float64(i), float64(192+i%64), float64(i)
	}
	p := host.compile(g, unfused)
	assert.Equal(t, [][]float64{want}, host.run(p, given))
	assert.Len(t, p.Report().Steps, 3)
	assert.Zero(t, p.Report().ArenaBytes)
}
