package rocm

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/platform/rocm/hsa"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

func findings() map[string]executor.Finding {
	all := map[string]executor.Finding{}
	for _, f := range must(executor.Diagnose(platformName)) {
		all[f.Name] = f
	}
	return all
}

func requireNoGPU(t *testing.T) {
	if !errors.Is(thisMachine.checkDriver(), executor.ErrNoDevice) {
		t.Skip("this machine has an AMD GPU")
	}
}

func TestDevicesAndDiagnosis(t *testing.T) {
	simulate(t, func(t *testing.T) {
		devices := must(executor.Devices(platformName))
		require.Len(t, devices, 2)
		assert.Equal(t, executor.Description{
			Platform: "rocm", Ordinal: 1, Name: "Simulated gfx942", Architecture: "gfx942:sramecc+:xnack-", Accelerator: true,
			ComputeUnits: 8, WarpSize: 64, MaxThreadsPerBlock: 1024, SharedMemory: 64 << 10, Cache: 4 << 20, Memory: 4 << 30,
			Versions: map[string]string{"hip": "6.3.42134"},
		}, devices[1])

		found := findings()
		for name, want := range map[string]string{
			"HIP": `^6\.3\.42134 at /.*libamdhip64`, "hipRTC": `^6\.3\.42134.* at /`, "comgr": `^2\.8 at /`, "HSA": `^1\.\d+ at /`,
			"agent 0": "^CPU", "agent 2": `^GPU gfx942, 8 compute units, wavefronts of 64, ISA amdgcn-amd-amdhsa--gfx942:sramecc\+:xnack-$`,
		} {
			assert.True(t, found[name].OK, name)
			assert.Regexp(t, want, found[name].Detail)
		}
		_, s := devicetest.Open(t, "rocm")
		assert.NoError(t, s.Memset(must(s.Alloc(4)), 0), "the diagnosis left HSA running for HIP")
	})
}

func TestVisibleDevices(t *testing.T) {
	t.Run("one", func(t *testing.T) {
		simulate(t, func(t *testing.T) {
			assert.Len(t, must(executor.Devices(platformName)), 1)
			assert.Equal(t, `1 with HIP_VISIBLE_DEVICES="1"`, findings()["visible devices"].Detail)
		}, "HIP_VISIBLE_DEVICES=1")
	})
	t.Run("none", func(t *testing.T) {
		simulate(t, func(t *testing.T) {
			_, err := executor.Open(platformName)
			assert.ErrorIs(t, err, executor.ErrNoDevice)
			assert.ErrorContains(t, err, `HIP_VISIBLE_DEVICES="-1"`)
			assert.Contains(t, findings()["visible devices"].Detail, "unset")
		}, "HIP_VISIBLE_DEVICES=-1")
	})
}

func TestRealLibrariesWithNoDevice(t *testing.T) {
	requireNoGPU(t)
	amdtest.Fresh(t, func(t *testing.T) {
		_, err := executor.Open(platformName)
		assert.ErrorIs(t, err, executor.ErrNoDevice)
		assert.True(t, hip.Is(err, hip.NoDevice), err)
		_, err = hsa.Open()
		assert.ErrorIs(t, err, executor.ErrNoDevice)

		found := findings()
		assert.Contains(t, found["driver"].Detail, "no /dev/kfd")
		assert.Contains(t, found["HSA"].Detail, "does not start")
		assert.True(t, found["HIP"].OK && found["hipRTC"].OK, found)
		assert.NotEmpty(t, must(Compile(t.Context(), addSource, "gfx1201")))
	}, func() []string {
		return []string{"STREAMEXEC_LIBRARY_PATH=" + filepath.Join(amdtest.Prefix(t), "lib"), "LD_LIBRARY_PATH="}
	})
}

func TestNoLibraries(t *testing.T) {
	requireNoGPU(t)
	amdtest.Fresh(t, func(t *testing.T) {
		if _, err := hip.API.Library.Load(); err == nil {
			t.Skip("HIP is installed for the whole machine")
		}
		_, err := executor.Open(platformName)
		assert.ErrorIs(t, err, executor.ErrNoDevice)
		assert.ErrorAs(t, err, new(*executor.LibraryError))
		_, err = Compile(t.Context(), addSource, "gfx942")
		assert.ErrorAs(t, err, new(*executor.LibraryError))
		for _, name := range []string{"HIP", "hipRTC", "MIOpen", "rocBLAS", "rocFFT", "rocRAND"} {
			assert.Regexp(t, "not found .*: install", findings()[name].Detail)
		}
	}, func() []string {
		return []string{"STREAMEXEC_LIBRARY_PATH=", "LD_LIBRARY_PATH=", "ROCM_PATH=", "CONDA_PREFIX="}
	})
}

func TestSignalAfterCompileReachesGo(t *testing.T) {
	simulate(t, func(t *testing.T) {
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGTERM)
		dev, s := devicetest.Open(t, "rocm")
		require.NoError(t, must(kernels.Compile(t.Context(), dev, addSource)).Launch(s, kernels.ForElements(1), 0, nil, nil, nil))
		require.NoError(t, s.Memset(must(s.Alloc(4)), 0)) // HIP compiles its own kernels on first use.
		require.NoError(t, s.Synchronize(t.Context()))

		// Aimed at this thread, the signal arrives on a goroutine's stack unless its handler asks for the alternate one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		require.NoError(t, syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGTERM))
		select {
		case <-received:
		case <-time.After(10 * time.Second):
			t.Fatal("the handler did not run")
		}
	})
}
