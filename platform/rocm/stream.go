package rocm

import (
	"context"
	"runtime"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

type stream struct {
	dev    *device
	handle hip.Stream
	queue  *queue // nil if it is wrapped

	launching sync.Mutex
	params    []unsafe.Pointer // kept so that a launch allocates nothing
}

func (d *device) NewStream(p driver.Priority) (driver.Stream, error) {
	q, err := d.takeQueue(p)
	if err != nil {
		return nil, err
	}
	return &stream{dev: d, handle: q.handle, queue: q}, nil
}

func (d *device) WrapStream(handle uintptr) (driver.Stream, error) {
	const legacy, perThread = 1, 2 // hipStreamLegacy, hipStreamPerThread
	s := &stream{dev: d, handle: hip.Stream(handle)}
	switch handle {
	case perThread:
		return nil, errs.Invalid("the per-thread default stream cannot be wrapped, because goroutines move between threads")
	case legacy:
		s.handle = 0 // Not every call of ROCm 6 knows the other name of the default stream.
	}
	var owner hip.Device
	switch err := d.Do(func() error { return hip.StreamGetDevice(s.handle, &owner) }); {
	case hip.Is(err, hip.ContextIsDestroyed):
		return nil, errs.Invalid("%#x is not a HIP stream: %w", handle, err)
	case err != nil:
		return nil, err
	case owner != d.id:
		return nil, errs.Invalid("stream %#x belongs to GPU %d, not %d", handle, owner, d.id)
	}
	return s, nil
}

func (s *stream) Handle() uintptr { return uintptr(s.handle) }

func (s *stream) Do(fn func() error) error { return s.dev.Do(fn) }

func (s *stream) Copy(dst, src driver.Ptr, size int) error {
	return s.Do(func() error { return hip.MemcpyAsync(dst, src, uint64(size), hip.MemcpyDefault, s.handle) })
}

func (s *stream) Write(dst driver.Ptr, src []byte) error {
	return s.transfer(src, func(p unsafe.Pointer, size uint64) error { return hip.MemcpyHtoDAsync(dst, p, size, s.handle) })
}

func (s *stream) Read(dst []byte, src driver.Ptr) error {
	return s.transfer(dst, func(p unsafe.Pointer, size uint64) error { return hip.MemcpyDtoHAsync(p, src, size, s.handle) })
}

// transfer enqueues a copy that uses host, and waits for it. HIP itself waits for one of pageable memory, but does not
// promise to, and a slice may well be a view of pinned memory.
func (s *stream) transfer(host []byte, enqueue func(p unsafe.Pointer, size uint64) error) error {
	defer runtime.KeepAlive(host)
	return s.Do(func() error {
		if err := enqueue(unsafe.Pointer(unsafe.SliceData(host)), uint64(len(host))); err != nil {
			return err
		}
		return hip.StreamSynchronize(s.handle)
	})
}

func (s *stream) Fill(dst driver.Ptr, pattern uint32, width, count int) error {
	return s.Do(func() error {
		switch width {
		case 1:
			return hip.MemsetD8Async(dst, uint8(pattern), uint64(count), s.handle)
		case 2:
			return hip.MemsetD16Async(dst, uint16(pattern), uint64(count), s.handle)
		}
		return hip.MemsetD32Async(dst, int32(pattern), uint64(count), s.handle)
	})
}

func (s *stream) Launch(fn driver.Function, dims driver.LaunchDims, args []uint64) error {
	f := fn.(*function)
	if err := f.check(dims, len(args), s.dev.desc.SharedMemory); err != nil {
		return err
	}
	gpuhost.TraceLaunch(f.Name(), dims)
	gridX, gridY, gridZ := gpuhost.Extents(dims.Grid)
	blockX, blockY, blockZ := gpuhost.Extents(dims.Block)
	s.launching.Lock()
	defer s.launching.Unlock()
	s.params = gpuhost.Params(s.params, args)
	return s.Do(func() error {
		return hip.ModuleLaunchKernel(f.handle, gridX, gridY, gridZ, blockX, blockY, blockZ, uint32(dims.SharedMemory),
			s.handle, gpuhost.First(s.params), nil)
	})
}

func (s *stream) Record(e driver.Event) error { return e.(*event).record(s) }

func (s *stream) Wait(e driver.Event) error {
	return s.Do(func() error { return hip.StreamWaitEvent(s.handle, e.(*event).Handle, 0) })
}

func (s *stream) Callback(fn func()) error {
	return gpuhost.Callback(fn, func(function, argument uintptr) error {
		return s.Do(func() error { return hip.LaunchHostFunc(s.handle, hip.HostFn(function), argument) })
	})
}

func (s *stream) Done() (bool, error) {
	return gpuhost.Done(s.Do(func() error { return hip.StreamQuery(s.handle) }))
}

func (s *stream) Synchronize(ctx context.Context) error {
	block := func() error { return hip.StreamSynchronize(s.handle) }
	return gpuhost.Wait(ctx, func() error { return s.Do(block) }, s.Done)
}

func (s *stream) Capture(record func() error) (driver.CommandBuffer, error) {
	if err := gate.Enter(context.Background()); err != nil {
		return nil, err
	}
	defer gate.Leave()
	return hip.Graphs.Capture(s.dev.id.Select, s.handle, nil, record)
}

func (s *stream) NewBranch() (driver.Branch, error) {
	return gpuhost.NewBranch(s.dev, s.dev.id.Select, s, nil)
}

func (s *stream) Replay(cb driver.CommandBuffer) error { return hip.Graphs.Replay(s.handle, cb) }

func (s *stream) Close() error {
	s.queue.drop()
	return nil
}
