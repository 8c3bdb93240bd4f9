package gpuhost

import (
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// Params returns the address of each argument of a launch, in the storage of reused.
func Params(reused []unsafe.Pointer, args []uint64) []unsafe.Pointer {
	params := reused[:0]
	for i := range args {
		params = append(params, unsafe.Pointer(&args[i]))
	}
	return params
}

// Extents returns a grid or a block as the runtimes take it.
func Extents(d driver.Dim3) (x, y, z uint32) {
	return uint32(d.X), uint32(max(d.Y, 1)), uint32(max(d.Z, 1))
}

// First returns a slice as a C array, which is null if it is empty.
func First[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}

// TraceLaunch names a kernel in the trace of vendor calls, where the launch itself shows only a handle.
func TraceLaunch(kernel string, dims driver.LaunchDims) {
	if logs.Enabled(logs.Calls) {
		logs.Log(logs.Calls, "launch", "kernel", kernel,
			"grid", dims.Grid.String(), "block", dims.Block.String(), "shared_memory", dims.SharedMemory)
	}
}

// Priority picks a stream's priority from the range that the runtime reports. 0 is the default in both.
func Priority(p driver.Priority, getRange func(least, greatest *int32) error) (int32, error) {
	var least, greatest int32
	err := getRange(&least, &greatest)
	switch p {
	case driver.LowPriority:
		return least, err
	case driver.HighPriority:
		return greatest, err
	}
	return 0, err
}
