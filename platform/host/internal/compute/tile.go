package compute

import "github.com/streamexec/streamexec/internal/base/vector"

// tile is some rows of a product, and some columns that start at a panel.
type tile[T float] struct {
	rows, columns span
	// next is the columns of the tile that is likely to follow.
	next span
	// sums holds the sums so far. With adds, they start from what is there.
	sums matrix[T]
	adds bool
	// The results go to sums too, unless the ending has an output.
	ending[T]
}

// rowGroup is the rows of a tile that multiply the same part of a block.
type rowGroup struct {
	rows  []vector.Row
	inner span
}

func (p *product[T]) compute(t *tile[T], s *scratch) {
	if p.dots() {
		for i := 0; i < t.sums.rows && !t.adds; i++ {
			clear(t.sums.row(i))
		}
		addDots(any(t.sums).(matrix[float32]), any(*p).(product[float32]), t.rows, t.columns, s)
		return
	}
	cuts := p.blocking()
	rows := p.a.rowTable(t.rows, &s.aTables)
	for i := range cuts.count {
		inner, first, last := cuts.block(i), i == 0 && !t.adds, i == cuts.count-1
		groups := []rowGroup{{rows, span{0, inner.len()}}}
		if p.edges != nil {
			if i%cuts.perLine == 0 {
				s.classes.sort(p.edges, rows, t.rows, i/cuts.perLine)
			}
			groups = s.classes.groups(inner.shift(-i / cuts.perLine * cuts.line))
		}
		a, offsets, inFours := p.blockOfA(rows, t.rows, inner, s)
		ahead := p.ahead(t, cuts, i)
		for done := 0; done < t.columns.len(); {
			b, n := p.blockOfB(inner, span{t.columns.start + done, t.columns.end}, s)
			var addends [3]vector.Matrix[T]
			step := vector.Product[T]{A: a, B: b, Columns: n}
			step.C, step.Addends, step.Bounds = t.operands(done, first, last, addends[:0])
			for _, g := range groups {
				if g.inner.len() == 0 && !first && !last {
					continue
				}
				step.Rows, step.Inner, step.B.Data = g.rows, offsets[g.inner.start:g.inner.end], b.Data[g.inner.start*b.Stride:]
				step.InFours, step.Ahead = inFours && g.inner.start%4 == 0, [2][]T{}
				if 2*len(g.rows) >= len(rows) {
					step.Ahead = ahead
				}
				step.Run()
			}
			done += n
		}
	}
}

// ahead returns what to fetch while a tile multiplies a block. That is the next block, if there is one. Otherwise B
// stays in the cache, and it is what the rows a little further on will need, if those lie end to end.
func (p *product[T]) ahead(t *tile[T], cuts blocking, block int) (ahead [2][]T) {
	switch {
	case block < cuts.count-1:
		ahead[0] = p.packedBlock(cuts.block(block+1), t.columns)
	case cuts.count > 1 || t.next != t.columns:
		ahead[0] = p.packedBlock(cuts.block(0), t.next)
	case t.out.Stride == t.columns.len():
		further := func(data []T, stride int) []T {
			rows := span{0, t.rows.len()}.shift(2 * vector.TileRows)
			part := span{rows.start * stride, rows.end * stride}.within(span{0, len(data)})
			return data[part.start:part.end]
		}
		ahead[0] = further(t.out.Data, t.out.Stride)
		if residual := t.addends[1]; residual.Data != nil {
			ahead[1] = further(residual.Data, residual.Stride)
		} else if a := &p.a; a.rows == every(p.k) && a.columns == every(1) && !a.data.isHalf() && a.start >= 0 {
			ahead[1] = further(a.data.native[a.start+t.rows.start*p.k:], p.k)
		}
	}
	return ahead
}

// operands returns where a block's sums go, from some column of the tile on, what is added to them, and their bounds.
func (t *tile[T]) operands(column int, first, last bool, addends []vector.Matrix[T]) (c vector.Matrix[T], _ []vector.Matrix[T], bounds []T) {
	from := func(m vector.Matrix[T]) vector.Matrix[T] {
		return vector.Matrix[T]{Data: m.Data[column:], Stride: m.Stride}
	}
	c = from(vector.Matrix[T]{Data: t.sums.data, Stride: t.sums.stride})
	if !first {
		addends = append(addends, c)
	}
	if !last || t.out.Data == nil {
		return c, addends, nil
	}
	for _, m := range t.addends {
		if m.Data != nil {
			addends = append(addends, from(m))
		}
	}
	return from(t.out), addends, t.bounds
}

// rowTable lists where some rows start, and numbers them from 0.
func (v *view[T]) rowTable(rows span, t *tables) []vector.Row {
	table := room[vector.Row](&t.numbered, rows.len())
	for i, offset := range v.rows.offsets(rows, &t.rows) {
		table[i] = vector.Row{From: v.start + offset, To: i}
	}
	return table
}

// blockOfA returns the memory of a block, and the offsets of its columns. If it must widen a copy, it changes the table.
func (p *product[T]) blockOfA(table []vector.Row, rows, inner span, s *scratch) (data []T, offsets []int, inFours bool) {
	a, t := &p.a, &s.aTables
	if !a.data.isHalf() {
		run := a.columns[0]
		return a.data.native, a.columns.offsets(inner, &t.columns), run.step == 1 && run.count%4 == 0 && inner.start%4 == 0
	}
	m, across := a.block(rows, inner, &s.a, t), every(1)
	for i := range table {
		table[i].From = i * m.stride
	}
	return m.data, across.offsets(span{0, m.columns}, &t.columns), true
}

// blockOfB returns the first n of some columns.
func (p *product[T]) blockOfB(inner, columns span, s *scratch) (_ vector.Panels[T], n int) {
	b, width := &p.b, vector.PanelWidth[T]()
	panels := vector.Panels[T]{Stride: width, Step: inner.len() * width}
	switch {
	case inner.len() == 0:
	case p.packed != nil:
		panels.Data = p.packedBlock(inner, columns)
	case p.readsInPlace() && columns.len() >= width:
		stride := b.rows[0].step
		return vector.Panels[T]{Data: b.data.native[b.start+inner.start*stride+columns.start:], Stride: stride, Step: width},
			columns.len() / width * width
	default:
		panels.Data = room[T](&s.b, inner.len()*roundUp(columns.len(), width))
		b.pack(panels.Data, inner, columns, &s.bTables)
	}
	return panels, columns.len()
}

func (p *product[T]) readsInPlace() bool { return p.streams() && !p.b.data.isHalf() }

func addDots(sums matrix[float32], p product[float32], rows, columns span, s *scratch) {
	const depth = 2 * pieceSize
	for inner := range (span{0, p.k}).pieces(depth) {
		starts := p.b.columns.offsets(columns, &s.bTables.columns)
		for i := range sums.rows {
			a, row := p.a.data.view(inner.shift(p.a.start+p.a.rows.offset(rows.start+i)), &s.a), sums.row(i)
			if b, first := p.b.data, p.b.start+inner.start; b.isHalf() {
				b.addDots(row, a, b.halves[first:], starts)
			} else {
				vector.AddDots(row, a, b.native[first:], starts)
			}
		}
	}
}
