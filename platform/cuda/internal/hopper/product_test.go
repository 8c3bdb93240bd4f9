package hopper

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

func plainProduct(m, n, k int) *blasdriver.GEMM {
	return &blasdriver.GEMM{DType: executor.F16, M: m, N: n, K: k, TransposeB: true, LeadingA: k, LeadingB: k, LeadingC: n, Unscaled: true}
}

func productOfCodes(a, b, result executor.DType, m, n, k int) *blasdriver.QuantizedGEMM {
	return &blasdriver.QuantizedGEMM{DType: a, Codes: b, Result: result, Batch: 1, M: m, N: n, K: k, Bits: 8, Group: k, Scale: executor.F32}
}

// productLayers has one of each kind that changes the kernel's steps.
func productLayers(m, n, k int) []joined.Layer {
	residual, transposed := plainProduct(m, n, k), plainProduct(m, n, k)
	residual.Bias, residual.Residual = true, true
	transposed.TransposeA, transposed.TransposeB, transposed.LeadingA, transposed.LeadingB = true, false, roundUp(m, 8), n
	bytes := productOfCodes(executor.U8, executor.I8, executor.U8, m, n, k)
	bytes.Bias, bytes.Zero, bytes.ZeroA, bytes.ZeroC = executor.I32, executor.I8, true, true
	rounded := *residual
	rounded.DType, rounded.AllowTF32 = executor.F32, true
	gate := expr.Plain()
	gate.Gated, gate.Operands = true, []expr.EpilogueOperand{
		{Type: executor.F32, Columns: 1, Repeat: 1}, {Type: executor.U8, Columns: n / 2, Repeat: 1, Period: 1}, {Type: executor.BF16, Columns: n / 2, Repeat: 1},
	}
	return []joined.Layer{
		{GEMM: residual, Epilogue: joined.Activated(blasdriver.Gelu, executor.F16), Constant: true},
		{GEMM: transposed, Epilogue: expr.Plain()},
		{Quantized: bytes, Epilogue: expr.Plain()},
		{Quantized: productOfCodes(executor.F8E4M3, executor.F8E5M2, executor.BF16, m, n, k), Epilogue: gate},
		{GEMM: &rounded, Epilogue: expr.Plain()},
	}
}

func TestDeclinesProductsThatItCannotDo(t *testing.T) {
	require.NotEmpty(t, GEMM(h100, *plainProduct(128, 96, 64)))
	for name, change := range map[string]func(*blasdriver.GEMM){
		"a scale": func(p *blasdriver.GEMM) { p.Unscaled = false },
		"f32":     func(p *blasdriver.GEMM) { p.DType = executor.F32 },
		"ragged to turn": func(p *blasdriver.GEMM) {
			p.DType, p.AllowTF32, p.TransposeB, p.LeadingB = executor.F32, true, false, 98
		},
		"a batch":         func(p *blasdriver.GEMM) { p.Batch = []blasdriver.Axis{{Count: 2}} },
		"ragged factors":  func(p *blasdriver.GEMM) { p.LeadingB = 68 },
		"ragged results":  func(p *blasdriver.GEMM) { p.LeadingC = 100 },
		"a ragged length": func(p *blasdriver.GEMM) { p.N = 94 },
		"no terms":        func(p *blasdriver.GEMM) { p.K, p.LeadingA, p.LeadingB = 0, 0, 0 },
	} {
		p := plainProduct(128, 96, 64)
		change(p)
		assert.Empty(t, GEMM(h100, *p), name)
	}

	codes := productOfCodes(executor.F8E4M3, executor.F8E4M3, executor.F32, 128, 96, 64)
	require.NotEmpty(t, QuantizedGEMM(h100, *codes))
	for name, change := range map[string]func(*blasdriver.QuantizedGEMM){
		"AMD's floats":       func(p *blasdriver.QuantizedGEMM) { p.Codes = executor.F8E4M3FNUZ },
		"floats by integers": func(p *blasdriver.QuantizedGEMM) { p.Codes = executor.I8 },
		"groups":             func(p *blasdriver.QuantizedGEMM) { p.Group = 32 },
		"floats' zeros":      func(p *blasdriver.QuantizedGEMM) { p.Zero = executor.F32 },
		"four bits":          func(p *blasdriver.QuantizedGEMM) { p.DType, p.Codes, p.Bits = executor.I8, executor.I8, 4 },
		"a batch":            func(p *blasdriver.QuantizedGEMM) { p.Batch = 2 },
	} {
		p := *codes
		change(&p)
		assert.Empty(t, QuantizedGEMM(h100, p), name)
	}
}

func TestTakesOnlyConvolutionsThatAreProducts(t *testing.T) {
	offered := func(p dnndriver.Conv) bool {
		return slices.ContainsFunc(Conv(h100, p), func(c driver.Candidate) bool { return strings.Contains(c.Name, "product") })
	}
	assert.True(t, offered(layer(8, 256, 64, 14, 1, 1)))
	assert.False(t, offered(layer(8, 256, 64, 14, 3, 1)))
	assert.False(t, offered(layer(8, 256, 64, 14, 1, 2)))
}

func TestProductsFitTheDevice(t *testing.T) {
	for _, size := range [][3]int{{17, 32, 16}, {100352, 384, 96}, {2048, 16384, 2048}, {300, 128256, 16384}} {
		for _, l := range productLayers(size[0], size[1], size[2]) {
			p, ok := newProduct(h100, l)
			require.True(t, ok)
			names := map[string]bool{}
			for _, k := range p.kernels() {
				require.False(t, names[k.name()], k.name())
				names[k.name()] = true
				require.LessOrEqual(t, k.sharedBytes(), h100.SharedMemory, k.name())
				require.LessOrEqual(t, k.clusters()*k.cluster(), h100.ComputeUnits, k.name())
				require.GreaterOrEqual(t, k.slotColumns()*k.Result.Size(), 32, k.name())
			}
			require.NotEmpty(t, names)
		}
	}
}

func TestProductsCompileOnceForAnySize(t *testing.T) {
	others := productLayers(3000, 512, 4096)
	for i, l := range productLayers(200, 512, 80) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			p, _ := newProduct(h100, l)
			k := likeliest(p.kernels(), 1)[0]
			src := k.source()
			assert.Contains(t, string(kerneltest.Compile(t, "sm_90", src)), src.Name)
			k.product, _ = newProduct(h100, others[i])
			assert.Equal(t, src, k.source())

			few := k.product
			few.M = leastRows
			forMany, _ := k.forAnyRows()
			forFew, ok := few.forAnyRows()
			assert.True(t, ok)
			assert.Equal(t, forMany.source(), forFew.source())
		})
	}
}
