package compute

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// byteSums is integerSums on the processor's dot products. Those fix the signs of their bytes and know no zero points,
// so it moves both operands to the right range, and then uses
//
//	Σ (a - zeroA)(b - zeroB) = Σ ab - zeroA Σ (b - zeroB) - zeroB Σ a.
func (q *quantizedProduct) byteSums(a []uint8, rows int, columns span, s *scratch) matrix[float32] {
	b := q.packedBytes(columns, s)
	sums, flip, zeroA := roomForSums[float32](&s.spare, rows, columns.len()), uint8(0), int32(q.zeroA)
	if (q.DType == executor.I8) != vector.SignedBytes() {
		flip = 0x80
	}
	if zeroA ^= int32(flip); vector.SignedBytes() {
		zeroA = int32(int8(zeroA))
	}
	perColumn := dense[float32](&s.extra, 2, sums.stride)
	offsets, zeros, centred := asIntegers(perColumn.row(0)), asIntegers(perColumn.row(1)), true
	q.b.zero.load(perColumn.row(1)[:columns.len()], columns.start)
	for j, total := range b.totals {
		zeros[j] = int32(perColumn.row(1)[j]) - q.b.middle()
		offsets[j], centred = -zeroA*(total-int32(q.K)*zeros[j]), centred && zeros[j] == 0
	}
	if q.integerBias != nil {
		vector.AddMultiple(offsets[:columns.len()], q.integerBias[columns.start:], 1)
	}

	left, width := q.wordsOfA(a, rows, flip, &s.x), vector.PanelWidth[float32]()
	v := left.view()
	p := vector.Product[float32]{
		A: left.data, Rows: v.rowTable(span{0, rows}, &s.aTables), Inner: v.columns.offsets(span{0, left.columns}, &s.aTables.columns),
		InFours: true, Bytes: true, B: vector.Panels[float32]{Data: b.panels, Stride: width, Step: width * left.columns},
		Columns: columns.len(), C: vector.Matrix[float32]{Data: sums.data, Stride: sums.stride},
		Addends: []vector.Matrix[float32]{{Data: perColumn.row(0)}},
	}
	if p.Run(); centred {
		return sums
	}
	// A column of ones sums each row.
	ones, totals := room[float32](&s.w, width*left.columns), roomForSums[float32](&s.y, rows, 1)
	vector.Fill(ones, math.Float32frombits(0x01010101))
	p.B.Data, p.Columns, p.C, p.Addends = ones, 1, vector.Matrix[float32]{Data: totals.data, Stride: totals.stride}, nil
	p.Run()
	for i := range rows {
		vector.AddMultiple(asIntegers(sums.row(i)), zeros, -asIntegers(totals.row(i))[0])
	}
	return sums
}

// asIntegers views words that travel as floats, since products and their packing take those.
func asIntegers(words []float32) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(words))), len(words))
}

// wordsOfA returns rows of K bytes with some bits flipped, and padded with zeros to whole words.
func (q *quantizedProduct) wordsOfA(a []uint8, rows int, flip uint8, b *buffer) matrix[float32] {
	words := ceilDiv(q.K, 4)
	if first := unsafe.Pointer(&a[0]); flip == 0 && q.K%4 == 0 && uintptr(first)%4 == 0 {
		return matrix[float32]{unsafe.Slice((*float32)(first), len(a[:rows*q.K])/4), rows, words, words}
	}
	m := dense[float32](b, rows, words)
	for i := range rows {
		m.row(i)[words-1] = 0
		copyFlipped(hostmem.Bytes(m.row(i)), a[i*q.K:][:q.K], flip)
	}
	return m
}

func copyFlipped(dst, src []uint8, flip uint8) {
	for ; len(src) >= 8; dst, src = dst[8:], src[8:] {
		binary.NativeEndian.PutUint64(dst, binary.NativeEndian.Uint64(src)^0x0101010101010101*uint64(flip))
	}
	for i, v := range src {
		dst[i] = v ^ flip
	}
}

// bytePanels is some columns of B, less the middle of their range, with the sum of each.
type bytePanels struct {
	panels []float32
	totals []int32
}

// packedBytes packs frozen codes once, and others in s.b. It uses s.w.
func (q *quantizedProduct) packedBytes(columns span, s *scratch) bytePanels {
	type key struct {
		columns span
		width   int
	}
	width, b := vector.PanelWidth[float32](), &s.b
	return remember(q.frozenIf(q.FrozenB, 1), key{columns, width}, func() bytePanels {
		m, totals := dense[float32](&s.w, columns.len(), ceilDiv(q.K, 4)), make([]int32, columns.len())
		for j := range totals {
			m.row(j)[m.columns-1] = 0
			totals[j] = q.b.centre(hostmem.Bytes(m.row(j))[:q.K], columns.start+j)
		}
		if q.FrozenB {
			b = new(buffer)
		}
		panels, v := room[float32](b, roundUp(m.rows, width)*m.columns), m.view().transposed()
		v.pack(panels, span{0, m.columns}, span{0, m.rows}, &s.bTables)
		return bytePanels{panels, totals}
	})
}

// middle is what must be taken from each code for it to fit a signed byte.
func (c *codes) middle() int32 {
	if c.Codes == executor.U8 && c.Bits == 8 {
		return 0x80
	}
	return 0
}

// centre sets dst to a row's codes less their middle, and returns the sum of those.
func (c *codes) centre(dst []uint8, row int) (total int32) {
	bytes := c.bytes[row*c.RowBytes():][:c.RowBytes()]
	if c.Bits == 8 {
		copyFlipped(dst, bytes, uint8(c.middle()))
	}
	for i := 0; c.Bits < 8 && i < len(dst); i++ {
		dst[i] = uint8(c.format.At(bytes, i))
	}
	for _, v := range dst {
		total += int32(int8(v))
	}
	return total
}
