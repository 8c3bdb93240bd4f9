// Package kerneltest lets a test compile kernels with the real NVRTC, on a machine with no GPU.
// STREAMEXEC_LIBRARY_PATH says where the compiler is, if it is not in a usual place.
package kerneltest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// Require ends a test that cannot have NVRTC.
func Require(t testing.TB) {
	t.Helper()
	if _, err := nvrtc.Version(); err != nil {
		testenv.Missing(t, "%v", err)
	}
}

// Compile returns the cubin of src for an architecture such as "sm_90", exactly as a device would compile it.
// If src does not compile, the test fails with the compiler's log.
func Compile(t testing.TB, arch string, src driver.Source) []byte {
	t.Helper()
	Require(t)
	image, err := nvrtc.Compile(arch, src)
	require.NoError(t, err)
	return image
}
