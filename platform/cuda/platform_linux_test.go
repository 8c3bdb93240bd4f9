package cuda

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

func TestDevicesAreDescribed(t *testing.T) {
	useMocks(t)
	devices := must(executor.Devices("cuda"))
	require.Len(t, devices, 2)
	assert.Equal(t, driver.Description{
		Platform: "cuda", Ordinal: 1, Name: "Mock GPU", Architecture: "sm_90", Accelerator: true, ComputeUnits: 132,
		WarpSize: 32, MaxThreadsPerBlock: 1024, SharedMemory: 227 << 10, Cache: 50 << 20, Memory: 1 << 30,
		Versions: map[string]string{"driver": "13.1"},
	}, devices[1])
}

func TestMissingDriverIsNoDeviceOnlyWithoutHardware(t *testing.T) {
	missing := &driver.LibraryError{Library: "the NVIDIA driver"}
	assert.ErrorIs(t, classifyStartError(missing, filepath.Join(t.TempDir(), "nvidiactl")), driver.ErrNoDevice)
	assert.Same(t, missing, classifyStartError(missing, os.DevNull))

	foreign := &driver.LibraryError{Err: dl.ErrSystem}
	assert.Same(t, foreign, classifyStartError(foreign, filepath.Join(t.TempDir(), "nvidiactl")), "only Linux has the node")
	assert.ErrorIs(t, foreign, driver.ErrNoDevice)
}

func TestDiagnose(t *testing.T) {
	useMocks(t)
	findings := map[string]driver.Finding{}
	for _, f := range must(executor.Diagnose("cuda")) {
		findings[f.Name] = f
	}
	assert.True(t, findings["cuDNN"].OK)
	assert.Regexp(t, `^9\.14\.2 at /.*/libcudnn\.so\.9$`, findings["cuDNN"].Detail)
	assert.False(t, findings["cuBLAS"].OK)
	assert.Contains(t, findings["cuBLAS"].Detail, "has no function cublasGetProperty")
}

func TestOpenDevicesBecomePeers(t *testing.T) {
	openMock(t, "cuda:0")
	openMock(t, "cuda:1")
	assert.Equal(t, 1<<(1*4+2)|1<<(2*4+1), askMock(t, cu.API, "mockPeers"))
}
