package cuda

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/nccl"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
	"github.com/streamexec/streamexec/platform/cuda/internal/cudnn"
	"github.com/streamexec/streamexec/platform/cuda/internal/cufft"
	"github.com/streamexec/streamexec/platform/cuda/internal/curand"
)

var (
	mocks = map[*cabi.API]string{
		cu.API: "libcuda.c", cublas.LtAPI: "libcublas.c", cublas.API: "libcublas.c", cudnn.API: "libcudnn.c",
		cufft.API: "libcufft.c", curand.API: "libcurand.c", nccl.NCCL.API: "libnccl.c",
	}
	mocksLoaded sync.Once
	openMocks   atomic.Int32
)

// useMocks puts the libraries in testdata beneath the platform, for the life of the process.
func useMocks(t testing.TB) {
	t.Helper()
	testenv.Program(t, "gcc")
	mocksLoaded.Do(func() {
		dir := t.TempDir()
		t.Setenv("STREAMEXEC_LIBRARY_PATH", dir+":"+os.Getenv("STREAMEXEC_LIBRARY_PATH"))
		for api, source := range mocks {
			cabitest.Build(t, filepath.Join(dir, api.Library.Files[0].Name), filepath.Join("testdata", source), "-pthread")
		}
		for api := range mocks { // One may load another, so all are built first.
			_, err := api.Library.Load()
			require.NoError(t, err)
		}
	})
}

func askMock(t testing.TB, api *cabi.API, question string) int {
	t.Helper()
	address, err := api.Library.Symbol(question)
	require.NoError(t, err)
	answer, _, _ := purego.SyscallN(address)
	return int(answer)
}

// liveHandles counts what all the mocks have made and not yet released.
func liveHandles(t testing.TB) (live int) {
	t.Helper()
	for api := range mocks {
		live += askMock(t, api, "mockLive")
	}
	return live
}

// openMock opens a mock GPU, and checks that the test leaves nothing behind.
func openMock(t testing.TB, name string) (*executor.Device, *executor.Stream) {
	t.Helper()
	useMocks(t)
	before, first := liveHandles(t), openMocks.Add(1) == 1
	dev := must(executor.Open(name))
	t.Cleanup(func() {
		assert.NoError(t, dev.Close())
		if openMocks.Add(-1); first {
			assert.Equal(t, before, liveHandles(t), "handles alive")
		}
	})
	return dev, must(dev.NewStream())
}

// assertNoAllocations runs fn repeatedly. The race detector makes sync.Pool drop items, so under it the count means nothing.
func assertNoAllocations(t *testing.T, fn func()) {
	t.Helper()
	allocations := testing.AllocsPerRun(20, fn)
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		assert.Zero(t, allocations)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// during runs fn while the named function returns status, and counts every call.
func during(function string, status int, fn func()) map[string]int {
	var mu sync.Mutex
	calls := map[string]int{}
	defer cabi.Intercept(func(name string) int {
		mu.Lock()
		defer mu.Unlock()
		if calls[name]++; name == function {
			return status
		}
		return 0
	})()
	fn()
	return calls
}

func download[T executor.Element](t *testing.T, s *executor.Stream, x *executor.Tensor) []T {
	t.Helper()
	values, err := executor.Download[T](t.Context(), s, x)
	require.NoError(t, err)
	return values
}
