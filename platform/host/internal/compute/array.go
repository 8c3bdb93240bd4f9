package compute

import (
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

type float interface{ float32 | float64 }

// array is an operand whose elements are read and written as T. They are stored either as T, or as a half type.
type array[T float] struct {
	native  []T
	halves  []uint16
	gather  func(dst []T, stride int, src []uint16, rows []int, n int)
	addDots func(dst, x []T, y []uint16, starts []int)
	widen   func([]T, []uint16)
	narrow  func([]uint16, []T)
}

func floats(dtype executor.DType, p driver.Ptr, n int) *array[float32] {
	switch dtype {
	case executor.F16:
		return &array[float32]{
			halves: hostmem.Slice[uint16](p, n),
			gather: vector.GatherF16, addDots: vector.AddDotsF16, widen: vector.FromF16s, narrow: vector.ToF16s,
		}
	case executor.BF16:
		return &array[float32]{
			halves: hostmem.Slice[uint16](p, n),
			gather: vector.GatherBF16, addDots: vector.AddDotsBF16, widen: vector.FromBF16s, narrow: vector.ToBF16s,
		}
	}
	return &array[float32]{native: hostmem.Slice[float32](p, n)}
}

func doubles(_ executor.DType, p driver.Ptr, n int) *array[float64] {
	return &array[float64]{native: hostmem.Slice[float64](p, n)}
}

func (a *array[T]) isHalf() bool { return a.gather != nil }

// large reports whether results are best stored past the cache.
func (a *array[T]) large() bool { return len(hostmem.Bytes(a.native)) >= vector.Large }

// load fills dst with the elements from offset on.
func (a *array[T]) load(dst []T, offset int) {
	if a.isHalf() {
		a.widen(dst, a.halves[offset:offset+len(dst)])
	} else {
		copy(dst, a.native[offset:offset+len(dst)])
	}
}

// store writes src from offset on, at no cost if it came from target.
func (a *array[T]) store(offset int, src []T) {
	if a.isHalf() {
		a.narrow(a.halves[offset:offset+len(src)], src)
	} else if dst := a.native[offset : offset+len(src)]; unsafe.SliceData(dst) != unsafe.SliceData(src) {
		copy(dst, src)
	}
}

// view returns elements for reading, in place if it can and otherwise in b.
func (a *array[T]) view(s span, b *buffer) []T {
	values := a.target(s, b)
	if a.isHalf() {
		a.load(values, s.start)
	}
	return values
}

// target returns room in which to compute elements that are then stored.
func (a *array[T]) target(s span, b *buffer) []T {
	if a.isHalf() {
		return room[T](b, s.len())
	}
	return a.native[s.start:s.end]
}

// round gives values the precision that storing them would.
func (a *array[T]) round(values []T, b *buffer) {
	if a.isHalf() {
		bits := room[uint16](b, len(values))
		a.narrow(bits, values)
		a.widen(values, bits)
	}
}

// buffer is temporary memory that grows on demand.
type buffer struct{ words []uint64 }

// room returns n elements of undefined value, which last until b is next used.
func room[T float | uint8 | uint16 | int32 | int | vector.Tap | vector.Row](b *buffer, n int) []T {
	var element T
	if words := ceilDiv(n*int(unsafe.Sizeof(element)), 8); words > len(b.words) {
		// Whole cache lines are allocated aligned, so that no vector straddles two.
		b.words = make([]uint64, ceilDiv(words, 8)*8)
		hostmem.PreferHugePages(hostmem.Bytes(b.words))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.words))), n)
}

// scratch is one worker's buffers.
type scratch struct {
	x, w, y, extra, spare buffer
	// These hold a product's blocks, and last only while it computes a tile.
	a, b             buffer
	aTables, bTables tables
	classes          rowClasses
	// whole holds all of a product's packed operand.
	whole buffer
	// norm is batch norm's current run, and spreads hold values of its channel.
	norm    vector.Norm
	spreads [5][vector.Spread]float32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrowScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() { scratches.Put(s) }
