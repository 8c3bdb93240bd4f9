package compute

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

const (
	// exactDepth is a number of products of two bytes, each less a zero point, whose sum float32 holds exactly.
	exactDepth = 256
	// A tile of results has at most this many rows and columns. Each row of tiles decodes B again.
	quantizedRows, quantizedColumns = 384, 128
)

// QuantizedGEMM decodes B a block at a time and hands it to the float32 product. Integers take the same way, in blocks
// so shallow that their sums are exact, which are then added as integers.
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
			r.store(sums[i*columns.len():], columnsOfAll, (first+i)*p.N+columns.start, 1, &s.extra)
		}
	})
}

type quantizedProduct struct {
	blasdriver.QuantizedGEMM
	Args
	b     *codes
	zeroA uint8
}

func newQuantizedProduct(p blasdriver.QuantizedGEMM, args Args) *quantizedProduct {
	q := &quantizedProduct{QuantizedGEMM: p, Args: args, b: newCodes(p, args)}
	if p.ZeroA {
		q.zeroA = hostmem.Slice[uint8](args.Operands[6], 1)[0]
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
	clear(sums.data)
	for inner := range (span{0, q.K}).pieces(exactDepth) {
		var a view[float32]
		if q.DType.IsFloat8() {
			a = q.widened(q.bytesOfA()[first*q.K:], rows.len(), inner, &s.x).view()
		} else {
			a = floats(q.DType, q.Operands[0], q.Batch*q.M*q.K).strided(first*q.K+inner.start, q.K)
		}
		b := q.b.block(columnsOfAll, inner, s)
		product[float32]{m: rows.len(), n: columns.len(), k: inner.len(), a: a, b: b.view().transposed()}.into(sums, true, s)
	}
	e := epilogue[float32]{out: floats(q.Result, q.Operands[2], q.Batch*q.M*q.N), alpha: 1}
	if q.Bias != 0 {
		e.bias = floats(q.Bias, q.Operands[3], q.Batch*q.N).view(columnsOfAll, &s.spare)
	}
	e.store(sums, first*q.N+columns.start, q.N, 0, &s.extra)
}

// integerSums multiplies rows of K bytes by some rows of B, counted through the batch. It returns a dense matrix in s.spare.
func (q *quantizedProduct) integerSums(a []uint8, rows int, columns span, s *scratch) []int32 {
	totals, sums := room[int32](&s.spare, rows*columns.len()), roomForSums[float32](&s.y, rows, columns.len())
	clear(totals)
	for inner := range (span{0, q.K}).pieces(exactDepth) {
		left, right := q.widened(a, rows, inner, &s.x), q.b.block(columns, inner, s)
		product[float32]{m: rows, n: columns.len(), k: inner.len(), a: left.view(), b: right.view().transposed()}.into(sums, false, s)
		for i := range rows {
			row := totals[i*columns.len():][:columns.len()]
			for j, sum := range sums.row(i)[:len(row)] {
				row[j] += int32(sum)
			}
		}
	}
	return totals
}

// widened returns some terms of rows of K bytes, less their zero point.
func (q *quantizedProduct) widened(a []uint8, rows int, inner span, b *buffer) matrix[float32] {
	values, m := byteValues[q.DType], dense[float32](b, rows, inner.len())
	for i := range rows {
		decodeBytes(m.row(i), a[i*q.K+inner.start:], values, values[q.zeroA], 1)
	}
	return m
}
