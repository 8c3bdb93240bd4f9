package amdgpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func TestCheckLaunch(t *testing.T) {
	type dim = driver.Dim3
	k := Kernel{MaxThreads: 256, SharedMemory: 1000}
	assert.NoError(t, k.CheckLaunch(driver.LaunchDims{Grid: dim{X: 1<<24 - 1, Y: 9}, Block: dim{X: 256}, SharedMemory: 24}, 1024))
	for _, c := range []struct {
		dims driver.LaunchDims
		want string
	}{
		{driver.LaunchDims{Grid: dim{X: 1 << 24}, Block: dim{X: 256}}, "2³² threads"},
		{driver.LaunchDims{Grid: dim{X: 1, Z: math.MaxInt}, Block: dim{X: 1}}, "2³² threads"},
		{driver.LaunchDims{Grid: dim{X: -1}, Block: dim{X: 1}}, "negative"},
		{driver.LaunchDims{Grid: dim{X: 1}, Block: dim{X: 129, Y: 2}}, "at most 256 threads"},
		{driver.LaunchDims{Grid: dim{X: 1}, Block: dim{X: math.MaxInt, Y: 2}}, "at most 256 threads"},
		{driver.LaunchDims{Grid: dim{X: 1}, Block: dim{X: 1}, SharedMemory: 25}, "from 0 to 24"},
	} {
		err := k.CheckLaunch(c.dims, 1024)
		assert.ErrorIs(t, err, errs.ErrInvalid)
		assert.ErrorContains(t, err, c.want)
	}
}
