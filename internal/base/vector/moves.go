package vector

import (
	"unsafe"

	"github.com/streamexec/streamexec/internal/base/half"
)

const cacheLine = 64

// Large is the number of bytes from which a result will have left the cache before anything reads it.
const Large = 16 << 20

// Stream copies src to dst past the cache, which spares reading what it overwrites. It is for pieces of a Large result.
// Other goroutines see them after the next atomic operation.
func Stream(dst, src []byte) {
	head := copy(dst[:min(toNextLine(dst), len(src))], src)
	end := head + (len(src)-head)&-cacheLine
	active().stream(dst[head:end], src[head:end])
	copy(dst[end:len(src)], src[end:])
}

// toNextLine returns the number of bytes from the start of a slice to that of a cache line.
func toNextLine[T any](s []T) int {
	return int(-uintptr(unsafe.Pointer(unsafe.SliceData(s))) % cacheLine)
}

// Gather copies n elements from src[rows[i]:] to dst[i*stride:], for each i. There must be a row, and an element.
func Gather[T Float](dst []T, stride int, src []T, rows []int, n int) {
	_, _ = dst[(len(rows)-1)*stride+n-1], src[rows[len(rows)-1]+n-1]
	if gather, ok := any(active().gather).(func([]T, int, []T, []int, int)); ok {
		gather(dst, stride, src, rows, n)
	} else {
		plainGather(dst, stride, src, rows, n)
	}
}

// GatherF16 is Gather, widening IEEE binary16.
func GatherF16(dst []float32, stride int, src []uint16, rows []int, n int) {
	_, _ = dst[(len(rows)-1)*stride+n-1], src[rows[len(rows)-1]+n-1]
	active().gatherF16(dst, stride, src, rows, n)
}

// GatherBF16 is Gather, widening bfloat16.
func GatherBF16(dst []float32, stride int, src []uint16, rows []int, n int) {
	_, _ = dst[(len(rows)-1)*stride+n-1], src[rows[len(rows)-1]+n-1]
	active().gatherBF16(dst, stride, src, rows, n)
}

// Transpose copies n elements from src[columns[j]:] down column j of dst, for each of the first four j.
func Transpose[T Float](dst []T, stride int, src []T, columns []int, n int) {
	_, _ = dst[(n-1)*stride+3], src[columns[3]+n-1]
	done := 0
	if transpose, ok := any(active().transpose).(func([]T, int, []T, []int, int)); ok {
		done = n &^ 3
		transpose(dst, stride, src, columns, done)
	}
	if done < n {
		plainTranspose(dst[done*stride:], stride, src[done:], columns, n-done)
	}
}

var firstRow = []int{0}

// FromF16s widens src into dst. It and the next three give what the functions of package half do.
func FromF16s(dst []float32, src []uint16) {
	active().gatherF16(dst[:len(src)], 0, src, firstRow, len(src))
}

// FromBF16s widens src into dst.
func FromBF16s(dst []float32, src []uint16) {
	active().gatherBF16(dst[:len(src)], 0, src, firstRow, len(src))
}

// ToF16s narrows src into dst.
func ToF16s(dst []uint16, src []float32) { active().toF16(dst[:len(src)], src) }

// ToBF16s narrows src into dst.
func ToBF16s(dst []uint16, src []float32) { active().toBF16(dst[:len(src)], src) }

func usePlainMoves(k *kernels) {
	k.gather, k.gatherF16, k.gatherBF16 = plainGather, plainWidening(half.FromF16s), plainWidening(half.FromBF16s)
	k.transpose, k.toF16, k.toBF16 = plainTranspose, half.ToF16s, half.ToBF16s
	k.stream = func(dst, src []byte) { copy(dst, src) }
}

func plainGather[T Float](dst []T, stride int, src []T, rows []int, n int) {
	for i, row := range rows {
		copy(dst[i*stride:][:n], src[row:][:n])
	}
}

func plainWidening(widen func([]float32, []uint16)) func([]float32, int, []uint16, []int, int) {
	return func(dst []float32, stride int, src []uint16, rows []int, n int) {
		for i, row := range rows {
			widen(dst[i*stride:], src[row:][:n])
		}
	}
}

func plainTranspose[T Float](dst []T, stride int, src []T, columns []int, n int) {
	a, b, c, d := src[columns[0]:][:n], src[columns[1]:][:n], src[columns[2]:][:n], src[columns[3]:][:n]
	for i := range n {
		*(*[4]T)(dst[i*stride:]) = [4]T{a[i], b[i], c[i], d[i]}
	}
}
