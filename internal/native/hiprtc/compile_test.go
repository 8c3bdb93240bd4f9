package hiprtc_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
)

const scale = `extern "C" __global__ void scale(float* x) { if constexpr (true) *x *= 2; }`

func TestCompile(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		amdtest.CheckKernels(t, driver.Source{Code: scale}, "scale")
		for _, name := range []string{"../up/-o x", "..", strings.Repeat("é", 300), "hiprtc_runtime.h", "k.cl", "k.bc"} {
			_, err := hiprtc.Compile("gfx942", driver.Source{Name: name, Code: scale})
			assert.NoError(t, err, name)
		}
		before, err := hiprtc.Identity()
		require.NoError(t, err)
		assert.Regexp(t, `^hipRTC [67]`, before)
		t.Setenv("HIPRTC_COMPILE_OPTIONS_APPEND", "-O1")
		after, err := hiprtc.Identity()
		require.NoError(t, err)
		assert.NotEqual(t, before, after)
	})
}

func TestCompileReportsBadSourcesAndTargets(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		for want, src := range map[string]driver.Source{
			"undeclared identifier 'y'": {Name: "bad.cu", Code: "__global__ void f(int* x) { *x = y; }"},
			"NUL":                       {Code: "\x00"},
			"not a target":              {Architecture: "gfx942 -ffast-math"},
			"gfx1100 lacks a feature":   {Architecture: "gfx1100:xnack+"},
		} {
			_, err := hiprtc.Compile("gfx942", src)
			assert.ErrorIs(t, err, errs.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
		for _, fatal := range []string{"gfx9999", "gfx9-generic"} {
			_, err := hiprtc.Compile(fatal, driver.Source{Code: scale})
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, fatal)
		}
	})
}
