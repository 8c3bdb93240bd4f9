// Package driver declares what a platform implements for package executor. Most programs do not need it.
//
// Package executor checks every argument and tracks every lifetime, so a driver sees no bad size, no closed handle
// and no buffer of the wrong device, and it pools nothing. Any goroutine may call any method, concurrently.
// The interfaces never gain methods: new abilities arrive as optional interfaces, and structs gain fields.
package driver

import (
	"context"
	"time"
)

// Ptr is an address that a device can use.
type Ptr uint64

// Platform is a family of devices.
type Platform interface {
	// Devices describes the devices, by ordinal. Where the machine has no such hardware the error wraps
	// ErrNoDevice. Any other error means that the hardware is present but unusable.
	Devices() ([]Description, error)
	// Open returns a new handle on a device. A device may be open several times.
	Open(ordinal int) (Device, error)
}

// Description holds the fixed facts about a device.
type Description struct {
	Platform string `json:"platform"`
	Ordinal  int    `json:"ordinal"`
	Name     string `json:"name"`
	// Architecture is the compilation target, such as "sm_90", "gfx90a:sramecc+:xnack-" or "amd64".
	Architecture string `json:"architecture"`
	// Accelerator is false for a device that is the CPU itself.
	Accelerator  bool `json:"accelerator"`
	ComputeUnits int  `json:"compute_units"`
	// WarpSize is the number of threads in a warp or wavefront.
	WarpSize           int `json:"warp_size"`
	MaxThreadsPerBlock int `json:"max_threads_per_block"`
	// SharedMemory is the most that one block may use, in bytes.
	SharedMemory int `json:"shared_memory_bytes"`
	// Cache is the size of the last-level cache in bytes.
	Cache int `json:"cache_bytes"`
	// Memory is the device's total memory in bytes.
	Memory int `json:"memory_bytes"`
	// Versions holds the version of each component that is needed to open the device, such as "driver".
	Versions map[string]string `json:"versions"`
}

// MemoryKind says where an allocation lives.
type MemoryKind int

// The kinds of memory.
const (
	DeviceMemory MemoryKind = iota
	// PinnedMemory is host memory that every device of the platform can address at the same Ptr as the host.
	PinnedMemory
)

// Priority orders the streams of a device when they compete.
type Priority int

// The priorities. A platform with fewer levels maps each to the nearest.
const (
	LowPriority    Priority = -1
	NormalPriority Priority = 0
	HighPriority   Priority = 1
)

// Device is an open device. All that it created is closed or freed before it is.
type Device interface {
	Description() Description
	// Alloc returns size bytes, at least one, aligned to 256. Exhaustion is an error that wraps ErrOutOfMemory.
	Alloc(kind MemoryKind, size int) (Ptr, error)
	// Free releases an allocation that no unfinished work uses.
	Free(kind MemoryKind, p Ptr, size int) error
	// Available returns the bytes of device memory that can still be allocated.
	Available() (int, error)
	NewStream(Priority) (Stream, error)
	NewEvent(timing bool) (Event, error)
	Close() error
}

// Stream is an ordered queue of work. Methods enqueue and return unless they say otherwise.
type Stream interface {
	// Handle returns the vendor's stream, or 0 where there is none. It is called before other code enqueues there, and
	// may itself enqueue what keeps that code from overtaking earlier work.
	Handle() uintptr
	// Copy moves bytes between device or pinned memory of any devices of the platform.
	Copy(dst, src Ptr, size int) error
	// Write returns once src may be changed.
	Write(dst Ptr, src []byte) error
	// Read returns once dst is filled.
	Read(dst []byte, src Ptr) error
	// Fill stores count copies of the low width bytes of pattern. width is 1, 2 or 4.
	Fill(dst Ptr, pattern uint32, width, count int) error
	// Launch starts a kernel. Each argument is in the low bytes of one element of args, which is heap memory that
	// the caller reuses afterwards. It should not allocate.
	Launch(fn Function, dims LaunchDims, args []uint64) error
	// Record makes an event of this device stand for the work enqueued so far.
	Record(Event) error
	// Wait holds back later work until the latest Record of an event, from any device of the platform, is reached.
	Wait(Event) error
	// Callback runs fn on the host in stream order.
	Callback(fn func()) error
	// Done reports whether all work has finished.
	Done() (bool, error)
	// Synchronize waits for the work enqueued so far, or until ctx ends.
	Synchronize(ctx context.Context) error
	// Capture collects, and does not run, what record enqueues on this stream from any goroutine.
	// It must leave other streams and threads free to do anything.
	Capture(record func() error) (CommandBuffer, error)
	// Replay enqueues captured work.
	Replay(CommandBuffer) error
	// Close releases an idle stream.
	Close() error
}

// Event marks a point in a stream. One that was never recorded is done.
type Event interface {
	Done() (bool, error)
	Synchronize(ctx context.Context) error
	// Since returns the device time from start to this event. Both are timing events, and both are done.
	Since(start Event) (time.Duration, error)
	// Close may be called while streams still wait for the event.
	Close() error
}

// CommandBuffer is captured work.
type CommandBuffer interface {
	// Launches counts the kernels, copies and fills that one replay performs.
	Launches() int
	Close() error
}

// Interop is implemented by a Device that can share work with other code in the process.
type Interop interface {
	// WrapStream adopts a vendor's stream. Closing the result leaves the vendor's stream open.
	WrapStream(handle uintptr) (Stream, error)
	// Do calls fn on a locked thread whose current device is this one.
	Do(fn func() error) error
}

// Brancher is implemented by a Stream whose command buffers can run work side by side.
type Brancher interface {
	// NewBranch is called while the stream captures.
	NewBranch() (Branch, error)
}

// Branch is a second stream that records into a capture, between each Fork and its Join.
// Branches are joined in the reverse of the order in which they forked.
type Branch interface {
	Stream() Stream
	// Fork makes the branch's later work follow the capturing stream's work so far, and Join does the reverse.
	Fork() error
	Join() error
	// Close is called once the capture has ended, and before the branch's stream is closed.
	Close() error
}

// Diagnoser is implemented by a Platform that can report on its installation.
type Diagnoser interface {
	Diagnose() []Finding
}

// Finding is the state of one part of an installation.
type Finding struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Detail gives the version and path, or else what is wrong and how to mend it.
	Detail string `json:"detail"`
}
