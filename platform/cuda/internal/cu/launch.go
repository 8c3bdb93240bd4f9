package cu

import (
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
)

// Launcher is implemented by the platform's driver.Stream, for kernels that need more than its Launch offers.
type Launcher interface {
	// LaunchEx starts a kernel. Each element of params points to one parameter, of any size, which is copied before
	// LaunchEx returns. It allocates nothing if params and what they point to are already on the heap.
	// Its error is a *driver.LaunchError.
	LaunchEx(fn driver.Function, dims driver.LaunchDims, opts LaunchOptions, params []unsafe.Pointer) error
	// Do calls fn on a locked thread whose current context is the stream's, as encoding a TensorMap requires.
	Do(fn func() error) error
}

// LaunchOptions are the optional attributes of a launch.
type LaunchOptions struct {
	// Cluster counts the blocks of a cluster, which must divide the grid. The zero value leaves it to the kernel.
	Cluster driver.Dim3
	// Programmatic lets the kernel start before the previous one on the stream has finished. It must then execute
	// griddepcontrol.wait before it touches memory that earlier work uses. It does nothing where the GPU or the driver
	// is too old for it.
	Programmatic bool
}

// LaunchConfig is CUlaunchConfig.
type LaunchConfig struct {
	GridX        uint32           `c:"gridDimX"`
	GridY        uint32           `c:"gridDimY"`
	GridZ        uint32           `c:"gridDimZ"`
	BlockX       uint32           `c:"blockDimX"`
	BlockY       uint32           `c:"blockDimY"`
	BlockZ       uint32           `c:"blockDimZ"`
	SharedMemory uint32           `c:"sharedMemBytes"`
	Stream       Stream           `c:"hStream"`
	Attributes   *LaunchAttribute `c:"attrs"`
	Count        uint32           `c:"numAttrs"`
}

// LaunchAttribute is CUlaunchAttribute. An attribute that is one integer has it in X.
type LaunchAttribute struct {
	ID LaunchAttributeID `c:"id"`
	_  uint32
	X  uint32 `c:"value.clusterDim.x"`
	Y  uint32 `c:"value.clusterDim.y"`
	Z  uint32 `c:"value.clusterDim.z"`
	_  [6]uint64
}

// LaunchAttributeID is CUlaunchAttributeID.
type LaunchAttributeID int32

// The launch attributes.
const (
	ClusterDimension                LaunchAttributeID = 4 // CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
	ProgrammaticStreamSerialization LaunchAttributeID = 6 // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
)
