package exchange

import (
	"unsafe"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/half"
)

type number interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | float32 | float64
}

type reducer func(r collectivedriver.Reduction, dst []byte, parts [][]byte)

var reducers = map[executor.DType]reducer{
	executor.I8: native[int8](), executor.U8: native[uint8](), executor.I32: native[int32](), executor.U32: native[uint32](),
	executor.I64: native[int64](), executor.U64: native[uint64](), executor.F32: native[float32](), executor.F64: native[float64](),
	executor.F16: widened(half.FromF16, half.ToF16), executor.BF16: widened(half.FromBF16, half.ToBF16),
}

func native[T number]() reducer {
	same := func(x T) T { return x }
	return widened(same, same)
}

// widened reduces elements that are stored as S by arithmetic in T.
func widened[S any, T number](load func(S) T, store func(T) S) reducer {
	return func(r collectivedriver.Reduction, dst []byte, parts [][]byte) {
		out := elements[S](dst)
		for i := range out {
			total := load(elements[S](parts[0])[i])
			for _, part := range parts[1:] {
				total = combine(r, total, load(elements[S](part)[i]))
			}
			if r == collectivedriver.Mean {
				total /= T(len(parts))
			}
			out[i] = store(total)
		}
	}
}

func combine[T number](r collectivedriver.Reduction, a, b T) T {
	switch r {
	case collectivedriver.Product:
		return a * b
	case collectivedriver.Max:
		return max(a, b)
	case collectivedriver.Min:
		return min(a, b)
	}
	return a + b
}

func elements[S any](data []byte) []S {
	var element S
	return unsafe.Slice((*S)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}
