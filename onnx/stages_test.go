package onnx_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

func serving(t *testing.T, model []byte, opts program.Options) *onnx.Session {
	session, err := mustLoad(t, model).NewSession(t.Context(), open(t), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close()) })
	return session
}

func TestSessionsRunControlFlowFromManyGoroutines(t *testing.T) {
	for name, test := range flows {
		session := serving(t, test.model, program.Options{})
		var runs sync.WaitGroup
		for i := range 3 * len(test.runs) / 2 {
			x, want := test.runs[2*i%len(test.runs)], test.runs[(2*i+1)%len(test.runs)]
			runs.Go(func() {
				got, err := session.Run(t.Context(), tensors{"x": tensor(x, len(x))})
				if assert.NoError(t, err, name) {
					assert.Equal(t, want, elements[float32](t, got["y"]), "%s, from %v", name, x)
				}
			})
		}
		runs.Wait()
	}
}

func TestOnlyANewSizeBuildsAStage(t *testing.T) {
	session := serving(t, flowing(c.Input("starts", c.I64, 3), c.Input("ends", c.I64, 3),
		c.Node("", "Loop", operands{"3", "", "y"}, c.Body("body", operands{"i", "go"}, operands{"go", "total"},
			do("Unsqueeze", "i", "first", "at"), do("Gather", "starts", "at", "start"), do("Gather", "ends", "at", "end"),
			do("Slice", "x", "start", "end", "bag"), c.Node("inner/sum", "ReduceSum", operands{"bag", "total"})))),
		program.Options{KeepFloat32: []string{"inner"}})
	run := func(starts, ends []int64, want ...float32) int {
		got, err := session.Run(t.Context(), tensors{"x": tensor(floats{1, 2, 4, 8, 16}, 5), "starts": tensor(starts, 3), "ends": tensor(ends, 3)})
		require.NoError(t, err)
		assert.Equal(t, want, elements[float32](t, got["y"]))
		return session.Stages()
	}
	built := run([]int64{0, 2, 4}, []int64{2, 4, 5}, 3, 12, 16)
	assert.Equal(t, built, run([]int64{1, -2, 1}, []int64{2, 99, 3}, 2, 24, 6), "the bags have moved, but keep their sizes")
	assert.Equal(t, built+1, run([]int64{0, 0, 0}, []int64{3, 3, 1}, 7, 7, 1))
}

func TestANarrowTypeLastsThroughStages(t *testing.T) {
	const int4 = 22
	session := serving(t, flowing(c.Input("like", int4), do("NonZero", "x", "at"), do("Gather", "x", "at", "kept"),
		do("CastLike", "kept", "like", "narrow"), c.Node("", "Cast", operands{"narrow", "y"}, c.Attribute("to", c.F32))), program.Options{})
	got, err := session.Run(t.Context(), tensors{"x": tensor(floats{0, 3, 9}, 3), "like": tensor([]int8{0})})
	require.NoError(t, err)
	assert.Equal(t, floats{3, -7}, elements[float32](t, got["y"]), "9 wraps in four bits")
}

func TestKeepFloat32ReachesIntoBranches(t *testing.T) {
	model := flowing(ifElse("positive", "y", c.Node("inner/product", "MatMul", operands{"x", "w", "r"}), do("MatMul", "x", "w", "r")), weights("w=64,64"))
	run := func(x float32, opts program.Options) []float32 {
		got, err := serving(t, model, opts).Run(t.Context(), tensors{"x": tensor(slices.Repeat(floats{x}, 64), 64)})
		require.NoError(t, err)
		return elements[float32](t, got["y"])
	}
	narrow := program.Options{Weights: "int4", KeepFloat32: []string{"inner"}}
	assert.Equal(t, run(1, program.Options{}), run(1, narrow))
	assert.NotEqual(t, run(-1, program.Options{}), run(-1, narrow), "the other branch is still quantised")
}
