package host

import (
	"sync/atomic"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// largeAllocation is the size from which it is worth asking the system what is free.
const largeAllocation = 4 << 20

// allocated counts the bytes of all open devices. A system that overcommits grants any mapping and later kills the
// process that touches too much, so the limit has to be kept here.
var allocated atomic.Int64

func (device) Alloc(_ driver.MemoryKind, size int) (driver.Ptr, error) { return allocate(size) }

func (device) Free(_ driver.MemoryKind, p driver.Ptr, size int) error { return release(p, size) }

func (device) Available() (int, error) { return available(), nil }

func available() int {
	return max(min(thisMachine().memory-int(allocated.Load()), freeMemory()), 0)
}

func allocate(size int) (driver.Ptr, error) {
	total := int(allocated.Add(int64(size)))
	if total > thisMachine().memory || (size >= largeAllocation && size > freeMemory()) {
		allocated.Add(-int64(size))
		return 0, errs.Of(driver.ErrOutOfMemory, "cannot allocate %d bytes: the host has %d free", size, available())
	}
	p, err := mapMemory(size)
	if err != nil {
		allocated.Add(-int64(size))
		return 0, errs.Of(driver.ErrOutOfMemory, "cannot allocate %d bytes: %w", size, err)
	}
	return p, nil
}

func release(p driver.Ptr, size int) error {
	allocated.Add(-int64(size))
	return errs.In("free memory", unmapMemory(p, size))
}
