package gfx

import "math"

// side is that of the matrices of the MFMA instructions that are simulated.
const side = 16

// factorPlace says where term k of line i of a factor is: in which lane, and where in which of its two registers.
func factorPlace(i, k, bits int) (lane, register, shift int) {
	return k*bits/64*side + i, k * bits / 32 % 2, k * bits % 32
}

// sumPlace says where row i and column j of the sums is.
func sumPlace(i, j int) (lane, register int) { return i/4*side + j, i % 4 }

// termFormat is that of a factor's terms. widen ignores the bits above its own.
type termFormat struct {
	bits  int
	widen func(uint32) float64
}

func (f termFormat) read(registers []vec, m *[side][2 * side]float64) {
	for i := range side {
		for k := range side * 16 / f.bits {
			lane, register, shift := factorPlace(i, k, f.bits)
			m[i][k] = f.widen(registers[register][lane] >> shift)
		}
	}
}

// float8 is an eight-bit float of CDNA3, which has no infinity, and NaN in the place of -0.
func float8(fraction, bias int) termFormat {
	return termFormat{8, func(x uint32) float64 {
		exponent, digits := int(x&0x7f)>>fraction, float64(x&(1<<fraction-1))
		if uint8(x) == 0x80 {
			return math.NaN()
		} else if exponent > 0 {
			digits += math.Ldexp(1, fraction)
		}
		return math.Copysign(math.Ldexp(digits, max(exponent, 1)-bias-fraction), float64(int8(x)))
	}}
}

func addFloats(sum uint32, dot float64) uint32 {
	return math.Float32bits(float32(float64(math.Float32frombits(sum)) + dot))
}

// buildMFMA makes D = A B + C, rounded once. It ignores EXEC, as the hardware does. The modifiers that broadcast
// blocks or lanes are left over, and so are faults.
func buildMFMA(ofA, ofB termFormat, add func(sum uint32, dot float64) uint32) func(p *parser) step {
	return func(p *parser) step {
		dst, left, right, addend := p.vector(), p.vector(), p.vector(), p.next()
		var constant uint32
		if addend.file != vectorFile {
			constant = uint32(addend.value(f32))
		}
		return func(w *wave) {
			var a, b [side][2 * side]float64
			var result [4]vec
			ofA.read(w.v[left:], &a)
			ofB.read(w.v[right:], &b)
			for i := range side {
				for j := range side {
					lane, register := sumPlace(i, j)
					sum, dot := constant, 0.0
					if addend.file == vectorFile {
						sum = w.v[addend.register+register][lane]
					}
					for k, x := range a[i][:side*16/ofA.bits] {
						dot += x * b[j][k]
					}
					result[register][lane] = add(sum, dot)
				}
			}
			copy(w.v[dst:], result[:])
		}
	}
}

func init() {
	halves := termFormat{16, func(x uint32) float64 { return half(x).float() }}
	brains := termFormat{16, func(x uint32) float64 { return float64(math.Float32frombits(x << 16)) }}
	bytes := termFormat{8, func(x uint32) float64 { return float64(int8(x)) }}
	define("v_mfma_f32_16x16x16_f16", buildMFMA(halves, halves, addFloats))
	define("v_mfma_f32_16x16x16_bf16", buildMFMA(brains, brains, addFloats))
	define("v_mfma_i32_16x16x32_i8", buildMFMA(bytes, bytes, func(sum uint32, dot float64) uint32 { return sum + uint32(int32(dot)) }))
	floats := map[string]termFormat{"_fp8": float8(3, 8), "_bf8": float8(2, 16)}
	for first, a := range floats {
		for second, b := range floats {
			define("v_mfma_f32_16x16x32"+first+second, buildMFMA(a, b, addFloats))
		}
	}
}
