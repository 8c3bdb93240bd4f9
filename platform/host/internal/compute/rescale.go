package compute

import (
	"math"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// rescaler turns integer sums into results. Of its three outputs, one is set.
type rescaler struct {
	integers []int32
	bytes    []uint8
	floats   *array[float32]
	// Each of these has a value for each column, unless the results are the sums themselves.
	scale, bias []float32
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
	if p.Bias == executor.F32 {
		r.bias = hostmem.Slice[float32](args.Operands[3], columns)
	} else if p.Scale != 0 {
		// Adding -0 changes nothing.
		r.bias = make([]float32, columns)
		vector.Fill(r.bias, float32(math.Copysign(0, -1)))
	}
	return r
}

// store finishes the sums of some columns of one row, which it may change. Their results lie stride apart from offset on.
func (r *rescaler) store(sums []int32, columns span, offset, stride int, b *buffer) {
	if r.integers != nil {
		scatter(r.integers[offset:], stride, sums)
		return
	}
	values := room[float32](b, len(sums))
	if r.floats != nil && stride == 1 {
		values = r.floats.target(span{0, len(sums)}.shift(offset), b)
	}
	vector.ScaleSums(values, sums, r.scale[columns.start:], r.bias[columns.start:], r.low, r.high)
	switch {
	case r.bytes != nil && stride == 1:
		vector.ToBytes(r.bytes[offset:], values, r.zero)
	case r.bytes != nil:
		bytes := hostmem.Bytes(sums)[:len(sums)]
		vector.ToBytes(bytes, values, r.zero)
		scatter(r.bytes[offset:], stride, bytes)
	case stride == 1:
		r.floats.store(offset, values)
	default:
		for j := range values {
			r.floats.store(offset+j*stride, values[j:j+1])
		}
	}
}

func scatter[T any](dst []T, stride int, values []T) {
	if stride == 1 {
		copy(dst, values)
		return
	}
	for j, v := range values {
		dst[j*stride] = v
	}
}
