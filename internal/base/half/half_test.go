package half

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var formats = map[string]struct {
	widen         func(uint16) float32
	narrow        func(float32) uint16
	widenAll      func([]float32, []uint16)
	narrowAll     func([]uint16, []float32)
	one, infinity uint16
}{
	"f16":  {FromF16, ToF16, FromF16s, ToF16s, 0x3c00, 0x7c00},
	"bf16": {FromBF16, ToBF16, FromBF16s, ToBF16s, 0x3f80, 0x7f80},
}

func TestEveryValueWidensAndNarrowsBack(t *testing.T) {
	for name, f := range formats {
		assert.Equal(t, float32(1), f.widen(f.one), name)
		bits, wide, back := make([]uint16, 1<<16), make([]float32, 1<<16), make([]uint16, 1<<16)
		for i := range bits {
			bits[i] = uint16(i)
		}
		f.widenAll(wide, bits)
		f.narrowAll(back, wide)
		for i, b := range bits {
			require.Equal(t, math.Float32bits(f.widen(b)), math.Float32bits(wide[i]), name)
			if b&0x7fff > f.infinity {
				require.Greater(t, back[i]&0x7fff, f.infinity, "%s: NaN %#x", name, b)
			} else {
				require.Equal(t, b, back[i], name)
			}
		}
	}
}

func TestEveryMidpointRoundsToEven(t *testing.T) {
	for name, f := range formats {
		for low := range f.infinity {
			gap := f.widen(low+1) - f.widen(low)
			if low+1 == f.infinity {
				gap = f.widen(low) - f.widen(low-1)
			}
			middle := f.widen(low) + gap/2
			values := []float32{math.Nextafter32(middle, 0), middle, math.Nextafter32(middle, math.MaxFloat32), -middle}
			even := low + low&1
			want, got := []uint16{low, even, low + 1, even | 0x8000}, make([]uint16, len(values))
			f.narrowAll(got, values)
			require.Equal(t, want, got, name)
			require.Equal(t, even, f.narrow(middle), name)
		}
	}
}

func TestNaNWithOnlyLowBitsStaysNaN(t *testing.T) {
	for name, f := range formats {
		for _, bits := range []uint32{0x7f800001, 0x7fffffff, 0xffffffff} {
			assert.Greater(t, f.narrow(math.Float32frombits(bits))&0x7fff, f.infinity, name)
		}
	}
}
