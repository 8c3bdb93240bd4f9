package gfx

import "math"

// side is that of the matrices of the MFMA instructions that are simulated.
const side = 16

// factorPlace says where term k of line i of a factor is: in which lane, and which half of which of its registers.
func factorPlace(i, k int) (lane, register, shift int) { return k/4*side + i, k / 2 % 2, k % 2 * 16 }

// sumPlace says where row i and column j of the sums is.
func sumPlace(i, j int) (lane, register int) { return i/4*side + j, i % 4 }

type matrix [side][side]float64

func (m *matrix) readFactor(registers []vec, widen func(uint16) float64) {
	for i := range side {
		for k := range side {
			lane, register, shift := factorPlace(i, k)
			m[i][k] = widen(uint16(registers[register][lane] >> shift))
		}
	}
}

// buildMFMA makes D = A B + C, rounded once. It ignores EXEC, as the hardware does. The modifiers that broadcast
// blocks or lanes are left over, and so are faults.
func buildMFMA(widen func(uint16) float64) func(p *parser) step {
	return func(p *parser) step {
		dst, left, right, addend := p.vector(), p.vector(), p.vector(), p.next()
		var constant float32
		if addend.file != vectorFile {
			constant = math.Float32frombits(uint32(addend.value(f32)))
		}
		return func(w *wave) {
			var a, b matrix
			var result [4]vec
			a.readFactor(w.v[left:], widen)
			b.readFactor(w.v[right:], widen)
			for i := range side {
				for j := range side {
					lane, register := sumPlace(i, j)
					sum := float64(constant)
					if addend.file == vectorFile {
						sum = float64(math.Float32frombits(w.v[addend.register+register][lane]))
					}
					for k, x := range &a[i] {
						sum += x * b[j][k]
					}
					result[register][lane] = math.Float32bits(float32(sum))
				}
			}
			copy(w.v[dst:], result[:])
		}
	}
}

func init() {
	define("v_mfma_f32_16x16x16_f16", buildMFMA(func(x uint16) float64 { return half(x).float() }))
	define("v_mfma_f32_16x16x16_bf16", buildMFMA(func(x uint16) float64 { return float64(math.Float32frombits(uint32(x) << 16)) }))
}
