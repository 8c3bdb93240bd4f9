package expr

import (
	"math"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// codec converts between a type as it is stored and its lane. A type that is its own lane has neither loop.
type codec struct{ widen, narrow loop }

var (
	madeCodecs   map[executor.DType]codec
	makingCodecs sync.Once
)

// codecs are made on first use, as [table] is.
func codecs() map[executor.DType]codec {
	makingCodecs.Do(func() { madeCodecs = newCodecs() })
	return madeCodecs
}

func newCodecs() map[executor.DType]codec {
	return map[executor.DType]codec{
		executor.Bool: {loop1(nonzero[uint8]), loop1(convert[uint8, uint64])},
		executor.I8:   integerCodec[int8, int64](),
		executor.I16:  integerCodec[int16, int64](),
		executor.I32:  integerCodec[int32, int64](),
		executor.U8:   integerCodec[uint8, uint64](),
		executor.U16:  integerCodec[uint16, uint64](),
		executor.U32:  integerCodec[uint32, uint64](),
		executor.F16:  {loop1(vector.FromF16s), loop1(vector.ToF16s)},
		executor.BF16: {loop1(vector.FromBF16s), loop1(vector.ToBF16s)},
		executor.C64:  {loop1(convertComplex[complex128, complex64]), loop1(convertComplex[complex64, complex128])},

		executor.F8E4M3: float8Codec(float8.E4M3), executor.F8E4M3FNUZ: float8Codec(float8.E4M3FNUZ),
		executor.F8E5M2: float8Codec(float8.E5M2), executor.F8E5M2FNUZ: float8Codec(float8.E5M2FNUZ),
	}
}

func float8Codec(f *float8.Format) codec {
	widen := func(r []float32, x []uint8) {
		for i, code := range x[:len(r)] {
			r[i] = f.Value(code)
		}
	}
	narrow := func(r []uint8, x []float32) {
		for i, v := range x[:len(r)] {
			r[i] = f.Code(v)
		}
	}
	return codec{loop1(widen), loop1(narrow)}
}

// held returns elements of a type in its lane. The result is data itself if the type is its own lane.
func held(t executor.DType, data []byte) []byte {
	return recode(codecs()[t].widen, data, t, laneTypes[laneOf(t)])
}

// stored undoes held.
func stored(t executor.DType, data []byte) []byte {
	return recode(codecs()[t].narrow, data, laneTypes[laneOf(t)], t)
}

func recode(f loop, data []byte, from, to executor.DType) []byte {
	if f == nil || len(data) == 0 {
		return data
	}
	n := len(data) / from.Size()
	result := make([]byte, n*to.Size())
	f(n, unsafe.Pointer(&result[0]), unsafe.Pointer(&data[0]), nil, nil)
	return result
}

func integerCodec[Stored, Held integer]() codec {
	return codec{loop1(convert[Held, Stored]), loop1(convert[Stored, Held])}
}

func convert[R, T number](r []R, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = R(v)
	}
}

func convertComplex[R, T complex64 | complex128](r []R, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = R(v)
	}
}

func nonzero[T number](r []uint64, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = bit(v != 0)
	}
}

// castLoop converts from a lane to the lane of a type. Wrapping an integer or rounding a half is left to the codec.
func castLoop(to executor.DType, from lane) loop {
	return [...]func(executor.DType) loop{castFrom[float32], castFrom[float64], castFrom[int64], castFrom[uint64]}[from](to)
}

func castFrom[T number](to executor.DType) loop {
	_, single := any(T(0)).(float32)
	_, double := any(T(0)).(float64)
	switch bits := 8 * to.Size(); {
	case to == executor.Bool:
		return loop1(nonzero[T])
	case to == executor.F64:
		return loop1(convert[float64, T])
	case to.IsFloat(), to.IsFloat8():
		return loop1(convert[float32, T])
	case !single && !double:
		return loop1(convert[uint64, T])
	case to.IsSigned():
		return saturating[T](int64(-1)<<(bits-1), int64(math.MaxInt64)>>(64-bits))
	default:
		return saturating[T](0, uint64(math.MaxUint64)>>(64-bits))
	}
}

func saturating[T number, R integer](low, high R) loop {
	return loop1(func(r []R, x []T) {
		for i := range r {
			switch v := float64(x[i]); {
			case math.IsNaN(v):
				r[i] = 0
			case v <= float64(low):
				r[i] = low
			case v >= float64(high):
				r[i] = high
			default:
				r[i] = R(v)
			}
		}
	})
}

// constant returns the value of a Const node in its lane, at the start of the result.
func constant(n Node) (held [2]uint64) {
	dst := unsafe.Pointer(&held)
	if n.Type.IsComplex() {
		*(*complex128)(dst) = complex(pick(n.Type == executor.C64, float64(float32(n.Value)), n.Value), 0)
	} else {
		castLoop(n.Type, float64Lane)(1, dst, unsafe.Pointer(&n.Value), nil, nil)
	}
	return held
}
