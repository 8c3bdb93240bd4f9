package cuda

import (
	"context"
	"runtime"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

type event = gpuhost.Event[cu.Event]

type stream struct {
	dev     *device
	handle  cu.Stream
	wrapped bool
	launch  launchState
}

func (d *device) NewStream(p driver.Priority) (driver.Stream, error) {
	s := &stream{dev: d}
	err := d.Do(func() error {
		priority, err := gpuhost.Priority(p, cu.CtxGetStreamPriorityRange)
		if err != nil {
			return err
		}
		return cu.StreamCreateWithPriority(&s.handle, cu.StreamNonBlocking, priority)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (d *device) WrapStream(handle uintptr) (driver.Stream, error) {
	const perThread = 2 // CU_STREAM_PER_THREAD, which follows the two names of the legacy stream
	if handle == perThread {
		return nil, errs.Invalid("the per-thread default stream cannot be wrapped, because goroutines move between threads")
	}
	s := &stream{dev: d, handle: cu.Stream(handle), wrapped: true}
	s.launch.needsContext.Store(handle < perThread)
	var owner cu.Context
	if err := d.Do(func() error { return cu.StreamGetCtx(s.handle, &owner) }); err != nil {
		return nil, err
	}
	if owner != d.ctx {
		return nil, errs.Invalid("stream %#x does not belong to the primary context of GPU %d", handle, d.desc.Ordinal)
	}
	return s, nil
}

func (s *stream) Do(fn func() error) error { return s.dev.Do(fn) }

func (s *stream) Copy(dst, src driver.Ptr, size int) error {
	return s.Do(func() error { return cu.MemcpyAsync(dst, src, uint64(size), s.handle) })
}

func (s *stream) Write(dst driver.Ptr, src []byte) error {
	return s.Do(func() error {
		p := unsafe.Pointer(unsafe.SliceData(src))
		staged, err := s.dev.stages(p)
		if err != nil {
			return err
		}
		if err := cu.MemcpyHtoDAsync(dst, p, uint64(len(src)), s.handle); err != nil || staged {
			return err
		}
		return s.finishWith(src)
	})
}

// stages reports whether the driver takes its own copy of the host memory at p before an asynchronous copy returns.
// It does so only for memory that the GPU cannot read, and a slice may well be a view of pinned memory.
func (d *device) stages(p unsafe.Pointer) (bool, error) {
	query := struct {
		attribute  cu.PointerAttribute
		memoryType uint32 // stays 0 for memory that the driver does not know
		result     unsafe.Pointer
	}{attribute: cu.PointerMemoryType}
	query.result = unsafe.Pointer(&query.memoryType)
	err := cu.PointerGetAttributes(1, &query.attribute, &query.result, driver.Ptr(uintptr(p)))
	return query.memoryType == 0 && !d.readsPageable, err
}

func (s *stream) Read(dst []byte, src driver.Ptr) error {
	return s.Do(func() error {
		if err := cu.MemcpyDtoHAsync(unsafe.Pointer(unsafe.SliceData(dst)), src, uint64(len(dst)), s.handle); err != nil {
			return err
		}
		return s.finishWith(dst)
	})
}

// finishWith waits for a copy that uses host.
func (s *stream) finishWith(host []byte) error {
	defer runtime.KeepAlive(host)
	return cu.StreamSynchronize(s.handle)
}

func (s *stream) Fill(dst driver.Ptr, pattern uint32, width, count int) error {
	return s.Do(func() error {
		switch width {
		case 1:
			return cu.MemsetD8Async(dst, uint8(pattern), uint64(count), s.handle)
		case 2:
			return cu.MemsetD16Async(dst, uint16(pattern), uint64(count), s.handle)
		}
		return cu.MemsetD32Async(dst, pattern, uint64(count), s.handle)
	})
}

func (s *stream) Record(e driver.Event) error {
	return s.Do(func() error { return cu.EventRecord(e.(*event).Handle, s.handle) })
}

func (s *stream) Wait(e driver.Event) error {
	if s.launch.needsContext.Load() { // In a capture, the next kernel follows the other stream's as if it were on this one.
		s.setReleased(true)
	}
	return s.Do(func() error { return cu.StreamWaitEvent(s.handle, e.(*event).Handle, 0) })
}

func (s *stream) Callback(fn func()) error {
	return gpuhost.Callback(fn, func(function, argument uintptr) error {
		return s.Do(func() error { return cu.LaunchHostFunc(s.handle, cu.HostFn(function), argument) })
	})
}

func (s *stream) Done() (bool, error) {
	return gpuhost.Done(s.Do(func() error { return cu.StreamQuery(s.handle) }))
}

func (s *stream) Synchronize(ctx context.Context) error {
	block := func() error { return cu.StreamSynchronize(s.handle) }
	return gpuhost.Wait(ctx, func() error { return s.Do(block) }, s.Done)
}

func (s *stream) Capture(record func() error) (driver.CommandBuffer, error) {
	defer s.launch.needsContext.Store(s.launch.needsContext.Swap(true))
	defer s.setReleased(s.setReleased(false))
	if err := s.dev.gate.Enter(context.Background()); err != nil {
		return nil, err
	}
	defer s.dev.gate.Leave()
	return cu.Graphs.Capture(s.dev.ctx.Select, s.handle, s.dev.pools(), record)
}

func (s *stream) NewBranch() (driver.Branch, error) {
	b, err := gpuhost.NewBranch(s.dev, s.dev.ctx.Select, s, s.dev.pools())
	if err == nil {
		b.Stream().(*stream).launch.needsContext.Store(true)
	}
	return b, err
}

func (s *stream) Replay(cb driver.CommandBuffer) error { return cu.Graphs.Replay(s.handle, cb) }

func (s *stream) Close() error {
	s.setReleased(false) // Handle may still be called, and must then launch nothing.
	if s.wrapped {
		return nil
	}
	return s.Do(func() error { return cu.StreamDestroy(s.handle) })
}
