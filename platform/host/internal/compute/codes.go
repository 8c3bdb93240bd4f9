package compute

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// byteValues holds the value of each byte, for each type of that size.
var byteValues = map[executor.DType]*[256]float32{
	executor.U8:     tabulate(func(code uint8) float32 { return float32(code) }),
	executor.I8:     tabulate(func(code uint8) float32 { return float32(int8(code)) }),
	executor.F8E4M3: tabulate(float8.E4M3.Value), executor.F8E4M3FNUZ: tabulate(float8.E4M3FNUZ.Value),
	executor.F8E5M2: tabulate(float8.E5M2.Value), executor.F8E5M2FNUZ: tabulate(float8.E5M2FNUZ.Value),
}

func tabulate(value func(uint8) float32) (table *[256]float32) {
	table = new([256]float32)
	for code := range table {
		table[code] = value(uint8(code))
	}
	return table
}

// codes is the quantised operand of a product.
type codes struct {
	blasdriver.QuantizedGEMM
	bytes []uint8
	// Integer codes have a format. Others have values.
	format      vector.Codes
	values      *[256]float32
	scale, zero parameters
}

func newCodes(p blasdriver.QuantizedGEMM, args Args) *codes {
	rows := p.Batch * p.N
	c := &codes{
		QuantizedGEMM: p, bytes: hostmem.Slice[uint8](args.Operands[1], rows*p.RowBytes()),
		scale: parameters{absent: 1}, zero: newParameters(p.Zero, args, 5, rows*p.Groups(), 0),
	}
	if !p.Integers() {
		c.scale = newParameters(p.Scale, args, 4, rows*p.Groups(), 1)
	}
	switch {
	case p.Levels:
		c.values = new([256]float32)
		copy(c.values[:], hostmem.Slice[float32](args.Operands[8], 1<<p.Bits))
	case p.Codes.IsFloat8():
		c.values = byteValues[p.Codes]
	default:
		c.format = vector.Codes{Bits: p.Bits, Signed: p.Codes == executor.I8}
	}
	return c
}

// block decodes some terms of some rows. It uses s.w, which holds the result, and s.extra.
func (c *codes) block(rows, inner span, s *scratch) matrix[float32] {
	m := dense[float32](&s.w, rows.len(), inner.len())
	groups, perRow, rowBytes := span{inner.start / c.Group, ceilDiv(inner.end, c.Group)}, c.Groups(), c.RowBytes()
	both := room[float32](&s.extra, 2*groups.len())
	scales, zeros := both[:groups.len()], both[groups.len():]
	for i := range m.rows {
		row := rows.start + i
		c.scale.load(scales, row*perRow+groups.start)
		c.zero.load(zeros, row*perRow+groups.start)
		for g, scale := range scales {
			terms := piece(groups.start+g, c.Group, c.K).within(inner)
			c.decode(m.row(i)[terms.start-inner.start:][:terms.len()], c.bytes[row*rowBytes:], terms.start, zeros[g], scale)
		}
	}
	return m
}

// dots sets each row of sums to the dot products of that of a with some rows, which it decodes in registers.
// It uses s.extra.
func (c *codes) dots(sums, a matrix[float32], rows span, s *scratch) {
	perRow := c.Groups()
	for part := range rows.pieces(ceilDiv(8*pieceSize, c.RowBytes())) {
		both := dense[float32](&s.extra, 2, part.len()*perRow)
		c.zero.load(both.row(0), part.start*perRow)
		c.scale.load(both.row(1), part.start*perRow)
		for i := range sums.rows {
			dst := sums.row(i)[part.start-rows.start:][:part.len()]
			c.format.Dots(dst, a.row(i), c.bytes[part.start*c.RowBytes():], both.row(0), both.row(1), c.Group)
		}
	}
}

// decode fills dst from a row's codes, from the first'th on.
func (c *codes) decode(dst []float32, row []uint8, first int, zero, scale float32) {
	switch {
	case c.values == nil:
		c.format.Decode(dst, row, first, zero, scale)
	case c.Bits == 8:
		decodeBytes(dst, row[first:], c.values, zero, scale)
	case c.Bits == 4 && (first|len(dst))%2 == 0:
		var values [16]float32
		for code := range values {
			values[code] = (c.values[code] - zero) * scale
		}
		for i, pair := range row[first/2:][:len(dst)/2] {
			*(*[2]float32)(dst[2*i:]) = [2]float32{values[pair&15], values[pair>>4]}
		}
	default:
		for i := range dst {
			bit := (first + i) * c.Bits
			dst[i] = (c.values[row[bit/8]>>(bit%8)&(1<<c.Bits-1)] - zero) * scale
		}
	}
}

func decodeBytes(dst []float32, src []uint8, values *[256]float32, zero, scale float32) {
	for i, code := range src[:len(dst)] {
		dst[i] = (values[code] - zero) * scale
	}
}

// widenBytes fills dst with the values of bytes of some type, less zero.
func widenBytes(dst []float32, src []uint8, dtype executor.DType, zero float32) {
	if dtype.IsFloat8() {
		decodeBytes(dst, src, byteValues[dtype], zero, 1)
	} else {
		vector.Codes{Bits: 8, Signed: dtype == executor.I8}.Decode(dst, src, 0, zero, 1)
	}
}

// parameters is a Scale or a Zero of any type, or none.
type parameters struct {
	floats *array[float32]
	bytes  []uint8
	dtype  executor.DType
	absent float32
}

func newParameters(dtype executor.DType, args Args, operand, n int, absent float32) parameters {
	switch {
	case dtype == 0:
		return parameters{absent: absent}
	case dtype.IsFloat():
		return parameters{floats: floats(dtype, args.Operands[operand], n)}
	}
	return parameters{bytes: hostmem.Slice[uint8](args.Operands[operand], n), dtype: dtype}
}

func (p *parameters) load(dst []float32, offset int) {
	switch {
	case p.floats != nil:
		p.floats.load(dst, offset)
	case p.bytes != nil:
		widenBytes(dst, p.bytes[offset:], p.dtype, 0)
	default:
		vector.Fill(dst, p.absent)
	}
}
