package compute

import (
	"runtime"

	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

const (
	// A block of B, blockDepth × blockColumns, stays in the second-level cache while the rows of A pass it.
	blockDepth, blockColumns = 256, 128
	// With few rows, B is read once, and so should be read along its rows, only as many as the processor prefetches.
	streamDepth, streamColumns = 16, 2048
	// productGrain is the number of multiplications that pays for another goroutine.
	productGrain = 1 << 18
)

// product multiplies m×k by k×n. It reads A where it lies, and packs B a block at a time.
type product[T float] struct {
	m, n, k int
	a, b    view[T]
	frozenB frozen
}

// dots reports whether each result is best found on its own, from a row of A and a column of B that are both contiguous.
func (p *product[T]) dots() bool {
	_, single := any(T(0)).(float32)
	return single && min(p.m, p.n) < 4 && p.k >= 32 && p.a.columns == every(1) && p.b.rows == every(1)
}

// streams reports whether B is row-major, and each of its elements is loaded only once.
func (p *product[T]) streams() bool {
	return p.m <= vector.TileRows && p.b.columns == every(1) && p.b.rows[0].count == 0
}

// origin is where one product of a batch finds its operands and its bias, and puts its results.
type origin struct{ a, b, bias, out int }

// runBatch computes a batch of such products on all processors. The rows of results lie stride apart.
func (p product[T]) runBatch(batch int, originOf func(i int) origin, e *epilogue[T], stride int) {
	if batch == 0 || p.m == 0 || p.n == 0 {
		return
	}
	height, width := p.tileSize(batch)
	down, across := ceilDiv(p.m, height), ceilDiv(p.n, width)
	parallel.For(batch*down*across, ceilDiv(productGrain, max(height, vector.TileRows)*width*(p.k+8)), func(start, end int) {
		s, p := borrowScratch(), p
		defer s.release()
		for t := start; t < end; t++ {
			i, rows, columns := t/down/across, piece(t%down, height, p.m), piece(t/down%across, width, p.n)
			at := originOf(i)
			p.a.start, p.b.start = at.a, at.b
			offset, firstBias := at.out+rows.start*stride+columns.start, at.bias+columns.start
			if e.biasByRow {
				firstBias = at.bias + rows.start
			}
			sums := roomForSums[T](&s.y, rows.len(), columns.len())
			// Short sums go straight to the output, so that waiting for its memory overlaps their arithmetic.
			if p.k <= blockDepth && columns.len()%(vector.PanelWidth[T]()/2) == 0 && e.mayOverwrite() {
				sums.data, sums.stride = e.out.native[offset:], stride
			}
			p.tile(sums, rows, columns, false, s)
			e.store(sums, offset, stride, firstBias, &s.extra)
		}
	})
}

// tileSize gives each processor several tiles. No sum depends on it.
func (p *product[T]) tileSize(batch int) (height, width int) {
	const packingRows, packedRows = 384, 96
	panel := vector.PanelWidth[T]()
	height, width = packingRows, blockColumns
	switch {
	case p.streams():
		width = streamColumns
	case p.frozenB.packs != nil:
		height = packedRows
	}
	processors := runtime.GOMAXPROCS(0)
	uneven := func() bool {
		tiles := batch * ceilDiv(p.m, height) * ceilDiv(p.n, width)
		return tiles%processors != 0 && tiles < 4*processors
	}
	// Each further row of tiles packs B again, so columns are cut first.
	for uneven() && p.m*p.n*max(p.k, 8) > productGrain/vector.TileRows {
		if width > max(panel, blockColumns/2) {
			width /= 2
		} else if height > 4*vector.TileRows {
			height /= 2
		} else {
			break
		}
	}
	return evenly(p.m, height, vector.TileRows), evenly(p.n, width, panel)
}

// evenly returns a multiple of unit that cuts n into as few pieces as most does, with no runt.
func evenly(n, most, unit int) int { return ceilDiv(ceilDiv(n, ceilDiv(n, most)), unit) * unit }

// roomForSums pads each row to whole panels, which the kernels fill.
func roomForSums[T float](b *buffer, rows, columns int) matrix[T] {
	width := vector.PanelWidth[T]()
	m := dense[T](b, rows, ceilDiv(columns, width)*width)
	m.columns = columns
	return m
}

// into computes the whole product on this goroutine, in a matrix from roomForSums. With adds, it adds to what is there.
func (p product[T]) into(sums matrix[T], adds bool, s *scratch) {
	for columns := range (span{0, p.n}).pieces(blockColumns) {
		p.tile(matrix[T]{sums.data[columns.start:], p.m, columns.len(), sums.stride}, span{0, p.m}, columns, adds, s)
	}
}

// tile computes some rows and columns, which start at a panel.
func (p *product[T]) tile(sums matrix[T], rows, columns span, adds bool, s *scratch) {
	if !adds && (p.k == 0 || p.dots()) {
		for i := range sums.rows {
			clear(sums.row(i))
		}
	}
	if p.k == 0 {
		return
	}
	if p.dots() {
		addDots(any(sums).(matrix[float32]), any(*p).(product[float32]), rows, columns, s)
		return
	}
	depth := evenly(p.k, blockDepth, 8)
	if p.streams() {
		depth = streamDepth
	}
	for inner := range (span{0, p.k}).pieces(depth) {
		a, rowOffsets, innerOffsets := p.blockOfA(rows, inner, s)
		for done := 0; done < columns.len(); {
			b, n := p.blockOfB(inner, span{columns.start + done, columns.end}, s)
			vector.Multiply(sums.data[done:], sums.stride, a, rowOffsets, innerOffsets, b, n, adds || inner.start > 0)
			done += n
		}
	}
}

func (p *product[T]) blockOfA(rows, inner span, s *scratch) (data []T, rowOffsets, innerOffsets []int) {
	a, t := &p.a, &s.aTables
	if !a.data.isHalf() {
		return a.data.native[a.start:], a.rows.offsets(rows, &t.rows), a.columns.offsets(inner, &t.columns)
	}
	m := a.block(rows, inner, &s.a, t)
	down, across := every(m.stride), every(1)
	return m.data, down.offsets(span{0, m.rows}, &t.rows), across.offsets(span{0, m.columns}, &t.columns)
}

// blockOfB returns the first n of some columns.
func (p *product[T]) blockOfB(inner, columns span, s *scratch) (_ vector.Panels[T], n int) {
	b, width := &p.b, vector.PanelWidth[T]()
	switch {
	case p.streams() && !b.data.isHalf() && columns.len() >= width:
		stride := b.rows[0].step
		return vector.Panels[T]{Data: b.data.native[b.start+inner.start*stride+columns.start:], Stride: stride, Step: width},
			columns.len() / width * width
	case !p.streams() && p.frozenB.packs != nil:
		all := packOnce(p.frozenB, b, p.k, p.n)
		all.Data = all.Data[columns.start/width*all.Step+inner.start*all.Stride:]
		return all, columns.len()
	}
	return b.pack(inner, columns, &s.b, &s.bTables), columns.len()
}

func addDots(sums matrix[float32], p product[float32], rows, columns span, s *scratch) {
	const depth = 2 * pieceSize
	for inner := range (span{0, p.k}).pieces(depth) {
		starts := p.b.columns.offsets(columns, &s.bTables.columns)
		for i := range sums.rows {
			a, row := p.a.data.view(inner.shift(p.a.start+p.a.rows.offset(rows.start+i)), &s.a), sums.row(i)
			for j, start := range starts {
				row[j] += float32(vector.Dot(a, p.b.data.view(inner.shift(p.b.start+start), &s.b)))
			}
		}
	}
}
