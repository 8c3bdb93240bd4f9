package rocm

import (
	"errors"
	"maps"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

type device struct {
	id     hip.Device
	desc   driver.Description
	target amdgpu.Target
	queues queues
	libraries
}

var _ driver.Interop = (*device)(nil)

var peers = gpuhost.Peers[*device]{Reach: (*device).reach}

func openDevice(desc driver.Description) (driver.Device, error) {
	target, err := amdgpu.ParseTarget(desc.Architecture)
	if err != nil {
		return nil, err
	}
	d := &device{id: hip.Device(desc.Ordinal), desc: desc, target: target}
	d.libraries = newLibraries(d)
	peers.Join(d, desc.Ordinal)
	return d, nil
}

func (d *device) reach(peer *device) error {
	return d.Do(func() error {
		var can int32
		if err := hip.DeviceCanAccessPeer(&can, d.id, peer.id); err != nil || can == 0 {
			return err
		}
		if err := hip.DeviceEnablePeerAccess(peer.id, 0); !hip.Is(err, hip.PeerAccessEnabled) {
			return err
		}
		return nil
	})
}

func (d *device) Description() driver.Description {
	desc := d.desc
	desc.Versions = maps.Clone(desc.Versions)
	return desc
}

func (d *device) Do(fn func() error) error { return d.id.Do(fn) }

func (d *device) Alloc(kind driver.MemoryKind, size int) (p driver.Ptr, err error) {
	err = d.Do(func() error {
		if kind == driver.DeviceMemory {
			return hip.Malloc(&p, uint64(size))
		}
		return hip.HostMalloc(&p, uint64(size), hip.HostMallocPortable|hip.HostMallocMapped)
	})
	return p, err
}

func (d *device) Free(kind driver.MemoryKind, p driver.Ptr, _ int) error {
	return d.Do(func() error {
		if kind == driver.DeviceMemory {
			return hip.Free(p)
		}
		return hip.HostFree(p)
	})
}

func (d *device) Available() (int, error) {
	var free, total uint64
	err := d.Do(func() error { return hip.MemGetInfo(&free, &total) })
	return int(free), err
}

// gate is shared by all GPUs, because HIP refuses a blocking copy during a capture on any.
var gate captures.Gate

func (*device) Captures() *captures.Gate { return &gate }

func (d *device) Close() error {
	peers.Leave(d)
	return d.Do(func() error {
		return errors.Join(d.dnnLibrary.Handle.Close(), d.blasLibrary.Handle.Close(), d.light.Handle.Close(), d.queues.close())
	})
}
