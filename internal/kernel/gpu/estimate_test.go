package gpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// This is a static estimate: llvm-mca issues one wave's instructions in order, and knows nothing of caches or banks.
func TestMatrixUnitIsBusyInTheProductsLoopOnGFX942(t *testing.T) {
	testenv.Program(t, "llvm-mca-19")
	amdtest.WithCompiler(t, func(t *testing.T) {
		plain := largeProduct(4096)
		transposed := plain
		transposed.TransposeB = true
		for name, p := range map[string]problem{"A B": plain, "A Bᵀ": transposed} {
			candidate := tiledOffers("gfx942", p)[1]
			require.Contains(t, candidate.Name, "256x256")
			image, err := hiprtc.Compile("gfx942", build(t, candidate).source)
			require.NoError(t, err)
			busy := busyShare(t, matrixLoop(t, image))
			t.Logf("%s: busy for %.0f%% of the loop", name, 100*busy)
			assert.GreaterOrEqual(t, busy, 0.7, name)
		}
	})
}

// matrixLoop returns the instructions of the first loop that multiplies, which must have no other branch.
func matrixLoop(t *testing.T, image []byte) string {
	path := filepath.Join(t.TempDir(), "kernel")
	require.NoError(t, os.WriteFile(path, image, 0o600))
	listing, err := exec.CommandContext(t.Context(), "llvm-objdump-19", "-d", "--symbolize-operands", "--no-leading-addr", path).Output()
	require.NoError(t, err)
	text := regexp.MustCompile(`//.*`).ReplaceAllString(string(listing), "")
	for _, block := range regexp.MustCompile(`(?s)<(L\d+)>:([^<]*?)s_cbranch_\w+ (L\d+)`).FindAllStringSubmatch(text, -1) {
		if block[1] == block[3] && strings.Contains(block[2], "v_mfma") {
			return block[2]
		}
	}
	require.FailNow(t, "no loop of one block has a matrix instruction")
	return ""
}

func busyShare(t *testing.T, loop string) float64 {
	const iterations = 100
	cmd := exec.CommandContext(t.Context(), "llvm-mca-19", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-iterations", strconv.Itoa(iterations))
	cmd.Stdin = strings.NewReader(loop)
	report, err := cmd.Output()
	require.NoError(t, err)
	find := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindSubmatch(report)
		require.NotNil(t, match, "%s in %s", pattern, report)
		return string(match[1])
	}
	number := func(text string) float64 {
		x, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		return x
	}
	unit := slices.Index(strings.Fields(find(`per iteration:\n(.*)`)), find(`(\[\d+\]) +- HWXDL`))
	return iterations * number(strings.Fields(find(`per iteration:\n.*\n(.*)`))[unit]) / number(find(`Total Cycles: +(\d+)`))
}
