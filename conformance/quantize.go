package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// float8Value decodes by the formats' definitions. It gives NaN for a code that is not finite.
func float8Value(t executor.DType, code int) float64 {
	fraction, bias, firstSpecial := 3, 7, 127
	switch t {
	case executor.F8E5M2:
		fraction, bias, firstSpecial = 2, 15, 124
	case executor.F8E4M3FNUZ:
		bias, firstSpecial = 8, 128
	case executor.F8E5M2FNUZ:
		fraction, bias, firstSpecial = 2, 16, 128
	}
	if code%128 >= firstSpecial || code == firstSpecial {
		return math.NaN()
	}
	exponent, digits := code%128>>fraction, code%(1<<fraction)
	if exponent > 0 {
		digits += 1 << fraction
	}
	return math.Copysign(math.Ldexp(float64(digits), max(exponent, 1)-bias-fraction), float64(127-code))
}

// nearestFloat8 searches the finite codes, and takes the even one of two.
func nearestFloat8(t executor.DType, x float64) (best int) {
	for code := range 128 {
		if gain := math.Abs(math.Abs(x)-float8Value(t, best)) - math.Abs(math.Abs(x)-float8Value(t, code)); gain > 0 || gain == 0 && code%2 == 0 {
			best = code
		}
	}
	if math.Signbit(x) && !math.IsNaN(float8Value(t, best+128)) {
		best += 128
	}
	return best
}

// codeBytes stores whole numbers as an integer type, or any as an eight-bit float.
func codeBytes(t executor.DType, a reference.Array) []byte {
	if t.IsFloat8() {
		return wrappedBytes(executor.U8, reference.Generate(a.Dims, func(i int) float64 { return float64(nearestFloat8(t, a.Data[i])) }))
	}
	return wrappedBytes(t, a)
}

// packedBytes returns the bytes of rows of codes, as whole numbers.
func packedBytes(codes reference.Array, bits int) reference.Array {
	n, last := codes.Channels(), len(codes.Dims)-1
	bytes := reference.New(append(slices.Clone(codes.Dims[:last]), (n*bits+7)/8)...)
	for i, code := range codes.Data {
		bit := i % n * bits
		bytes.Data[i/n*bytes.Channels()+bit/8] += float64(int(code) & (1<<bits - 1) << (bit % 8))
	}
	return bytes
}

// coding is a way to quantise a matrix of 12 by 20.
type coding struct {
	name           string
	codes, numbers executor.DType
	// parameters holds the dimensions of the scale and the zero point.
	parameters        ints
	axis, block, bits int
	zero              bool
}

func codingCases() (cases []Case) {
	const f16, bf16, f32 = executor.F16, executor.BF16, executor.F32
	for _, c := range []coding{
		{name: "by-tensor", codes: executor.U8, numbers: f32, zero: true},
		{name: "by-row", codes: executor.I8, numbers: f16, parameters: ints{12, 1}},
		{name: "by-column", codes: executor.I16, numbers: f32, parameters: ints{20}, zero: true},
		{name: "four-bit-blocks", codes: executor.I8, numbers: bf16, parameters: ints{12, 3}, axis: -1, block: 8, bits: 4, zero: true},
		{name: "two-bit-blocks", codes: executor.U8, numbers: f32, parameters: ints{3, 20}, block: 5, bits: 2, zero: true},
		{name: "by-tensor", codes: executor.F8E4M3, numbers: f32},
		{name: "by-row", codes: executor.F8E5M2, numbers: f32, parameters: ints{12, 1}},
		{name: "blocks", codes: executor.F8E4M3FNUZ, numbers: f16, parameters: ints{1, 2}, axis: 1, block: 10},
		{name: "by-tensor", codes: executor.F8E5M2FNUZ, numbers: bf16},
	} {
		cases = append(cases, graphCase("quantize", c.codes, c.name, plain, Small, c.build))
	}
	return cases
}

// parameterOf returns which scale serves element i.
func (c coding) parameterOf(i, columns int) int {
	at, dims := ints{i / columns, i % columns}, append(ints{1, 1}, c.parameters...)[len(c.parameters):]
	at[(c.axis+2)%2] /= cmp.Or(c.block, 1)
	return at[0]%dims[0]*dims[1] + at[1]%dims[1]
}

// build quantises and dequantises. Scales are powers of two, so that quotients are exact, and many are ties.
func (c coding) build(m *model) {
	const rows, columns = 12, 20
	bits := cmp.Or(c.bits, 8*c.codes.Size())
	scale := reference.Generate(c.parameters, func(int) float64 { return math.Ldexp(1, m.trial.random.IntN(3)-3) })
	zero, least, greatest := reference.New(c.parameters...), -1, bits
	q := graph.Quantization{Scale: m.typed("Scale", c.numbers, scale).Value, Axis: c.axis, Block: c.block, Bits: c.bits}
	if c.zero {
		zero = m.codes(c.codes, bits, c.parameters...)
		q.Zero = m.anyInput("Zero", c.codes, zero).Value
	}
	if c.codes.IsFloat8() {
		least, greatest = -16, int(math.Log2(float8Value(c.codes, nearestFloat8(c.codes, 1e6))))+1
	}
	x, codes, y := reference.New(rows, columns), reference.New(rows, columns), reference.New(rows, columns)
	for i := range x.Data {
		p := c.parameterOf(i, columns)
		x.Data[i] = formats[c.numbers].Round(math.Ldexp(float64(m.trial.random.IntN(64)-32)/16, least+m.trial.random.IntN(greatest-least+1)) * scale.Data[p])
		codes.Data[i] = saturated(math.RoundToEven(x.Data[i]/scale.Data[p])+zero.Data[p], c.codes, bits)
		if c.codes.IsFloat8() {
			codes.Data[i] = float8Value(c.codes, nearestFloat8(c.codes, x.Data[i]/scale.Data[p]))
		}
		y.Data[i] = (codes.Data[i] - zero.Data[p]) * scale.Data[p]
	}
	if c.bits != 0 {
		codes = packedBytes(codes, c.bits)
	}
	coded := m.g.Quantize(m.typed("X", c.numbers, x).Value, c.codes, q)
	m.anyOutput("Codes", coded, codes)
	m.anyOutput("Y", m.g.Dequantize(coded, q), y)
}
