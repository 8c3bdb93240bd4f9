package compute

import (
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// pack copies a block of the view into b, in the order in which a product reads it.
func (v *view[T]) pack(rows, columns span, b *buffer, t *tables) vector.Panels[T] {
	width := vector.PanelWidth[T]()
	size := rows.len() * width
	p := vector.Panels[T]{Data: room[T](b, ceilDiv(columns.len(), width)*size), Stride: width, Step: size}
	rowOffsets, columnOffsets := v.rows.offsets(rows, &t.rows), v.columns.offsets(columns, &t.columns)
	for part := range (span{0, columns.len()}).pieces(width) {
		panel := p.Data[part.start/width*size:][:size]
		if part.len() < width {
			clear(panel) // What was there may be subnormal, and so slow to multiply.
		}
		v.gather(panel, width, rowOffsets, columnOffsets[part.start:part.end])
	}
	return p
}

// Packs keeps, for as long as a plan lives, the packed form of weights that never change.
type Packs struct{ entries sync.Map }

// frozen is an operand whose values never change. The zero value stands for one whose values may.
type frozen struct {
	packs   *Packs
	address driver.Ptr
}

type packKey struct {
	address      driver.Ptr
	start, width int
}

type packEntry[T float] struct {
	once   sync.Once
	panels vector.Panels[T]
}

// packOnce returns all of a view of a frozen operand. One plan views an operand in one way, apart from the start.
func packOnce[T float](f frozen, v *view[T], rows, columns int) vector.Panels[T] {
	key := packKey{f.address, v.start, vector.PanelWidth[T]()}
	found, ok := f.packs.entries.Load(key)
	if !ok {
		found, _ = f.packs.entries.LoadOrStore(key, new(packEntry[T]))
	}
	e := found.(*packEntry[T])
	e.once.Do(func() { e.panels = v.pack(span{0, rows}, span{0, columns}, new(buffer), new(tables)) })
	return e.panels
}
