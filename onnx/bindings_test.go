package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

type (
	shapes  = map[string]executor.Shape
	tensors = map[string]onnx.Tensor
)

var pair = c.Model(13, c.Input("a", c.F32, "n", 2), c.Input("b", c.F32, "n", "m"),
	c.Node("", "Concat", operands{"a", "b", "y"}, c.Attribute("axis", 1)), c.Output("y", c.F32))

func TestBindings(t *testing.T) {
	f32 := executor.F32.Shape
	for want, b := range map[string]onnx.Bindings{
		"f32[3 6]": {Dims: map[string]int{"n": 3, "m": 4}},
		"f32[5 9]": {Shapes: shapes{"b": f32(5, 7)}},
		"f32[0 3]": {Shapes: shapes{"a": f32(0, 2)}, DefaultDim: 1},
		"f32[1 4]": {Constants: tensors{"b": tensor([]float32{1, 2}, 1, 2)}},
	} {
		g, err := mustLoad(t, pair).Graph(b)
		require.NoError(t, err)
		assert.Contains(t, g.String(), "Concat(%0, %1) "+want)
	}
	for want, b := range map[string]onnx.Bindings{
		`input "a": dimension "n" of f32[n 2] has no size`: {},
		`no dimension "k": the model takes a f32[n 2], b`:  {Dims: map[string]int{"k": 1}},
		`no input "c"`:                           {Shapes: shapes{"c": f32()}},
		"wants f32[n 2], but was given f32[1 3]": {Shapes: shapes{"a": f32(1, 3)}},
		"wants f32[n 2], but was given f32[2]":   {Shapes: shapes{"a": f32(2)}},
		"wants f32[n 2], but was given f64[1 2]": {Shapes: shapes{"a": executor.F64.Shape(1, 2)}},
		`"n" is 4 here, but 3 in input "a"`:      {Shapes: shapes{"a": f32(3, 2), "b": f32(4, 2)}},
		"negative":                               {DefaultDim: -1},
		"but Data has 0":                         {Constants: tensors{"a": {Shape: f32(1, 2)}}},
	} {
		_, err := mustLoad(t, pair).Graph(b)
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestInputThatDecidesAShape(t *testing.T) {
	model := mustLoad(t, c.Model(13, c.Input("x", c.F32, "n"), c.Input("k", c.I64, 1),
		c.Node("", "Shape", operands{"x", "n"}),
		c.Node("", "Div", operands{"n", "k", "rows"}),
		c.Node("", "Concat", operands{"rows", "k", "dims"}, c.Attribute("axis", 0)),
		c.Node("", "Reshape", operands{"x", "dims", "y"}), c.Output("y", c.F32)))
	assert.False(t, model.Inputs()[0].Static)
	assert.True(t, model.Inputs()[1].Static)

	_, err := model.Graph(onnx.Bindings{DefaultDim: 6})
	assert.ErrorContains(t, err, `input "k": its elements decide a shape`)

	dev, x := open(t), tensor(make([]float32, 6), 6)
	out, err := model.Run(t.Context(), dev, tensors{"x": x, "k": tensor([]int64{2}, 1)}, program.Options{})
	require.NoError(t, err)
	assert.Equal(t, []int{3, 2}, out["y"].Shape.Dims)
	assert.Zero(t, dev.MemoryStats().InUse)

	_, err = model.Run(t.Context(), dev, tensors{"x": x}, program.Options{})
	assert.ErrorContains(t, err, `input "k" is missing`)
}

func TestPlaceholderDimensionsAreIndependent(t *testing.T) {
	f32 := executor.F32.Shape
	for _, name := range []string{"None", "*", "-1"} {
		model := mustLoad(t, c.Model(13, c.Input("a", c.F32, name, name), c.Input("b", c.F32, name, name),
			c.Node("", "MatMul", operands{"a", "b", "y"}), c.Output("y", c.F32)))
		for want, b := range map[string]onnx.Bindings{
			"f32[2 4]": {Shapes: shapes{"a": f32(2, 3), "b": f32(3, 4)}},
			"f32[2 3]": {Shapes: shapes{"a": f32(2, 3)}, DefaultDim: 3},
			"f32[2 5]": {Shapes: shapes{"a": f32(2, 5)}, Dims: map[string]int{name: 5}},
			"f32[6 6]": {Shapes: shapes{"a": f32(6, 6)}},
		} {
			g, err := model.Graph(b)
			require.NoError(t, err, name)
			assert.Contains(t, g.String(), "MatMul(%0, %1) "+want)
		}
	}
}

func TestOptionalInputs(t *testing.T) {
	model := mustLoad(t, c.Model(13, c.Input("w", c.F32, "n"), c.Floats("w", []int{2}, 1, 2), c.Input("dims", c.I64, 2), c.Ints("dims", 1, -1),
		c.Floats("fixed", nil, 10), c.Node("", "Mul", operands{"w", "fixed", "m"}),
		c.Node("", "Reshape", operands{"m", "dims", "y"}), c.Output("y", c.F32)))
	assert.Empty(t, model.Inputs())
	assert.Len(t, model.OptionalInputs(), 2)
	dev := open(t)
	for _, test := range []struct {
		given tensors
		want  onnx.Tensor
	}{
		{tensors{"w": tensor([]float32{3, 4, 5}, 3)}, tensor([]float32{30, 40, 50}, 1, 3)},
		{tensors{"dims": tensor([]int64{2, 1}, 2)}, tensor([]float32{10, 20}, 2, 1)},
		{nil, tensor([]float32{10, 20}, 1, 2)},
	} {
		out, err := model.Run(t.Context(), dev, test.given, program.Options{})
		require.NoError(t, err)
		assert.Equal(t, test.want, out["y"])
	}
	_, err := model.Graph(onnx.Bindings{Shapes: shapes{"fixed": executor.F32.Shape()}})
	assert.ErrorContains(t, err, `no input "fixed"`)
	_, err = model.Graph(onnx.Bindings{Shapes: shapes{"w": executor.F64.Shape(2)}})
	assert.ErrorContains(t, err, "wants f32[n]")
}
