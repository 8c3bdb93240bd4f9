package program_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// watched calls a function whenever it is waited on.
type watched struct {
	context.Context
	onWait func()
}

func (w watched) Done() <-chan struct{} {
	w.onWait()
	return w.Context.Done()
}

func TestCompileDoesNotOutwaitItsContextForConstants(t *testing.T) {
	const side = 1500
	r, g := newRig(t, "host"), graph.New()
	ones := g.Fill(f32(side, side), 1)
	outputAll(g, g.MatMul(ones, ones, graph.MatMulOptions{}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := program.Compile(watched{ctx, func() {
		if r.dev.MemoryStats().InUse > 0 {
			cancel()
		}
	}}, r.dev, g, fused)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, r.dev.Synchronize(t.Context()))
	assert.Zero(t, r.dev.MemoryStats().InUse)
}

func TestRearrangedWeightsAreNotHeldTwice(t *testing.T) {
	const layers, side, bytes = 24, 512, 24 * 2 * 512 * 512 * 4
	r, g := newRig(t, "host"), graph.New()
	x, want := g.Input("x", f32(2*side, side)), 0.0
	for i := range layers {
		weights := func(value int) graph.Value {
			want += float64(value) / 2
			return graph.Constant(g, slices.Repeat([]float32{float32(value)}, side*side), side, side)
		}
		x = g.Add(x, g.Concat(0, weights(i), weights(2*i)))
	}
	outputAll(g, g.ReduceMean(x, graph.ReduceOptions{}))
	p := r.compile(g, unfused)
	assert.Equal(t, bytes, p.Report().ConstantBytes)
	assert.Less(t, r.dev.MemoryStats().PeakInUse, bytes*5/4)
	assert.InDelta(t, want, r.run(p, make([]float64, 2*side*side))[0][0], 0.01)
}
