package cu

type (
	// Device is CUdevice.
	Device int32
	// Context is CUcontext.
	Context uintptr
	// Stream is CUstream.
	Stream uintptr
	// Event is CUevent.
	Event uintptr
	// Module is CUmodule.
	Module uintptr
	// Function is CUfunction.
	Function uintptr
	// Graph is CUgraph.
	Graph uintptr
	// GraphNode is CUgraphNode.
	GraphNode uintptr
	// GraphExec is CUgraphExec.
	GraphExec uintptr
	// HostFn is CUhostFn.
	HostFn uintptr

	// DeviceAttribute is CUdevice_attribute.
	DeviceAttribute int32
	// FunctionAttribute is CUfunction_attribute.
	FunctionAttribute int32
	// PointerAttribute is CUpointer_attribute.
	PointerAttribute int32
	// JITOption is CUjit_option.
	JITOption int32
	// CaptureMode is CUstreamCaptureMode.
	CaptureMode int32
	// NodeType is CUgraphNodeType.
	NodeType int32
)

// Flags.
const (
	StreamNonBlocking  = 1 // CU_STREAM_NON_BLOCKING
	EventDisableTiming = 2 // CU_EVENT_DISABLE_TIMING
	HostAllocPortable  = 1 // CU_MEMHOSTALLOC_PORTABLE
	HostAllocDeviceMap = 2 // CU_MEMHOSTALLOC_DEVICEMAP
)

// Attributes and options.
const (
	MaxThreadsPerBlock     DeviceAttribute = 1   // CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK
	WarpSize               DeviceAttribute = 10  // CU_DEVICE_ATTRIBUTE_WARP_SIZE
	MultiprocessorCount    DeviceAttribute = 16  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	L2CacheSize            DeviceAttribute = 38  // CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
	ComputeCapabilityMajor DeviceAttribute = 75  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	ComputeCapabilityMinor DeviceAttribute = 76  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	MaxSharedMemoryOptIn   DeviceAttribute = 97  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
	UsesHostPageTables     DeviceAttribute = 100 // CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES

	MaxDynamicSharedSize FunctionAttribute = 8 // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
	SharedCarveout       FunctionAttribute = 9 // CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
	PointerMemoryType    PointerAttribute  = 2 // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
	JITErrorLog          JITOption         = 5 // CU_JIT_ERROR_LOG_BUFFER
	JITErrorLogSize      JITOption         = 6 // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
	CaptureRelaxed       CaptureMode       = 2 // CU_STREAM_CAPTURE_MODE_RELAXED
)

// The nodes that stand for launches.
const (
	KernelNode NodeType = 0 // CU_GRAPH_NODE_TYPE_KERNEL
	MemcpyNode NodeType = 1 // CU_GRAPH_NODE_TYPE_MEMCPY
	MemsetNode NodeType = 2 // CU_GRAPH_NODE_TYPE_MEMSET
	ChildNode  NodeType = 4 // CU_GRAPH_NODE_TYPE_GRAPH
)
