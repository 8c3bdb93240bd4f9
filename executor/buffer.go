package executor

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// Buffer is a range of device memory or of pinned host memory. A new buffer's contents are undefined.
type Buffer struct {
	res    *resource
	ptr    driver.Ptr
	size   int
	view   bool
	pinned bool
}

// Alloc returns size bytes of device memory that any stream may use at once.
func (d *Device) Alloc(size int) (*Buffer, error) {
	b, err := d.alloc(driver.DeviceMemory, size, nil)
	if err == nil {
		b, err = d.poisoned(b, nil)
	}
	return b, fail("alloc", err)
}

// AllocPinned returns size bytes of page-locked host memory. [Stream.Copy] moves it to and from devices
// asynchronously, and [Buffer.Bytes] gives it to Go.
func (d *Device) AllocPinned(size int) (*Buffer, error) {
	b, err := d.alloc(driver.PinnedMemory, size, nil)
	return b, fail("alloc pinned", err)
}

// Alloc returns size bytes of device memory in stream order: it may reuse memory that earlier work on s is still
// using, so another stream must wait for s before it touches the buffer.
func (s *Stream) Alloc(size int) (*Buffer, error) {
	if err := s.hold(); err != nil {
		return nil, fail("alloc", err)
	}
	defer s.res.drop()
	b, err := s.alloc(size)
	if err == nil {
		b, err = s.dev.poisoned(b, s)
	}
	return b, fail("alloc", err)
}

func (s *Stream) alloc(size int) (*Buffer, error) {
	if s.capture != nil {
		// A replay can come at any time, on any stream.
		return s.dev.alloc(driver.DeviceMemory, size, nil)
	}
	b, err := s.dev.alloc(driver.DeviceMemory, size, s)
	if err == nil {
		b.res.usedBy(s, always)
	}
	return b, err
}

func (d *Device) alloc(kind driver.MemoryKind, size int, s *Stream) (*Buffer, error) {
	if size < 0 || size > maxAlloc {
		return nil, errs.Invalid("size %d is out of range", size)
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	b := &Buffer{res: &resource{dev: d, kind: kindBuffer}, size: size, pinned: kind == driver.PinnedMemory}
	if size == 0 {
		return b, nil
	}
	p := &d.memory
	if b.pinned {
		p = &d.pinned
	}
	block, err := p.get(size, s)
	if err != nil {
		return nil, err
	}
	b.res.block, b.ptr = block, block.ptr
	return b, nil
}

// WrapPointer views device memory that other code allocated. That code must keep it allocated until the work that
// uses it has finished; freeing the Buffer only ends the view.
func (d *Device) WrapPointer(ptr uintptr, size int) (*Buffer, error) {
	if size < 0 || size > maxAlloc || (ptr == 0 && size > 0) {
		return nil, fail("wrap pointer", errs.Invalid("%d bytes at %#x is not a range of memory", size, ptr))
	}
	if err := d.enter(); err != nil {
		return nil, fail("wrap pointer", err)
	}
	defer d.leave()
	return &Buffer{res: &resource{dev: d, kind: kindBuffer}, ptr: driver.Ptr(ptr), size: size}, nil
}

// Size returns the length in bytes.
func (b *Buffer) Size() int { return b.size }

// Device returns the device that allocated the buffer.
func (b *Buffer) Device() *Device {
	if b == nil || b.res == nil {
		return nil
	}
	return b.res.dev
}

// Pointer returns the address for other code to use. Such use is unseen here, so it must be on the stream that
// allocated the buffer, or finish before the buffer is freed.
func (b *Buffer) Pointer() uintptr { return uintptr(b.ptr) }

// Bytes returns the memory of a pinned buffer. The slice must not be used after the buffer is freed.
func (b *Buffer) Bytes() ([]byte, error) {
	if err := b.check(); err != nil {
		return nil, fail("bytes", err)
	}
	if !b.pinned {
		return nil, fail("bytes", errs.Invalid("buffer is device memory: use Stream.Read, or Device.AllocPinned"))
	}
	return hostmem.Slice[byte](b.ptr, b.size), nil
}

// View returns size bytes from offset, copying nothing. The view is valid until b's allocation is freed.
func (b *Buffer) View(offset, size int) (*Buffer, error) {
	if err := b.check(); err != nil {
		return nil, fail("view", err)
	}
	if offset < 0 || size < 0 || offset > b.size || size > b.size-offset {
		return nil, fail("view", errs.Invalid("%d bytes from offset %d are outside a buffer of %d", size, offset, b.size))
	}
	view := b.slice(offset, size)
	return &view, nil
}

func (b *Buffer) slice(offset, size int) Buffer {
	return Buffer{res: b.res, ptr: b.ptr + driver.Ptr(offset), size: size, view: true, pinned: b.pinned}
}

// Overlaps reports whether two buffers share a byte.
func (b *Buffer) Overlaps(other *Buffer) bool {
	return b != nil && other != nil && b.size > 0 && other.size > 0 && b.res.dev.isPeer(other.res.dev) &&
		b.ptr < other.ptr+driver.Ptr(other.size) && other.ptr < b.ptr+driver.Ptr(b.size)
}

// Free returns the memory to the pool, which reuses it only after the work already enqueued on it.
// A view cannot be freed.
func (b *Buffer) Free() error {
	if b == nil || b.res == nil {
		return fail("free", errNil("buffer"))
	}
	if b.view {
		return fail("free", errs.Invalid("a view owns no memory: free what it was taken from"))
	}
	return fail("free", b.res.close())
}

// check reports a buffer that cannot be used.
func (b *Buffer) check() error {
	if b == nil || b.res == nil {
		return errNil("buffer")
	}
	if err := b.res.hold(); err != nil {
		return err
	}
	b.res.drop()
	return nil
}
