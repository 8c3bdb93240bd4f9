package nvrtc

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

var scale = driver.Source{Name: "scale.cu", Code: `extern "C" __global__ void scale(float* x) { if constexpr (true) *x *= 2; }`}

func requireCompiler(t *testing.T) {
	t.Helper()
	if _, err := Version(); err != nil {
		testenv.Missing(t, "%v", err)
	}
}

func TestCompileMakesCubinOrPTX(t *testing.T) {
	requireCompiler(t)
	cubin, err := Compile("sm_90a", scale)
	require.NoError(t, err)
	assert.Equal(t, "\x7fELF", string(cubin[:4]))

	ptx, err := Compile("sm_990", scale)
	require.NoError(t, err)
	assert.Contains(t, string(ptx), ".entry scale")
}

func TestCompileReportsBadSources(t *testing.T) {
	requireCompiler(t)
	for want, src := range map[string]driver.Source{
		`bad.cu(1): error: identifier "y" is undefined`: {Name: "bad.cu", Code: "__global__ void f(int* x) { *x = y; }"},
		"NUL":                 {Code: "\x00"},
		"not an architecture": {Architecture: "sm_90 --use_fast_math"},
	} {
		_, err := Compile("sm_90", src)
		assert.ErrorIs(t, err, errs.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestChooseTarget(t *testing.T) {
	known := []int32{75, 80, 90}
	for arch, want := range map[string]string{
		"sm_80": "sm_80", "sm_90a": "sm_90a", "sm_86": "compute_80", "sm_120": "compute_90", "sm_70": "", "sm_100a": "",
	} {
		got, err := chooseTarget(arch, known)
		assert.Equal(t, want, got, arch)
		assert.Equal(t, want == "", errors.Is(err, errors.ErrUnsupported), arch)
	}
}
