package conformance

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

// listener is a device that hands over what it is asked to compile.
type listener struct {
	driver.Device
	driver.Compiler
}

type heard struct {
	error
	source driver.Source
}

func (listener) CompilerVersion() (string, error) { return "listener", nil }

func (listener) Compile(_ context.Context, src driver.Source) ([]byte, error) {
	return nil, heard{errors.New("heard"), src}
}

var errRegisterListener = registerWrapper("test_listener", 1, func(_ int, host driver.Device) driver.Device {
	return listener{Device: host}
})

var kernelNames = []string{"saxpy", "convert", "echo", "locate", "reverse"}

func kernelsSource(t *testing.T) driver.Source {
	require.NoError(t, errRegisterListener)
	err := attempt(func() { (&trial{ctx: t.Context(), dev: openDevice(t, "test_listener")}).saxpy() })
	got, ok := errors.AsType[heard](err)
	require.True(t, ok, err)
	return got.source
}

func TestKernelsCompileWithNVRTC(t *testing.T) {
	image := string(kerneltest.Compile(t, "sm_90", kernelsSource(t)))
	for _, name := range kernelNames {
		assert.Contains(t, image, name)
	}
}

func TestKernelsCompileWithHIPRTC(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) { amdtest.CheckKernels(t, kernelsSource(t), kernelNames...) })
}
