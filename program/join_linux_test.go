package program_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/offline"
	_ "github.com/streamexec/streamexec/platform/cuda"
	"github.com/streamexec/streamexec/program"
)

func TestHopperJoinsAConvolutionWithItsShortcut(t *testing.T) {
	kerneltest.Require(t)
	dev, err := offline.Open(cache.Device{Architecture: "sm_90"}, func(cache.Key) []string { return nil })
	require.NoError(t, err)
	defer func() { assert.NoError(t, dev.Close()) }()

	steps := func(keepShortcut bool, convAdd fusion.Switch) (operations []string) {
		g, f16 := graph.New(), executor.F16.Shape
		layer := func(name string) graph.Value {
			return g.Conv(g.Input(name, f16(1, 4, 4, 64)), g.Fill(f16(64, 1, 1, 64), 1), graph.ConvOptions{Bias: g.Fill(f16(64), 1)})
		}
		shortcut := layer("a")
		if keepShortcut {
			g.Output("shortcut", shortcut)
		}
		g.Output("y", g.Relu(g.Add(layer("b"), shortcut)))
		p, err := program.Compile(t.Context(), dev, g, program.Options{Fusion: fusion.Options{Enable: fusion.On, ConvAdd: convAdd}})
		require.NoError(t, err)
		for _, step := range p.Report().Steps {
			operations = append(operations, step.Operation)
		}
		return operations
	}
	assert.Equal(t, []string{"Conv+convadd"}, steps(false, fusion.On))
	assert.Equal(t, []string{"Conv", "convadd"}, steps(true, fusion.On))
	assert.Equal(t, []string{"Conv", "Conv", "Add", "Relu"}, steps(false, fusion.Off))
}
