package half

import (
	"math"
	"sync"
)

// A table has no branch for the zeros that follow a Relu to mispredict.
var widened = sync.OnceValue(func() *[1 << 16]float32 {
	table := new([1 << 16]float32)
	for bits := range table {
		table[bits] = FromF16(uint16(bits))
	}
	return table
})

// FromF16s widens each element of src into dst, which is at least as long.
func FromF16s(dst []float32, src []uint16) {
	dst, table := dst[:len(src)], widened()
	for i, bits := range src {
		dst[i] = table[bits]
	}
}

// ToF16s narrows each element of src into dst, which is at least as long.
func ToF16s(dst []uint16, src []float32) {
	const (
		leastNormal = (127 - 14) << 23
		overflow    = (127 + 16) << 23
		rebias      = (127 - 15) << 23
		oneHalf     = (127 - 1) << 23
	)
	dst = dst[:len(src)]
	for i, f := range src {
		bits := math.Float32bits(f)
		magnitude := bits &^ (1 << 31)
		if magnitude >= overflow {
			dst[i] = ToF16(f)
			continue
		}
		narrow := (magnitude - rebias + 0xfff + magnitude>>13&1) >> 13
		// The last place of 0.5 is worth the least subnormal, so the addition does the rounding.
		subnormal := math.Float32bits(math.Float32frombits(magnitude)+0.5) - oneHalf
		if magnitude < leastNormal {
			narrow = subnormal
		}
		dst[i] = uint16(narrow | bits>>16&0x8000)
	}
}

// FromBF16s widens each element of src into dst, which is at least as long.
func FromBF16s(dst []float32, src []uint16) {
	dst = dst[:len(src)]
	for i, bits := range src {
		dst[i] = FromBF16(bits)
	}
}

// ToBF16s narrows each element of src into dst, which is at least as long.
func ToBF16s(dst []uint16, src []float32) {
	dst = dst[:len(src)]
	for i, f := range src {
		dst[i] = ToBF16(f)
	}
}
