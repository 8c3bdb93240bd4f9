package compute

import (
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// pack copies a block of the view to dst, one panel after another.
func (v *view[T]) pack(dst []T, rows, columns span, t *tables) {
	width := vector.PanelWidth[T]()
	rowOffsets, columnOffsets := v.rows.offsets(rows, &t.rows), v.columns.offsets(columns, &t.columns)
	for part := range (span{0, columns.len()}).pieces(width) {
		panel := dst[part.start*rows.len():][:width*rows.len()]
		if part.len() < width {
			clear(panel) // What was there may be subnormal, and so slow to multiply.
		}
		v.gather(panel, width, rowOffsets, columnOffsets[part.start:part.end])
	}
}

// packedBlock returns the panels of a block, which lie side by side, or nil if B is not packed whole.
func (p *product[T]) packedBlock(inner, columns span) []T {
	if p.packed == nil {
		return nil
	}
	width := vector.PanelWidth[T]()
	return p.packed[inner.start*roundUp(p.n, width)+columns.start*inner.len():][:roundUp(columns.len(), width)*inner.len()]
}

// packAhead returns each B of a batch packed whole, by its start, if that is better than packing a block at a time.
func (p *product[T]) packAhead(batch int, originOf func(int) origin, b *buffer) map[int][]T {
	const mostElements = 1 << 23
	size := p.k * roundUp(p.n, vector.PanelWidth[T]())
	switch {
	case p.k == 0 || p.dots() || p.streams():
	case p.frozenB.packs != nil:
		return remember(p.frozenB, packing{p.edges != nil, vector.PanelWidth[T]()}, func() map[int][]T {
			return p.packAll(batch, originOf, size, new(buffer))
		})
	case p.m > 2*tileRows && batch*size <= mostElements:
		return p.packAll(batch, originOf, size, b)
	}
	return nil
}

// packing is what, apart from the plan, decides the order of packed weights.
type packing struct {
	byLines bool
	width   int
}

func (p *product[T]) packAll(batch int, originOf func(int) origin, size int, b *buffer) map[int][]T {
	packs, starts := map[int][]T{}, []int{}
	for i := range batch {
		if _, seen := packs[originOf(i).b]; !seen {
			packs[originOf(i).b], starts = nil, append(starts, originOf(i).b)
		}
	}
	all := room[T](b, len(starts)*size)
	for i, start := range starts {
		packs[start] = all[i*size:][:size]
	}
	cuts, width := p.blocking(), p.widest()
	across, whole := ceilDiv(p.n, width), *p
	withScratch(len(starts)*cuts.count*across, ceilDiv(elementGrain, cuts.depth*min(width, p.n)), func(i int, s *scratch) {
		one, start := whole, starts[i/across/cuts.count]
		one.b.start, one.packed = start, packs[start]
		inner, columns := cuts.block(i/across%cuts.count), piece(i%across, width, one.n)
		one.b.pack(one.packedBlock(inner, columns), inner, columns, &s.bTables)
	})
	return packs
}

// halvesByColumn views a copy of a frozen B whose columns are contiguous. Packing would double what each run reads.
func (p *product[T]) halvesByColumn(start int) view[T] {
	const side = 32
	b, k, n := p.b, p.k, p.n
	return remember(p.frozenB, "by column", func() view[T] {
		copied := *b.data
		copied.halves = room[uint16](new(buffer), k*n)
		withScratch(ceilDiv(n, side), ceilDiv(elementGrain, side*k), func(i int, s *scratch) {
			columns := b.columns.offsets(piece(i, side, n), &s.bTables.columns)
			for l, row := range b.rows.offsets(span{0, k}, &s.bTables.rows) {
				for j, column := range columns {
					copied.halves[(i*side+j)*k+l] = b.data.halves[start+row+column]
				}
			}
		})
		return copied.strided(0, k).transposed()
	})
}

// Packs keeps, for as long as a plan lives, what it derives from weights that never change.
type Packs struct{ entries sync.Map }

// frozen is an operand whose values never change. The zero value stands for one whose values may.
type frozen struct {
	packs   *Packs
	address driver.Ptr
}

// remember returns what derive does, which for a frozen operand it calls only once for each key.
func remember[K comparable, V any](f frozen, key K, derive func() V) V {
	type entryKey struct {
		address driver.Ptr
		key     K
	}
	type entry struct {
		once  sync.Once
		value V
	}
	if f.packs == nil {
		return derive()
	}
	found, ok := f.packs.entries.Load(entryKey{f.address, key})
	if !ok {
		found, _ = f.packs.entries.LoadOrStore(entryKey{f.address, key}, new(entry))
	}
	e := found.(*entry)
	e.once.Do(func() { e.value = derive() })
	return e.value
}
