package graph

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Quantization says what numbers some codes stand for: (code - Zero) * Scale.
type Quantization struct {
	// Scale is a float. Zero, if it is set, has the type of the codes or is a float, and is never packed.
	// Both broadcast to the numbers, so a scalar serves a whole tensor, and a column serves each row of a matrix.
	Scale, Zero Value
	// Block, unless it is 0, is the number of successive elements along Axis that share a scale and a zero point.
	// Those then have the rank of the numbers, and one element for each block along Axis. The last block may be short.
	Axis, Block int
	// Bits is 4 or 2 for codes that are packed into I8 or U8 along the last axis, from each byte's lowest bits up.
	// It is 0 or 8 for codes that are not.
	Bits int
}

func (q Quantization) packedBits() int {
	if q.Bits == 8 {
		return 0
	}
	return q.Bits
}

func (g *Graph) scaled(op ir.Pointwise, x Value, q Quantization) Value {
	if q.Block != 0 {
		return g.add(ir.Blocked{Op: op, Axis: q.Axis, Block: q.Block}, withOptional(q.Zero, x, q.Scale)...)
	}
	return g.add(op, withOptional(q.Zero, x, q.Scale)...)
}

// Quantize returns the codes of x, as integers of 8 or 16 bits or as eight-bit floats. As in ONNX, it rounds x / Scale
// with ties to even, adds Zero, and saturates. If codes are packed, zeros fill each row's last byte.
func (g *Graph) Quantize(x Value, to executor.DType, q Quantization) Value {
	codes := g.scaled(ir.Quantize{To: to, Bits: q.packedBits()}, x, q)
	if q.packedBits() != 0 {
		return g.add(ir.PackCodes{Bits: q.Bits}, codes)
	}
	return codes
}

// Dequantize returns the numbers that codes stand for, in the type of Scale. If they are packed, it yields all that the bytes hold.
func (g *Graph) Dequantize(codes Value, q Quantization) Value {
	if q.packedBits() != 0 {
		codes = g.add(ir.UnpackCodes{Bits: q.Bits}, codes)
	}
	return g.scaled(ir.Dequantize{To: q.Scale.Shape().DType, Bits: q.packedBits()}, codes, q)
}

// QuantizedMatMulOptions shapes [Graph.QuantizedMatMul]. Each field is that of blas.QuantizedGEMMConfig, which gives the
// formulas, and an operand is absent unless it is set.
type QuantizedMatMulOptions struct {
	Bits, Group                             int
	Scale, Zero, Bias, ZeroA, ZeroC, Levels Value
	Result                                  executor.DType
	Relu                                    bool
}

// QuantizedMatMul multiplies a, which is [..., M, K], by the transpose of N rows of codes, which stay narrow in memory.
// a is a float of any width, or else I8 or U8, whose sums are exact. It has no gradient.
func (g *Graph) QuantizedMatMul(a, codes Value, opts QuantizedMatMulOptions) Value {
	has, args := ir.Scaling[Value]{
		Bias: opts.Bias, Scale: opts.Scale, Zero: opts.Zero, ZeroIn: opts.ZeroA, ZeroOut: opts.ZeroC, Levels: opts.Levels,
	}.After(a, codes)
	return g.add(ir.QuantizedMatMul{Bits: opts.Bits, Group: opts.Group, Result: opts.Result, Relu: opts.Relu, Has: has}, args...)
}

// QuantizedConvOptions shapes [Graph.QuantizedConv]. Each field is that of dnn.QuantizedConvConfig, which gives the
// formula, and an operand is absent unless it is set. Bias is I32 or F32.
type QuantizedConvOptions struct {
	ConvOptions
	Scale, ZeroX, ZeroW, ZeroY Value
	Result                     executor.DType
	Relu                       bool
}

// QuantizedConv is [Graph.Conv] for an x and a w of I8 or U8, whose sums are exact. It has no gradient.
func (g *Graph) QuantizedConv(x, w Value, opts QuantizedConvOptions) Value {
	has, args := ir.Scaling[Value]{Bias: opts.Bias, Scale: opts.Scale, Zero: opts.ZeroW, ZeroIn: opts.ZeroX, ZeroOut: opts.ZeroY}.After(x, w)
	return g.add(ir.QuantizedConv{Window: opts.op(), Result: opts.Result, Relu: opts.Relu, Has: has}, args...)
}
