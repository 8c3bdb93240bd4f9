package rocm

import (
	_ "embed"
	"testing"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/kernels"
)

//go:embed testdata/kernels.cu
var testKernels string

var (
	addSource = kernels.Source{Name: "add", Code: testKernels}
	addParams = []executor.Param{{DType: executor.I32}, {Pointer: true}, {Pointer: true}, {Pointer: true}}
)

// simulate runs a test on the rig's two devices, with no optional library.
func simulate(t *testing.T, body func(*testing.T), variables ...string) {
	t.Helper()
	t.Parallel()
	amdtest.Run(t, amdtest.Portable, body, variables...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
