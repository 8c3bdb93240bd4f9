package expr

import (
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// lane is the Go type in which the evaluator holds a value. Few lanes serve all types, which keeps the table short.
type lane int

const (
	float32Lane lane = iota
	float64Lane
	signedLane   // int64
	unsignedLane // uint64, with bools as 0 and 1
	complexLane  // complex128
	laneCount
)

var laneTypes = [laneCount]executor.DType{executor.F32, executor.F64, executor.I64, executor.U64, executor.C128}

func laneOf(t executor.DType) lane {
	switch {
	case t == executor.F64:
		return float64Lane
	case t.IsFloat(), t.IsFloat8():
		return float32Lane
	case t.IsSigned():
		return signedLane
	case t.IsComplex():
		return complexLane
	}
	return unsignedLane
}

type (
	float   interface{ float32 | float64 }
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ float | integer }
)

// loop computes n results from n of each argument. dst may be an argument of the same width.
type loop func(n int, dst, x, y, z unsafe.Pointer)

// loops has an operation's loop for each lane of its last argument.
type loops [laneCount]loop

func span[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

func loop1[R, T any](f func([]R, []T)) loop {
	return func(n int, dst, x, _, _ unsafe.Pointer) { f(span[R](dst, n), span[T](x, n)) }
}

func loop2[R, T any](f func([]R, []T, []T)) loop {
	return func(n int, dst, x, y, _ unsafe.Pointer) { f(span[R](dst, n), span[T](x, n), span[T](y, n)) }
}

// unary, binary and compare take whole loops, one instance for each lane. They are for operations so cheap that
// a call for each element would show.
func unary(f func(r, x []float32), d func(r, x []float64), i func(r, x []int64), u func(r, x []uint64)) loops {
	return loops{loop1(f), loop1(d), loop1(i), loop1(u)}
}

func binary(f func(r, x, y []float32), d func(r, x, y []float64), i func(r, x, y []int64), u func(r, x, y []uint64)) loops {
	return loops{loop2(f), loop2(d), loop2(i), loop2(u)}
}

func compare(f func([]uint64, []float32, []float32), d func([]uint64, []float64, []float64),
	i func([]uint64, []int64, []int64), u func(r, x, y []uint64),
) loops {
	return loops{loop2(f), loop2(d), loop2(i), loop2(u)}
}

func (l loops) swapped() loops {
	for i, f := range l {
		l[i] = func(n int, dst, x, y, z unsafe.Pointer) { f(n, dst, y, x, z) }
	}
	return l
}

func (l loops) withSingles(f loop) loops {
	l[float32Lane] = f
	return l
}

func vectorised(f vector.Function) loops { return loops{loop1(f.Apply), each1[float64, float64](f.Of)} }

func gradient(g vector.Gradient) loops { return loops{loop2(g.Apply), each2[float64](g.Of)} }

// scalar2, float3 and predicate take functions of one element.
func scalar2(f func(x, y float64) float64, i func(x, y int64) int64, u func(x, y uint64) uint64) loops {
	return loops{each2[float32](f), each2[float64](f), each2[int64](i), each2[uint64](u)}
}

func float3(f func(x, y, z float64) float64) loops {
	return loops{each3[float32](f), each3[float64](f)}
}

func predicate(f func(float64) bool) loops {
	g := func(x float64) uint64 { return bit(f(x)) }
	return loops{each1[uint64, float32](g), each1[uint64, float64](g)}
}

func each1[R, T, W number](f func(float64) W) loop {
	return loop1(func(r []R, x []T) {
		for i, v := range x {
			r[i] = R(f(float64(v)))
		}
	})
}

func each2[T, W number](f func(x, y W) W) loop {
	return loop2(func(r, x, y []T) {
		for i := range r {
			r[i] = T(f(W(x[i]), W(y[i])))
		}
	})
}

func each3[T float](f func(x, y, z float64) float64) loop {
	return func(n int, dst, px, py, pz unsafe.Pointer) {
		r, x, y, z := span[T](dst, n), span[T](px, n), span[T](py, n), span[T](pz, n)
		for i := range r {
			r[i] = T(f(float64(x[i]), float64(y[i]), float64(z[i])))
		}
	}
}

var selects = loops{choose[uint32], choose[uint64], choose[uint64], choose[uint64], choose[complex128]}

func choose[T any](n int, dst, px, py, pz unsafe.Pointer) {
	r, x, y, z := span[T](dst, n), span[uint64](px, n), span[T](py, n), span[T](pz, n)
	for i := range r {
		r[i] = pick(x[i] != 0, y[i], z[i])
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// pick has no branch, which real data would mispredict half the time.
func pick[T any](condition bool, yes, no T) T {
	pair := [2]T{no, yes}
	return pair[bit(condition)&1]
}
