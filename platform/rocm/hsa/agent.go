package hsa

import (
	"errors"
	"unsafe"

	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// Agent is a CPU or a GPU. Its fields are for reading.
type Agent struct {
	// Name is a GPU's processor, such as "gfx942", or a CPU's model.
	Name         string
	GPU          bool
	ComputeUnits int
	// WavefrontSize is 32 or 64 on a GPU.
	WavefrontSize int
	// ISAs are a GPU's instruction sets, best first, such as "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-".
	ISAs []string
	// Pools are the agent's memories that can be allocated from.
	Pools []*Pool

	runtime      *resource
	handle       rocr.Agent
	profile      rocr.Profile
	isa          string
	maxQueue     uint32
	sharedMemory int
}

func (rt *Runtime) addAgent(handle rocr.Agent) error {
	var kind, units, lanes uint32
	err := rocr.AgentGetInfo(handle, rocr.AgentDevice, unsafe.Pointer(&kind))
	if err != nil || (kind != rocr.DeviceCPU && kind != rocr.DeviceGPU) {
		return err
	}
	var name [64 + 1]byte
	a := &Agent{GPU: kind == rocr.DeviceGPU, runtime: rt.self, handle: handle}
	err = errors.Join(
		rocr.AgentGetInfo(handle, rocr.AgentName, unsafe.Pointer(&name)),
		rocr.AgentGetInfo(handle, rocr.AgentComputeUnits, unsafe.Pointer(&units)),
		a.findPools(),
	)
	if a.GPU {
		rt.gpus = append(rt.gpus, handle)
		err = errors.Join(err,
			rocr.AgentGetInfo(handle, rocr.AgentWavefrontSize, unsafe.Pointer(&lanes)),
			rocr.AgentGetInfo(handle, rocr.AgentProfile, unsafe.Pointer(&a.profile)),
			rocr.AgentGetInfo(handle, rocr.AgentQueueMaxSize, unsafe.Pointer(&a.maxQueue)),
			a.findISAs(),
		)
	}
	a.Name, a.ComputeUnits, a.WavefrontSize = cabi.GoString(&name[0]), int(units), int(lanes)
	rt.agents = append(rt.agents, a)
	return err
}

func (a *Agent) findISAs() error {
	isas, err := a.handle.ISAs()
	if err != nil {
		return err
	}
	for _, isa := range isas {
		var length uint32
		if err := rocr.ISAGetInfo(isa, rocr.ISANameLength, unsafe.Pointer(&length)); err != nil {
			return err
		}
		name := make([]byte, length+1)
		if err := rocr.ISAGetInfo(isa, rocr.ISAName, unsafe.Pointer(&name[0])); err != nil {
			return err
		}
		a.ISAs = append(a.ISAs, cabi.GoString(&name[0]))
		a.isa = a.ISAs[0]
	}
	return nil
}

func (a *Agent) findPools() error {
	handles, err := a.handle.Pools()
	for _, handle := range handles {
		err = errors.Join(err, a.addPool(handle))
	}
	return err
}

func (a *Agent) addPool(handle rocr.Pool) error {
	var segment, flags uint32
	var size uint64
	var allocatable bool
	err := errors.Join(
		rocr.PoolGetInfo(handle, rocr.PoolSegment, unsafe.Pointer(&segment)),
		rocr.PoolGetInfo(handle, rocr.PoolSize, unsafe.Pointer(&size)),
		rocr.PoolGetInfo(handle, rocr.PoolAllocatable, unsafe.Pointer(&allocatable)),
	)
	if segment == rocr.SegmentGroup {
		a.sharedMemory = int(size)
	}
	if err != nil || segment != rocr.SegmentGlobal || !allocatable {
		return err
	}
	if err := rocr.PoolGetInfo(handle, rocr.PoolFlags, unsafe.Pointer(&flags)); err != nil {
		return err
	}
	pool := &Pool{Size: int(size), FineGrained: flags&rocr.FlagFineGrained != 0, runtime: a.runtime, agent: a, handle: handle}
	a.Pools = append(a.Pools, pool)
	if rt := a.runtime.rt; flags&rocr.FlagKernarg != 0 && !a.GPU && rt.kernarg == nil {
		rt.kernarg = pool
	}
	return nil
}
