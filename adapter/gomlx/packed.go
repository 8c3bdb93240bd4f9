package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Operations see integers of less than a byte as I8 or U8. They are stored as one vector of such bytes, each filled from
// its lowest bits up, unless their shape is dynamic, which only a value inside a function can be.

// isBytes reports whether values of a shape are stored as such a vector.
func isBytes(shape shapes.Shape) bool { return shape.DType.IsPacked() && !shape.IsDynamic() }

// fromStored returns a value of the given shape as operations see it.
func (tr *translation) fromStored(x graph.Value, shape shapes.Shape) graph.Value {
	if !isBytes(shape) {
		return x
	}
	g := tr.g
	all := g.unpackAs(g.Reshape(x, 1, g.shapeOf(x).Len()), shape.DType)
	wide := g.Reshape(g.columns(all, 0, shape.Size()), shape.Dimensions...)
	tr.packed[wide] = x
	return wide
}

// toStored undoes fromStored. It keeps each integer's low bits.
func (tr *translation) toStored(x graph.Value, shape shapes.Shape) graph.Value {
	if !shape.DType.IsPacked() {
		return x
	}
	bytes, ok := tr.packed[x]
	if !ok {
		bytes = tr.g.pack(tr.g.Reshape(x, 1, x.Shape().Len()), shape.DType.Bits())
	}
	if bytes = tr.g.cast(bytes, packedTypes[shape.DType]); shape.IsDynamic() {
		return tr.fromStored(bytes, shapes.Make(shape.DType, tr.g.dims(x)...))
	}
	return bytes
}

// inBuffer returns an operand as a buffer would hold it.
func (tr *translation) inBuffer(given compute.Value) graph.Value {
	return tr.toStored(tr.node(given), tr.shape(given))
}

// pack joins the low bits of a matrix's integers into a vector of bytes. Each row starts at a byte.
func (g lowering) pack(m graph.Value, bits int) graph.Value {
	m = g.cast(m, executor.U8)
	rows, columns, fields := g.dims(m)[0], g.dims(m)[1], 8/bits
	size := (columns + fields - 1) / fields
	m = g.Pad(g.And(m, g.word(m, 1<<bits-1)), graph.PadOptions{Before: []int{0, 0}, After: []int{0, size*fields - columns}})
	units := graph.Constant(g.Graph, each(span(0, fields), func(i int) uint8 { return 1 << (i * bits) }))
	return g.sum(g.Mul(g.Reshape(m, rows*size, fields), units), []int{1})
}

// unpackAs reads the bytes of a matrix as integers of less than a byte, and widens them to I8 or U8.
func (g lowering) unpackAs(m graph.Value, t dtypes.DType) graph.Value {
	if m = g.unpack(g.cast(m, executor.U8), 1, t.Bits()); packedTypes[t] == executor.U8 {
		return m
	}
	m = g.Cast(m, executor.I8)
	sign := g.word(m, 1<<(t.Bits()-1))
	return g.Sub(g.Xor(m, sign), sign)
}
