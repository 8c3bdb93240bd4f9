package onnx_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

const u8, i8, i32, u4, i4 = 2, 3, 6, 21, 22

// codes returns an initializer of random bytes, which are the same for one size.
func codes(name string, elem int, dims ...int) []byte {
	data := make([]byte, executor.Shape{Dims: dims}.Len())
	if elem == u4 || elem == i4 {
		data = data[:(len(data)+1)/2]
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return c.Initializer(name, elem, dims, c.Field(9, data))
}

// onCodes compares an operator from the codes q to the codes r with nodes from their numbers d to the numbers f.
// Scales are powers of two, so that both round alike.
func onCodes(in []int, fusion string, shared, short []byte, spelled ...[]byte) equivalence {
	decode := std("DequantizeLinear", "r,ys,z,y")
	return equivalence{
		in: in, fusion: fusion, short: join(short, decode),
		shared: join(shared, c.Floats("xs", nil, 0x1p-5), c.Floats("ys", nil, 0x1p-3), c.Initializer("z", u8, nil, c.Number(5, 101)),
			std("QuantizeLinear", "x,xs,z,q"), std("DequantizeLinear", "q,xs,z,d")),
		spelled: join(join(spelled...), std("QuantizeLinear", "f,ys,z,r"), decode),
	}
}

// codedWeights returns the codes w, their three scales ws and zero points wz along an axis, their numbers v, and a bias
// that is b in the units of the sums and fb as numbers.
func codedWeights(axis int, dims ...int) []byte {
	return join(codes("w", i8, dims...), c.Floats("ws", []int{3}, 0x1p-6, 0x1p-7, 0x1p-8), c.Initializer("wz", i8, []int{3}, c.Number(5, 3, -2, 0)),
		std("DequantizeLinear", "w,ws,wz,v", attr("axis", axis)),
		c.Initializer("b", i32, []int{3}, c.Number(5, 5000, -9000, 70)), std("Mul", "xs,ws,bs"), std("DequantizeLinear", "b,bs,fb", attr("axis", 0)))
}

func quantizedEquivalences() map[string]equivalence {
	padded, window := attr("pads", []int{1, 0, 0, 1}), attr("kernel_shape", []int{2, 2})
	last, second := attr("perm", []int{0, 2, 3, 1}), attr("perm", []int{0, 3, 1, 2})
	blocks := func(axis, size int) []byte { return join(attr("axis", axis), attr("block_size", size)) }
	dynamic := join(std("DynamicQuantizeLinear", "x,a", c.Text(2, "as", "az")), std("DequantizeLinear", "a,as,az,ad"), c.Floats("xs", nil, 0x1p-5))
	sizes := join(attr("K", 32), attr("N", 3), attr("block_size", 16))
	picks := join(c.Ints("at", 3, -1, 0), weights("s=20,2 t=2,20"))
	return map[string]equivalence{
		"QLinearConv": onCodes([]int{2, 6, 4, 4}, "", codedWeights(0, 3, 2, 2, 2),
			std("QLinearConv", "q,xs,z,w,ws,wz,ys,z,b,r", padded, attr("group", 3)), std("Conv", "d,v,fb,f", padded, attr("group", 3))),
		"QLinearConv, channels last": onCodes([]int{1, 4, 4, 2}, "", codedWeights(0, 3, 2, 1, 1),
			ms("QLinearConv", "q,xs,z,w,ws,wz,ys,z,r", attr("channels_last", 1)),
			std("Transpose", "d,t", second), std("Conv", "t,v,u"), std("Transpose", "u,f", last)),
		"Conv between Dequantize and Quantize": onCodes([]int{2, 4, 3, 3}, "quantized", codedWeights(0, 3, 4, 1, 1),
			join(std("Conv", "d,v,fb,f"), std("QuantizeLinear", "f,ys,z,r")),
			std("QLinearConv", "q,xs,z,w,ws,wz,ys,z,b,k"), std("DequantizeLinear", "k,ys,z,f")),
		"QLinearMatMul of a vector": onCodes([]int{8}, "", codedWeights(2, 2, 8, 3), std("QLinearMatMul", "q,xs,z,w,ws,wz,ys,z,r"), std("MatMul", "d,v,f")),
		"QLinearMatMul by row": onCodes([]int{3, 8}, "", codedWeights(1, 8, 3), std("QLinearMatMul", "q,ws,z,w,ws,wz,ys,z,r"),
			std("DequantizeLinear", "q,xs,z,e"), c.Floats("by", []int{3, 1}, 0.5, 0.25, 0.125), std("Mul", "e,by,g"), std("MatMul", "g,v,f")),
		"QGemm": onCodes([]int{8, 5}, "", codedWeights(0, 3, 8), ms("QGemm", "q,xs,z,w,ws,wz,b,ys,z,r", attr("transA", 1), attr("transB", 1), attr("alpha", 0.5)),
			std("Gemm", "d,v,fb,f", attr("transA", 1), attr("transB", 1), attr("alpha", 0.5), attr("beta", 0.5))),
		"QLinearAdd":     onCodes([]int{2, 3}, "", nil, ms("QLinearAdd", "q,xs,z,q,xs,z,ys,z,r"), std("Add", "d,d,f")),
		"QLinearConcat":  onCodes([]int{2, 3}, "", nil, ms("QLinearConcat", "ys,z,q,xs,z,q,xs,z,r", attr("axis", 1)), std("Concat", "d,d,f", attr("axis", 1))),
		"QLinearSoftmax": onCodes([]int{2, 2, 2}, "", nil, ms("QLinearSoftmax", "q,xs,z,ys,z,r", attr("opset", 13), attr("axis", 1)), std("Softmax", "d,f", attr("axis", 1))),
		"QLinearAveragePool": onCodes([]int{1, 3, 3, 2}, "", nil, ms("QLinearAveragePool", "q,xs,z,ys,z,r", window, attr("channels_last", 1)),
			std("Transpose", "d,t", second), std("AveragePool", "t,u", window), std("Transpose", "u,f", last)),
		"DynamicQuantizeMatMul": {
			in: []int{2, 4, 8}, shared: join(dynamic, codedWeights(1, 8, 3)),
			short: ms("DynamicQuantizeMatMul", "x,w,ws,wz,fb,y"), spelled: join(std("MatMul", "ad,v,p"), std("Add", "p,fb,y")),
		},
		"MatMulInteger, scaled": {
			in: []int{4, 8}, fusion: "quantized", shared: join(dynamic, codedWeights(1, 8, 3)),
			short: join(std("MatMulInteger", "a,w,az,wz,k"), std("Cast", "k,kf", attr("to", c.F32)), std("Mul", "as,ws,both"),
				std("Mul", "kf,both,p"), std("Add", "fb,p,y")),
			spelled: ms("MatMulIntegerToFloat", "a,w,as,ws,az,wz,fb,y"),
		},
		"MatMulIntegerToFloat with the columns' scales first": {
			in: []int{3, 8}, shared: join(dynamic, codedWeights(1, 8, 3)),
			short: ms("MatMulIntegerToFloat", "a,w,ws,as,az,wz,y"), spelled: std("MatMul", "ad,v,y"),
		},
		"MatMulIntegerToFloat with the rows' scales second": {
			in: []int{3, 8}, shared: join(dynamic, codes("w", i8, 8, 3), c.Floats("rows", []int{3, 1}, 0x1p-6, 0x1p-7, 0x1p-8)),
			short:   ms("MatMulIntegerToFloat", "a,w,as,rows,az,y"),
			spelled: join(std("Cast", "w,v", attr("to", c.F32)), std("Mul", "ad,rows,s"), std("MatMul", "s,v,y")),
		},
		"MatMulNBits": {
			in: []int{2, 32}, shared: join(codes("w", u8, 3, 2, 8), codes("wz", u8, 3), weights("s=3,2 b=3")),
			short: ms("MatMulNBits", "x,w,s,wz,,b,y", sizes),
			spelled: join(codes("w4", u4, 3, 32), codes("z4", u4, 3, 2), std("DequantizeLinear", "w4,s,z4,v", blocks(1, 16)),
				std("Gemm", "x,v,b,y", attr("transB", 1))),
		},
		"MatMul of four-bit blocks": {
			in: []int{2, 21}, fusion: "quantized", shared: join(codes("w", i4, 21, 3), weights("s=3,3"), std("DequantizeLinear", "w,s,v", blocks(0, 8))),
			short: std("MatMul", "x,v,y"), spelled: join(std("Neg", "v,n"), std("MatMul", "x,n,p"), std("Neg", "p,y")),
		},
		"GatherBlockQuantized": {
			in: []int{1}, shared: join(picks, codes("w", i4, 20, 20), codes("wz", i4, 20, 2)),
			short:   ms("GatherBlockQuantized", "w,at,s,wz,y", attr("block_size", 16)),
			spelled: join(std("DequantizeLinear", "w,s,wz,v", blocks(1, 16)), std("Gather", "v,at,y")),
		},
		"GatherBlockQuantized along its blocks": {
			in: []int{1}, shared: join(picks, codes("w", u4, 20, 20)),
			short:   ms("GatherBlockQuantized", "w,at,t,y", attr("block_size", 16), attr("quantize_axis", 0)),
			spelled: join(std("DequantizeLinear", "w,t,v", blocks(0, 16)), std("Gather", "v,at,y")),
		},
	}
}

func TestQuantizedOperatorsMatchSpelledOutGraphs(t *testing.T) {
	dev := open(t)
	for name, e := range quantizedEquivalences() {
		t.Run(name, func(t *testing.T) { e.check(t, dev) })
	}
}

func TestQuantizedOperatorsNameTheTensorAtFault(t *testing.T) {
	operands := join(codes("w", u8, 4, 8), codes("z", u8, 3), codes("signed", i8), codes("zero", u8), weights("one=1 three=3 blocks=4,3"))
	sizes := join(attr("K", 16), attr("N", 4), attr("block_size", 16))
	for want, node := range map[string][]byte{
		`the scale "three" is f32[3], but must have one number, or one for each place along axis 1 of "w"`: std("DequantizeLinear", "w,three,y"),
		`the zero point "z" is u8[3], but the scale "one" is f32[1]`:                                       std("QuantizeLinear", "x,one,z,y"),
		`the zero point "signed" is i8[], which is not the type`:                                           std("DequantizeLinear", "w,one,signed,y"),
		`"w" with the scale "blocks": the scale is f32[4 3], but axis 1 of u8[4 8] has 2 blocks of 4`:      std("DequantizeLinear", "w,blocks,y", attr("block_size", 4)),
		`"z" is u8[3], but must have one element or broadcast to [1 8]`: join(
			std("Transpose", "w,t"), std("MatMulInteger", "t,w,zero,z,y")),
		`"three" is f32[3], but K 16, N 4 and block_size 16 need 4 by 1 elements`: ms("MatMulNBits", "x,w,three,y", sizes),
		`"z" is u8[3], but must have one element, or one for each of 8 rows`: join(
			std("Transpose", "w,t"), std("MatMulInteger", "t,w,z,y")),
		`"four" is f32[4], but must have one element`: join(weights("four=4"), c.Initializer("b", i32, nil, c.Number(5, 1)),
			ms("QGemm", "w,one,zero,w,one,zero,b,four,zero,y", attr("transB", 1))),
		`"wide" is i32[1 2], but must have one element or broadcast to [4 1]`: join(codes("column", u8, 8, 1),
			c.Initializer("wide", i32, []int{1, 2}, c.Number(5, 1, 2)), ms("QGemm", "w,one,zero,column,one,zero,wide,y")),
		`the zero point "z" is u8[3], but the scale "rows" is f32[4 1]`: join(weights("rows=4,1"), c.Ints("at", 0),
			ms("GatherBlockQuantized", "w,at,rows,z,y", attr("bits", 8))),
		`codes of 3 bits are not supported`: ms("MatMulNBits", "x,w,three,y", sizes, attr("bits", 3)),
		`g_idx`:                             ms("MatMulNBits", "x,w,three,,z,y", sizes),
	} {
		_, err := mustLoad(t, operatorTest{opset: 25, in: []int{2, 16}, graph: [][]byte{operands, node}}.model()).Graph(onnx.Bindings{})
		assert.ErrorContains(t, err, want)
	}
}
