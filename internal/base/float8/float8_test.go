package float8

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRanges(t *testing.T) {
	for f, want := range map[*Format][2]float32{
		E4M3: {0x1p-9, 448}, E5M2: {0x1p-16, 57344}, E4M3FNUZ: {0x1p-10, 240}, E5M2FNUZ: {0x1p-17, 57344},
	} {
		assert.Equal(t, want, [2]float32{f.Value(1), f.Largest()})
	}
}

func TestRoundingIsToTheNearestWithTiesToEven(t *testing.T) {
	for name, f := range byName {
		for code := range uint8(f.largest) {
			low, high := f.Value(code), f.Value(code+1)
			middle := (low + high) / 2
			got := []uint8{f.Code(low), f.Code(math.Nextafter32(middle, low)), f.Code(middle), f.Code(math.Nextafter32(middle, high)), f.Code(-high)}
			assert.Equal(t, []uint8{code, code, code + code&1, code + 1, code + 1 + signBit}, got, "%s %v", name, low)
		}
	}
}

func TestSpecialValues(t *testing.T) {
	for name, f := range byName {
		through := func(x float64) float64 { return float64(f.Value(f.Code(float32(x)))) }
		assert.True(t, math.IsNaN(through(math.NaN())), name)
		assert.Equal(t, !f.unsignedZero, math.Signbit(through(-1e-30)), name)
		for _, x := range []float64{-1e9, math.Inf(-1)} {
			assert.Equal(t, f == E5M2, math.IsInf(through(x), -1), name)
			assert.Equal(t, f != E5M2, math.IsNaN(through(x)), name)
		}
	}
}
