package onnx_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

// ms returns a node of ONNX Runtime's domain. Its operands are separated by commas, and the last is its output.
func ms(op, names string, more ...[]byte) []byte {
	return std(op, names, append(more, c.Text(7, "com.microsoft"))...)
}

func std(op, names string, more ...[]byte) []byte {
	return c.Node("", op, strings.Split(names, ","), more...)
}

func join(parts ...[]byte) []byte { return slices.Concat(parts...) }

var attr = c.Attribute

// noise gives the same numbers for the same dimensions and seed.
func noise(seed uint64, dims ...int) onnx.Tensor {
	random := rand.New(rand.NewPCG(seed, 0))
	data := make([]float32, executor.F32.Shape(dims...).Len())
	for i := range data {
		data[i] = float32(random.NormFloat64())
	}
	return tensor(data, dims...)
}

func constantOf(name string, t onnx.Tensor) []byte {
	elem := map[executor.DType]int{executor.F32: c.F32, executor.I32: 6, executor.I64: c.I64, executor.Bool: c.Bool}[t.Shape.DType]
	return c.Initializer(name, elem, t.Shape.Dims, c.Field(9, t.Data))
}

// weights returns initializers of noise, from a list such as "w=8,4 b=4".
func weights(list string) (fields []byte) {
	for i, item := range strings.Fields(list) {
		name, sizes, _ := strings.Cut(item, "=")
		var dims []int
		for size := range strings.SplitSeq(sizes, ",") {
			n, _ := strconv.Atoi(size)
			dims = append(dims, n)
		}
		fields = append(fields, constantOf(name, noise(uint64(i+1), dims...))...)
	}
	return fields
}

// equivalence is two graphs that take x to y alike. They share some fields.
type equivalence struct {
	in                     []int
	shared, short, spelled []byte
	// fusion is a pattern that must be found in the short one.
	fusion string
}

var (
	twoHeads   = attr("num_heads", 2)
	plainHeads = join(attr("q_num_heads", 2), attr("kv_num_heads", 2))
	projection = join(std("MatMul", "x,w,p"), std("Add", "p,b,qkv"),
		c.Node("", "Split", operands{"qkv", "q"}, c.Text(2, "k", "v"), attr("axis", 2), attr("num_outputs", 3)))
	padded = join(constantOf("lengths", tensor([]int32{3, 1}, 2)), constantOf("ones", tensor([]int32{1, 1, 1, 1, 0, 0}, 2, 3)),
		constantOf("seen", tensor([]bool{true, true, true, true, false, false}, 2, 1, 1, 3)))
	groups = join(attr("num_heads", 2), attr("kv_num_heads", 1))
	toNHWC = attr("perm", []int{0, 2, 3, 1})
	toNCHW = attr("perm", []int{0, 3, 1, 2})
)

var ortEquivalences = map[string]equivalence{
	"Gelu": {in: []int{2, 4}, short: ms("Gelu", "x,y"), spelled: std("Gelu", "x,y")},
	"BiasGelu": {
		in: []int{2, 4}, shared: join(weights("w=4,4 b=4"), std("MatMul", "x,w,p")), fusion: "matmul",
		short: ms("BiasGelu", "p,b,y"), spelled: join(std("Add", "p,b,s"), std("Gelu", "s,y")),
	},
	"FastGelu": {in: []int{2, 4}, short: ms("FastGelu", "x,y"), spelled: std("Gelu", "x,y", attr("approximate", "tanh"))},
	"QuickGelu": {
		in: []int{2, 4}, short: ms("QuickGelu", "x,y"),
		spelled: join(c.Floats("a", nil, 1.702), std("Mul", "x,a,s"), std("Sigmoid", "s,g"), std("Mul", "x,g,y")),
	},
	"BiasSplitGelu": {
		in: []int{1, 2, 4}, shared: weights("b=4"), short: ms("BiasSplitGelu", "x,b,y"),
		spelled: join(std("Add", "x,b,s"), std("Split", "s,l", c.Text(2, "r"), attr("axis", 2), attr("num_outputs", 2)), std("Gelu", "r,g"), std("Mul", "l,g,y")),
	},
	"BiasAdd": {in: []int{1, 2, 4}, shared: weights("b=4 s=1,2,4"), short: ms("BiasAdd", "x,b,s,y"), spelled: std("Sum", "x,b,s,y")},
	"FusedMatMul": {
		in: []int{3, 2, 4}, shared: weights("w=2,5,4"),
		short:   ms("FusedMatMul", "x,w,y", attr("transBatchA", 1), attr("transB", 1), attr("alpha", 0.5)),
		spelled: join(std("Einsum", "x,w,p", attr("equation", "mbk,bnk->bmn")), c.Floats("half", nil, 0.5), std("Mul", "p,half,y")),
	},
	"FusedGemm": {
		in: []int{3, 4}, shared: weights("w=4,5 b=5"),
		short:   ms("FusedGemm", "x,w,b,y", attr("activation", "LeakyRelu"), attr("activation_alpha", 0.25)),
		spelled: join(std("Gemm", "x,w,b,p"), std("LeakyRelu", "p,y", attr("alpha", 0.25))),
	},
	"FusedGemm with a threshold": {
		in: []int{3, 4}, shared: weights("w=4,5"),
		short:   ms("FusedGemm", "x,w,y", attr("activation", "ThresholdedRelu"), attr("activation_alpha", 0.25)),
		spelled: join(std("Gemm", "x,w,p"), std("ThresholdedRelu", "p,y", attr("alpha", 0.25))),
	},
	"FusedConv": {
		in: []int{1, 2, 3, 3}, shared: weights("w=2,2,1,1 b=2"), fusion: "convadd",
		short:   ms("FusedConv", "x,w,b,x,y", attr("activation", "Clip"), attr("activation_params", []float32{0, 6})),
		spelled: join(std("Conv", "x,w,b,p"), std("Add", "p,x,s"), c.Floats("low", nil, 0), c.Floats("high", nil, 6), std("Clip", "s,low,high,y")),
	},
	"NhwcConv": {
		in: []int{1, 4, 5, 2}, shared: weights("w=3,3,2,2"), short: ms("NhwcConv", "x,w,y", attr("auto_pad", "SAME_UPPER")),
		spelled: join(std("Transpose", "x,a", toNCHW), std("Transpose", "w,f", toNCHW),
			std("Conv", "a,f,p", attr("auto_pad", "SAME_UPPER")), std("Transpose", "p,y", toNHWC)),
	},
	"GroupNorm": {
		in: []int{2, 4, 2, 3}, shared: weights("g=4 b=4"),
		short:   ms("GroupNorm", "x,g,b,y", attr("groups", 2), attr("channels_last", 0), attr("activation", 0)),
		spelled: std("GroupNormalization", "x,g,b,y", attr("num_groups", 2)),
	},
	"SkipGroupNorm": {
		in: []int{2, 2, 3, 4}, shared: weights("g=4 b=4 skip=2,4 bias=4"),
		short: ms("SkipGroupNorm", "x,g,b,skip,bias,y", attr("groups", 2), attr("activation", 1)),
		spelled: join(c.Ints("axes", 1, 2), std("Unsqueeze", "skip,axes,u"), std("Sum", "x,u,bias,s"), std("Transpose", "s,a", toNCHW),
			std("GroupNormalization", "a,g,b,n", attr("num_groups", 2)), std("Transpose", "n,t", toNHWC), std("Swish", "t,y")),
	},
	"SimplifiedLayerNormalization": {
		in: []int{2, 4}, shared: weights("g=4"), short: std("SimplifiedLayerNormalization", "x,g,y"), spelled: std("RMSNormalization", "x,g,y"),
	},
	"SkipLayerNormalization": {
		in: []int{2, 3, 4}, shared: join(weights("g=4 b=4 bias=4"), std("Tanh", "x,skip")), fusion: "addnorm",
		short:   ms("SkipLayerNormalization", "x,skip,g,b,bias,y"),
		spelled: join(std("Sum", "x,skip,bias,s"), std("LayerNormalization", "s,g,b,y", attr("epsilon", 1e-12))),
	},
	"SkipSimplifiedLayerNormalization": {
		in: []int{2, 3, 4}, shared: join(weights("g=4"), std("Tanh", "x,skip"), std("Mul", "n,s,y")), fusion: "addnorm",
		short:   ms("SkipSimplifiedLayerNormalization", "x,skip,g,n", c.Text(2, "", "", "s"), attr("epsilon", 0.5)),
		spelled: join(std("Add", "x,skip,s"), std("RMSNormalization", "s,g,n", attr("epsilon", 0.5))),
	},
	"EmbedLayerNormalization": {
		in: []int{4, 6}, shared: join(weights("places=3,6 kinds=2,6 g=6 b=6"), padded, constantOf("ids", tensor([]int32{3, 1, 2, 0, 3, 3}, 2, 3)),
			std("Cast", "count,f", attr("to", c.F32)), std("Einsum", "n,f,y", attr("equation", "bsh,b->bsh"))),
		short: ms("EmbedLayerNormalization", "ids,ones,x,places,kinds,g,b,ones,n", c.Text(2, "count")),
		spelled: join(std("Gather", "x,ids,words"), std("Gather", "kinds,ones,k"), std("Sum", "words,places,k,s"),
			std("LayerNormalization", "s,g,b,n", attr("epsilon", 1e-12)), std("Identity", "lengths,count")),
	},
	"RotaryEmbedding": {
		in: []int{1, 3, 8}, shared: join(weights("cos=6,2 sin=6,2"), c.Ints("first", 2), constantOf("all", tensor([]int64{2, 3, 4}, 1, 3))),
		short: ms("RotaryEmbedding", "x,first,cos,sin,y"), spelled: std("RotaryEmbedding", "x,cos,sin,all,y", twoHeads),
	},
	"Attention with lengths": {
		in: []int{2, 3, 8}, shared: join(weights("w=8,24 b=24"), padded), fusion: "attention",
		short: ms("Attention", "x,w,b,lengths,y", twoHeads), spelled: join(projection, std("Attention", "q,k,v,seen,y", plainHeads)),
	},
	"Attention with a past": {
		in: []int{2, 3, 8}, shared: weights("w=8,24 b=24 past=2,2,2,5,4"),
		short: ms("Attention", "x,w,b,,past,y", twoHeads, attr("unidirectional", 1)),
		spelled: join(projection, constantOf("0", tensor([]int64{0})), constantOf("1", tensor([]int64{1})), std("Gather", "past,0,pk"),
			std("Gather", "past,1,pv"), std("Attention", "q,k,v,,pk,pv,y", plainHeads, attr("is_causal", 1))),
	},
	"MultiHeadAttention": {
		in: []int{2, 3, 8}, shared: join(weights("w=8,24 b=24"), padded, projection,
			std("Split", "p,q0", c.Text(2, "k0", "v0"), attr("axis", 2), attr("num_outputs", 3))),
		short: ms("MultiHeadAttention", "q0,k0,v0,b,ones,y", twoHeads), spelled: std("Attention", "q,k,v,seen,y", plainHeads),
	},
	"MultiHeadAttention, packed": {
		in: []int{2, 3, 2, 3, 4}, short: ms("MultiHeadAttention", "x,y", twoHeads),
		spelled: join(std("Transpose", "x,t", attr("perm", []int{0, 1, 3, 2, 4})), c.Ints("dims", 2, 3, 24), std("Reshape", "t,dims,p"),
			std("Split", "p,q", c.Text(2, "k", "v"), attr("axis", 2), attr("num_outputs", 3)), std("Attention", "q,k,v,y", plainHeads)),
	},
	"GroupQueryAttention of a prompt": {
		in: []int{1, 3, 8}, shared: join(weights("k=1,3,4 v=1,3,4 cos=6,2 sin=6,2"), c.Ints("last", 2), c.Ints("total", 3)),
		short: ms("GroupQueryAttention", "x,k,v,,,last,total,cos,sin,y", groups, attr("do_rotary", 1), attr("local_window_size", 2)),
		spelled: join(constantOf("at", tensor([]int64{0, 1, 2}, 1, 3)), std("RotaryEmbedding", "x,cos,sin,at,rq", twoHeads),
			std("RotaryEmbedding", "k,cos,sin,at,rk", attr("num_heads", 1)),
			std("Attention", "rq,rk,v,y", attr("q_num_heads", 2), attr("kv_num_heads", 1), attr("is_causal", 1), attr("left_window_size", 1))),
	},
	"GroupQueryAttention of a step, normalised": {
		in: []int{2, 1, 8}, shared: join(weights("k=2,1,4 v=2,1,4 pk=2,1,6,4 pv=2,1,6,4 qn=4 kn=4"), c.Ints("last", 4, 2), c.Ints("total", 5)),
		short: ms("GroupQueryAttention", "x,k,v,pk,pv,last,total,,,,,,,,qn,kn,y", groups),
		spelled: join(c.Ints("heads", 2, -1, 1, 4), c.Ints("lengths", 5, 3), c.Ints("flat", 2, 1, 8),
			std("Reshape", "x,heads,q4"), std("Reshape", "k,heads,k4"), std("Reshape", "v,heads,v4"),
			std("RMSNormalization", "q4,qn,nq", attr("epsilon", 1e-6)), std("RMSNormalization", "k4,kn,nk", attr("epsilon", 1e-6)),
			std("TensorScatter", "pk,nk,last,ck"), std("TensorScatter", "pv,v4,last,cv"),
			std("Attention", "nq,ck,cv,,,,lengths,o"), std("Reshape", "o,flat,y")),
	},
}

func (e equivalence) check(t *testing.T, dev *executor.Device) {
	const opset = 29
	model := func(nodes []byte) *onnx.Model {
		return mustLoad(t, operatorTest{opset: opset, in: e.in, graph: [][]byte{e.shared, nodes}}.model())
	}
	inputs := tensors{"x": noise(0, e.in...)}
	want, err := model(e.spelled).Run(t.Context(), dev, inputs, bothWays["unfused"])
	require.NoError(t, err)
	for way, opts := range bothWays {
		got, err := model(e.short).Run(t.Context(), dev, inputs, opts)
		require.NoError(t, err, way)
		require.Equal(t, want["y"].Shape, got["y"].Shape, way)
		assert.InDeltaSlice(t, elements[float32](t, want["y"]), elements[float32](t, got["y"]), 1e-4, way)
	}
	if e.fusion != "" {
		g, err := model(e.short).Graph(onnx.Bindings{})
		require.NoError(t, err)
		_, report, err := fusion.Apply(g, bothWays["fused"].Fusion)
		require.NoError(t, err)
		assert.Contains(t, report.Fusions, e.fusion)
	}
}

func TestORTOperatorsMatchSpelledOutGraphs(t *testing.T) {
	dev := open(t)
	for name, e := range ortEquivalences {
		t.Run(name, func(t *testing.T) { e.check(t, dev) })
	}
}

func grouped(count int) equivalence {
	return equivalence{
		in: []int{2, 4}, shared: join(weights(fmt.Sprintf("w=%d,4,3 b=%[1]d,3", count)), constantOf("to", tensor([]int64{2, 0, 1, 2}, 2, 2))),
		short:   std("GroupedMatMul", "x,w,to,b,y"),
		spelled: join(std("Gather", "w,to,ws"), std("Gather", "b,to,bs"), std("Einsum", "x,ws,p", attr("equation", "mk,mskn->msn")), std("Add", "p,bs,y")),
	}
}

// ONNX's own cases leave these out.
func TestOperatorsMatchSpelledOutGraphs(t *testing.T) {
	dev := open(t)
	bins := join(attr("output_height", 2), attr("output_width", 2))
	for name, e := range map[string]equivalence{
		"GroupedMatMul of few groups": grouped(3), "GroupedMatMul of many groups": grouped(9),
		"GeGLU":          {in: []int{5}, shared: weights("b=5"), short: std("GeGLU", "x,b,y"), spelled: join(std("Gelu", "x,g"), std("Mul", "g,b,y"))},
		"SwiGLU":         {in: []int{5}, shared: weights("b=5"), short: std("SwiGLU", "x,b,y"), spelled: join(std("Swish", "x,g"), std("Mul", "g,b,y"))},
		"Log1p of Expm1": {in: []int{5}, short: join(std("Expm1", "x,e"), std("Log1p", "e,y")), spelled: std("Identity", "x,y")},
		"LogCumSumExp": {
			in: []int{11, 2}, short: std("LogCumSumExp", "x,y"),
			spelled: join(c.Ints("axis", 0), std("Exp", "x,e"), std("CumSum", "e,axis,s"), std("Log", "s,y")),
		},
		"Det of a product": {
			in: []int{2, 4, 4}, shared: join(weights("w=4,4"), c.Floats("half", nil, 0.5), std("Mul", "x,half,a")),
			short:   join(std("MatMul", "a,w,p"), std("Det", "p,y")),
			spelled: join(std("Det", "a,da"), std("Det", "w,dw"), std("Mul", "da,dw,y")),
		},
		// Each bin is between 2 and 3 pixels wide. The second region overhangs.
		"RoiAlign that counts its own samples": {
			in: []int{2, 2, 6, 7}, shared: join(c.Floats("boxes", []int{2, 4}, 0.3, 1, 5, 5.5, -2, 3, 3.5, 8), c.Ints("images", 1, 0)),
			short: std("RoiAlign", "x,boxes,images,y", bins), spelled: std("RoiAlign", "x,boxes,images,y", bins, attr("sampling_ratio", 3)),
		},
		"MaxRoiPool": {
			in: []int{1, 2, 7, 11}, shared: c.Floats("boxes", []int{1, 5}, 0, 1, 1, 10, 6),
			short: std("MaxRoiPool", "x,boxes,y", attr("pooled_shape", []int{2, 2})),
			spelled: join(c.Ints("from", 1, 1), c.Ints("to", 7, 11), c.Ints("axes", 2, 3), std("Slice", "x,from,to,axes,s"),
				std("MaxPool", "s,y", attr("kernel_shape", []int{3, 5}), attr("strides", []int{3, 5}))),
		},
		"BatchNormalization in f64": {
			in: []int{2, 3, 2}, shared: join(weights("g=3 b=3 m=3"), c.Floats("v", []int{3}, 1, 2, 3)),
			short: join(inF64(std("BatchNormalization", "wide,g,b,m,v,z"))...), spelled: std("BatchNormalization", "x,g,b,m,v,y"),
		},
		"Resize that crops to the nearest": {
			in: []int{5}, shared: join(c.Floats("roi", []int{2}, 0.75, 0.25), c.Ints("size", 3), c.Ints("at", 3, 2, 1)),
			short:   std("Resize", "x,roi,,size,y", attr("coordinate_transformation_mode", "tf_crop_and_resize")),
			spelled: std("Gather", "x,at,y"),
		},
	} {
		t.Run(name, func(t *testing.T) { e.check(t, dev) })
	}
}

func TestScalarBiasOfAttentionIsRefused(t *testing.T) {
	model := mustLoad(t, refusalModel(ms("MultiHeadAttention", "x,x,x,yes,y", attr("num_heads", 1))))
	_, err := model.Graph(onnx.Bindings{})
	assert.ErrorContains(t, err, "has no axis 0")
}
