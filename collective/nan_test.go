package collective

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

// A rank whose kernels do not compile only warns, and one GPU alone cannot show that it then drops NaN.
func TestNVRTCCompilesTheNaNKernels(t *testing.T) {
	image := string(kerneltest.Compile(t, "sm_90", driver.Source{Name: "mark_nan", Code: nanCode}))
	assert.Contains(t, image, "mark_nan")
	assert.Contains(t, image, "restore_nan")
}
