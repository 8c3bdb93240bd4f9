package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

// operatorTest takes x, which holds 1, 2, 3 and so on, to y. These cover what ONNX's own cases leave out.
type operatorTest struct {
	opset    int
	in, out  []int
	graph    [][]byte
	want     []float32
	contains string
}

func (o operatorTest) model() []byte {
	var dims []any
	for _, d := range o.in {
		dims = append(dims, d)
	}
	return c.Model(o.opset, c.Input("x", c.F32, dims...), c.Output("y", c.F32), slices.Concat(o.graph...))
}

func unary(op string, attributes ...[]byte) [][]byte {
	return [][]byte{c.Node("n", op, operands{"x", "y"}, attributes...)}
}

func conv1D(attributes ...[]byte) [][]byte {
	return [][]byte{c.Floats("w", []int{1, 1, 2}, 10, 1), c.Node("n", "Conv", operands{"x", "w", "y"}, attributes...)}
}

// inF64 casts x, applies a node that takes wide to z, and casts that back.
func inF64(node ...[]byte) [][]byte {
	const f64 = 11
	return append(node,
		c.Node("", "Cast", operands{"x", "wide"}, c.Attribute("to", f64)), c.Node("", "Cast", operands{"z", "y"}, c.Attribute("to", c.F32)))
}

func half(name string, bits int) []byte {
	return c.Initializer(name, c.F16, []int{1}, c.Number(5, bits))
}

// windowed is an Attention whose scores are all equal, so that each query gives the mean of the values that it sees.
func windowed(want []float32, optional operands, attributes ...[]byte) operatorTest {
	return operatorTest{opset: 25, in: []int{1, 1, 4, 1}, want: want, graph: [][]byte{
		c.Floats("zeros", []int{1, 1, 4, 1}, 0, 0, 0, 0), c.Ints("three", 3),
		c.Node("n", "Attention", slices.Concat(operands{"zeros", "zeros", "x"}, optional, operands{"y"}), attributes...),
	}}
}

var operatorTests = map[string]operatorTest{
	"SAME_UPPER": {opset: 7, in: []int{1, 1, 3}, graph: conv1D(c.Attribute("auto_pad", "SAME_UPPER")), want: []float32{12, 23, 30}},
	"SAME_LOWER": {opset: 7, in: []int{1, 1, 3}, graph: conv1D(c.Attribute("auto_pad", "SAME_LOWER")), want: []float32{1, 12, 23}},
	"VALID, dilated": {
		opset: 7, in: []int{1, 1, 4}, out: []int{1, 1, 2}, want: []float32{13, 24},
		graph: conv1D(c.Attribute("auto_pad", "VALID"), c.Attribute("dilations", []int{2})),
	},
	"groups in 3D": {opset: 11, in: []int{1, 2, 2, 1, 1}, out: []int{1, 2, 1, 1, 1}, want: []float32{12, -1}, graph: [][]byte{
		c.Floats("w", []int{2, 1, 2, 1, 1}, 10, 1, 1, -1), c.Node("n", "Conv", operands{"x", "w", "y"}, c.Attribute("group", 2)),
	}},
	"Clip by attributes": {
		opset: 7, in: []int{7}, graph: unary("Clip", c.Attribute("min", 0.0), c.Attribute("max", 6.0)),
		want: []float32{1, 2, 3, 4, 5, 6, 6}, contains: `"n" = Relu6(`,
	},
	"Clip by inputs": {opset: 13, in: []int{1}, want: []float32{1}, contains: `"n" = Relu6(`, graph: [][]byte{
		c.Floats("low", nil, 0), c.Node("", "Constant", operands{"high"}, c.Attribute("value_float", 6.0)),
		c.Node("n", "Clip", operands{"x", "low", "high", "y"}),
	}},
	"Clip from above": {opset: 7, in: []int{3}, graph: unary("Clip", c.Attribute("max", 2.0)), want: []float32{1, 2, 2}},
	"old Softmax":     {opset: 11, in: []int{1, 2, 2}, graph: unary("Softmax"), want: []float32{0.0320586, 0.0871443, 0.2368828, 0.6439143}},
	"old LogSoftmax":  {opset: 11, in: []int{1, 2, 1}, graph: unary("LogSoftmax"), want: []float32{-1.3132617, -0.3132617}},
	"new Softmax":     {opset: 13, in: []int{1, 2, 1}, graph: unary("Softmax"), want: []float32{1, 1}},
	"old Slice": {
		opset: 9, in: []int{4}, out: []int{2}, want: []float32{3, 4},
		graph: unary("Slice", c.Attribute("starts", []int{-2}), c.Attribute("ends", []int{math.MaxInt})),
	},
	"Slice backwards from before the start": {opset: 13, in: []int{5}, out: []int{1}, want: []float32{1}, graph: [][]byte{
		c.Ints("start", -6), c.Ints("end", math.MinInt), c.Ints("back", -1),
		c.Node("n", "Slice", operands{"x", "start", "end", "back", "back", "y"}),
	}},
	"Upsample by an attribute": {
		opset: 7, in: []int{1, 2}, out: []int{2, 5}, want: []float32{1, 1, 1, 2, 2, 1, 1, 1, 2, 2},
		graph: unary("Upsample", c.Attribute("scales", []float32{2, 2.5})),
	},
	"Upsample by an input": {opset: 9, in: []int{2}, out: []int{4}, want: []float32{1, 1.5, 2, 2}, graph: [][]byte{
		c.Floats("scales", []int{1}, 2), c.Node("n", "Upsample", operands{"x", "scales", "y"}, c.Attribute("mode", "linear")),
	}},
	"a window to the left":  windowed([]float32{1, 1.5, 2.5, 3.5}, nil, c.Attribute("left_window_size", 1), c.Attribute("is_causal", 1)),
	"a window to the right": windowed([]float32{1.5, 2, 2.5, 2.5}, nil, c.Attribute("right_window_size", 1)),
	"a window on both sides, capped": windowed([]float32{1.5, 2, 2.5, 3}, nil,
		c.Attribute("left_window_size", 2), c.Attribute("right_window_size", 1), c.Attribute("softcap", 9.0)),
	"a window after cached keys": windowed([]float32{2.5, 1.5, 2.5, 3.5}, operands{"", "zeros", "x"},
		c.Attribute("left_window_size", 1), c.Attribute("right_window_size", 0)),
	"a window in a padded cache": windowed([]float32{0, 1, 2, 3}, operands{"", "", "", "three"},
		c.Attribute("left_window_size", 0), c.Attribute("right_window_size", 0)),
	"harmless attributes and an unread output": {
		opset: 7, in: []int{1}, want: []float32{1},
		graph: unary("Dropout", c.Attribute("ratio", 0.5), c.Attribute("__note", 1), c.Text(2, "mask")),
	},
	"Einsum of three, with a diagonal": {opset: 12, in: []int{2, 2}, out: []int{2}, want: []float32{130, 180}, graph: [][]byte{
		c.Floats("ten", []int{1}, 10), c.Node("n", "Einsum", operands{"x", "x", "ten", "y"}, c.Attribute("equation", "ii, ij, j -> j")),
	}},
	"Einsum with no result named": {
		opset: 12, in: []int{2, 1, 2}, out: []int{1, 2, 2}, want: []float32{1, 3, 2, 4},
		graph: unary("Einsum", c.Attribute("equation", "b...a")),
	},
	"Einsum for scores": {opset: 12, in: []int{1, 2, 2}, want: []float32{5, 11, 11, 25}, contains: "MatMul(%0, %0)", graph: [][]byte{
		c.Node("n", "Einsum", operands{"x", "x", "y"}, c.Attribute("equation", "bqd,bkd->bqk")),
	}},
	"integer MatMul": {opset: 13, in: []int{2, 2}, out: []int{2}, want: []float32{13, 16}, graph: [][]byte{
		c.Ints("row", -2, 5), c.Node("", "Cast", operands{"x", "ints"}, c.Attribute("to", c.I64)),
		c.Node("n", "MatMul", operands{"row", "ints", "z"}), c.Node("", "Cast", operands{"z", "y"}, c.Attribute("to", c.F32)),
	}},
	"a signed shift": {opset: 28, in: []int{1}, out: []int{4}, want: []float32{-3, -1, -1, -1}, graph: [][]byte{
		c.Ints("value", -5), c.Ints("by", 1, 63, 64, -1), c.Node("n", "BitShift", operands{"value", "by", "z"}, c.Attribute("direction", "RIGHT")),
		c.Node("", "Cast", operands{"z", "y"}, c.Attribute("to", c.F32)),
	}},
	"old Hardmax": {opset: 11, in: []int{1, 2, 2}, graph: unary("Hardmax"), want: []float32{0, 0, 0, 1}},
	"LpPool that overhangs": {
		opset: 18, in: []int{1, 1, 3}, out: []int{1, 1, 2}, want: []float32{3, 3},
		graph: unary("LpPool", c.Attribute("kernel_shape", []int{2}), c.Attribute("strides", []int{2}), c.Attribute("ceil_mode", 1), c.Attribute("p", 1)),
	},
	"GatherND": {opset: 13, in: []int{2, 2, 2}, out: []int{2}, want: []float32{7, 8}, graph: [][]byte{
		c.Ints("at", 1, -1), c.Node("n", "GatherND", operands{"x", "at", "y"}),
	}},
	"GatherND in a batch": {opset: 13, in: []int{2, 2, 2}, out: []int{2, 2}, want: []float32{3, 4, 5, 6}, graph: [][]byte{
		c.Ints("flat", 1, 0), c.Ints("dims", 2, 1), c.Node("", "Reshape", operands{"flat", "dims", "at"}),
		c.Node("n", "GatherND", operands{"x", "at", "y"}, c.Attribute("batch_dims", 1)),
	}},
	"Squeeze all": {opset: 13, in: []int{1, 2, 1}, out: []int{2}, graph: unary("Squeeze"), want: []float32{1, 2}},
	"spatial mean": {
		opset: 13, in: []int{1, 2, 1, 2}, out: []int{1, 2}, want: []float32{1.5, 3.5},
		graph: unary("ReduceMean", c.Attribute("axes", []int{-1, 2}), c.Attribute("keepdims", 0)),
	},
	"mean of axes apart": {
		opset: 13, in: []int{2, 2, 2}, out: []int{1, 2, 1}, want: []float32{3.5, 5.5},
		graph: unary("ReduceMean", c.Attribute("axes", []int{0, 2})),
	},
	"f16 parameters and no epsilon": {opset: 15, in: []int{2, 1}, want: []float32{1, 3}, graph: [][]byte{
		half("one", 0x3c00), half("tiny", 0x0400), half("root", 0x2400), // 2⁻¹⁴, and twice its square root
		c.Node("n", "BatchNormalization", operands{"x", "root", "one", "one", "tiny", "y"}, c.Attribute("epsilon", 0.0)),
	}},
	"old training": {opset: 9, in: []int{3, 1}, out: []int{1}, want: []float32{0.75*4 + 0.25*2/3}, graph: [][]byte{
		c.Floats("p", []int{1}, 4),
		c.Node("n", "BatchNormalization", operands{"x", "p", "p", "p", "p", "z"}, c.Text(2, "mean", "y"), c.Attribute("momentum", 0.75)),
	}},
	"training on nothing": {opset: 15, in: []int{0, 1}, out: []int{1}, want: []float32{4}, graph: [][]byte{
		c.Floats("p", []int{1}, 4),
		c.Node("n", "BatchNormalization", operands{"x", "p", "p", "p", "p", "z"}, c.Text(2, "y"), c.Attribute("training_mode", 1)),
	}},
	"a range that decides a shape": {opset: 13, in: []int{6}, out: []int{2, 3}, want: []float32{1, 2, 3, 4, 5, 6}, graph: [][]byte{
		c.Ints("two", 2), c.Ints("four", 4), c.Ints("one", 1),
		c.Node("", "Range", operands{"two", "four", "one", "dims"}), c.Node("n", "Reshape", operands{"x", "dims", "y"}),
	}},
	"f64 LogSoftmax": {opset: 13, in: []int{2}, want: []float32{-1.3132617, -0.3132617}, graph: inF64(c.Node("n", "LogSoftmax", operands{"wide", "z"}))},
	"f64 Attention": {
		opset: 23, in: []int{1, 1, 2, 1}, want: []float32{1, 1.8807971},
		graph: inF64(c.Node("n", "Attention", operands{"wide", "wide", "wide", "z"}, c.Attribute("is_causal", 1))),
	},
	"f64 InstanceNormalization": {opset: 13, in: []int{1, 1, 2}, want: []float32{0, 3}, graph: inF64(
		c.Node("", "ReduceMean", operands{"wide", "p"}, c.Attribute("axes", []int{1, 2}), c.Attribute("keepdims", 0)),
		c.Node("n", "InstanceNormalization", operands{"wide", "p", "p", "z"}, c.Attribute("epsilon", 0.0)),
	)},
	"old Pad": {
		opset: 7, in: []int{3}, want: []float32{9, 1, 2},
		graph: unary("Pad", c.Attribute("pads", []int{1, -1}), c.Attribute("value", 9.0)),
	},
	"old TopK": {opset: 9, in: []int{3}, out: []int{2}, want: []float32{3, 2}, graph: unary("TopK", c.Attribute("k", 2))},
	"old Resize": {opset: 10, in: []int{2}, out: []int{4}, want: []float32{1, 1.5, 2, 2}, graph: [][]byte{
		c.Floats("scales", []int{1}, 2), c.Node("n", "Resize", operands{"x", "scales", "y"}, c.Attribute("mode", "linear")),
	}},
	"old Resize, both ways": {opset: 10, in: []int{1, 4}, out: []int{2, 2}, want: []float32{1, 3, 1, 3}, graph: [][]byte{
		c.Floats("scales", []int{2}, 2, 0.6), c.Node("n", "Resize", operands{"x", "scales", "y"}),
	}},
	"Resize by 0.7": {opset: 13, in: []int{10}, out: []int{7}, want: []float32{1, 3, 4, 5, 7, 8, 10}, graph: [][]byte{
		c.Floats("scales", []int{1}, 0.7), c.Node("n", "Resize", operands{"x", "", "scales", "y"}),
	}},
	"Resize by a third": {opset: 13, in: []int{10}, out: []int{3}, want: []float32{1, 4, 7}, graph: [][]byte{
		c.Floats("scales", []int{1}, 1.0/3), c.Node("n", "Resize", operands{"x", "", "scales", "y"},
			c.Attribute("coordinate_transformation_mode", "asymmetric"), c.Attribute("nearest_mode", "floor")),
	}},
	"MaxPool past the whole input": {
		opset: 13, in: []int{1, 1, 2, 2}, out: []int{1, 1, 1, 1}, want: []float32{4},
		graph: unary("MaxPool", c.Attribute("kernel_shape", []int{3, 3}), c.Attribute("strides", []int{2, 2}), c.Attribute("ceil_mode", 1)),
	},
	"capped Attention with a row masked": {opset: 23, in: []int{1, 1, 2, 1}, want: []float32{1, 0}, graph: [][]byte{
		c.Initializer("mask", c.Bool, []int{2, 2}, c.Number(5, 1, 0, 0, 0)),
		c.Node("n", "Attention", operands{"x", "x", "x", "mask", "y"}, c.Attribute("softcap", 50.0)),
	}},
	"Resize keeps the aspect": {opset: 19, in: []int{1, 2}, out: []int{2, 4}, want: []float32{1, 1, 2, 2, 1, 1, 2, 2}, graph: [][]byte{
		c.Ints("sizes", 9, 4), c.Node("n", "Resize", operands{"x", "", "", "sizes", "y"}, c.Attribute("keep_aspect_ratio_policy", "not_larger")),
	}},
	"a scale for each row": {opset: 17, in: []int{2, 2}, want: []float32{-2, 2, -3, 3}, contains: "ReduceMean", graph: [][]byte{
		c.Floats("scale", []int{2, 1}, 2, 3), c.Node("n", "LayerNormalization", operands{"x", "scale", "y"}, c.Attribute("epsilon", 0.0)),
	}},
	"a scale for each group": {opset: 18, in: []int{1, 4, 1}, want: []float32{0, 4, 0, 6}, graph: [][]byte{
		c.Floats("p", []int{2}, 2, 3),
		c.Node("n", "GroupNormalization", operands{"x", "p", "p", "y"}, c.Attribute("num_groups", 2), c.Attribute("epsilon", 0.0)),
	}},
	"a padded DFT": {opset: 20, in: []int{1, 2, 1}, out: []int{1, 3, 2}, want: []float32{3, 0, 1, -2, -1, 0}, graph: [][]byte{
		c.Ints("four", 4), c.Node("n", "DFT", operands{"x", "four", "y"}, c.Attribute("onesided", 1)),
	}},
	// With the update gate shut and the reset gate at 1, each state is the input plus twice the last state.
	"GRU both ways, cut short": {opset: 14, in: []int{3, 1, 1}, out: []int{3, 2, 1, 1}, want: []float32{1, 5, 4, 2, 0, 0}, graph: [][]byte{
		c.Floats("w", []int{2, 3, 1}, 0, 0, 1, 0, 0, 1), c.Floats("r", []int{2, 3, 1}, 0, 0, 2, 0, 0, 2),
		c.Floats("b", []int{2, 6}, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0), c.Ints("lengths", 2),
		c.Node("n", "GRU", operands{"x", "w", "r", "b", "lengths", "y"}, c.Attribute("direction", "bidirectional"),
			c.Attribute("activations", slices.Repeat([]string{"Relu"}, 4)), c.Attribute("linear_before_reset", 1)),
	}},
	// The gates are clipped to 2, so the memory is 2*1 and then 2*2 - 1*2, and the output is twice that.
	"LSTM with clipped, coupled gates": {opset: 14, in: []int{2, 1, 1}, out: []int{2, 1, 1, 1}, want: []float32{4, 4}, graph: [][]byte{
		c.Floats("w", []int{1, 4, 1}, 5, 5, 5, 1), c.Floats("r", []int{1, 4, 1}, 0, 0, 0, 0),
		c.Node("n", "LSTM", operands{"x", "w", "r", "y"}, c.Attribute("activations", slices.Repeat([]string{"Relu"}, 3)),
			c.Attribute("clip", 2.0), c.Attribute("input_forget", 1)),
	}},
	"indices across channels": {opset: 12, in: []int{1, 2, 2}, out: []int{1, 2, 3}, want: []float32{0, 1, 1, 2, 3, 3}, graph: [][]byte{
		c.Node("n", "MaxPool", operands{"x", "z"}, c.Text(2, "at"), c.Attribute("kernel_shape", []int{2}), c.Attribute("pads", []int{1, 1})),
		c.Node("", "Cast", operands{"at", "y"}, c.Attribute("to", c.F32)),
	}},
}

func TestOperators(t *testing.T) {
	dev := open(t)
	for name, test := range operatorTests {
		t.Run(name, func(t *testing.T) {
			model := mustLoad(t, test.model())
			g, err := model.Graph(onnx.Bindings{})
			require.NoError(t, err)
			assert.Contains(t, g.String(), test.contains)
			x := tensor([]float32{}, test.in...)
			var data []float32
			for i := range x.Shape.Len() {
				data = append(data, float32(i+1))
			}
			if test.out == nil {
				test.out = test.in
			}
			for way, opts := range bothWays {
				out, err := model.Run(t.Context(), dev, tensors{"x": tensor(data, test.in...)}, opts)
				require.NoError(t, err, way)
				require.Equal(t, test.out, out["y"].Shape.Dims, way)
				assert.InDeltaSlice(t, test.want, elements[float32](t, out["y"]), 1e-5, way)
			}
		})
	}
}

// These are composed of other functions, whose steps could overflow or cancel.
func TestComposedFunctionsAtExtremes(t *testing.T) {
	dev := open(t)
	x := []float32{0, 1e-30, 1e-5, 0.3, 0.99999, 1, 1.00001, 2, 30, 89, 1e10, 1e25, 3e38, float32(math.Inf(1)), float32(math.NaN())}
	for _, v := range x {
		x = append(x, -v)
	}
	for op, exact := range map[string]func(float64) float64{
		"Asin": math.Asin, "Acos": math.Acos, "Atan": math.Atan, "Sinh": math.Sinh, "Cosh": math.Cosh,
		"Asinh": math.Asinh, "Acosh": math.Acosh, "Atanh": math.Atanh,
	} {
		model := mustLoad(t, operatorTest{opset: 22, in: []int{len(x)}, graph: unary(op)}.model())
		out, err := model.Run(t.Context(), dev, tensors{"x": tensor(x, len(x))}, bothWays["fused"])
		require.NoError(t, err)
		for i, got := range elements[float32](t, out["y"]) {
			if want := float64(float32(exact(float64(x[i])))); float64(got) != want {
				assert.False(t, math.IsInf(want, 0), "%s(%g) is %g", op, x[i], got)
				assert.InDelta(t, want, got, 2e-6*math.Abs(want), "%s(%g)", op, x[i])
			}
		}
	}
}

func refusalModel(node []byte) []byte {
	return c.Model(13, c.Input("x", c.F32, 1, 2, 3), c.Ints("five", 5), c.Ints("zeros", 0, 0, 0, 0), c.Ints("huge", 1<<40, 1<<40),
		c.Initializer("yes", c.Bool, nil, c.Number(5, 1)), node, c.Output("y", c.F32))
}

var refusals = map[string][]byte{
	"has 1 inputs, but needs 2":  c.Node("n", "Add", operands{"x", "y"}),
	"takes at most 1":            c.Node("n", "Relu", operands{"x", "x", "y"}),
	"input 2 is required":        c.Node("n", "Sum", operands{"x", "", "y"}),
	"yields only 1":              c.Node("n", "Relu", operands{"x", "z"}, c.Text(2, "y")),
	`output 2, "extra"`:          c.Node("n", "Relu", operands{"x", "y"}, c.Text(2, "extra")),
	`attributes ["a" "b"]`:       c.Node("n", "Relu", operands{"x", "y"}, c.Attribute("a", 1), c.Attribute("b", 1)),
	`attributes ["beta"]`:        c.Node("n", "Elu", operands{"x", "y"}, c.Attribute("beta", 1.0)),
	`attributes ["axis"]`:        c.Node("n", "Softmax", operands{"x", "y"}, c.Attribute("axis", 1), c.Attribute("axis", 2)),
	`attributes ["min"]`:         c.Node("n", "Clip", operands{"five", "five", "y"}, c.Attribute("min", 1.0)),
	"does not label the axes":    c.Node("n", "Einsum", operands{"x", "y"}, c.Attribute("equation", "ij->i")),
	"each once":                  c.Node("n", "Einsum", operands{"x", "y"}, c.Attribute("equation", "ijk->ii")),
	"as its label has elsewhere": c.Node("n", "Einsum", operands{"x", "x", "y"}, c.Attribute("equation", "ijk,ikj")),
	"differ in type":             c.Node("n", "Mul", operands{"x", "five", "y"}),
	"must have one rank":         c.Node("n", "Conv", operands{"x", "five", "y"}),
	"strides must hold 1":        c.Node("n", "Conv", operands{"x", "x", "y"}, c.Attribute("strides", []int{0})),
	"kernel_shape is [2]":        c.Node("n", "Conv", operands{"x", "x", "y"}, c.Attribute("kernel_shape", []int{2})),
	`auto_pad is "SAME"`:         c.Node("n", "Conv", operands{"x", "x", "y"}, c.Attribute("auto_pad", "SAME")),
	"no kernel_shape":            c.Node("n", "MaxPool", operands{"x", "y"}),
	"must both be matrices":      c.Node("n", "Gemm", operands{"x", "x", "y"}),
	"do not fit [5]":             c.Node("n", "Reshape", operands{"x", "five", "y"}),
	"position 3":                 c.Node("n", "Reshape", operands{"x", "zeros", "y"}),
	"no axis 5":                  c.Node("n", "Unsqueeze", operands{"x", "five", "y"}),
	"axis 0 is given twice":      c.Node("n", "ReduceMean", operands{"x", "zeros", "y"}),
	"its size is not 1":          c.Node("n", "Squeeze", operands{"x", "y"}, c.Attribute("axes", []int{1})),
	"want as many of each":       c.Node("n", "Slice", operands{"x", "five", "zeros", "y"}),
	"index 5 is outside":         c.Node("n", "Gather", operands{"x", "five", "y"}),
	"does not split into 1":      c.Node("n", "Split", operands{"x", "five", "y"}),
	"want two for each":          c.Node("n", "Pad", operands{"x", "five", "y"}),
	"k is 5":                     c.Node("n", "TopK", operands{"x", "five", "y"}),
	`mode "area" is not supp`:    c.Node("n", "Resize", operands{"x", "y"}, c.Attribute("mode", "area")),
	"heads of q_num_heads":       c.Node("n", "Attention", operands{"x", "x", "x", "y"}),
	"must have the dimensions":   c.Node("n", "LSTM", operands{"x", "x", "x", "y"}),
	"less the second":            c.Node("n", "SoftmaxCrossEntropyLoss", operands{"x", "five", "y"}),
	"do not make 0 groups":       c.Node("n", "GroupNormalization", operands{"x", "x", "x", "y"}),
	`"alpha" holds integers`:     c.Node("n", "LeakyRelu", operands{"x", "y"}, c.Attribute("alpha", 2)),
	`"axis" holds floats`:        c.Node("n", "Softmax", operands{"x", "y"}, c.Attribute("axis", 1.0)),
	`"perm" holds text`:          c.Node("n", "Transpose", operands{"x", "y"}, c.Attribute("perm", "021")),
	"but must hold text":         c.Node("n", "Gelu", operands{"x", "y"}, c.Attribute("approximate", 1)),
	"but must hold floats":       c.Node("n", "Constant", operands{"y"}, c.Attribute("value_floats", []int{1})),
	"overflows":                  c.Node("n", "ConstantOfShape", operands{"huge", "y"}),
	"type string":                c.Node("n", "Cast", operands{"x", "y"}, c.Attribute("to", 8)),
	"the ratio is 5":             c.Node("n", "Dropout", operands{"x", "five", "yes", "y"}),
	`"value_string" is not supp`: c.Node("n", "Constant", operands{"y"}, c.Attribute("value_string", "s")),
}

func TestOperatorsRefuse(t *testing.T) {
	for want, node := range refusals {
		_, err := mustLoad(t, refusalModel(node)).Graph(onnx.Bindings{})
		assert.ErrorContains(t, err, want)
		assert.Regexp(t, `^onnx: dir/m.onnx: \w+ "n": `, fmt.Sprint(err), want)
	}
}
