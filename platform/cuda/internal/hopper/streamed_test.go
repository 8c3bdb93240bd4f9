package hopper

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

func inFourBits(m, n, k int) *blasdriver.QuantizedGEMM {
	q := productOfCodes(executor.BF16, executor.U8, executor.BF16, m, n, k)
	q.Bits, q.Group, q.Scale, q.Zero = 4, 64, executor.BF16, executor.U8
	return q
}

// streamedLayers has one of each kind of weights.
func streamedLayers(m, n, k int) []joined.Layer {
	residual, gate := plainProduct(m, n, k), expr.Plain()
	residual.Bias, residual.Residual, gate.Gated = true, true, true
	return []joined.Layer{
		{GEMM: residual, Norm: &joined.Norm{Centred: true, Scale: executor.F32, Offset: executor.F32}, Epilogue: joined.Activated(blasdriver.Gelu, executor.F32)},
		{Quantized: inFourBits(m, n, k), Norm: &joined.Norm{Scale: executor.BF16}, Epilogue: gate, Constant: true},
		{Quantized: productOfCodes(executor.F16, executor.I8, executor.F16, m, n, k), Epilogue: expr.Plain()},
		{Quantized: productOfCodes(executor.BF16, executor.F8E4M3, executor.BF16, m, n, k), Epilogue: gate},
	}
}

func TestDeclinesWhatItCannotStream(t *testing.T) {
	require.NotEmpty(t, QuantizedGEMM(h100, *inFourBits(3, 96, 512)))
	for name, change := range map[string]func(*blasdriver.QuantizedGEMM){
		"many rows":          func(p *blasdriver.QuantizedGEMM) { p.M = 33 },
		"f32":                func(p *blasdriver.QuantizedGEMM) { p.DType, p.Result = executor.F32, executor.F32 },
		"a table":            func(p *blasdriver.QuantizedGEMM) { p.Levels = true },
		"two bits":           func(p *blasdriver.QuantizedGEMM) { p.Bits = 2 },
		"short groups":       func(p *blasdriver.QuantizedGEMM) { p.Group = 16 },
		"ragged rows":        func(p *blasdriver.QuantizedGEMM) { p.K = 504 },
		"ragged zero points": func(p *blasdriver.QuantizedGEMM) { p.K = 384 },
		"a batch":            func(p *blasdriver.QuantizedGEMM) { p.Batch = 2 },
	} {
		p := inFourBits(3, 96, 512)
		change(p)
		assert.Empty(t, QuantizedGEMM(h100, *p), name)
	}
}

func TestOnlyLargeConstantWeightsAreStreamedWithoutATrial(t *testing.T) {
	sure := func(p *blasdriver.GEMM, constant bool) (names []string) {
		p.ConstantB = constant
		for _, c := range GEMM(h100, *p, driver.Candidate{Name: "vendor"}) {
			if c.Sure {
				names = append(names, c.Name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"hopper/streamed"}, sure(plainProduct(1, 2048, 2048), true))
	assert.Empty(t, sure(plainProduct(1, 2048, 2048), false))
	assert.Empty(t, sure(plainProduct(1, 64, 1<<16), true))
}

func TestStreamedLayersCoverTheirColumnsAndShareTheDevice(t *testing.T) {
	for _, m := range []int{1, 3, 8, 32} {
		for _, n := range []int{2, 1000, 6144, 28672, 50258, 262144} {
			for _, l := range slices.Concat(streamedLayers(m, n, 768), streamedLayers(m, n, 4096), streamedLayers(m, n, 14336)) {
				s, ok := newStreamed(h100, l)
				require.True(t, ok, "%+v", s)
				require.GreaterOrEqual(t, s.blocks*s.passes*s.box, s.columns(), "%+v", s)
				require.GreaterOrEqual(t, 16*s.tiles*s.rowWarps, s.lines(), "%+v", s)
				require.LessOrEqual(t, s.box, maxBox, "%+v", s)
				require.LessOrEqual(t, s.sharedBytes()+narrowing.shared, h100.SharedMemory, "%+v", s)
			}
		}
	}
}

// The kernel asserts at compile time that its layout of shared memory agrees with the host's.
func TestStreamedLayersCompile(t *testing.T) {
	few, many := streamedLayers(1, 9000, 1024), streamedLayers(20, 600, 1024)
	for i, l := range []joined.Layer{few[0], few[1], many[2], many[3]} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			s, _ := newStreamed(h100, l)
			assert.Contains(t, string(kerneltest.Compile(t, "sm_90", s.source())), "streamed")
		})
	}
}
