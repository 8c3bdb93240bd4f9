package expr

import (
	"math/bits"
	"unsafe"
)

// philox returns the first two words of a block of Philox4x32-10.
func philox(seed, sequence, counter uint64) uint64 {
	c0, c1, c2, c3 := uint32(counter), uint32(counter>>32), uint32(sequence), uint32(sequence>>32)
	key0, key1 := uint32(seed), uint32(seed>>32)
	for range 10 {
		high0, low0 := bits.Mul32(0xd2511f53, c0)
		high1, low1 := bits.Mul32(0xcd9e8d57, c2)
		c0, c1, c2, c3 = high1^c1^key0, low1, high0^c3^key1, low0
		key0, key1 = key0+0x9e3779b9, key1+0xbb67ae85
	}
	return uint64(c1)<<32 | uint64(c0)
}

func philoxLoop(n int, dst, px, py, pz unsafe.Pointer) {
	r, x, y, z := span[uint64](dst, n), span[uint64](px, n), span[uint64](py, n), span[uint64](pz, n)
	for i := range r {
		r[i] = philox(x[i], y[i], z[i])
	}
}
