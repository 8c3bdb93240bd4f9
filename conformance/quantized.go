package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
)

// quantizedProduct has a batch, unless that is 0.
type quantizedProduct struct {
	name                string
	a, codes            executor.DType
	batch, m, n, k      int
	bits, group         int
	scale, zero         executor.DType
	bias, zeroA, levels bool
	// then is what follows integer sums, which have no scale here. Floats take only its result.
	then rescaling
	// extreme makes every product as large as it can be, so that float32 cannot hold the sums.
	extreme bool
	// coarse allows for matrix units that sum eight-bit floats in 13 bits, and fast asks for all of a sum that way.
	coarse, fast bool
	mode         mode
}

func quantizedCases() (cases []Case) {
	const f16, bf16, f32, i8, u8 = executor.F16, executor.BF16, executor.F32, executor.I8, executor.U8
	for _, p := range []quantizedProduct{
		{name: "int8-row", a: bf16, codes: i8, m: 1, n: 18, k: 1056, scale: f32},
		{name: "deep-row", a: f32, codes: i8, m: 1, n: 5, k: 8192, bits: 4, group: 64, scale: bf16},
		{name: "uint4-row", a: f16, codes: u8, m: 1, n: 12, k: 1152, bits: 4, group: 128, scale: f16, zero: u8, bias: true},
		{name: "int4-two-rows", a: bf16, codes: i8, m: 2, n: 40, k: 1216, bits: 4, group: 32, scale: f16, zero: f16},
		{name: "uint4-row-long-groups", a: bf16, codes: u8, m: 1, n: 9, k: 3584, bits: 4, group: 512, scale: f32},
		{name: "int4-rows", a: f32, codes: i8, m: 11, n: 7, k: 96, bits: 4, group: 32, scale: bf16, zero: i8, mode: misaligned},
		{name: "int4-odd", a: f32, codes: i8, m: 3, n: 5, k: 23, bits: 4, group: 5, scale: f32, zero: f32, bias: true},
		{name: "uint2-short-group", a: f16, codes: u8, m: 2, n: 9, k: 80, bits: 2, group: 32, scale: f32, zero: f16},
		{name: "int2-tiles", a: f32, codes: i8, m: 35, n: 6, k: 18, bits: 2, scale: f32},
		{name: "levels", a: bf16, codes: u8, m: 4, n: 8, k: 128, bits: 4, group: 64, scale: f32, levels: true},
		{name: "e4m3", a: bf16, codes: executor.F8E4M3, m: 32, n: 8, k: 64, scale: f32, bias: true},
		{name: "e5m2", a: f32, codes: executor.F8E5M2, m: 2, n: 8, k: 48, scale: f32},
		{name: "e4m3fnuz", a: f32, codes: executor.F8E4M3FNUZ, m: 1, n: 3, k: 256, group: 128, scale: f32},
		{name: "e5m2fnuz", a: f32, codes: executor.F8E5M2FNUZ, m: 33, n: 8, k: 40, scale: f32},
		{name: "uint4-tiles", a: f16, codes: u8, m: 70, n: 72, k: 48, bits: 4, group: 16, scale: f16, zero: u8, bias: true},
		{name: "uint4-tiles", a: f16, codes: u8, m: 70, n: 72, k: 48, bits: 4, group: 16, scale: f16, zero: u8, bias: true, mode: captured},
		{name: "uint8-tiles", a: f32, codes: u8, m: 40, n: 9, k: 20, scale: f32, zero: u8, mode: noWorkspace},
		{name: "many-tiles", a: bf16, codes: i8, m: 1540, n: 1416, k: 20, scale: f32, bias: true},
		{name: "long-groups", a: f32, codes: u8, batch: 2, m: 5, n: 130, k: 600, bits: 4, group: 100, scale: f32, zero: u8, bias: true},
		{name: "no-terms", a: f32, codes: i8, m: 3, n: 5, scale: f32, bias: true},
		{name: "rows", a: u8, codes: i8, m: 5, n: 10, k: 320, zeroA: true, then: rescaling{bias: executor.I32}},
		{name: "tiles", a: i8, codes: u8, batch: 2, m: 37, n: 9, k: 21, zero: u8, zeroA: true, then: rescaling{result: f32, bias: f32}},
		{name: "to-bytes", a: u8, codes: i8, m: 36, n: 10, k: 48, zeroA: true, then: rescaling{u8, executor.I32, true, false}},
		{name: "to-bytes-relu", a: i8, codes: i8, m: 2, n: 70, k: 16, then: rescaling{i8, f32, true, true}},
		{name: "to-half", a: i8, codes: i8, m: 4, n: 6, k: 32, then: rescaling{result: bf16}},
		{name: "rows", a: executor.F8E4M3, codes: executor.F8E4M3, m: 3, n: 8, k: 64, scale: f32, bias: true, then: rescaling{result: bf16}},
		{name: "tiles", a: executor.F8E4M3FNUZ, codes: executor.F8E5M2FNUZ, m: 34, n: 8, k: 24, scale: f32, then: rescaling{result: f32}},
		{name: "packs", a: executor.F8E4M3FNUZ, codes: executor.F8E5M2FNUZ, m: 34, n: 8, k: 48, scale: f32, then: rescaling{result: f32}},
		{name: "packs", a: u8, codes: u8, batch: 2, m: 35, n: 10, k: 80, zero: u8},
		{name: "one-column", a: u8, codes: u8, batch: 3, m: 50, n: 1, k: 9, zero: u8},
		{name: "int4", a: i8, codes: i8, m: 2, n: 6, k: 64, bits: 4, zero: i8},
		{name: "extreme", a: u8, codes: i8, m: 2, n: 4, k: 2064, zero: i8, zeroA: true, extreme: true},
		{name: "many-tiles", a: u8, codes: i8, m: 400, n: 136, k: 300, zeroA: true},
		{name: "aligned", a: i8, codes: i8, m: 140, n: 264, k: 272, then: rescaling{bias: executor.I32}},
		{name: "aligned-zeros", a: u8, codes: u8, m: 150, n: 72, k: 560, zero: u8, zeroA: true, then: rescaling{result: f16, bias: f32}, mode: captured},
		{name: "aligned-to-bytes", a: u8, codes: i8, m: 200, n: 208, k: 144, zeroA: true, then: rescaling{u8, executor.I32, true, false}},
		{name: "aligned-relu", a: i8, codes: i8, m: 130, n: 304, k: 96, zero: i8, then: rescaling{i8, f32, true, true}},
		{name: "aligned", a: executor.F8E4M3, codes: executor.F8E5M2, m: 70, n: 36, k: 272, scale: f32, bias: true, coarse: true, then: rescaling{result: f32}},
		{name: "fast-sums", a: executor.F8E4M3, codes: executor.F8E4M3, m: 130, n: 40, k: 144, scale: bf16, coarse: true, fast: true, then: rescaling{result: bf16}},
	} {
		cases = append(cases, flat("blas/quantizedgemm", p.a, p.name, p.mode, sizeOf(max(p.batch, 1)*p.m*p.n*p.k, smallProducts), p.run))
	}
	return slices.Concat(cases, quantizedConvCases(), codingCases(), quantizedGraphCases())
}

// integers returns random codes, or if the product is extreme, the highest or the lowest.
func (p quantizedProduct) integers(r *rig, t executor.DType, bits int, high bool, dims ...int) reference.Array {
	switch {
	case t.IsFloat8():
		return reference.Generate(dims, func(int) float64 { return float8Value(t, r.random.IntN(123)+1+128*r.random.IntN(2)) })
	case !p.extreme:
		return r.codes(t, bits, dims...)
	case high:
		return reference.Generate(dims, func(int) float64 { return saturated(math.Inf(1), t, bits) })
	}
	return reference.Generate(dims, func(int) float64 { return saturated(math.Inf(-1), t, bits) })
}

// packed makes B and any Levels, and returns the values of the codes, in rows of k.
func (p quantizedProduct) packed(r *rig, args *blas.QuantizedGEMMArgs, rows ints) []float64 {
	codes := p.integers(r, p.codes, cmp.Or(p.bits, 8), true, append(rows, p.k)...)
	if p.bits != 0 {
		args.B = r.anyInput("B", p.codes, packedBytes(codes, p.bits))
	} else {
		args.B = r.anyInput("B", p.codes, codes)
	}
	if p.levels {
		levels := r.normal(executor.F32, 0, 1, 1<<p.bits)
		args.Levels = r.input("Levels", executor.F32, levels)
		for i, code := range codes.Data {
			codes.Data[i] = levels.Data[int(code)]
		}
	}
	return codes.Data
}

// weights makes the operands that describe the second factor, and returns it as [batch..., N, K].
func (p quantizedProduct) weights(r *rig, args *blas.QuantizedGEMMArgs, rows ints) reference.Array {
	group := cmp.Or(p.group, p.k, 1)
	groups := max((p.k+group-1)/group, 1)
	values, dims := p.packed(r, args, rows), slices.Concat(rows, ints{groups})
	scale, zero := reference.Generate(dims, func(int) float64 { return 1 }), reference.Generate(dims, func(int) float64 { return 0 })
	if p.scale != 0 {
		scale = r.normal(p.scale, 0, 0.03, dims...)
		args.Scale = r.input("Scale", p.scale, scale)
	}
	if p.zero.IsFloat() {
		zero = r.normal(p.zero, 1, 1, dims...)
	} else if p.zero != 0 {
		zero = p.integers(r, p.zero, cmp.Or(p.bits, 8), false, dims...)
	}
	if p.zero != 0 {
		args.Zero = r.anyInput("Zero", p.zero, zero)
	}
	return reference.Generate(slices.Concat(rows, ints{p.k}), func(i int) float64 {
		at := i/p.k*groups + i%p.k/group
		return (values[i] - zero.Data[at]) * scale.Data[at]
	})
}

func (p quantizedProduct) run(r *rig, dtype executor.DType) {
	var batch ints
	if p.batch > 0 {
		batch = ints{p.batch}
	}
	var args blas.QuantizedGEMMArgs
	rows, columns := slices.Concat(batch, ints{p.m}), slices.Clip(slices.Concat(batch, ints{p.n}))
	b := p.weights(r, &args, columns)
	a := p.integers(r, dtype, 8, true, append(rows, p.k)...)
	if dtype.IsFloat() {
		a = r.normal(dtype, 0, 1, a.Dims...)
	}
	if args.A = r.anyInput("A", dtype, a); p.zeroA {
		zero := p.integers(r, dtype, 8, false)
		a, args.ZeroA = less(a, zero), r.anyInput("ZeroA", dtype, zero)
	}
	sums := p.sums(a, b, slices.Concat(rows, ints{p.n}))
	if p.scale == 0 {
		o := p.then.operands(r, sums, columns, p.column)
		args.Bias, args.Scale, args.ZeroC, args.C = o.bias, o.scale, o.zero, o.result
		if o.scale != nil {
			args.Scale = must(o.scale.Reshape(append(columns, 1)...))
		}
	} else {
		p.finishFloats(r, &args, sums, columns)
	}
	config := blas.QuantizedGEMMConfig{
		A: args.A.Shape(), B: args.B.Shape(), Scale: shapeOf(args.Scale), Zero: shapeOf(args.Zero), Bias: shapeOf(args.Bias).DType,
		Bits: p.bits, Group: p.group, Result: p.then.result, ZeroA: p.zeroA, ZeroC: p.then.zero, Relu: p.then.relu, Levels: p.levels,
		FastSums: p.fast,
	}
	everyCandidate(r, blas.NewQuantizedGEMM, &config, &config.Tuning, (*blas.QuantizedGEMM).Run, args)
}

func shapeOf(x *executor.Tensor) (shape executor.Shape) {
	if x != nil {
		shape = x.Shape()
	}
	return shape
}

// column returns the row of B that result i comes from.
func (p quantizedProduct) column(i int) int { return i/p.n/p.m*p.n + i%p.n }

// finishFloats allows for rounding a sum before its bias.
func (p quantizedProduct) finishFloats(r *rig, args *blas.QuantizedGEMMArgs, sums reference.Array, columns ints) {
	result := cmp.Or(p.then.result, p.a)
	if p.bias {
		bias := r.normal(result, 0, 1, columns...)
		args.Bias = r.input("Bias", result, bias)
		sums = reference.Add(formats[result].MayRound(sums), reference.Generate(sums.Dims, func(i int) float64 { return bias.Data[p.column(i)] }))
	}
	args.C = r.output("C", result, sums)
}

// sums allows for float32, and for rounding the weights to the type of A.
func (p quantizedProduct) sums(a, b reference.Array, dims ints) reference.Array {
	want := reference.New(dims...)
	format, rounds := formats[p.a]
	for i := range want.Data {
		var size, shift float64
		for k := range p.k {
			x, w := a.Data[i/p.n*p.k+k], b.Data[p.column(i)*p.k+k]
			want.Data[i], size = want.Data[i]+x*w, size+math.Abs(x*w)
			if rounds {
				shift += math.Abs(x * (format.Round(w) - w))
			}
		}
		want.Slack[i] = shift + size*0x1p-24*(4+math.Sqrt(float64(p.k)))
		if p.coarse {
			want.Slack[i] += size * 0x1p-10
		}
	}
	return want
}
