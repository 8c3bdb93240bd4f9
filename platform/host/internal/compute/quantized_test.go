package compute

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

func randomBytes(dtype executor.DType, n int, seed byte) *operand {
	o := &operand{dtype, make([]byte, n*dtype.Size())}
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(o.data)
	return o
}

func TestQuantizedGEMMMatchesItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
		byteTypes := []executor.DType{executor.I8, executor.U8}
		size := rapid.SampledFrom([][4]int{{1, 1, 0, 1}, {1, 131, 64, 32}, {3, 5, 7, 3}, {13, 70, 37, 16}, {2, 3, 320, 320}, {9, 17, 288, 96}}).Draw(t, "size")
		p := blasdriver.QuantizedGEMM{
			DType: rapid.SampledFrom(append(byteTypes, executor.F32, executor.F16)).Draw(t, "type"), Result: executor.I32,
			Batch: 2, M: size[0], N: size[1], K: size[2], Group: max(size[2], 1), Bits: 2 << rapid.IntRange(0, 2).Draw(t, "bits"),
			Codes: rapid.SampledFrom(byteTypes).Draw(t, "codes"), FrozenB: flag("frozen"),
		}
		a, bias, scale := randomBytes(p.DType, 2*p.M*p.K, 1), randomBytes(executor.I32, 2*p.N, 2), (*operand)(nil)
		if p.ZeroA = p.Integers() && flag("zero of A"); !p.Integers() {
			p.Result, p.Scale, p.Group = p.DType, p.DType, size[3]
			a, bias = random(p.DType, 2*p.M*p.K, 1), random(p.DType, 2*p.N, 2)
			scale = generate(p.DType, 2*p.N*p.Groups(), sample.Uniform(3, -0.02, 0.02))
		}
		if p.Bias = p.Result; flag("zero") {
			p.Zero = p.Codes
		}
		b, zero, zeroA := randomBytes(p.Codes, 2*p.N*p.RowBytes(), 4), randomBytes(p.Codes, 2*p.N*p.Groups(), 5), randomBytes(p.DType, 1, 6)
		c := randomBytes(p.Result, 2*p.M*p.N, 7)
		QuantizedGEMM(p, argsOf(a, b, c, bias, scale, zero, zeroA, nil, nil))

		as, zeros, want := a.values(), zero.values(), make([]float64, 2*p.M*p.N)
		scales, biases, origin := slices.Repeat([]float64{1}, len(zeros)), bias.values(), 0.0
		if scale != nil {
			scales = scale.values()
		}
		if p.ZeroA {
			origin = zeroA.values()[0]
		}
		if p.Zero == 0 {
			clear(zeros)
		}
		for e := range want {
			row, column := e/p.N, e/p.N/p.M*p.N+e%p.N
			want[e] = biases[column]
			for l := range p.K {
				code, group := int(b.data[column*p.RowBytes()+l*p.Bits/8])>>(l*p.Bits%8)%(1<<p.Bits), column*p.Groups()+l/p.Group
				if p.Codes == executor.I8 && code >= 1<<(p.Bits-1) {
					code -= 1 << p.Bits
				}
				want[e] += (as[row*p.K+l] - origin) * (float64(code) - zeros[group]) * scales[group]
			}
			if p.Integers() {
				want[e] = float64(int32(int64(want[e])))
			}
		}
		requireClose(t, want, c)
	})
}

func BenchmarkQuantizedGEMM(b *testing.B) {
	for _, size := range [][3]int{{128, 1536, 384}, {1, 3072, 768}, {8, 3072, 768}, {9, 3072, 768}} {
		for _, p := range []blasdriver.QuantizedGEMM{
			{DType: executor.U8, Result: executor.U8, Codes: executor.I8, Bits: 8, Group: size[2], ZeroA: true},
			{DType: executor.F32, Result: executor.F32, Codes: executor.I8, Bits: 8, Group: size[2]},
			{DType: executor.F32, Result: executor.F32, Codes: executor.U8, Bits: 4, Group: 32, Zero: executor.U8},
		} {
			p.Batch, p.M, p.N, p.K, p.Scale, p.FrozenB = 1, size[0], size[1], size[2], executor.F32, true
			b.Run(fmt.Sprintf("%dx%dx%d/%v-by-%d-bits", p.M, p.N, p.K, p.DType, p.Bits), func(b *testing.B) {
				groups := p.N * p.Groups()
				args := argsOf(random(executor.F32, p.M*p.K, 1), randomBytes(p.Codes, p.N*p.RowBytes(), 2), randomBytes(p.Result, p.M*p.N, 3), nil,
					random(executor.F32, groups, 4), randomBytes(executor.U8, groups, 5), given(1), nil, nil)
				measure(b, 2*p.M*p.N*p.K, func() { QuantizedGEMM(p, args) })
			})
		}
	}
}
