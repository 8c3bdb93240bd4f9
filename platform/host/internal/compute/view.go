package compute

import "github.com/streamexec/streamexec/internal/base/vector"

// level is one digit of an index: it has count values, which lie step elements apart. The outermost has a count of 0.
type level struct{ count, step int }

// walk turns an index into an offset. Its innermost level is first.
type walk [4]level

func every(step int) walk { return walk{{0, step}} }

// simplified takes a walk whose levels all have counts, and joins those that continue each other.
func (w walk) simplified() walk {
	joined, last := walk{{1, 1}}, 0
	for _, l := range w {
		switch inner := &joined[last]; {
		case l.count <= 1:
		case inner.count == 1:
			*inner = l
		case l.step == inner.count*inner.step:
			inner.count *= l.count
		default:
			last++
			joined[last] = l
		}
	}
	joined[last].count = 0
	return joined
}

func (w *walk) offset(i int) (offset int) {
	for _, l := range w {
		if l.count == 0 {
			return offset + i*l.step
		}
		offset, i = offset+i%l.count*l.step, i/l.count
	}
	return offset
}

// offsets lists in b those of some indices.
func (w *walk) offsets(s span, b *buffer) []int {
	table, inner := room[int](b, s.len()), w[0]
	for rest, i := table, s.start; len(rest) > 0; {
		n, offset := len(rest), w.offset(i)
		if inner.count > 0 {
			n = min(n, inner.count-i%inner.count)
		}
		for j := range rest[:n] {
			rest[j] = offset
			offset += inner.step
		}
		rest, i = rest[n:], i+n
	}
	return table
}

// view is a matrix whose elements may lie anywhere in an array, and may repeat, as those of a convolution's patches do.
type view[T float] struct {
	data          *array[T]
	start         int
	rows, columns walk
}

// strided views a row-major matrix.
func (a *array[T]) strided(start, stride int) view[T] {
	return view[T]{a, start, every(stride), every(1)}
}

func (v view[T]) transposed() view[T] { return view[T]{v.data, v.start, v.columns, v.rows} }

// block copies part of the view into b.
func (v *view[T]) block(rows, columns span, b *buffer, t *tables) matrix[T] {
	m := dense[T](b, rows.len(), columns.len())
	v.gather(m.data, m.stride, v.rows.offsets(rows, &t.rows), v.columns.offsets(columns, &t.columns))
	return m
}

// tables has room for the offsets of a block.
type tables struct{ rows, columns, numbered buffer }

// gather copies to dst, as a row-major matrix, the elements at some rows' and columns' offsets.
func (v *view[T]) gather(dst []T, stride int, rows, columns []int) {
	if len(rows) == 0 {
		return
	}
	rowsAdjacent := adjacent(rows) == len(rows)
	for j := 0; j < len(columns); {
		n, from := adjacent(columns[j:]), v.start+columns[j]
		switch a := v.data; {
		case a.isHalf():
			a.gather(dst[j:], stride, a.halves[from:], rows, n)
		case n < 4 && j+4 <= len(columns) && rowsAdjacent:
			n = 4
			vector.Transpose(dst[j:], stride, a.native[v.start+rows[0]:], columns[j:], len(rows))
		case n < 4 && j+4 <= len(columns):
			n = 4
			gatherFour(dst[j:], stride, a.native[v.start:], rows, [4]int(columns[j:]))
		default:
			vector.Gather(dst[j:], stride, a.native[from:], rows, n)
		}
		j += n
	}
}

// adjacent counts the leading offsets that follow each other.
func adjacent(offsets []int) int {
	n := 1
	for n < len(offsets) && offsets[n] == offsets[0]+n {
		n++
	}
	return n
}

func gatherFour[T float](dst []T, stride int, src []T, rows []int, columns [4]int) {
	for i, row := range rows {
		to := (*[4]T)(dst[i*stride:])
		to[0], to[1], to[2], to[3] = src[row+columns[0]], src[row+columns[1]], src[row+columns[2]], src[row+columns[3]]
	}
}

// matrix is row-major.
type matrix[T float] struct {
	data                  []T
	rows, columns, stride int
}

func dense[T float](b *buffer, rows, columns int) matrix[T] {
	return matrix[T]{room[T](b, rows*columns), rows, columns, columns}
}

func (m matrix[T]) row(i int) []T { return m.data[i*m.stride:][:m.columns] }

func (m matrix[T]) view() view[T] { return (&array[T]{native: m.data}).strided(0, m.stride) }
