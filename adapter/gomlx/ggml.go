package gomlx

import (
	"github.com/gomlx/compute"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// unpack splits each byte of the U8 matrix x into fields of so many bits. Each run of bytes gives all of its lowest
// fields, then all of the next, and so on.
func (g lowering) unpack(x graph.Value, run, bits int) graph.Value {
	rows, size, fields := g.dims(x)[0], g.dims(x)[1], 8/bits
	units := graph.Constant(g.Graph, each(span(0, fields), func(i int) uint8 { return 1 << (i * bits) }), fields, 1)
	shifted := g.Div(g.Reshape(x, rows, size/run, 1, run), units)
	return g.Reshape(g.And(shifted, g.word(x, 1<<bits-1)), rows, size*fields)
}

// blocks reads the fields of a matrix that has one of GGML's blocks in each row. Offsets count bytes.
type blocks struct {
	lowering
	bytes graph.Value
}

func (b blocks) at(offset, size int) graph.Value { return b.columns(b.bytes, offset, offset+size) }
func (b blocks) float(x graph.Value) graph.Value { return b.cast(x, executor.F32) }

// scalar reads one number of each block, as a column.
func (b blocks) scalar(offset int, t executor.DType) graph.Value {
	return b.Reshape(b.float(b.Bitcast(b.at(offset, t.Size()), t)), b.dims(b.bytes)[0], 1)
}

func (b blocks) half(offset int) graph.Value { return b.scalar(offset, executor.F16) }

func (b blocks) int8s(offset, size int) graph.Value {
	return b.float(b.Cast(b.at(offset, size), executor.I8))
}

func (b blocks) fields(offset, size, run, bits int) graph.Value {
	return b.float(b.unpack(b.at(offset, size), run, bits))
}

// joined returns low + high*unit - bias.
func (b blocks) joined(low, high graph.Value, unit, bias float64) graph.Value {
	return b.plus(b.Add(low, b.times(high, unit)), -bias)
}

// runs holds F32 matrices with a row for each block, whose numbers are codes*scale - minimum. The codes are whole, and each
// column of the other two serves an equal run of them. minimum may be absent.
type runs struct{ codes, scale, minimum graph.Value }

// sixBitScaled applies the header that Q4_K and Q5_K share: two factors, then eight scales and eight minima of 6 bits.
func (b blocks) sixBitScaled(q graph.Value) runs {
	nibbles := b.fields(12, 4, 4, 4)
	eight := func(i int) graph.Value {
		first := b.at(4+4*i, 4)
		rest := b.joined(b.columns(nibbles, 4*i, 4*i+4), b.float(b.above(first, 6)), 16, 0)
		return b.Mul(b.half(2*i), b.Concat(1, b.float(b.And(first, b.word(first, 63))), rest))
	}
	return runs{q, eight(0), eight(1)}
}

func (b blocks) runs(t compute.GGMLQuantType) runs {
	switch t {
	case compute.GGMLQ4_0:
		return runs{b.plus(b.fields(2, 16, 16, 4), -8), b.half(0), absent}
	case compute.GGMLQ4_1:
		return runs{b.fields(4, 16, 16, 4), b.half(0), b.Neg(b.half(2))}
	case compute.GGMLQ5_0:
		return runs{b.joined(b.fields(6, 16, 16, 4), b.fields(2, 4, 1, 1), 16, 16), b.half(0), absent}
	case compute.GGMLQ5_1:
		return runs{b.joined(b.fields(8, 16, 16, 4), b.fields(4, 4, 1, 1), 16, 0), b.half(0), b.Neg(b.half(2))}
	case compute.GGMLQ8_0:
		return runs{b.int8s(2, 32), b.half(0), absent}
	case compute.GGMLIQ4NL:
		return runs{b.Gather(graph.Constant(b.Graph, compute.IQ4NLLookupTable[:]), b.unpack(b.at(2, 16), 16, 4), 0), b.half(0), absent}
	case compute.GGMLQ2_K:
		scales := b.fields(0, 16, 16, 4)
		return runs{b.fields(16, 64, 32, 2), b.Mul(b.half(80), b.columns(scales, 0, 16)), b.Mul(b.half(82), b.columns(scales, 16, 32))}
	case compute.GGMLQ3_K:
		scales := b.joined(b.fields(96, 8, 8, 4), b.fields(104, 4, 4, 2), 16, 32)
		return runs{b.joined(b.fields(32, 64, 32, 2), b.fields(0, 32, 32, 1), 4, 4), b.Mul(b.half(108), scales), absent}
	case compute.GGMLQ4_K:
		return b.sixBitScaled(b.fields(16, 128, 32, 4))
	case compute.GGMLQ5_K:
		return b.sixBitScaled(b.joined(b.fields(48, 128, 32, 4), b.fields(16, 32, 32, 1), 16, 0))
	case compute.GGMLQ6_K:
		return runs{b.joined(b.fields(0, 128, 64, 4), b.fields(128, 64, 32, 2), 16, 32), b.Mul(b.half(208), b.int8s(192, 16)), absent}
	case compute.GGMLQ8_K:
		return runs{b.int8s(4, 256), b.scalar(0, executor.F32), absent}
	}
	panic(refusal{unsupported("the GGML format %v is not supported", t)})
}

// blocksOf takes a U8 matrix whose rows are whole blocks.
func (g lowering) blocksOf(x graph.Value, t compute.GGMLQuantType) blocks {
	return blocks{g, g.Reshape(x, g.shapeOf(x).Len()/t.BytesPerBlock(), t.BytesPerBlock())}
}

// decodeGGML turns a U8 matrix whose rows are whole blocks into an F32 matrix.
func (g lowering) decodeGGML(x graph.Value, t compute.GGMLQuantType) graph.Value {
	r := g.blocksOf(x, t).runs(t)
	count := g.dims(r.scale)
	y := g.Mul(g.reshape(r.codes, count, []int{g.dims(r.codes)[1] / count[1]}), g.reshape(r.scale, count, ones(1)))
	if r.minimum != absent {
		y = g.Sub(y, g.reshape(r.minimum, count, ones(1)))
	}
	return g.Reshape(y, g.dims(x)[0], g.dims(x)[1]/t.BytesPerBlock()*t.ValuesPerBlock())
}
