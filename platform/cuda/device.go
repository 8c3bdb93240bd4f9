package cuda

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
	"github.com/streamexec/streamexec/platform/cuda/internal/cudnn"
)

type device struct {
	gpu
	hopperOnly
	ctx  cu.Context
	dnn  *cudnn.Library
	blas *cublas.Library

	gate *captures.Gate

	loadingBarrier sync.Mutex
	barrier        atomic.Pointer[function]
	barrierModule  driver.Module
}

// gates holds the *captures.Gate of each ordinal. All the devices that are open on a GPU share its context.
var gates sync.Map

var _ driver.Interop = (*device)(nil)

func openDevice(g gpu) (driver.Device, error) {
	gate, _ := gates.LoadOrStore(g.desc.Ordinal, new(captures.Gate))
	d := &device{gpu: g, gate: gate.(*captures.Gate)}
	d.describe = d.Description
	if err := cu.DevicePrimaryCtxRetain(&d.ctx, g.id); err != nil {
		return nil, err
	}
	d.dnn, d.blas = cudnn.New(d.ctx, g.major), cublas.New(d.ctx)
	peers.Join(d, d.desc.Ordinal)
	return d, nil
}

func (d *device) Description() driver.Description {
	desc := d.desc
	desc.Versions = maps.Clone(desc.Versions)
	return desc
}

func (d *device) Captures() *captures.Gate { return d.gate }

func (d *device) Do(fn func() error) error { return d.ctx.Do(fn) }

func (d *device) Alloc(kind driver.MemoryKind, size int) (p driver.Ptr, err error) {
	err = d.Do(func() error {
		if kind == driver.DeviceMemory {
			return cu.MemAlloc(&p, uint64(size))
		}
		var host uintptr
		err := cu.MemHostAlloc(&host, uint64(size), cu.HostAllocPortable|cu.HostAllocDeviceMap)
		p = driver.Ptr(host)
		return err
	})
	return p, err
}

func (d *device) Free(kind driver.MemoryKind, p driver.Ptr, _ int) error {
	return d.Do(func() error {
		if kind == driver.DeviceMemory {
			return cu.MemFree(p)
		}
		return cu.MemFreeHost(uintptr(p))
	})
}

func (d *device) Available() (int, error) {
	var free, total uint64
	err := d.Do(func() error { return cu.MemGetInfo(&free, &total) })
	return int(free), err
}

func (d *device) NewEvent(timing bool) (driver.Event, error) {
	return cu.Events.New(d.ctx.Select, timing)
}

func (d *device) Close() error {
	peers.Leave(d)
	err := d.Do(func() error { return d.pools().Close(d.gate) })
	if d.barrier.Swap(nil) != nil {
		err = errors.Join(err, d.barrierModule.Close())
	}
	return errors.Join(err, cu.DevicePrimaryCtxRelease(d.id))
}
