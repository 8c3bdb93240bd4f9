package onnx_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// On the host, enqueuing a step allocates several times what running it does, which tells a replay from a plain run.
func TestAStepIsReplayedWhereverItsInputsLie(t *testing.T) {
	const tokens, negations = 12, 200
	body := std("Exp", "mask,w0")
	for i := range negations {
		body = join(body, std("Neg", fmt.Sprintf("w%d,w%d", i, i+1)))
	}
	// The mask comes first, and must not be taken for the new positions.
	m := mustLoad(t, c.Model(18, c.Input("mask", c.F32, "batch", "total"), c.Input("x", c.F32, "batch", "length", 2), c.Input("past", c.F32, "batch", "past", 2),
		c.Output("y", c.F32), c.Output("present", c.F32), c.Ints("[1]", 1), c.Ints("[-1]", -1),
		along(1, "Concat", "past", "x", "present"), body, std("Identity", fmt.Sprintf("w%d,w", negations)), weighed))
	dev := open(t)
	cache := must(newSession(t, m, dev, program.Options{Fusion: fusion.Options{Enable: fusion.Off}}).NewCache(nil))
	stream, elements := must(dev.NewStream()), must(onnx.Elements[float32](noise(1, tokens, 2)))
	xs, masks := must(executor.Upload(stream, elements, 1, tokens, 2)), must(executor.Upload(stream, make([]float32, tokens), 1, tokens))
	seen, sums := 0, make([]float32, 2)
	step := func() {
		inputs := map[string]*executor.Tensor{"x": must(xs.Slice(1, seen, seen+1)), "mask": must(masks.Slice(1, 0, seen+1))}
		y := must(cache.Enqueue(t.Context(), stream, inputs))["y"]
		sums[0], sums[1], seen = sums[0]+elements[2*seen], sums[1]+elements[2*seen+1], seen+1
		assert.InDeltaSlice(t, sums, must(executor.Download[float32](t.Context(), stream, y)), 1e-5)
		require.NoError(t, y.Free())
	}
	step()
	// Each of these runs one step more than it counts.
	plain := testing.AllocsPerRun(1, step)
	step()
	assert.Less(t, testing.AllocsPerRun(5, step), plain/2)
	require.NoError(t, cache.Close())
}
