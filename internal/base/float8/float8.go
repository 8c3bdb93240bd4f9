// Package float8 converts between float32 and the bits of the eight-bit floating-point formats.
package float8

import "math"

// Format is a sign, an exponent and a fraction in one byte. internal/kernel/csource/float8.h mirrors it.
type Format struct {
	fraction, bias int
	// largest is the code of the greatest finite number. The next stands for whatever is greater.
	largest uint32
	// unsignedZero says that the code of -0 is the one NaN.
	unsignedZero bool
	values       [256]float32
}

// The formats. The first two are NVIDIA's and the Open Compute Project's, and the others those of AMD's MI300.
var (
	E4M3     = newFormat(3, 7, 0x7e, false)
	E5M2     = newFormat(2, 15, 0x7b, false)
	E4M3FNUZ = newFormat(3, 8, 0x7f, true)
	E5M2FNUZ = newFormat(2, 16, 0x7f, true)
)

const (
	signBit = 0x80
	// infinite is the code of infinity, in the one format whose finite numbers stop short of it.
	infinite = 0x7c
)

func newFormat(fraction, bias int, largest uint32, unsignedZero bool) *Format {
	f := &Format{fraction: fraction, bias: bias, largest: largest, unsignedZero: unsignedZero}
	for code := range uint32(signBit) {
		v := math.Ldexp(float64(math.Float32frombits(code<<(23-fraction))), 127-bias)
		if code > largest && code == infinite {
			v = math.Inf(1)
		} else if code > largest {
			v = math.NaN()
		}
		f.values[code], f.values[code|signBit] = float32(v), float32(-v)
	}
	if unsignedZero {
		f.values[signBit] = float32(math.NaN())
	}
	return f
}

// Largest returns the greatest finite number.
func (f *Format) Largest() float32 { return f.values[f.largest] }

// Value widens a code exactly.
func (f *Format) Value(code uint8) float32 { return f.values[code] }

// Code rounds to nearest, ties to even. What is too large becomes infinity if the format has one, and otherwise NaN.
func (f *Format) Code(x float32) uint8 {
	bits, dropped := math.Float32bits(x)&math.MaxInt32, 23-f.fraction
	sign := math.Float32bits(x) >> 24 & signBit
	var code uint32
	switch {
	case math.IsNaN(float64(x)):
		code = max(f.largest+1, signBit-1)
	case int(bits>>23) <= 127-f.bias:
		code = uint32(math.RoundToEven(float64(math.Float32frombits(bits) / f.values[1])))
	default:
		rounded := (bits + 1<<(dropped-1) - 1 + bits>>dropped&1) >> dropped
		code = min(rounded-uint32(127-f.bias)<<f.fraction, f.largest+1)
	}
	if f.unsignedZero && code == 0 {
		return 0
	}
	return uint8(sign | code)
}

// Named returns the format of the element type that has a name such as "f8e4m3", or nil.
func Named(name string) *Format { return byName[name] }

var byName = map[string]*Format{"f8e4m3": E4M3, "f8e5m2": E5M2, "f8e4m3fnuz": E4M3FNUZ, "f8e5m2fnuz": E5M2FNUZ}
