// Package half converts between float32 and the bits of the two 16-bit floating-point formats.
// Narrowing rounds to nearest, ties to even, and keeps NaN and infinity.
package half

import (
	"math"

	"github.com/x448/float16"
)

// ToF16 returns the IEEE binary16 nearest to f.
func ToF16(f float32) uint16 { return float16.Fromfloat32(f).Bits() }

// FromF16 widens an IEEE binary16 exactly.
func FromF16(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// ToBF16 returns the bfloat16 nearest to f.
func ToBF16(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > 0x7f800000 {
		// Rounding could carry a NaN's payload into infinity.
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}

// FromBF16 widens a bfloat16 exactly.
func FromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }
