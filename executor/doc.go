// Package executor opens devices and runs work on them: streams, events, memory, tensors, kernels and command buffers.
//
// Platforms register themselves when imported. Most programs import them all:
//
//	import _ "github.com/streamexec/streamexec/platform/all"
//
// # Order
//
// Work on one [Stream] runs in the order that it was enqueued, asynchronously to the host. Work on different streams
// is unordered unless one waits for the other, with [Stream.Wait] or [Stream.WaitStream].
//
// # Lifetimes
//
// Whatever is allocated or created is freed or closed explicitly, or else when its [Device] closes. Freeing a buffer
// or closing a module while enqueued work uses it is safe: it goes when that work has finished, and when every
// [CommandBuffer] that captured it has closed. Any later use of it is an error that matches [ErrClosed].
// On a nil handle, such as a failed constructor returns, a method that can fail returns [ErrInvalid].
//
// # Goroutines
//
// Any goroutine may call any method, concurrently. There is no current device and no need to lock a thread.
package executor
