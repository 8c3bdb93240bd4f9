package amdgpu

import (
	"math"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// CheckLaunch returns an error unless the kernel can be launched so, on a device where a block has sharedMemory bytes.
func (k *Kernel) CheckLaunch(dims driver.LaunchDims, sharedMemory int) error {
	grid, block := dims.Grid, dims.Block
	for _, axis := range [...][2]int{{grid.X, block.X}, {grid.Y, block.Y}, {grid.Z, block.Z}} {
		blocks, threads := axis[0], axis[1]
		switch {
		case blocks < 0 || threads < 0:
			return errs.Invalid("an extent is negative")
		case threads > k.MaxThreads:
			return k.tooManyThreads()
		case int64(blocks) > math.MaxUint32/int64(max(threads, 1)):
			return errs.Invalid("an AMD GPU runs fewer than 2³² threads along each axis: spread the grid over Y")
		}
	}
	switch left := sharedMemory - k.SharedMemory; {
	case block.Count() > k.MaxThreads:
		return k.tooManyThreads()
	case dims.SharedMemory < 0 || dims.SharedMemory > left:
		return errs.Invalid("the kernel's %d bytes of static shared memory leave from 0 to %d", k.SharedMemory, left)
	}
	return nil
}

func (k *Kernel) tooManyThreads() error {
	return errs.Invalid("the kernel was compiled for blocks of at most %d threads", k.MaxThreads)
}
