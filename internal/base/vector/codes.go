package vector

import "math"

// Codes is a format of integers that have 2, 4 or 8 bits. A byte's lowest bits hold its first.
type Codes struct {
	Bits   int
	Signed bool
}

type (
	// decodeKernel takes whole vectors, and dotsKernel groups of whole pairs of vectors.
	decodeKernel func(codes []byte, places []uint32, dst []float32, zero, scale float32)
	dotsKernel   func(codes []byte, places []uint32, dst, x, zeros, scales []float32, group int)
)

// places holds, for each width and each lane, the word in which its code lies, and then how far below that word's top.
var places = func() (all [9][2 * cacheLine / 4]uint32) {
	for bits := 2; bits <= 8; bits *= 2 {
		for lane := range cacheLine / 4 {
			all[bits][lane], all[bits][cacheLine/4+lane] = uint32(lane*bits/32), uint32(32-bits-lane*bits%32)
		}
	}
	return all
}()

func (c Codes) sign() int {
	if c.Signed {
		return 1
	}
	return 0
}

// At returns the i'th of some codes.
func (c Codes) At(codes []byte, i int) int32 {
	top := codes[i*c.Bits/8] << (8 - c.Bits - i*c.Bits%8)
	if c.Signed {
		return int32(int8(top) >> (8 - c.Bits))
	}
	return int32(top >> (8 - c.Bits))
}

// Decode fills dst with (code - zero) * scale, from the first'th code on.
func (c Codes) Decode(dst []float32, codes []byte, first int, zero, scale float32) {
	done := 0
	if bit := first * c.Bits; bit%8 == 0 {
		done = len(dst) & -Lanes[float32]()
		active().decode[c.Bits][c.sign()](codes[bit/8:][:done*c.Bits/8], places[c.Bits][:], dst[:done], zero, scale)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = (float32(c.At(codes, first+i)) - zero) * scale
	}
}

// TakesGroups reports whether Dots can take rows of some length, in groups of some length.
func TakesGroups(row, group int) bool { return row%group == 0 && group%(2*Lanes[float32]()) == 0 }

// Dots sets each element of dst to the dot product of x with the next row of codes, which it decodes with the next of
// zeros and scales for each group.
func (c Codes) Dots(dst, x []float32, codes []byte, zeros, scales []float32, group int) {
	if !TakesGroups(len(x), group) {
		panic("vector: the groups do not fill vectors")
	}
	n := len(dst) * len(x)
	active().codeDots[c.Bits][c.sign()](codes[:n*c.Bits/8], places[c.Bits][:], dst, x, zeros[:n/group], scales[:n/group], group)
}

// AddMultiple adds x * factor to dst, and wraps.
func AddMultiple(dst, x []int32, factor int32) { active().addMultiple(dst, x[:len(dst)], factor) }

// ScaleSums sets dst to sums * scale + bias, which rounds twice, clamped between low and high.
func ScaleSums(dst []float32, sums []int32, scale, bias []float32, low, high float32) {
	n := len(dst)
	active().scaleSums(dst, sums[:n], scale[:n], bias[:n], low, high)
}

// ToBytes rounds small numbers, with ties to even, adds zero to them, and keeps the lowest byte of each.
func ToBytes(dst []byte, x []float32, zero uint8) { active().toBytes(dst[:len(x)], x, int32(zero)) }

func usePlainCodes(k *kernels) {
	for bits := 2; bits <= 8; bits *= 2 {
		for _, c := range []Codes{{bits, false}, {bits, true}} {
			k.decode[bits][c.sign()] = func(codes []byte, _ []uint32, dst []float32, zero, scale float32) {
				set(dst, func(i int) float32 { return (float32(c.At(codes, i)) - zero) * scale })
			}
			k.codeDots[bits][c.sign()] = func(codes []byte, _ []uint32, dst, x, zeros, scales []float32, group int) {
				set(dst, func(row int) float32 {
					return total(len(x), func(i int) float32 {
						at := row*len(x) + i
						return x[i] * ((float32(c.At(codes, at)) - zeros[at/group]) * scales[at/group])
					})
				})
			}
		}
	}
	k.addMultiple = func(dst, x []int32, factor int32) {
		for i, v := range x {
			dst[i] += v * factor
		}
	}
	k.scaleSums = func(dst []float32, sums []int32, scale, bias []float32, low, high float32) {
		set(dst, func(i int) float32 { return min(max(float32(float32(sums[i])*scale[i])+bias[i], low), high) })
	}
	k.toBytes = func(dst []byte, x []float32, zero int32) {
		// Adding this rounds to a whole number, and leaves that in the lowest bits.
		const rounder = 3 << 22
		for i, v := range x {
			dst[i] = byte(math.Float32bits(v+rounder)) + byte(zero)
		}
	}
}
