package rocm

import (
	"context"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

func TestBundleRunsOnTheDevice(t *testing.T) {
	simulate(t, func(t *testing.T) {
		bundle := must(Compile(t.Context(), addSource, "gfx1100", "gfx942:xnack+", "gfx942", "gfx942"))
		dev, s := devicetest.Open(t, "rocm")
		module, out := must(dev.LoadModule(bundle)), must(executor.NewTensor(s, executor.I32.Shape(256)))
		require.NoError(t, s.Launch(must(module.Function("lanes", executor.Param{Pointer: true})), kernels.ForElements(256), out))
		assert.Equal(t, slices.Repeat([]int32{63 * 64 / 2}, 256), must(executor.Download[int32](t.Context(), s, out)))

		assert.NoError(t, hip.Device(0).Do(func() error {
			var own hip.Module
			return errors.Join(hip.ModuleLoadData(&own, unsafe.Pointer(&bundle[0])), hip.ModuleUnload(own))
		}), "HIP itself reads the format")

		_, err := module.Function("add", addParams[1:]...)
		assert.ErrorContains(t, err, "sizes [4 8 8 8]")
		_, err = module.Function("absent")
		assert.ErrorIs(t, err, executor.ErrInvalid)
		_, err = dev.LoadModule(bundle[:len(bundle)-1])
		assert.ErrorIs(t, err, executor.ErrInvalid)
		_, err = dev.LoadModule(must(Compile(t.Context(), addSource, "gfx942:xnack+")))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	})
}

func TestCompileRefuses(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		failure := func(_ []byte, err error) error { return err }
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, failure(Compile(ended, addSource, "gfx942")), context.Canceled)
		assert.ErrorIs(t, failure(Compile(t.Context(), addSource)), executor.ErrInvalid)
		assert.ErrorIs(t, failure(Compile(t.Context(), addSource, "gfx942", "sm_90")), executor.ErrInvalid)
		assert.ErrorIs(t, failure(Compile(t.Context(), addSource, "gfx942", "gfx9999")), errors.ErrUnsupported)
		assert.ErrorContains(t, failure(Compile(t.Context(), kernels.Source{Name: "absent", Code: testKernels}, "gfx942")), `named "absent"`)
	})
}
