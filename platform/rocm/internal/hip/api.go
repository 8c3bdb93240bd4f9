// Package hip binds the HIP runtime of ROCm 6 and 7. Most functions need a current device on a locked thread.
package hip

import (
	"errors"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// API is libamdhip64.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "the HIP runtime",
		Remedy: "install hip-runtime-amd of ROCm 6 or 7 or amdrocm-runtime, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libamdhip64.so.7"}, {Name: "libamdhip64.so.6"}},
	},
	Status:  "hipError_t",
	Answers: map[int]error{int(NotReady): gpuhost.ErrNotReady},
}

// Devices.
var (
	Init                         = cabi.Func1[uint32](API, "hipInit")
	RuntimeGetVersion            = cabi.Func1[*int32](API, "hipRuntimeGetVersion")
	GetDeviceCount               = cabi.Func1[*int32](API, "hipGetDeviceCount")
	GetDeviceProperties          = cabi.Func2[*Properties, Device](API, "hipGetDevicePropertiesR0600")
	SetDevice                    = cabi.Func1[Device](API, "hipSetDevice")
	DeviceCanAccessPeer          = cabi.Func3[*int32, Device, Device](API, "hipDeviceCanAccessPeer")
	DeviceEnablePeerAccess       = cabi.Func2[Device, uint32](API, "hipDeviceEnablePeerAccess")
	DeviceGetStreamPriorityRange = cabi.Func2[*int32, *int32](API, "hipDeviceGetStreamPriorityRange")
)

// Memory.
var (
	MemGetInfo      = cabi.Func2[*uint64, *uint64](API, "hipMemGetInfo")
	Malloc          = cabi.Func2[*driver.Ptr, uint64](API, "hipMalloc")
	Free            = cabi.Func1[driver.Ptr](API, "hipFree")
	HostMalloc      = cabi.Func3[*driver.Ptr, uint64, uint32](API, "hipHostMalloc")
	HostFree        = cabi.Func1[driver.Ptr](API, "hipHostFree")
	MemcpyAsync     = cabi.Func5[driver.Ptr, driver.Ptr, uint64, MemcpyKind, Stream](API, "hipMemcpyAsync")
	MemcpyHtoDAsync = cabi.Func4[driver.Ptr, unsafe.Pointer, uint64, Stream](API, "hipMemcpyHtoDAsync")
	MemcpyDtoHAsync = cabi.Func4[unsafe.Pointer, driver.Ptr, uint64, Stream](API, "hipMemcpyDtoHAsync")
	MemsetD8Async   = cabi.Func4[driver.Ptr, uint8, uint64, Stream](API, "hipMemsetD8Async")
	MemsetD16Async  = cabi.Func4[driver.Ptr, uint16, uint64, Stream](API, "hipMemsetD16Async")
	MemsetD32Async  = cabi.Func4[driver.Ptr, int32, uint64, Stream](API, "hipMemsetD32Async")
)

// Streams and events.
var (
	StreamCreateWithPriority = cabi.Func3[*Stream, uint32, int32](API, "hipStreamCreateWithPriority")
	StreamDestroy            = cabi.Func1[Stream](API, "hipStreamDestroy")
	StreamGetDevice          = cabi.Func2[Stream, *Device](API, "hipStreamGetDevice")
	StreamQuery              = cabi.Func1[Stream](API, "hipStreamQuery")
	StreamSynchronize        = cabi.Func1[Stream](API, "hipStreamSynchronize")
	StreamWaitEvent          = cabi.Func3[Stream, Event, uint32](API, "hipStreamWaitEvent")
	LaunchHostFunc           = cabi.Func3[Stream, HostFn, uintptr](API, "hipLaunchHostFunc")
	EventRecord              = cabi.Func2[Event, Stream](API, "hipEventRecord")

	Events = gpuhost.Events[Event]{
		Create:        cabi.Func2[*Event, uint32](API, "hipEventCreateWithFlags"),
		Query:         cabi.Func1[Event](API, "hipEventQuery"),
		Synchronize:   cabi.Func1[Event](API, "hipEventSynchronize"),
		Destroy:       cabi.Func1[Event](API, "hipEventDestroy"),
		Elapsed:       cabi.Func3[*float32, Event, Event](API, "hipEventElapsedTime"),
		DisableTiming: EventDisableTiming,
	}
)

// Graphs.
var (
	streamBeginCapture = cabi.Func2[Stream, CaptureMode](API, "hipStreamBeginCapture")
	GraphExecDestroy   = cabi.Func1[GraphExec](API, "hipGraphExecDestroy")

	Graphs = gpuhost.Graphs[Stream, Graph, GraphNode, GraphExec, NodeType]{
		BeginCapture: func(s Stream) error { return streamBeginCapture(s, CaptureRelaxed) },
		EndCapture:   cabi.Func2[Stream, *Graph](API, "hipStreamEndCapture"),
		Nodes:        cabi.Func3[Graph, *GraphNode, *uint64](API, "hipGraphGetNodes"),
		NodeKind:     cabi.Func2[GraphNode, *NodeType](API, "hipGraphNodeGetType"),
		Child:        cabi.Func2[GraphNode, *Graph](API, "hipGraphChildGraphNodeGetGraph"),
		Instantiate:  cabi.Func3[*GraphExec, Graph, uint64](API, "hipGraphInstantiateWithFlags"),
		Launch:       cabi.Func2[GraphExec, Stream](API, "hipGraphLaunch"),
		Destroy:      cabi.Func1[Graph](API, "hipGraphDestroy"),
		DestroyExec:  destroyExec,
		LaunchKinds:  []NodeType{KernelNode, MemcpyNode, MemsetNode},
		ChildKind:    ChildNode,
	}
)

// destroyExec then waits for an event that stands for no work. HIP 6.2 keeps a graph that has run, and a pointer to its
// stream, until the next blocking wait, which a program that only polls would never make.
func destroyExec(exec GraphExec) error {
	var e Event
	if err := GraphExecDestroy(exec); err != nil {
		return err
	}
	if err := Events.Create(&e, EventDisableTiming); err != nil {
		return err
	}
	return errors.Join(Events.Synchronize(e), Events.Destroy(e))
}

// Modules and kernels.
var (
	ModuleLoadData     = cabi.Func2[*Module, unsafe.Pointer](API, "hipModuleLoadData")
	ModuleUnload       = cabi.Func1[Module](API, "hipModuleUnload")
	ModuleGetFunction  = cabi.Func3[*Function, Module, string](API, "hipModuleGetFunction")
	ModuleLaunchKernel = cabi.Func11[
		Function,
		uint32, uint32, uint32, // grid
		uint32, uint32, uint32, // block
		uint32, // shared memory
		Stream,
		*unsafe.Pointer, *unsafe.Pointer, // parameters, extra
	](API, "hipModuleLaunchKernel")
)

// Select makes the device current on the calling thread.
func (d Device) Select() error { return SetDevice(d) }

// Do calls fn on a locked thread whose current device is this one.
func (d Device) Do(fn func() error) error { return gpuhost.Current(d.Select).Do(fn) }
