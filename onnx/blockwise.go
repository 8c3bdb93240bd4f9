package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// These are ONNX Runtime's operators on weights that are quantised in blocks.

// unpack returns the first n codes of each row of bytes.
func (c *call) unpack(x *value, bits, n int) *value {
	if bits == 8 {
		return x
	}
	if last := x.shape.Rank() - 1; last < 0 || x.shape.Dims[last] != (n*bits+7)/8 {
		return c.invalid("%q is %v, but each of its rows must hold %d codes of %d bits", x.name, x.shape, n, bits)
	}
	return c.slice(c.add(ir.UnpackCodes{Bits: bits}, x), x.shape.Rank()-1, 0, n)
}

func (c *call) codeBits() int {
	bits := c.int("bits", 4)
	if bits != 2 && bits != 4 && bits != 8 {
		c.unsupported("codes of %d bits are not supported: want 2, 4 or 8", bits)
	}
	return bits
}

// blockedMatrix describes weights with a row of k codes for each of n columns of the result.
type blockedMatrix struct {
	*call
	n, k, block, blocks int
}

func (c *call) blockedMatrix() blockedMatrix {
	m := blockedMatrix{call: c, n: c.int("N", 0), k: c.int("K", 0), block: c.int("block_size", 0)}
	switch a := c.inputs[0]; {
	case m.block < 8 || m.block%8 != 0 || m.block > math.MaxInt32:
		c.invalid("block_size is %d, but that of %q must be a multiple of 8", m.block, c.inputs[1].name)
	case m.n < 0 || m.n > math.MaxInt32 || a.shape.Rank() == 0 || a.shape.Dims[a.shape.Rank()-1] != m.k:
		c.invalid("%q is %v, which does not suit K %d and N %d", a.name, a.shape, m.k, m.n)
	default:
		m.blocks = (m.k + m.block - 1) / m.block
	}
	return m
}

// rows returns v as a matrix of n rows.
func (m blockedMatrix) rows(v *value, length int) *value {
	if v.shape.Len() != m.n*length {
		return m.invalid("%q is %v, but K %d, N %d and block_size %d need %d by %d elements", v.name, v.shape, m.k, m.n, m.block, m.n, length)
	}
	return m.reshape(v, m.n, length)
}

func (m blockedMatrix) multiply(codes *value, bits int, s ir.Scaling[*value]) *value {
	a := m.inputs[0]
	dims := a.shape.Dims[:a.shape.Rank()-1]
	if len(dims) == 0 {
		a = m.reshape(a, 1, m.k)
	}
	has, args := s.After(a, codes)
	return m.reshape(m.add(ir.QuantizedMatMul{Bits: bits, Group: m.block, Has: has}, args...), append(slices.Clone(dims), m.n)...)
}

func matMulNBits(c *call) *value {
	m, bits := c.blockedMatrix(), c.codeBits()
	if c.flag("weight_prepacked") {
		c.unsupported("weights that are packed for one kind of device (weight_prepacked) are not supported")
	}
	if c.input(4) != nil {
		c.unsupported("g_idx, which gives each term a block of its own, is not supported: quantise without reordering")
	}
	if c.err != nil {
		return nil
	}
	codes := c.slice(m.rows(c.inputs[1], m.blocks*m.block*bits/8), 1, 0, (m.k*bits+7)/8)
	s := ir.Scaling[*value]{Scale: m.rows(c.inputs[2], m.blocks), Bias: c.input(5)}
	switch zero := c.input(3); {
	case zero == nil:
		s.Zero = c.full(executor.U8, float64(int(1)<<(bits-1)), m.n, m.blocks)
	case zero.shape.DType.IsFloat():
		s.Zero = m.rows(zero, m.blocks)
	default:
		s.Zero = c.unpack(m.rows(zero, (m.blocks*bits+7)/8), bits, m.blocks)
	}
	return m.multiply(codes, bits, s)
}

// bnb4Levels holds the values of the codes under each quant_type: FP4, and NF4, which are quantiles of the normal distribution.
var bnb4Levels = map[int][]float32{
	0: {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25},
	1: {
		-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
		0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
	},
}

func matMulBnb4(c *call) *value {
	if c.int("transB", 1) == 0 {
		return c.unsupported("transB 0, which is for training, is not supported")
	}
	m, levels := c.blockedMatrix(), bnb4Levels[c.int("quant_type", -1)]
	switch {
	case c.err != nil:
		return nil
	case levels == nil:
		return c.invalid("quant_type must be 0, for FP4, or 1, for NF4")
	case m.k%m.block != 0:
		return c.unsupported("blocks of %d do not divide the rows of %q, which have %d codes", m.block, c.inputs[1].name, m.k)
	}
	// A byte has its first code in its high half.
	codes := m.rows(c.inputs[1], m.k/2)
	codes = c.apply(expr.Add, c.with(expr.Mul, codes, 16), c.with(expr.Div, codes, 16))
	return m.multiply(codes, 4, ir.Scaling[*value]{Scale: m.rows(c.inputs[2], m.blocks), Levels: literal(c, levels, len(levels))})
}

// gatherBlockQuantized keeps the table packed, and decodes what it picks.
func gatherBlockQuantized(c *call) *value {
	x, indices, block := coded{c.inputs[0], c.inputs[2], c.input(3)}, c.inputs[1], c.int("block_size", 128)
	rank, bits, dims := x.codes.shape.Rank(), c.codeBits(), slices.Clone(x.codes.shape.Dims)
	along, blocked := cmp.Or(c.axes(rank, c.int("gather_axis", 0))...), cmp.Or(c.axes(rank, c.int("quantize_axis", 1))...)
	if c.checkZero(x.zero, x.codes.elementType()); c.err != nil || x.scale.shape.Rank() != rank {
		return c.invalid("the scale %q is %v, but must have the rank of %v", x.scale.name, x.scale.shape, x.codes.shape)
	}
	last := rank - 1
	switch narrow := x.codes.narrow.IntegerBits(); {
	case x.codes.elementType() == elementType{held: executor.U8}:
		if dims[last] *= 8 / bits; x.zero == nil {
			x.zero = c.full(executor.U8, float64(int(1)<<(bits-1)), x.scale.shape.Dims...)
		} else {
			x.zero = c.unpack(x.zero, bits, x.scale.shape.Dims[last])
		}
	case narrow != 0:
		x.codes, bits = c.add(ir.PackCodes{Bits: narrow}, x.codes), narrow
	default:
		bits = 8
	}
	if given := c.input(3); given != nil && !slices.Equal(x.zero.shape.Dims, x.scale.shape.Dims) {
		return c.invalid("the zero point %q is %v, but the scale %q is %v", given.name, given.shape, x.scale.name, x.scale.shape)
	}
	if along == last {
		x.codes, bits = c.unpack(x.codes, bits, dims[last]), 8
	}
	op := ir.Blocked{Op: ir.Dequantize{To: x.scale.shape.DType}, Axis: blocked, Block: cmp.Or(block, dims[blocked])}
	parameters, shapes := present(x.scale, x.zero), []executor.Shape{x.codes.shape.DType.Shape(dims...)}
	for _, p := range parameters {
		shapes = append(shapes, p.shape)
	}
	if _, err := op.Infer(shapes, nil); err != nil || c.err != nil {
		return c.invalid("%q with the scale %q: %w", c.inputs[0].name, x.scale.name, err)
	}
	args := []*value{c.unpack(c.gather(x.codes, indices, along), bits, dims[last])}
	if along == blocked {
		indices = c.cast(indices, executor.I64)
		place := c.apply(expr.Select, c.with(expr.Less, indices, 0), c.with(expr.Add, indices, float64(dims[along])), indices)
		outside := c.apply(expr.Or, c.with(expr.Less, place, 0), c.with(expr.GreaterEqual, place, float64(dims[along])))
		indices = c.unless(outside, float64(dims[along]), c.with(expr.Div, place, float64(op.Block)))
	}
	for _, p := range parameters {
		if along != blocked && p.shape.Dims[along] != dims[along] {
			p = c.spread(p, slices.Replace(slices.Clone(p.shape.Dims), along, along+1, dims[along])...)
		}
		args = append(args, c.gather(p, indices, along))
	}
	if along == blocked {
		return c.add(op.Op, args...)
	}
	if blocked > along {
		op.Axis += indices.shape.Rank() - 1
	}
	return c.add(op, args...)
}
