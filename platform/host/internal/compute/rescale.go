package compute

import (
	"math"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// rescaler turns integer sums into results. Of its three outputs, one is set.
type rescaler struct {
	integers []int32
	bytes    []uint8
	floats   *array[float32]
	// Each of these has a value for each column, or is nil.
	integerBias      []int32
	scale, floatBias []float32
	// A scaled sum is kept from low to high, and a byte is that plus zero.
	low, high float32
	zero      uint8
}

func newRescaler(p blasdriver.QuantizedGEMM, args Args) *rescaler {
	r, columns := &rescaler{low: float32(math.Inf(-1)), high: float32(math.Inf(1))}, p.Batch*p.N
	switch p.Result {
	case executor.I32:
		r.integers = hostmem.Slice[int32](args.Operands[2], p.M*columns)
	case executor.I8, executor.U8:
		if r.bytes = hostmem.Slice[uint8](args.Operands[2], p.M*columns); p.ZeroC {
			r.zero = hostmem.Slice[uint8](args.Operands[7], 1)[0]
		}
		values := byteValues[p.Result]
		r.low = min(values[0], values[128]) - values[r.zero]
		r.high = r.low + 255
	default:
		r.floats = floats(p.Result, args.Operands[2], p.M*columns)
	}
	if p.Relu {
		r.low = 0
	}
	if p.Scale != 0 {
		r.scale = hostmem.Slice[float32](args.Operands[4], columns)
	}
	switch p.Bias {
	case executor.I32:
		r.integerBias = hostmem.Slice[int32](args.Operands[3], columns)
	case executor.F32:
		r.floatBias = hostmem.Slice[float32](args.Operands[3], columns)
	}
	return r
}

// store finishes the sums of some columns of one row, which it may change. Their results lie stride apart from offset on.
func (r *rescaler) store(sums []int32, columns span, offset, stride int, b *buffer) {
	if sums = sums[:columns.len()]; r.integerBias != nil {
		for j, bias := range r.integerBias[columns.start:columns.end] {
			sums[j] += bias
		}
	}
	if r.integers != nil {
		for j, sum := range sums {
			r.integers[offset+j*stride] = sum
		}
		return
	}
	values := r.scaled(sums, columns, b)
	switch {
	case r.bytes != nil:
		// Adding this rounds to a whole number, with ties to even, and leaves that in the lowest bits.
		const rounder = 3 << 22
		for j, v := range values {
			r.bytes[offset+j*stride] = uint8(math.Float32bits(v+rounder)) + r.zero
		}
	case stride == 1:
		r.floats.store(offset, values)
	default:
		for j := range values {
			r.floats.store(offset+j*stride, values[j:j+1])
		}
	}
}

func (r *rescaler) scaled(sums []int32, columns span, b *buffer) []float32 {
	values := room[float32](b, len(sums))
	for j, scale := range r.scale[columns.start:columns.end] {
		v := float32(sums[j]) * scale
		if r.floatBias != nil {
			v += r.floatBias[columns.start+j]
		}
		values[j] = min(max(v, r.low), r.high)
	}
	return values
}
