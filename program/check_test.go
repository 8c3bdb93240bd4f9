package program_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// negations has an input and an output of each size.
func negations(sizes ...int) *graph.Graph {
	g := graph.New()
	for i, size := range sizes {
		g.Output(fmt.Sprint("y", i), g.Neg(g.Input(fmt.Sprint("x", i), f32(size))))
	}
	return g
}

func TestRunRefusesExactlyTheOverlaps(t *testing.T) {
	r, sizes := newRig(t, "host"), []int{1, 0, 7, 2}
	p, memory := r.compile(negations(sizes...), unfused), must(executor.Upload(r.stream, make([]float32, 107)))
	rapid.Check(t, func(t *rapid.T) {
		var all tensors
		for i := range 2 * len(sizes) {
			at := int(rapid.Uint64().Draw(t, "place") * 0x9e3779b97f4a7c15 >> 32 % 100)
			all = append(all, must(memory.Slice(0, at, at+sizes[i%len(sizes)])))
		}
		overlap := false
		for i := len(sizes); i < len(all); i++ {
			for _, other := range all[:i] {
				overlap = overlap || all[i].Buffer().Overlaps(other.Buffer())
			}
		}
		if err := p.Run(t.Context(), r.stream, all[:len(sizes)], all[len(sizes):]); overlap {
			require.ErrorContains(t, err, "overlaps")
		} else {
			require.NoError(t, err)
		}
	})
}

// Under a context that has ended, Run makes its checks and nothing else.
func BenchmarkGrowthOfPorts(b *testing.B) {
	testenv.Growth(b, 300, func(b *testing.B, ports int) func() {
		r := newRig(b, "host")
		p := r.compile(negations(slices.Repeat([]int{1}, ports)...), unfused)
		in, out := r.upload(p), r.outputs(p)
		ctx, cancel := context.WithCancel(b.Context())
		cancel()
		require.ErrorIs(b, p.Run(ctx, r.stream, in, out), context.Canceled)
		return func() { _ = p.Run(ctx, r.stream, in, out) }
	})
}
