package cu

// Current is implemented by the platform's driver.Stream.
type Current interface {
	// Do calls fn on a locked thread whose current context is the stream's, as encoding a TensorMap requires.
	Do(fn func() error) error
}

// Barrier is implemented by the platform's driver.Stream.
type Barrier interface {
	// Barrier keeps the next kernel from starting before the last has ended, whoever launched that one.
	Barrier() error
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
