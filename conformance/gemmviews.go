package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
)

// algebraCases are those of package blas beyond the plain, contiguous product. Each row takes one type, since each
// costs a GPU a compilation.
func algebraCases() []Case {
	return slices.Concat(fullProductCases(), matrixVectorCases(), triangleCases(), vectorCases())
}

// fullProduct is a product with strides, complex numbers or an epilogue.
type fullProduct struct {
	name  string
	dtype executor.DType
	// a and b are the dimensions as stored, and config has the rest.
	a, b    ints
	config  blas.GEMMConfig
	scale   *blas.Scale
	special bool
	mode    mode
}

func fullProductCases() (cases []Case) {
	type config = blas.GEMMConfig
	const f16, bf16, f32, f64, c64, c128 = executor.F16, executor.BF16, executor.F32, executor.F64, executor.C64, executor.C128
	realScale, complexScale := &blas.Scale{Alpha: 0.75, Beta: -1.5}, &blas.Scale{Alpha: 0.5 - 2i, Beta: 1.5i}
	// Both take [batch, heads, rows, columns] out of [batch, rows, heads, columns].
	scores := config{StridesA: ints{576, 16, 48, 1}, StridesB: ints{384, 16, 48, 1}, TransposeB: true}
	mixing := config{StridesB: ints{384, 16, 48, 1}, StridesC: ints{576, 16, 48, 1}, Residual: true}
	rows := []fullProduct{
		{name: "leading", dtype: f32, a: ints{13, 19}, b: ints{19, 7}, scale: realScale,
			config: config{StridesA: ints{22, 1}, StridesB: ints{9, 1}, StridesC: ints{10, 1}}},
		{name: "leading-aligned", dtype: f16, a: ints{64, 24}, b: ints{16, 64},
			config: config{StridesA: ints{32, 1}, StridesB: ints{72, 1}, StridesC: ints{24, 1}, TransposeA: true, TransposeB: true}},
		{name: "column-major", dtype: f64, a: ints{9, 12}, b: ints{8, 12}, mode: misaligned,
			config: config{StridesA: ints{1, 10}, StridesB: ints{1, 8}, StridesC: ints{9, 1}, TransposeB: true}},
		{name: "heads", dtype: f16, a: ints{2, 3, 12, 16}, b: ints{2, 3, 8, 16}, config: scores, mode: captured},
		{name: "heads-output", dtype: bf16, a: ints{2, 3, 12, 8}, b: ints{2, 3, 8, 16}, config: mixing},
		{name: "broadcast", dtype: f32, a: ints{2, 1, 3, 5, 7}, b: ints{4, 1, 7, 3}},
		{name: "plain", dtype: c64, a: ints{35, 19}, b: ints{19, 40}},
		{name: "adjoint-a", dtype: c128, a: ints{2, 11, 9}, b: ints{11, 6}, scale: complexScale, config: config{TransposeA: true, ConjugateA: true}},
		{name: "adjoint-b", dtype: c64, a: ints{7, 33}, b: ints{5, 33}, scale: complexScale,
			config: config{TransposeB: true, ConjugateB: true, StridesC: ints{6, 1}}},
		{name: "conjugate", dtype: c64, a: ints{4, 5}, b: ints{5, 6}, config: config{ConjugateA: true}},
		{name: "bias-residual", dtype: c128, a: ints{4, 5}, b: ints{5, 6}, config: config{Bias: true, Residual: true}},
		{name: "bias-beta", dtype: f32, a: ints{3, 8, 16}, b: ints{3, 16, 24}, scale: realScale, config: config{Bias: true}},
		{name: "bias-no-terms", dtype: f16, a: ints{5, 0}, b: ints{0, 8}, config: config{Bias: true, Activation: blas.Relu}},
		{name: "bias-long-sum", dtype: f16, a: ints{16, 4104}, b: ints{4104, 64}, config: config{Bias: true}},
		{name: "residual-relu", dtype: f16, a: ints{32, 64}, b: ints{48, 64}, special: true, mode: tuned,
			config: config{TransposeB: true, Bias: true, Residual: true, Activation: blas.Relu}},
		{name: "layer-gelu", dtype: f16, a: ints{130, 200}, b: ints{136, 200}, special: true,
			config: config{TransposeB: true, Bias: true, Activation: blas.Gelu, Unscaled: true}},
		{name: "layer-residual", dtype: bf16, a: ints{3, 1544}, b: ints{72, 1544}, mode: captured,
			config: config{TransposeB: true, Residual: true, Unscaled: true}},
		{name: "unscaled-batch", dtype: bf16, a: ints{3, 24, 9}, b: ints{24, 14},
			config: config{TransposeA: true, Bias: true, Residual: true, Activation: blas.GeluTanh, Unscaled: true}},
		{name: "unscaled-weights-gradient", dtype: bf16, a: ints{136, 200}, b: ints{136, 136}, config: config{TransposeA: true, Unscaled: true}},
		{name: "unscaled-silu", dtype: f16, a: ints{150, 72}, b: ints{72, 200}, special: true, config: config{Bias: true, Activation: blas.Silu, Unscaled: true}},
		{name: "unscaled-relu", dtype: f16, a: ints{5, 16}, b: ints{8, 16}, special: true,
			config: config{TransposeB: true, Bias: true, Activation: blas.Relu, Unscaled: true}},
		{name: "largest-tiles", dtype: f16, a: ints{1030, 264}, b: ints{264, 1800}},
		{name: "gelutanh", dtype: f32, a: ints{9, 5}, b: ints{5, 7}, mode: noWorkspace, config: config{Activation: blas.GeluTanh}},
		{name: "gelu", dtype: f64, a: ints{9, 5}, b: ints{5, 7}, config: config{Bias: true, Activation: blas.Gelu}},
	}
	for i, a := range []blas.Activation{blas.Relu, blas.GeluTanh, blas.Gelu, blas.Relu6, blas.Sigmoid, blas.Tanh, blas.Silu} {
		rows = append(rows, fullProduct{
			name: "bias-" + lower(a), dtype: floats[i%3], a: ints{24, 16}, b: ints{16, 32}, special: true, config: config{Bias: true, Activation: a},
		})
	}
	for _, p := range rows {
		size := sizeOf(reference.Count(p.a)*p.b[len(p.b)-1], smallProducts)
		cases = append(cases, flat("blas/gemm", p.dtype, p.name, p.mode, size, p.run))
	}
	return cases
}

var productActivations = map[blas.Activation]func(float64) float64{
	blas.Relu:     func(x float64) float64 { return max(x, 0) },
	blas.Relu6:    func(x float64) float64 { return min(max(x, 0), 6) },
	blas.Sigmoid:  func(x float64) float64 { return (1 + math.Tanh(x/2)) / 2 },
	blas.Tanh:     math.Tanh,
	blas.Gelu:     func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 },
	blas.GeluTanh: func(x float64) float64 { return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2 },
	blas.Silu:     func(x float64) float64 { return x * (1 + math.Tanh(x/2)) / 2 },
}

// update returns what an output holds before a product is scaled into it, and after.
func (r *rig) update(dtype executor.DType, s *blas.Scale, a, b reference.Complex, dims ...int) (before, want reference.Complex) {
	if s == nil {
		s = &blas.Scale{Alpha: 1}
	}
	if before = r.numbers(dtype, dims...); s.Beta == 0 {
		before = unreadable(dims...)
	}
	return before, reference.Update(formats[partOf(dtype)], s.Alpha, a, b, s.Beta, before)
}

func (p fullProduct) run(r *rig, dtype executor.DType) {
	c, a, b := p.config, r.numbers(dtype, p.a...), r.numbers(dtype, p.b...)
	if p.special {
		a.Data[len(a.Data)/2] = complex(math.NaN(), 0)
	}
	c.A, c.B = dtype.Shape(p.a...), dtype.Shape(p.b...)
	args := blas.GEMMArgs{A: r.inputView("A", dtype, c.StridesA, a), B: r.inputView("B", dtype, c.StridesB, b), Scale: p.scale}
	dims := must(c.Output()).Dims
	before, want := r.update(dtype, p.scale, a.Flipped(c.TransposeA, c.ConjugateA), b.Flipped(c.TransposeB, c.ConjugateB), dims...)
	var addends []reference.Complex
	addend := func(name string, strides ints, dims ...int) *executor.Tensor {
		addends = append(addends, r.numbers(dtype, dims...))
		return r.inputView(name, dtype, strides, addends[len(addends)-1])
	}
	if c.Bias {
		args.Bias = addend("Bias", nil, dims[len(dims)-1])
	}
	if c.Residual {
		args.Residual = addend("Residual", c.StridesC, dims...)
	}
	if addends != nil || c.Activation != blas.Identity {
		want = reference.Epilogue(formats[partOf(dtype)], want, productActivations[c.Activation], addends...)
	}
	args.C = r.outputView("C", dtype, c.StridesC, before, want)
	everyCandidate(r, blas.NewGEMM, &c, &c.Tuning, (*blas.GEMM).Run, args)
}
