package gpu

import (
	"bytes"
	"context"
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

var sharedKiB = map[string]int{"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90": 227, "gfx90a": 64, "gfx942": 64, "gfx1100": 64, "gfx1201": 64}

func card(architecture string) driver.Description {
	return driver.Description{Architecture: architecture, ComputeUnits: 104, SharedMemory: sharedKiB[architecture] << 10}
}

func tiledOffers(architecture string, p problem) []driver.Candidate {
	return slices.DeleteFunc(offers(card(architecture), p), func(c driver.Candidate) bool { return !strings.HasPrefix(c.Name, "portable/mma") })
}

func largeProduct(rows int) blasdriver.GEMM {
	return denseGEMM(blasdriver.GEMM{DType: f16, M: rows, N: 4096, K: 4096}, 1)
}

func causalAttention(batch, length, size int, backward bool) dnndriver.Attention {
	p := selfAttention(batch, length, size)
	p.Causal, p.Backward, p.Statistics = true, backward, backward
	if backward {
		p.DType = bf16
	}
	return p
}

func inTF32(p dnndriver.Attention) dnndriver.Attention {
	p.DType, p.AllowTF32 = f32, true
	return p
}

// tiledKernel is a problem whose likeliest candidate is compiled for some targets. An exhaustive run compiles every
// candidate for every target.
type tiledKernel struct {
	name    string
	problem problem
	targets []string
}

var gate = expr.Epilogue{Gated: true, Nodes: []expr.Node{
	{Op: expr.Load, Type: f16, Input: expr.Sums}, {Op: expr.Load, Type: f16, Input: expr.Partners},
	{Op: expr.Silu, Type: f16, Args: []expr.Ref{0}}, {Op: expr.Mul, Type: f16, Args: []expr.Ref{1, 2}},
}}

var tiledKernels = []tiledKernel{
	{"product", largeProduct(4096), []string{"sm_90", "gfx942", "gfx1100"}},
	{"convolution", fusedConv(bf16, nhwc, 128, 128, 128, 1, square(28, 3, 1, 1)), []string{"sm_86", "gfx90a", "gfx1201"}},
	{"bundled", fusedConv(bf16, nhwc, 32, 128, 128, 32, square(28, 3, 2, 1)), []string{"sm_90", "gfx1100"}},
	{"layer", by(tiledLayer, joined.Layer{GEMM: new(largeProduct(4096)), Epilogue: gate}), []string{"sm_80"}},
	{"attention", causalAttention(8, 4096, 128, false), []string{"gfx942", "sm_90", "gfx1201"}},
	{"attention-backward", causalAttention(8, 4096, 128, true), []string{"gfx1100", "sm_80"}},
	{"attention-tf32", inTF32(causalAttention(8, 512, 64, false)), []string{"sm_86"}},
	{"attention-masked", problems()["attention/masked"], nil},
	{"attention-spanned", problems()["attention/spanned"], []string{"sm_90"}},
	{"attention-window", problems()["attention/window"], []string{"sm_90"}},
	{"attention-ragged", problems()["attention/ragged"], []string{"sm_90"}},
	{"attention-36", causalAttention(8, 512, 36, false), []string{"sm_90", "gfx1100"}},
	{"attention-60-backward", causalAttention(8, 512, 60, true), []string{"sm_80"}},
	{"attention-252", causalAttention(8, 512, 252, false), nil},
	{"attention-256", causalAttention(8, 4096, 256, false), nil},
	{"attention-64-backward", causalAttention(8, 512, 64, true), nil},
	{"bytes", problems()["quantized/conv"], []string{"sm_80"}},
	{"bytes-fp8", by(QuantizedGEMM, blasdriver.QuantizedGEMM{
		DType: executor.F8E4M3, Codes: executor.F8E5M2, Result: bf16, Batch: 1, M: 4096, N: 4096, K: 4096, Bits: 8, Group: 4096, Scale: f32, FastSums: true,
	}), []string{"sm_89"}},
	{"stem", problems()["conv/stem"], nil},
}

func (k tiledKernel) build(t *testing.T, target string) *built {
	return build(t, tiledOffers(target, k.problem)[0])
}

func eachTiledKernel(t *testing.T, vendor string, check func(t *testing.T, target string, b *built)) {
	for _, k := range tiledKernels {
		for target := range sharedKiB {
			for i, c := range tiledOffers(target, k.problem) {
				if strings.HasPrefix(target, vendor) && (amdtest.Exhaustive() || i == 0 && slices.Contains(k.targets, target)) {
					t.Run(k.name+"/"+target+"/"+c.Name, func(t *testing.T) { check(t, target, build(t, c)) })
				}
			}
		}
	}
}

func TestNVRTCKeepsTilesInRegisters(t *testing.T) {
	kerneltest.Require(t)
	eachTiledKernel(t, "sm_", func(t *testing.T, target string, b *built) {
		image, err := elf.NewFile(bytes.NewReader(kerneltest.Compile(t, target, b.source)))
		require.NoError(t, err)
		noStackFrames(t, image)
	})
}

func TestHIPRTCKeepsTilesInRegisters(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		eachTiledKernel(t, "gfx", func(t *testing.T, target string, b *built) {
			amdtest.CheckKernelsFor(t, target, b.source, b.kernels...)
		})
	})
}

func TestWhichCardsGetTiles(t *testing.T) {
	for architecture, want := range map[string]string{
		"sm_75": "", "sm_80": "mma.sync", "sm_120": "mma.sync", "gfx908": "", "gfx90a:sramecc+:xnack-": "MFMA", "gfx950": "MFMA",
		"gfx1030": "", "gfx1151": "WMMA", "gfx1201": "WMMA", "amd64": "",
	} {
		assert.Equal(t, want, MatrixInstruction(driver.Description{Architecture: architecture}), architecture)
	}
	assert.Empty(t, tiledOffers("sm_80", problems()["gemm/large"]), "float32")
	exact := inTF32(selfAttention(8, 512, 64))
	exact.AllowTF32 = false
	assert.Empty(t, tiledOffers("sm_80", exact), "float32 attention")
	assert.False(t, tiledOffers("sm_80", largeProduct(4096))[0].Fallback)
	assert.True(t, tiledOffers("sm_90", largeProduct(4096))[0].Fallback, "Hopper has a faster instruction")
}

func TestTilesFitEachCardsSharedMemory(t *testing.T) {
	for target := range sharedKiB {
		s := &stream{launch: func(kernel string, dims driver.LaunchDims, _ []uint64) {
			assert.Contains(t, kernel, "mma")
			assert.LessOrEqual(t, dims.SharedMemory, card(target).SharedMemory, "%s on %s", kernel, target)
		}}
		for _, k := range tiledKernels {
			candidates := tiledOffers(target, k.problem)
			assert.True(t, len(candidates) > 0 || k.targets == nil || strings.HasPrefix(k.name, "bytes") || strings.HasSuffix(k.name, "tf32"), "%s on %s", k.name, target)
			for _, c := range candidates {
				require.NoError(t, build(t, c).op.Run(&driver.Call{Stream: s}))
			}
		}
	}
}

func TestDecodingInHasteFitsSharedMemory(t *testing.T) {
	p := inTF32(selfAttention(1, 512, 256))
	p.Queries, p.ValueSize = 2, 64
	op, err := tiledOffers("sm_86", p)[0].Build(haste.With(t.Context(), true), func(context.Context, driver.Source) (driver.Module, error) { return &built{}, nil })
	require.NoError(t, err)
	require.NoError(t, op.Run(&driver.Call{Stream: &stream{launch: func(kernel string, dims driver.LaunchDims, _ []uint64) {
		assert.LessOrEqual(t, dims.SharedMemory, card("sm_86").SharedMemory, kernel)
	}}}))
}

func TestAnotherLengthCompilesNoOtherTiles(t *testing.T) {
	conv := func(batch int) problem { return fusedConv(f16, nhwc, batch, 128, 128, 1, square(28, 3, 1, 1)) }
	for name, pair := range map[string][2]problem{
		"product":     {largeProduct(4096), largeProduct(3001)},
		"convolution": {conv(64), conv(101)},
		"attention":   {causalAttention(8, 4096, 128, false), causalAttention(3, 1001, 128, false)},
	} {
		source := func(p problem) string { return build(t, tiledOffers("sm_80", p)[0]).source.Code }
		assert.Equal(t, source(pair[0]), source(pair[1]), name)
	}
}
