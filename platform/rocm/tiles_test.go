package rocm

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/conformance"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

//go:embed testdata/families.h
var families string

// onlyTiles leaves a product or attention no kernel but those of the tile layer.
const onlyTiles = "STREAMEXEC_SKIP_CANDIDATES=portable/tile,portable/flash,portable/direct"

// disguise is a platform whose devices claim another architecture, and run its matrix instructions in emulation.
// With few compute units, a small problem gets the largest tiles.
type disguise struct {
	platform
	architecture string
	sharedMemory int
}

type disguised struct {
	*device
	disguise
}

func (d disguise) Open(ordinal int) (driver.Device, error) {
	dev, err := d.platform.Open(ordinal)
	if err != nil {
		return nil, err
	}
	return disguised{dev.(*device), d}, nil
}

func (d disguised) Description() driver.Description {
	desc := d.device.Description()
	desc.Architecture, desc.SharedMemory, desc.ComputeUnits = d.architecture, d.sharedMemory, 4
	return desc
}

func (d disguised) Compile(ctx context.Context, src driver.Source) ([]byte, error) {
	const firstBody = "\n#line 1\n"
	header := fmt.Sprintf("\n#define EMULATED_ASYNC %t\n%s", strings.HasPrefix(d.architecture, "sm_"), families)
	src.Code = strings.Replace(src.Code, firstBody, header+firstBody, 1)
	return d.device.Compile(ctx, src)
}

// casesNamed returns those that match a pattern, of which there must be some.
func casesNamed(t *testing.T, patterns ...string) (cases []conformance.Case) {
	all := conformance.Cases()
	for _, pattern := range patterns {
		matcher, before := regexp.MustCompile("^("+pattern+")$"), len(cases)
		for _, c := range all {
			if matcher.MatchString(c.Name) {
				cases = append(cases, c)
			}
		}
		require.Greater(t, len(cases), before, "cases named %s", pattern)
	}
	return cases
}

// tiledCases have each way of reading an operand, both types, and an edge in every direction.
var tiledCases = []string{
	"blas/gemm/f16/leading-aligned", "blas/gemm/bf16/odd", "dnn/attention/f16/causal-cached", "dnn/attention-grad/bf16/packed-grouped",
	"dnn/attention/f16/heads-of-36",
}

// everyTiledCase is for an exhaustive run.
var everyTiledCase = []string{
	"blas/gemm/b?f16/(odd|aligned|transpose-b|batch|alpha-beta|long-sum|many-tiles|nan|leading-aligned|heads|bias-long-sum|layer-.*)",
	"dnn/conv(-data-grad|-filter-grad)?/n.../b?f16/(odd|bias-relu|groups|3d|dilation|asymmetric-padding|64-72-3x3-stride|128-256-1x1-stride|stem-7x7)",
	"dnn/attention(-grad)?/b?f16/(packed.*|causal.*|masked.*|heads-.*|decoding|nan|lengths.*|tall.*|spans-[^o].*|large-scores)",
}

func TestEachFamilysTilesConform(t *testing.T) {
	for name, tc := range map[string]struct {
		disguise
		skip  string
		cases []string
	}{
		"MFMA":          {disguise{architecture: "gfx942", sharedMemory: 64 << 10}, "", []string{"blas/gemm/f16/layer-gelu", "dnn/attention/f16/decoding", "dnn/attention/f16/spans-window", "blas/quantizedgemm/.*/packs"}},
		"mma.sync":      {disguise{architecture: "sm_80", sharedMemory: 64 << 10}, "", nil},
		"mma.sync-tf32": {disguise{architecture: "sm_80", sharedMemory: 64 << 10}, "", []string{"dnn/attention-grad/f32/tf32-causal"}},
		// Only the smaller tiles' deepest pipelines fit the rig's shared memory.
		"mma.sync-deep": {disguise{architecture: "sm_80", sharedMemory: 227 << 10}, ",portable/mma128x", []string{"blas/gemm/f16/bias-long-sum"}},
		"WMMA-gfx11":    {disguise{architecture: "gfx1100", sharedMemory: 64 << 10}, "", nil},
		"WMMA-gfx12":    {disguise{architecture: "gfx1201", sharedMemory: 64 << 10}, "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				if tc.cases == nil {
					tc.cases = tiledCases
				}
				if amdtest.Exhaustive() && tc.skip == "" {
					tc.cases = everyTiledCase
				}
				require.NoError(t, executor.Register("disguise", tc.disguise))
				dev, _ := devicetest.Open(t, "disguise")
				ran := conform(t, dev, casesNamed(t, tc.cases...))
				require.NotEmpty(t, ran)
				assert.Empty(t, slices.DeleteFunc(ran, func(name string) bool { return strings.Contains(name, " portable/mma") }))
			}, onlyTiles+tc.skip)
		})
	}
}

func TestWholeModelsAgreeWithTheHostThroughMFMA(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm:0")
		conform(t, dev, casesNamed(t, "program/first-result/small-resnet.*", "program/first-result/small-encoder.*"))
	}, onlyTiles)
}
