package compute

import (
	"math"
	"unsafe"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/half"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// numbers is an operand of any floating-point or complex type, whose elements are read and written as complex128.
type numbers struct {
	get func(i int) complex128
	set func(i int, v complex128)
}

// openNumbers opens n elements that are step apart.
func openNumbers(dtype executor.DType, p driver.Ptr, n, step int) numbers {
	switch dtype {
	case executor.F16:
		return halfNumbers(p, n, step, half.FromF16, half.ToF16)
	case executor.BF16:
		return halfNumbers(p, n, step, half.FromBF16, half.ToBF16)
	case executor.F32:
		return realNumbers[float32](p, n, step)
	case executor.F64:
		return realNumbers[float64](p, n, step)
	case executor.C64:
		return complexNumbers[complex64](p, n, step)
	}
	return complexNumbers[complex128](p, n, step)
}

func halfNumbers(p driver.Ptr, n, step int, widen func(uint16) float32, narrow func(float32) uint16) numbers {
	data := hostmem.Slice[uint16](p, (n-1)*step+1)
	return numbers{
		func(i int) complex128 { return complex(float64(widen(data[i*step])), 0) },
		func(i int, v complex128) { data[i*step] = narrow(float32(real(v))) },
	}
}

func realNumbers[T float](p driver.Ptr, n, step int) numbers {
	data := hostmem.Slice[T](p, (n-1)*step+1)
	return numbers{
		func(i int) complex128 { return complex(float64(data[i*step]), 0) },
		func(i int, v complex128) { data[i*step] = T(real(v)) },
	}
}

func complexNumbers[T complexNumber](p driver.Ptr, n, step int) numbers {
	data := hostmem.Slice[T](p, (n-1)*step+1)
	return numbers{
		func(i int) complex128 { return complex128(data[i*step]) },
		func(i int, v complex128) { data[i*step] = T(v) },
	}
}

// gather copies elements into b.
func (v numbers) gather(s span, b *buffer) []complex128 {
	values := unsafe.Slice((*complex128)(unsafe.Pointer(unsafe.SliceData(room[float64](b, 2*s.len())))), s.len())
	for i := range values {
		values[i] = v.get(s.start + i)
	}
	return values
}

// Vector runs a routine on vectors. It computes in double precision.
func Vector(p blasdriver.Vector, args Args) {
	x, y := openNumbers(p.DType, args.Operands[0], p.N, p.IncX), openNumbers(p.DType, args.Operands[1], p.N, p.IncY)
	switch p.Routine {
	case blasdriver.Axpy, blasdriver.Scal:
		alpha, adds := args.factor(0), p.Routine == blasdriver.Axpy
		parallel.For(p.N, elementGrain, func(start, end int) {
			for i := start; i < end; i++ {
				if v := times(alpha, x.get(i)); adds {
					y.set(i, y.get(i)+v)
				} else {
					x.set(i, v)
				}
			}
		})
	case blasdriver.Iamax:
		hostmem.Slice[int64](args.Operands[2], 1)[0] = int64(firstLargest(x, p.N))
	default:
		openNumbers(p.Result(), args.Operands[2], 1, 1).set(0, reduceVector(p, x, y))
	}
}

func firstLargest(x numbers, n int) int {
	winner, most := -1, -1.0
	for i := range n {
		v := x.get(i)
		if size := math.Abs(real(v)) + math.Abs(imag(v)); math.IsNaN(size) {
			return i
		} else if size > most {
			winner, most = i, size
		}
	}
	return winner
}

func reduceVector(p blasdriver.Vector, x, y numbers) (total complex128) {
	s, impl := borrowScratch(), gonum.Implementation{}
	defer s.release()
	for piece := range (span{0, p.N}).pieces(pieceSize / 4) {
		switch n, u := piece.len(), x.gather(piece, &s.x); p.Routine {
		case blasdriver.Dot:
			total += impl.Zdotu(n, u, 1, y.gather(piece, &s.y), 1)
		case blasdriver.Dotc:
			total += impl.Zdotc(n, u, 1, y.gather(piece, &s.y), 1)
		case blasdriver.Asum:
			total += complex(impl.Dzasum(n, u, 1), 0)
		default:
			// Both Dznrm2 and Hypot let an infinity hide NaN.
			if math.IsNaN(impl.Dzasum(n, u, 1)) {
				return complex(math.NaN(), 0)
			}
			total = complex(math.Hypot(real(total), impl.Dznrm2(n, u, 1)), 0)
		}
	}
	return total
}
