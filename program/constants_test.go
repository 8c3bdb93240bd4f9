package program_test

import (
	"context"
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
