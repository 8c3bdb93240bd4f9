package executor

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// MemoryStats is a snapshot of a device's memory pool. Sizes are in bytes, after rounding: a block is a multiple of
// 512 bytes and at most an eighth larger than the request.
type MemoryStats struct {
	// InUse is held by buffers, workspaces and command buffers. PeakInUse is its highest value.
	InUse, PeakInUse int
	// Reserved is taken from the device: InUse, plus freed blocks that are kept for reuse.
	Reserved int
	// Limit bounds Reserved. It is 0 where there is none.
	Limit int
	// Allocations counts the requests served, and DeviceAllocations those for which the device had to be asked.
	Allocations, DeviceAllocations int
}

// MemoryStats returns the state of the device's memory pool. Pinned host memory is not counted.
func (d *Device) MemoryStats() MemoryStats {
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	return d.memory.stats
}

// SetMemoryLimit bounds the bytes that the pool takes from the device; 0 removes the bound.
// Buffers that are already allocated stay valid.
func (d *Device) SetMemoryLimit(bytes int) error {
	if bytes < 0 {
		return fail("set memory limit", errs.Invalid("limit %d is negative", bytes))
	}
	if err := d.enter(); err != nil {
		return fail("set memory limit", err)
	}
	defer d.leave()
	d.memory.mu.Lock()
	d.memory.stats.Limit = bytes
	over := bytes > 0 && d.memory.stats.Reserved > bytes
	d.memory.mu.Unlock()
	if over {
		return fail("set memory limit", d.memory.trim(false))
	}
	return nil
}

// TrimMemory gives back to the system the freed device and pinned memory that no unfinished work uses.
func (d *Device) TrimMemory() error {
	if err := d.enter(); err != nil {
		return fail("trim memory", err)
	}
	defer d.leave()
	d.reap(false)
	return fail("trim memory", errors.Join(d.memory.trim(false), d.pinned.trim(false)))
}

const (
	minBlock = 512
	// maxAlloc is beyond any device, and small enough that sums of sizes cannot overflow.
	maxAlloc = 1 << 56
)

// block is one allocation of the driver. Blocks are never split, so that the vendors' memory checkers see overruns.
type block struct {
	pool    *pool
	ptr     driver.Ptr
	size    int
	serial  int    // tells it from earlier blocks at the same address
	pending fences // while it is free
}

// pool caches freed blocks by size class.
type pool struct {
	dev  *Device
	kind driver.MemoryKind

	// pressure keeps a goroutine from giving up while another is waiting to free the cache.
	pressure sync.Mutex

	mu    sync.Mutex
	all   map[*block]struct{}
	free  map[int][]*block
	stats MemoryStats
}

func (p *pool) init(dev *Device, kind driver.MemoryKind) {
	p.dev, p.kind, p.all, p.free = dev, kind, map[*block]struct{}{}, map[int][]*block{}
}

// sizeClass rounds up to one of eight sizes between each power of two and the next. Large blocks are few, and an
// eighth of one would be dear, so their sizes are closer.
func sizeClass(size int) int {
	const largestStep = 16 << 20
	step := min(max(minBlock, 1<<bits.Len(uint(size-1))>>4), largestStep)
	return (size + step - 1) / step * step
}

// get returns a block that work on s may use at once. With a nil s, anything may.
func (p *pool) get(size int, s *Stream) (*block, error) {
	// Under pressure a block is not rounded to its class, so that whatever fits is granted.
	class, tight := sizeClass(size), (size+minBlock-1)/minBlock*minBlock
	if b := p.reuse(class, s); b != nil {
		return b, nil
	}
	if b := p.reuse(tight, s); b != nil {
		return b, nil
	}
	b, err := p.grow(class)
	if errors.Is(err, ErrOutOfMemory) && p.couldFit(tight) {
		b, err = p.makeRoom(tight)
	}
	if errors.Is(err, ErrOutOfMemory) {
		return nil, p.outOfMemory(size)
	}
	return b, err
}

// couldFit reports whether an empty pool might grant size. If not, waiting for work and emptying the cache gain nothing.
func (p *pool) couldFit(size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	within := func(bound int) bool { return bound == 0 || size <= bound }
	return within(p.stats.Limit) && (p.kind != driver.DeviceMemory || within(p.dev.desc.Memory))
}

// makeRoom gives back the whole cache, waiting for the work that still uses it, and asks the device again.
// Closed command buffers and streams may be all that holds some memory, so it waits for those too.
func (p *pool) makeRoom(size int) (*block, error) {
	p.pressure.Lock()
	defer p.pressure.Unlock()
	p.dev.reap(true)
	if err := p.trim(true); err != nil {
		return nil, err
	}
	return p.grow(size)
}

// withRoom makes something whose memory the driver allocates for itself, and which the pool's cache may have taken.
func withRoom[T any](d *Device, create func() (T, error)) (T, error) {
	made, err := create()
	if errors.Is(err, ErrOutOfMemory) && d.memory.trim(false) == nil {
		return create()
	}
	return made, err
}

func (p *pool) reuse(class int, s *Stream) *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	free := p.free[class]
	i := len(free) - 1
	for i >= 0 && !free[i].pending.onlyOn(s) {
		i--
	}
	if i < 0 {
		if i = slices.IndexFunc(free, func(b *block) bool { return b.pending.done() }); i < 0 {
			return nil
		}
	}
	b := free[i]
	p.free[class] = slices.Delete(free, i, i+1)
	b.pending.recycle()
	b.pending = nil
	p.lend(b)
	return b
}

func (p *pool) grow(size int) (*block, error) {
	p.mu.Lock()
	if p.stats.Limit > 0 && p.stats.Reserved+size > p.stats.Limit {
		p.mu.Unlock()
		return nil, ErrOutOfMemory
	}
	p.stats.Reserved += size
	p.mu.Unlock()

	// The driver can take milliseconds, which other goroutines should not wait for.
	ptr, err := p.dev.drv.Alloc(p.kind, size)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.stats.Reserved -= size
		return nil, err
	}
	p.stats.DeviceAllocations++
	b := &block{pool: p, ptr: ptr, size: size, serial: p.stats.DeviceAllocations}
	p.all[b] = struct{}{}
	p.lend(b)
	return b, nil
}

func (p *pool) lend(b *block) {
	p.stats.Allocations++
	p.stats.InUse += b.size
	p.stats.PeakInUse = max(p.stats.PeakInUse, p.stats.InUse)
}

func (p *pool) put(b *block, pending fences) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.pending = pending
	p.stats.InUse -= b.size
	// In this order, what is handed out does not depend on the order of freeing. A loop then gets the same few blocks
	// each time, and its routines can replay.
	at, _ := slices.BinarySearchFunc(p.free[b.size], b.serial, func(other *block, serial int) int { return other.serial - serial })
	p.free[b.size] = slices.Insert(p.free[b.size], at, b)
}

// trim frees the cached blocks whose work has finished, or with wait, all of them.
func (p *pool) trim(wait bool) error {
	var idle []*block
	p.mu.Lock()
	for class, free := range p.free {
		p.free[class] = slices.DeleteFunc(free, func(b *block) bool {
			take := wait || b.pending.done()
			if take {
				idle = append(idle, b)
			}
			return take
		})
	}
	p.mu.Unlock()

	var failures []error
	for _, b := range idle {
		b.pending.wait(context.Background())
		b.pending.recycle()
		failures = append(failures, p.dev.drv.Free(p.kind, b.ptr, b.size))
		p.mu.Lock()
		delete(p.all, b)
		p.stats.Reserved -= b.size
		p.mu.Unlock()
	}
	return errors.Join(failures...)
}

func (p *pool) outOfMemory(size int) error {
	available := 0
	if p.kind == driver.DeviceMemory {
		available, _ = p.dev.drv.Available() // The failure to report is the allocation's.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stats.Limit > 0 {
		available = min(available, max(p.stats.Limit-p.stats.Reserved, 0))
	}
	return &OutOfMemoryError{Requested: size, InUse: p.stats.InUse, Available: available, Limit: p.stats.Limit}
}

func (p *pool) destroy() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var failures []error
	for b := range p.all {
		failures = append(failures, p.dev.drv.Free(p.kind, b.ptr, b.size))
	}
	clear(p.all)
	clear(p.free)
	p.stats.InUse, p.stats.Reserved = 0, 0
	return errors.Join(failures...)
}
