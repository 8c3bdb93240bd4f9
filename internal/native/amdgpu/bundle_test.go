package amdgpu_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

// spiller has more live values than its bound on registers.
const spiller = `
extern "C" __global__ void __launch_bounds__(1024) k(char c, float* x, double d) {
  __shared__ float staged[10];
  staged[threadIdx.x] = c + d;
  float live[300];
  _Pragma("unroll") for (int i = 0; i < 300; i++) live[i] = ((volatile float*)x)[i * blockDim.x + threadIdx.x];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 300; i++) ((volatile float*)x)[i] = live[i] + staged[c];
}`

func compile(target, code string) *amdgpu.Object {
	return devicetest.Must(amdgpu.ReadObject(devicetest.Must(hiprtc.Compile(target, driver.Source{Code: code}))))
}

func TestMetadata(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		object := compile("gfx90a:xnack-", spiller)
		assert.Equal(t, "gfx90a:xnack-", object.Target.String())
		k, err := object.Kernel("k")
		require.NoError(t, err)
		assert.Equal(t, []int{1, 8, 8}, k.ParamSizes())
		assert.Equal(t, []int{1024, 64, 40}, []int{k.MaxThreads, k.WavefrontSize, k.SharedMemory})
		assert.Positive(t, k.VectorSpills)
		assert.Positive(t, k.PrivateMemory)
		_, err = object.Kernel("absent")
		assert.ErrorIs(t, err, errs.ErrInvalid)
	})
}

func TestBundles(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		var objects []*amdgpu.Object
		for _, target := range []string{"gfx90a", "gfx90a:xnack+", "gfx1100"} {
			objects = append(objects, compile(target, `extern "C" __global__ void k(int) {}`))
		}
		bundle := amdgpu.Bundle(objects)
		for device, i := range map[string]int{"gfx90a:sramecc+:xnack-": 0, "gfx90a:sramecc+:xnack+": 1, "gfx1100": 2} {
			assert.Equal(t, objects[i], devicetest.Must(amdgpu.Select(bundle, devicetest.Must(amdgpu.ParseTarget(device)))))
		}
		_, err := amdgpu.Select(bundle, amdgpu.Target{Processor: "gfx942"})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "[gfx90a gfx90a:xnack+ gfx1100], but the device is gfx942")

		random := rand.New(rand.NewPCG(1, 2))
		for _, image := range [][]byte{bundle, objects[0].Image} {
			for size := range image {
				_, err := amdgpu.Read(image[:size])
				require.ErrorIs(t, err, errs.ErrInvalid, "%d bytes", size)
			}
			for range 5000 {
				damaged := bytes.Clone(image)
				damaged[random.IntN(min(len(image), 2048))] = byte(random.Uint32())
				if _, err := amdgpu.Read(damaged); err != nil {
					require.ErrorIs(t, err, errs.ErrInvalid)
				}
			}
		}
	})
}
