package onnx

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

var (
	anyInt = rapid.OneOf(rapid.Int64Range(1, 2), rapid.Int64Range(-3, 4),
		rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt32, 1 << 40, math.MaxInt64}))
	anyAttribute = rapid.Custom(func(t *rapid.T) *onnxpb.Attribute {
		return &onnxpb.Attribute{
			Name: rapid.SampledFrom([]string{
				"kernel_shape", "axis", "axes", "pads", "strides", "dilations", "auto_pad", "ceil_mode", "group", "perm", "to",
				"starts", "ends", "start", "end", "keepdims", "training_mode", "min", "max", "value", "value_ints", "allowzero",
				"q_num_heads", "kv_num_heads", "is_causal", "num_groups", "hidden_size", "layout", "onesided", "inverse", "output_shape",
				"output_padding", "split", "k", "size", "ignore_index", "equation", "p", "num_heads", "mode", "antialias", "sampling_ratio",
				"groups", "offset_group", "blocksize", "pooled_shape", "unidirectional", "do_rotary", "qkv_hidden_sizes", "v_num_heads",
				"block_size", "K", "N", "bits", "gather_axis", "quantize_axis", "channels_last", "output_dtype",
			}).Draw(t, "name"),
			Ints: rapid.SliceOfN(anyInt, 0, 4).Draw(t, "ints"),
			Text: rapid.SampledFrom([]string{"", "VALID", "SAME_UPPER", "cubic", "i...i,...i"}).Draw(t, "text"),
		}
	})
	// anyNode is a model of one node, whose inputs are small and whose attributes are arbitrary.
	anyNode = rapid.Custom(func(t *rapid.T) *onnxpb.Model {
		n := &onnxpb.Node{
			Op:         rapid.SampledFrom(slices.Sorted(maps.Keys(operators))).Draw(t, "op"),
			Attributes: rapid.SliceOfN(anyAttribute, 0, 4).Draw(t, "attributes"),
			Outputs:    []string{"y", "z"}[:rapid.IntRange(1, 2).Draw(t, "outputs")],
		}
		g := &onnxpb.Graph{Nodes: []*onnxpb.Node{n}, Outputs: []onnxpb.ValueInfo{{Name: n.Outputs[len(n.Outputs)-1]}}}
		op := operators[n.Op]
		quantized := quantizedOperators[n.Op].build != nil || ortQuantizedOperators[n.Op].build != nil
		for i := range op.inputs + rapid.IntRange(0, min(op.optional, 17)).Draw(t, "optional") {
			n.Inputs = append(n.Inputs, strconv.Itoa(i))
			addOperand(t, g, n.Inputs[i], slices.Contains(op.static, i), quantized)
		}
		return &onnxpb.Model{Opset: rapid.IntRange(oldestOpset, 25).Draw(t, "opset"), Graph: g}
	})
)

func addOperand(t *rapid.T, g *onnxpb.Graph, name string, static, quantized bool) {
	const f32, u8, i64 = 1, 2, 7
	shape := executor.F32.Shape(rapid.SliceOfN(rapid.IntRange(0, 3), 0, 4).Draw(t, "dims")...)
	switch {
	case quantized && rapid.Bool().Draw(t, "codes"):
		shape.DType = executor.U8
		g.Initializers = append(g.Initializers, &onnxpb.Tensor{Name: name, Type: u8, Shape: shape, Data: slices.Repeat([]byte{1}, shape.Size())})
	case static || rapid.IntRange(0, 5).Draw(t, "indices") == 0:
		ints := rapid.SliceOfN(anyInt, 0, 3).Draw(t, "elements")
		g.Initializers = append(g.Initializers, &onnxpb.Tensor{Name: name, Type: i64, Shape: executor.I64.Shape(len(ints)), Data: hostmem.Bytes(ints)})
	case rapid.Bool().Draw(t, "constant"):
		g.Initializers = append(g.Initializers, &onnxpb.Tensor{Name: name, Type: f32, Shape: shape, Data: make([]byte, shape.Size())})
	default:
		input := onnxpb.ValueInfo{Name: name, Type: f32, Dims: []onnxpb.Dim{}}
		for _, size := range shape.Dims {
			input.Dims = append(input.Dims, onnxpb.Dim{Size: size})
		}
		g.Inputs = append(g.Inputs, input)
	}
}

// Mutating a file's bytes seldom gets as far as an operator, so this starts from well-formed messages.
func TestAnyNodeBuildsOrIsRefused(t *testing.T) {
	const trials = 10000
	built := 0
	for seed := range trials {
		model, err := newModel("m", anyNode.Example(seed))
		require.NoError(t, err)
		require.NotPanics(t, func() { _, err = model.Graph(Bindings{}) }, "seed %d", seed)
		// Attributes are found to be unread only once the operator has been built.
		if err == nil || strings.Contains(err.Error(), "unsupported attributes") {
			built++
			continue
		}
		require.True(t, errors.Is(err, executor.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), "seed %d: %v", seed, err)
	}
	require.Greater(t, built, trials/10)
}
