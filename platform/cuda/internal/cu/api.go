// Package cu binds the CUDA driver API. Most functions need a current context on a locked thread.
package cu

import (
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// API is libcuda.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "the NVIDIA driver",
		Remedy: "install NVIDIA's driver, 525 or later, or give the container access to the GPU",
		Files:  []dl.File{{Name: "libcuda.so.1"}},
	},
	Status:  "CUresult",
	Answers: map[int]error{int(NotReady): gpuhost.ErrNotReady},
}

// Devices and contexts.
var (
	Init                      = cabi.Func1[uint32](API, "cuInit")
	DriverGetVersion          = cabi.Func1[*int32](API, "cuDriverGetVersion")
	DeviceGetCount            = cabi.Func1[*int32](API, "cuDeviceGetCount")
	DeviceGet                 = cabi.Func2[*Device, int32](API, "cuDeviceGet")
	DeviceGetName             = cabi.Func3[*byte, int32, Device](API, "cuDeviceGetName")
	DeviceGetAttribute        = cabi.Func3[*int32, DeviceAttribute, Device](API, "cuDeviceGetAttribute")
	DeviceTotalMem            = cabi.Func2[*uint64, Device](API, "cuDeviceTotalMem_v2")
	DeviceCanAccessPeer       = cabi.Func3[*int32, Device, Device](API, "cuDeviceCanAccessPeer")
	DevicePrimaryCtxRetain    = cabi.Func2[*Context, Device](API, "cuDevicePrimaryCtxRetain")
	DevicePrimaryCtxRelease   = cabi.Func1[Device](API, "cuDevicePrimaryCtxRelease_v2")
	CtxSetCurrent             = cabi.Func1[Context](API, "cuCtxSetCurrent")
	CtxEnablePeerAccess       = cabi.Func2[Context, uint32](API, "cuCtxEnablePeerAccess")
	CtxGetStreamPriorityRange = cabi.Func2[*int32, *int32](API, "cuCtxGetStreamPriorityRange")
)

// Memory.
var (
	MemGetInfo           = cabi.Func2[*uint64, *uint64](API, "cuMemGetInfo_v2")
	MemAlloc             = cabi.Func2[*driver.Ptr, uint64](API, "cuMemAlloc_v2")
	MemFree              = cabi.Func1[driver.Ptr](API, "cuMemFree_v2")
	MemHostAlloc         = cabi.Func3[*uintptr, uint64, uint32](API, "cuMemHostAlloc")
	MemFreeHost          = cabi.Func1[uintptr](API, "cuMemFreeHost")
	MemcpyAsync          = cabi.Func4[driver.Ptr, driver.Ptr, uint64, Stream](API, "cuMemcpyAsync")
	MemcpyHtoDAsync      = cabi.Func4[driver.Ptr, unsafe.Pointer, uint64, Stream](API, "cuMemcpyHtoDAsync_v2")
	MemcpyDtoHAsync      = cabi.Func4[unsafe.Pointer, driver.Ptr, uint64, Stream](API, "cuMemcpyDtoHAsync_v2")
	MemsetD8Async        = cabi.Func4[driver.Ptr, uint8, uint64, Stream](API, "cuMemsetD8Async")
	MemsetD16Async       = cabi.Func4[driver.Ptr, uint16, uint64, Stream](API, "cuMemsetD16Async")
	MemsetD32Async       = cabi.Func4[driver.Ptr, uint32, uint64, Stream](API, "cuMemsetD32Async")
	PointerGetAttributes = cabi.Func4[uint32, *PointerAttribute, *unsafe.Pointer, driver.Ptr](API, "cuPointerGetAttributes")
)

// Streams and events.
var (
	StreamCreateWithPriority = cabi.Func3[*Stream, uint32, int32](API, "cuStreamCreateWithPriority")
	StreamDestroy            = cabi.Func1[Stream](API, "cuStreamDestroy_v2")
	StreamGetCtx             = cabi.Func2[Stream, *Context](API, "cuStreamGetCtx")
	StreamQuery              = cabi.Func1[Stream](API, "cuStreamQuery")
	StreamSynchronize        = cabi.Func1[Stream](API, "cuStreamSynchronize")
	StreamWaitEvent          = cabi.Func3[Stream, Event, uint32](API, "cuStreamWaitEvent")
	LaunchHostFunc           = cabi.Func3[Stream, HostFn, uintptr](API, "cuLaunchHostFunc")
	EventRecord              = cabi.Func2[Event, Stream](API, "cuEventRecord")

	Events = gpuhost.Events[Event]{
		Create:        cabi.Func2[*Event, uint32](API, "cuEventCreate"),
		Query:         cabi.Func1[Event](API, "cuEventQuery"),
		Synchronize:   cabi.Func1[Event](API, "cuEventSynchronize"),
		Destroy:       cabi.Func1[Event](API, "cuEventDestroy_v2"),
		Elapsed:       cabi.Func3[*float32, Event, Event](API, "cuEventElapsedTime_v2|cuEventElapsedTime"),
		DisableTiming: EventDisableTiming,
	}
)

// Graphs.
var (
	streamBeginCapture = cabi.Func2[Stream, CaptureMode](API, "cuStreamBeginCapture_v2")

	Graphs = gpuhost.Graphs[Stream, Graph, GraphNode, GraphExec, NodeType]{
		BeginCapture: func(s Stream) error { return streamBeginCapture(s, CaptureRelaxed) },
		EndCapture:   cabi.Func2[Stream, *Graph](API, "cuStreamEndCapture"),
		Nodes:        cabi.Func3[Graph, *GraphNode, *uint64](API, "cuGraphGetNodes"),
		NodeKind:     cabi.Func2[GraphNode, *NodeType](API, "cuGraphNodeGetType"),
		Child:        cabi.Func2[GraphNode, *Graph](API, "cuGraphChildGraphNodeGetGraph"),
		Instantiate:  cabi.Func3[*GraphExec, Graph, uint64](API, "cuGraphInstantiateWithFlags"),
		Launch:       cabi.Func2[GraphExec, Stream](API, "cuGraphLaunch"),
		Destroy:      cabi.Func1[Graph](API, "cuGraphDestroy"),
		DestroyExec:  cabi.Func1[GraphExec](API, "cuGraphExecDestroy"),
		LaunchKinds:  []NodeType{KernelNode, MemcpyNode, MemsetNode},
		ChildKind:    ChildNode,
	}
)

// Modules and kernels.
var (
	ModuleLoadDataEx  = cabi.Func5[*Module, unsafe.Pointer, uint32, *JITOption, *uintptr](API, "cuModuleLoadDataEx")
	ModuleUnload      = cabi.Func1[Module](API, "cuModuleUnload")
	ModuleGetFunction = cabi.Func3[*Function, Module, string](API, "cuModuleGetFunction")
	FuncSetAttribute  = cabi.Func3[Function, FunctionAttribute, int32](API, "cuFuncSetAttribute")
	FuncGetParamInfo  = cabi.Func4[Function, uint64, *uint64, *uint64](API, "cuFuncGetParamInfo")

	LaunchKernelEx, BindLaunchKernelEx = cabi.Bindable4[*LaunchConfig, Function, *unsafe.Pointer, *unsafe.Pointer](API, "cuLaunchKernelEx")
)
