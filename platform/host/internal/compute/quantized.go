package compute

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

const (
	// exactDepth is a number of products of two bytes, each less a zero point, whose sum float32 holds exactly.
	exactDepth = 256
	// A tile of results has at most this many rows and columns. Each row of tiles decodes B again.
	quantizedRows, quantizedColumns = 384, 128
	// Decoding B again for each of dotRows rows costs no more than packing it.
	dotRows = 8
)

// QuantizedGEMM decodes B a block at a time and hands it to the float32 product, or for a few rows multiplies as it decodes.
func QuantizedGEMM(p blasdriver.QuantizedGEMM, args Args) {
	q := newQuantizedProduct(p, args)
	if !p.Integers() {
		q.eachTile(q.floatTile)
		return
	}
	r := newRescaler(p, args)
	q.eachTile(func(batch int, rows, columns span, s *scratch) {
		first, columnsOfAll := batch*p.M+rows.start, columns.shift(batch*p.N)
		sums := q.integerSums(q.bytesOfA()[first*p.K:], rows.len(), columnsOfAll, s)
		for i := range rows.len() {
			r.store(asIntegers(sums.row(i)), columnsOfAll, (first+i)*p.N+columns.start, 1, &s.extra)
		}
	})
}

type quantizedProduct struct {
	blasdriver.QuantizedGEMM
	Args
	b           *codes
	zeroA       uint8
	integerBias []int32
}

func newQuantizedProduct(p blasdriver.QuantizedGEMM, args Args) *quantizedProduct {
	q := &quantizedProduct{QuantizedGEMM: p, Args: args, b: newCodes(p, args)}
	if p.ZeroA {
		q.zeroA = hostmem.Slice[uint8](args.Operands[6], 1)[0]
	}
	if p.Bias == executor.I32 {
		q.integerBias = hostmem.Slice[int32](args.Operands[3], p.Batch*p.N)
	}
	return q
}

func (q *quantizedProduct) eachTile(compute func(batch int, rows, columns span, s *scratch)) {
	height := evenly(q.M, quantizedRows, 1)
	down, across := ceilDiv(q.M, height), ceilDiv(q.N, quantizedColumns)
	work := max(height, 16) * min(q.N, quantizedColumns) * (q.K + 8)
	parallel.For(q.Batch*down*across, ceilDiv(productGrain, work), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for t := start; t < end; t++ {
			compute(t/down/across, piece(t%down, height, q.M), piece(t/down%across, quantizedColumns, q.N), s)
		}
	})
}

func (q *quantizedProduct) bytesOfA() []uint8 {
	return hostmem.Slice[uint8](q.Operands[0], q.Batch*q.M*q.K)
}

func (q *quantizedProduct) floatTile(batch int, rows, columns span, s *scratch) {
	first, columnsOfAll := batch*q.M+rows.start, columns.shift(batch*q.N)
	sums := roomForSums[float32](&s.y, rows.len(), columns.len())
	a := func(inner span) view[float32] {
		if q.DType.IsFloat8() {
			return q.widened(q.bytesOfA()[first*q.K:], rows.len(), inner, &s.x).view()
		}
		return floats(q.DType, q.Operands[0], q.Batch*q.M*q.K).strided(first*q.K+inner.start, q.K)
	}
	if q.M <= dotRows && q.K > 0 && q.b.values == nil && vector.TakesGroups(q.K, q.Group) {
		whole := a(span{0, q.K})
		q.b.dots(sums, matrix[float32]{whole.data.view(span{0, q.M * q.K}.shift(whole.start), &s.a), q.M, q.K, q.K}, columnsOfAll, s)
	} else {
		clear(sums.data)
		for inner := range (span{0, q.K}).pieces(exactDepth) {
			b := q.b.block(columnsOfAll, inner, s)
			product[float32]{m: rows.len(), n: columns.len(), k: inner.len(), a: a(inner), b: b.view().transposed()}.into(sums, true, s)
		}
	}
	e := epilogue[float32]{out: floats(q.Result, q.Operands[2], q.Batch*q.M*q.N), alpha: 1}
	if q.Bias != 0 {
		e.bias = floats(q.Bias, q.Operands[3], q.Batch*q.N).view(columnsOfAll, &s.spare)
	}
	e.store(sums, first*q.N+columns.start, q.N, 0, &s.extra)
}

// integerSums multiplies rows of K bytes by some rows of B, counted through the batch, and adds an integer bias.
// It returns int32s, in s.spare. A processor without dot products sums blocks so shallow that float32 is exact.
func (q *quantizedProduct) integerSums(a []uint8, rows int, columns span, s *scratch) matrix[float32] {
	if vector.MultipliesBytes() && q.K > 0 {
		return q.byteSums(a, rows, columns, s)
	}
	totals, sums := dense[float32](&s.spare, rows, columns.len()), roomForSums[float32](&s.y, rows, columns.len())
	clear(totals.data)
	for i := 0; i < rows && q.integerBias != nil; i++ {
		copy(asIntegers(totals.row(i)), q.integerBias[columns.start:])
	}
	for inner := range (span{0, q.K}).pieces(exactDepth) {
		left, right := q.widened(a, rows, inner, &s.x), q.b.block(columns, inner, s)
		product[float32]{m: rows, n: columns.len(), k: inner.len(), a: left.view(), b: right.view().transposed()}.into(sums, false, s)
		for i := range rows {
			row := asIntegers(totals.row(i))
			for j, sum := range sums.row(i)[:len(row)] {
				row[j] += int32(sum)
			}
		}
	}
	return totals
}

// widened returns some terms of rows of K bytes, less their zero point.
func (q *quantizedProduct) widened(a []uint8, rows int, inner span, b *buffer) matrix[float32] {
	zero, m := byteValues[q.DType][q.zeroA], dense[float32](b, rows, inner.len())
	for i := range rows {
		widenBytes(m.row(i), a[i*q.K+inner.start:], q.DType, zero)
	}
	return m
}
