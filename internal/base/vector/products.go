package vector

import (
	"runtime"
	"unsafe"
)

// Float is a type that products take.
type Float interface{ float32 | float64 }

// TileRows is the number of rows of a product that are computed together.
const TileRows = 6

// tileKernel computes a Product's columns from first on. The number of rows is a multiple of the kernel's height, and
// that of columns a multiple of its width. For each four of inner it fetches one row of a panel at ahead0 and half as
// much at ahead1, which then grow by their steps. Unless further is 0, it also fetches what lies that far past its
// elements of a.
type tileKernel[T Float] func(c []T, cStride int, a []T, rows []Row, inner []int, fours int, b []T, bStride, panelStep,
	first, columns int, addends []Matrix[T], bounds []T, further int, ahead0 uintptr, step0 int, ahead1 uintptr, step1 int)

// tiles has kernels for some heights, by their width in vectors: each power of two up to a panel, and maybe four panels.
type tiles[T Float] [TileRows + 1][17]tileKernel[T]

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// Lanes returns the number of elements in a vector.
func Lanes[T Float]() int { return active().vectorBytes / sizeOf[T]() }

// PanelWidth returns the number of columns in a panel.
func PanelWidth[T Float]() int { return active().panelBytes / sizeOf[T]() }

// MultipliesBytes reports whether the processor has the dot products that a Product of Bytes needs.
func MultipliesBytes() bool { return active().multipliesBytes }

// SignedBytes reports whether those take signed bytes for A. Those of B always are.
func SignedBytes() bool { return runtime.GOARCH == "arm64" }

// Panels is a matrix cut into strips of PanelWidth columns. Stride is the distance between the rows of a panel, and Step
// that between panels.
type Panels[T Float] struct {
	Data         []T
	Stride, Step int
}

// Matrix is row-major. With a Stride of 0, its rows are all the same.
type Matrix[T Float] struct {
	Data   []T
	Stride int
}

// Row says at which offset a row of a product's first operand starts, and which row of the result it gives.
type Row struct{ From, To int }

// Product sets some rows of C to A × B plus the Addends, one of which may be C.
type Product[T Float] struct {
	// Element l of a row is A[From+Inner[l]], so A can be any view of a tensor, a convolution's patches too.
	A     []T
	Rows  []Row
	Inner []int
	// InFours promises that each four offsets of Inner, from its start, are adjacent.
	InFours bool
	// Bytes says that each float32 of A and B holds four bytes, whose products are summed, and each of C and the Addends
	// an int32. It allows no Bounds.
	Bytes bool
	B     Panels[T]
	// Columns is rounded up to whole vectors, for which the rows of B, C and the Addends must have room.
	Columns int
	C       Matrix[T]
	Addends []Matrix[T]
	// Bounds is empty, or holds the least result and the greatest.
	Bounds []T
	// Ahead is what will be needed next. It is brought into the cache meanwhile, at an even pace.
	Ahead [2][]T
}

// Run computes the product, which must have a row and a column.
func (p *Product[T]) Run() {
	k := active()
	kernels, ok := any(&k.tiles32).(*tiles[T])
	if p.Bytes {
		kernels = any(&k.byteTiles).(*tiles[T])
	} else if !ok {
		kernels = any(&k.tiles64).(*tiles[T])
	}
	lanes, panel := Lanes[T](), PanelWidth[T]()
	columns, fours := (p.Columns+lanes-1)&-lanes, 0
	p.checkLengths(columns)
	if p.InFours && p.B.Stride == panel {
		fours = len(p.Inner) &^ 3
	}
	turns := max(len(p.Rows)/TileRows, 1) * max(columns/panel, 1) * fours / 4
	ahead0, step0 := p.pace(p.Ahead[0], turns)
	ahead1, step1 := p.pace(p.Ahead[1], turns)
	further := p.distanceToNextRows()
	for first, width := 0, 4*panel; first < columns; width /= 2 {
		if width > panel && (len(p.Rows) > 1 || kernels[1][width/lanes] == nil) {
			continue
		}
		end := first + (columns-first)&-width
		for rows := p.Rows; end > first && len(rows) > 0; {
			height, n := kernels.choose(len(rows))
			kernels[height][width/lanes](p.C.Data, p.C.Stride, p.A, rows[:n], p.Inner, fours, p.B.from(first, len(p.Inner)), p.B.Stride, p.B.Step,
				first, end, p.Addends, p.Bounds, further, ahead0, step0, ahead1, step1)
			taken := n / height * (end - first) / width * fours / 4
			ahead0, ahead1 = ahead0+uintptr(taken*step0), ahead1+uintptr(taken*step1)
			rows = rows[n:]
		}
		first = end
	}
}

// distanceToNextRows returns 0 unless A's rows lie in different pages, into which the processor fetches nothing unasked.
func (p *Product[T]) distanceToNextRows() int {
	const page = 4096
	if len(p.Rows) <= TileRows || (p.Rows[1].From-p.Rows[0].From)*sizeOf[T]() < page {
		return 0
	}
	return p.Rows[TileRows].From - p.Rows[0].From
}

// pace returns where a kernel starts to fetch some elements, and how many bytes it moves on in each turn.
func (p *Product[T]) pace(ahead []T, turns int) (start uintptr, step int) {
	if len(ahead) == 0 || turns == 0 {
		return uintptr(unsafe.Pointer(unsafe.SliceData(p.B.Data))), 0
	}
	return uintptr(unsafe.Pointer(&ahead[0])), len(ahead)*sizeOf[T]()/turns + 1
}

// from returns the elements from a column's first on.
func (b *Panels[T]) from(column, rows int) []T {
	if panel := PanelWidth[T](); rows > 0 {
		return b.Data[column/panel*b.Step+column%panel:]
	}
	return nil
}

func (p *Product[T]) checkLengths(columns int) {
	last := p.Rows[len(p.Rows)-1].To
	_ = p.C.Data[last*p.C.Stride+columns-1]
	for _, m := range p.Addends {
		_ = m.Data[last*m.Stride+columns-1]
	}
	if n := len(p.Inner); n > 0 {
		_ = p.B.from(columns-1, n)[(n-1)*p.B.Stride]
	}
}

// choose returns the height of a kernel, and how many of some rows it should take. Fewer than three leave it waiting for B.
func (t *tiles[T]) choose(rows int) (height, n int) {
	const least = 3
	if rest := rows % TileRows; rows > TileRows && rest > 0 && rest < least && t[least][1] != nil {
		if rows > 2*TileRows {
			return TileRows, rows - rest - TileRows
		}
		return rows / 2, rows / 2
	}
	for height = min(rows, TileRows); t[height][1] == nil; {
		height--
	}
	return height, rows - rows%height
}

// Ending is what follows a product: sums*Scale + RowBias + ColumnBias + Residual, clamped between Low and High.
// Any of the slices may be empty. Residual is laid out as the result is.
type Ending[T Float] struct {
	RowBias, ColumnBias, Residual []T
	Scale, Low, High              T
}

// Apply ends a matrix of sums, which has at least one element, and stores it in dst. That may be the sums, or Residual.
func (e Ending[T]) Apply(dst []T, dstStride int, sums []T, stride, rows, columns int) {
	last := (rows-1)*dstStride + columns - 1
	_, _ = dst[last], sums[(rows-1)*stride+columns-1]
	if short := func(s []T, n int) bool { return len(s) > 0 && len(s) < n }; short(e.RowBias, rows) ||
		short(e.ColumnBias, columns) || short(e.Residual, last+1) {
		panic("vector: an ending's operand is too short")
	}
	finish, ok := any(active().finish).(func([]T, int, []T, int, int, int, []T, []T, []T, T, T, T))
	if !ok {
		finish = plainFinish[T]
	}
	finish(dst, dstStride, sums, stride, rows, columns, e.RowBias, e.ColumnBias, e.Residual, e.Scale, e.Low, e.High)
}

const plainPanelBytes = 64

func usePlainProducts(k *kernels) {
	k.vectorBytes, k.panelBytes = plainPanelBytes/2, plainPanelBytes
	for height := range k.tiles32 {
		for width := 1; width <= 2; width++ {
			k.tiles32[height][width], k.tiles64[height][width] = plainTile, plainTile
		}
	}
	k.finish = plainFinish
}

func plainTile[T Float](c []T, cStride int, a []T, rows []Row, inner []int, _ int, b []T, bStride, panelStep,
	first, columns int, addends []Matrix[T], bounds []T, _ int, _ uintptr, _ int, _ uintptr, _ int,
) {
	width := plainPanelBytes / sizeOf[T]()
	for j := first; j < columns; j += 4 {
		strip := (j-first)/width*panelStep + (j-first)%width
		for _, row := range rows {
			var s0, s1, s2, s3 T
			for l, offset := range inner {
				factor, v := a[row.From+offset], (*[4]T)(b[strip+l*bStride:])
				s0, s1, s2, s3 = s0+factor*v[0], s1+factor*v[1], s2+factor*v[2], s3+factor*v[3]
			}
			for i, sum := range [4]T{s0, s1, s2, s3} {
				for _, m := range addends {
					sum += m.Data[row.To*m.Stride+j+i]
				}
				if len(bounds) > 0 {
					sum = min(max(sum, bounds[0]), bounds[1])
				}
				c[row.To*cStride+j+i] = sum
			}
		}
	}
}

func plainFinish[T Float](dst []T, dstStride int, src []T, srcStride, rows, columns int, rowBias, columnBias, residual []T, scale, low, high T) {
	for i := range rows {
		for j, v := range src[i*srcStride:][:columns] {
			v = T(v * scale) // The conversion keeps the product from fusing with a sum.
			if len(rowBias) > 0 {
				v += rowBias[i]
			}
			if len(columnBias) > 0 {
				v += columnBias[j]
			}
			if len(residual) > 0 {
				v += residual[i*dstStride+j]
			}
			dst[i*dstStride+j] = min(max(v, low), high)
		}
	}
}
