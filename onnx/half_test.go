package onnx_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

// Each model takes x, which is 30000, to a result that F16 holds, in F16 itself or under that precision.
func TestHalfOperatorsDoNotOverflow(t *testing.T) {
	const f16 = 10
	for name, test := range map[string]struct {
		nodes [][]byte
		want  float32
	}{
		"Mean": {[][]byte{c.Node("", "Gemm", operands{"h", "one", "p"}), c.Node("", "Mean", operands{"p", "p", "p", "z"})}, 30000},
		"Gemm": {[][]byte{c.Node("", "Gemm", operands{"h", "h", "z"}, c.Attribute("alpha", 1e-8))}, 9},
		"two alphas": {[][]byte{
			c.Node("", "Gemm", operands{"h", "h", "a"}, c.Attribute("alpha", 1e-8)),
			c.Node("", "Gemm", operands{"h", "h", "b"}, c.Attribute("alpha", 1e-7)), c.Node("", "Sub", operands{"b", "a", "z"}),
		}, 81},
		"ReduceL2": {[][]byte{c.Node("", "ReduceL2", operands{"h", "z"})}, 30000},
	} {
		for _, dtype := range []int{f16, c.F32} {
			model, err := load(c.Model(17, c.Input("x", c.F32, 1, 1), c.Output("y", c.F32), c.Floats("unit", []int{1, 1}, 1),
				c.Node("", "Cast", operands{"x", "h"}, c.Attribute("to", dtype)), c.Node("", "Cast", operands{"unit", "one"}, c.Attribute("to", dtype)),
				slices.Concat(test.nodes...), c.Node("", "Cast", operands{"z", "y"}, c.Attribute("to", c.F32))))
			require.NoError(t, err)
			for way, opts := range bothWays {
				opts.Precision = executor.F16
				out, err := model.Run(t.Context(), open(t), map[string]onnx.Tensor{"x": tensor([]float32{30000}, 1, 1)}, opts)
				require.NoError(t, err)
				assert.InEpsilon(t, test.want, elements[float32](t, out["y"])[0], 1e-3, "%s of type %d, %s", name, dtype, way)
			}
		}
	}
}
