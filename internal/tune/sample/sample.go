// Package sample makes and reads floating-point data of any width, for timing and for comparing results.
package sample

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/base/half"
)

// Source yields the next value of a sequence.
type Source func() float64

// Normal returns a seeded normal distribution.
func Normal(seed uint64, mean, deviation float64) Source {
	r := rand.New(rand.NewPCG(seed, 0))
	return func() float64 { return mean + deviation*r.NormFloat64() }
}

// Uniform returns a seeded uniform distribution.
func Uniform(seed uint64, low, high float64) Source {
	r := rand.New(rand.NewPCG(seed, 0))
	return func() float64 { return low + (high-low)*r.Float64() }
}

// Encode returns n values as elements of a type. Integers and bools are zero, which is in range for any index.
func Encode(dtype executor.DType, n int, next Source) []byte {
	size := n * dtype.Size()
	data := make([]byte, 0, size)
	for len(data) < size {
		switch dtype {
		case executor.F16:
			data = binary.LittleEndian.AppendUint16(data, half.ToF16(float32(next())))
		case executor.BF16:
			data = binary.LittleEndian.AppendUint16(data, half.ToBF16(float32(next())))
		case executor.F32, executor.C64:
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(next())))
		case executor.F64, executor.C128:
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(next()))
		default:
			return data[:size]
		}
	}
	return data
}

// Decode returns the values of elements of any type. A complex element gives two.
func Decode(dtype executor.DType, data []byte) []float64 {
	width := dtype.Size()
	if dtype.IsComplex() {
		width /= 2
	}
	values := make([]float64, len(data)/width)
	for i := range values {
		var word [8]byte
		copy(word[:], data[i*width:(i+1)*width])
		values[i] = decode(dtype, binary.LittleEndian.Uint64(word[:]))
	}
	return values
}

func decode(dtype executor.DType, bits uint64) float64 {
	switch dtype {
	case executor.F16:
		return float64(half.FromF16(uint16(bits)))
	case executor.BF16:
		return float64(half.FromBF16(uint16(bits)))
	case executor.F32, executor.C64:
		return float64(math.Float32frombits(uint32(bits)))
	case executor.F64, executor.C128:
		return math.Float64frombits(bits)
	}
	if dtype.IsFloat8() {
		return float64(float8.Named(dtype.String()).Value(uint8(bits)))
	}
	if shift := 64 - 8*dtype.Size(); dtype.IsSigned() {
		return float64(int64(bits<<shift) >> shift)
	}
	return float64(bits)
}

// Period is how many values a large tensor repeats. It is a prime, so that the repetition lines up with no dimension.
const Period = 131071

// Fill enqueues filling dst with values, which repeat after a [Period].
func Fill(s *executor.Stream, dst *executor.Buffer, dtype executor.DType, next Source) error {
	return Repeat(s, dst, Encode(dtype, min(dst.Size()/dtype.Size(), Period), next))
}

// Repeat enqueues filling dst with a block that is no larger, which is copied on the device.
func Repeat(s *executor.Stream, dst *executor.Buffer, block []byte) error {
	head, err := dst.View(0, len(block))
	if err != nil {
		return err
	}
	if err := s.Write(head, block); err != nil {
		return err
	}
	for filled := len(block); filled > 0 && filled < dst.Size(); filled *= 2 {
		size := min(filled, dst.Size()-filled)
		from, err := dst.View(0, size)
		if err != nil {
			return err
		}
		to, err := dst.View(filled, size)
		if err != nil {
			return err
		}
		if err := s.Copy(to, from); err != nil {
			return err
		}
	}
	return nil
}
