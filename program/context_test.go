package program_test

import (
	"cmp"
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/program"
)

// expiring is a context that ends once it has been consulted a number of times. It notes the longest that the process
// has worked without consulting it.
type expiring struct {
	context.Context
	mu            sync.Mutex
	left          int
	last, longest time.Duration
}

func (w *expiring) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := testenv.ProcessorTime()
	w.last, w.longest = now, max(w.longest, now-w.last)
	if w.left--; w.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// recurrence is unrolled, and has a backward pass.
func recurrence(steps int) *graph.Graph {
	g := graph.New()
	x, w := g.Input("x", f32(1, 4)), g.Fill(f32(4, 4), 0.5)
	state := x
	for range steps {
		state = g.Tanh(g.Add(g.Mul(g.MatMul(state, w, graph.MatMulOptions{}), state), x))
	}
	outputAll(g, state, g.Gradients(g.ReduceSum(state, graph.ReduceOptions{}), x)[0])
	return g
}

func TestCompileHeedsItsContextThroughout(t *testing.T) {
	r, g := newRig(t, "host"), recurrence(1000)
	start := testenv.ProcessorTime()
	ctx := &expiring{Context: t.Context(), left: math.MaxInt, last: start}
	_, err := program.Compile(ctx, r.dev, g, fused)
	require.NoError(t, cmp.Or(err, ctx.Err()))
	t.Log(ctx.longest, "of", ctx.last-start)
	assert.LessOrEqual(t, ctx.longest, (ctx.last-start)/5)
}

func TestCompileStopsCleanlyWhereverItsContextEnds(t *testing.T) {
	r, g, opts := newRig(t, "host"), recurrence(1), fused
	opts.Precision = executor.F16
	for consulted := 0; ; consulted++ {
		p, err := program.Compile(&expiring{Context: t.Context(), left: consulted}, r.dev, g, opts)
		if err == nil {
			require.Greater(t, consulted, 100)
			require.NoError(t, p.Close())
			return
		}
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, r.dev.Synchronize(t.Context()))
		require.Zero(t, r.dev.MemoryStats().InUse)
	}
}
