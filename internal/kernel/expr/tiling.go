package expr

import (
	"slices"
	"unsafe"

	"github.com/streamexec/streamexec/internal/base/vector"
)

// tileSize is the most points in a tile. The few values that are live at once then stay in the first-level cache.
const tileSize = 1024

// tiling cuts an index space into tiles: some rows of one axis, with the whole of each later axis.
// Every tile of an operand then has the same layout, or a prefix of it.
type tiling struct {
	dims       []int
	axis       int
	rows       int // of a full tile
	rowSize    int
	cuts       int // tiles along the axis
	size, many int // points in a full tile, and tiles in all
}

func newTiling(dims []int) tiling {
	t := tiling{dims: dims, axis: len(dims) - 1, rowSize: 1}
	for t.axis > 0 && t.rowSize*dims[t.axis] <= tileSize {
		t.rowSize *= dims[t.axis]
		t.axis--
	}
	t.cuts = ceilDiv(dims[t.axis], tileSize/t.rowSize)
	t.rows = ceilDiv(dims[t.axis], t.cuts)
	t.size, t.many = t.rows*t.rowSize, t.cuts
	for _, size := range dims[:t.axis] {
		t.many *= size
	}
	return t
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// locate sets corner to the first point of a tile, and returns its number of points.
func (t *tiling) locate(tile int, corner []int) int {
	corner[t.axis], tile = tile%t.cuts*t.rows, tile/t.cuts
	for d := t.axis - 1; d >= 0; d-- {
		corner[d], tile = tile%t.dims[d], tile/t.dims[d]
	}
	return min(t.rows, t.dims[t.axis]-corner[t.axis]) * t.rowSize
}

// access moves the tiles of one operand.
type access struct {
	View
	width int
	// offsets gives each point's distance from the tile's corner, in elements. It is nil if the tile is contiguous.
	offsets []int
	// run is the length of the stretches that are contiguous, if they are long enough to copy whole.
	run int
	// same is the length of the stretches that repeat one element, if they are long enough to fill whole.
	same int
	// large is set if a store should bypass the cache.
	large bool
}

func (t *tiling) access(v View) access {
	a := access{View: v, width: v.Shape.DType.Size()}
	run := 1
	for d := len(t.dims) - 1; d >= t.axis && v.Strides[d] == run; d-- {
		run *= t.dims[d]
	}
	if run >= t.size {
		a.large = t.many*t.size*a.width >= vector.Large
	} else if a.offsets = t.offsets(v); run*a.width >= 64 {
		a.run = run
	}
	if last := len(t.dims) - 1; v.Strides[last] == 0 && t.dims[last] >= 128 {
		a.same = t.dims[last]
	}
	return a
}

// offsets lists how far each of a tile's points is from its corner, in elements.
func (t *tiling) offsets(v View) []int {
	offsets := make([]int, 1, t.size)
	for d := len(t.dims) - 1; d >= t.axis; d-- {
		inner := offsets
		for i := 1; i < pick(d == t.axis, t.rows, t.dims[d]); i++ {
			for _, offset := range inner {
				offsets = append(offsets, offset+i*v.Strides[d])
			}
		}
	}
	return offsets
}

// start returns the position of a tile's corner in the operand, in bytes.
func (a *access) start(corner []int) int {
	element := a.Offset
	for d, i := range corner {
		element += i * a.Strides[d]
	}
	return element * a.width
}

// offset returns the distance of a tile's k'th point from its corner, in elements.
func (a *access) offset(k int) int {
	if a.offsets == nil {
		return k
	}
	return a.offsets[k]
}

// repeats reports whether different tiles can read the same elements.
func (a *access) repeats(t *tiling) bool { return slices.Contains(a.Strides[:t.axis+1], 0) }

// move copies n points of a tile that is not contiguous, between its corner in the operand and packed memory.
func (a *access) move(n int, packed, corner unsafe.Pointer, store bool) {
	if a.same > 0 && !store {
		for i := 0; i < n; i += a.same {
			stretch := span[byte](unsafe.Add(packed, i*a.width), min(a.same, n-i)*a.width)
			for done := copy(stretch, span[byte](unsafe.Add(corner, a.offsets[i]*a.width), a.width)); done < len(stretch); {
				done += copy(stretch[done:], stretch[:done])
			}
		}
		return
	}
	if a.run == 0 {
		movers[a.width](packed, corner, a.offsets[:n], store)
		return
	}
	for i := 0; i < n; i += a.run {
		near := span[byte](unsafe.Add(packed, i*a.width), a.run*a.width)
		far := span[byte](unsafe.Add(corner, a.offsets[i]*a.width), a.run*a.width)
		copy(pick(store, far, near), pick(store, near, far))
	}
}

var movers = [...]func(packed, corner unsafe.Pointer, offsets []int, store bool){
	1: moveEach[uint8], 2: moveEach[uint16], 4: moveEach[uint32], 8: moveEach[uint64], 16: moveEach[complex128],
}

var fetchers = [...]func(a *access, packed unsafe.Pointer, operand []byte, corner int, indices []uint64){
	1: fetchEach[uint8], 2: fetchEach[uint16], 4: fetchEach[uint32], 8: fetchEach[uint64], 16: fetchEach[complex128],
}

// fetchEach takes a negative index for a huge one.
func fetchEach[T any](a *access, packed unsafe.Pointer, operand []byte, corner int, indices []uint64) {
	tile, elements := span[T](packed, len(indices)), elementsOf[T](operand)
	clear(tile)
	for k, index := range indices {
		if index < uint64(a.Indexed.Size) {
			tile[k] = elements[corner+a.offset(k)+int(index)*a.Indexed.Stride]
		}
	}
}

// put is the reverse of a fetch.
func (a *access) put(packed unsafe.Pointer, operand []byte, corner int, indices []uint64) {
	tile := span[byte](packed, len(indices)*a.width)
	for k, index := range indices {
		if index < uint64(a.Indexed.Size) {
			copy(operand[(corner+a.offset(k)+int(index)*a.Indexed.Stride)*a.width:], tile[k*a.width:][:a.width])
		}
	}
}

func elementsOf[T any](data []byte) []T {
	var element T
	return span[T](unsafe.Pointer(unsafe.SliceData(data)), len(data)/int(unsafe.Sizeof(element)))
}

func moveEach[T any](packed, corner unsafe.Pointer, offsets []int, store bool) {
	tile := span[T](packed, len(offsets))
	width := int(unsafe.Sizeof(tile[0]))
	if store {
		for i, offset := range offsets {
			*(*T)(unsafe.Add(corner, offset*width)) = tile[i]
		}
		return
	}
	for i, offset := range offsets {
		tile[i] = *(*T)(unsafe.Add(corner, offset*width))
	}
}
