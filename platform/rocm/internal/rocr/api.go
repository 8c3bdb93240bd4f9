// Package rocr binds ROCr, AMD's HSA runtime.
package rocr

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// API is libhsa-runtime64.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "the HSA runtime",
		Remedy: "install ROCm's hsa-rocr or amdrocm-runtime, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libhsa-runtime64.so.1"}},
	},
	Status: "hsa_status_t",
}

// The runtime and its agents.
var (
	Init          = cabi.Func0(API, "hsa_init")
	ShutDown      = cabi.Func0(API, "hsa_shut_down")
	SystemGetInfo = cabi.Func2[SystemInfo, unsafe.Pointer](API, "hsa_system_get_info")
	AgentGetInfo  = cabi.Func3[Agent, AgentInfo, unsafe.Pointer](API, "hsa_agent_get_info")
	ISAGetInfo    = cabi.Func3[ISA, ISAInfo, unsafe.Pointer](API, "hsa_isa_get_info_alt")

	iterateAgents = cabi.Func2[uintptr, uintptr](API, "hsa_iterate_agents")
	iterateISAs   = cabi.Func3[Agent, uintptr, uintptr](API, "hsa_agent_iterate_isas")
	iteratePools  = cabi.Func3[Agent, uintptr, uintptr](API, "hsa_amd_agent_iterate_memory_pools")
	statusString  = cabi.Value[func(Status, **byte) (Status, error)](API, "hsa_status_string")
)

// Memory.
var (
	PoolGetInfo  = cabi.Func3[Pool, PoolInfo, unsafe.Pointer](API, "hsa_amd_memory_pool_get_info")
	PoolAllocate = cabi.Func4[Pool, uint64, uint32, *unsafe.Pointer](API, "hsa_amd_memory_pool_allocate")
	PoolFree     = cabi.Func1[unsafe.Pointer](API, "hsa_amd_memory_pool_free")
	AllowAccess  = cabi.Func4[uint32, *Agent, *uint32, unsafe.Pointer](API, "hsa_amd_agents_allow_access")
	MemoryCopy   = cabi.Func3[unsafe.Pointer, unsafe.Pointer, uint64](API, "hsa_memory_copy")
)

// Signals and queues.
var (
	SignalCreate  = cabi.Func4[int64, uint32, *Agent, *Signal](API, "hsa_signal_create")
	SignalDestroy = cabi.Func1[Signal](API, "hsa_signal_destroy")
	SignalLoad    = cabi.Value[func(Signal) (int64, error)](API, "hsa_signal_load_scacquire")
	SignalStore   = cabi.Value[func(Signal, int64) error](API, "hsa_signal_store_screlease")

	QueueCreate = cabi.Func8[
		Agent, uint32, uint32, // size, type
		uintptr, uintptr, // a callback for errors, and its argument
		uint32, uint32, // hints of private and shared memory
		**Queue,
	](API, "hsa_queue_create")
	QueueDestroy       = cabi.Func1[*Queue](API, "hsa_queue_destroy")
	QueueLoadReadIndex = cabi.Value[func(*Queue) (uint64, error)](API, "hsa_queue_load_read_index_scacquire")
	QueueAddWriteIndex = cabi.Value[func(*Queue, uint64) (uint64, error)](API, "hsa_queue_add_write_index_relaxed")
)

// Code objects.
var (
	ReaderCreate      = cabi.Func3[unsafe.Pointer, uint64, *Reader](API, "hsa_code_object_reader_create_from_memory")
	ReaderDestroy     = cabi.Func1[Reader](API, "hsa_code_object_reader_destroy")
	ExecutableCreate  = cabi.Func4[Profile, Rounding, *byte, *Executable](API, "hsa_executable_create_alt")
	ExecutableLoad    = cabi.Func5[Executable, Agent, Reader, *byte, uintptr](API, "hsa_executable_load_agent_code_object")
	ExecutableFreeze  = cabi.Func2[Executable, *byte](API, "hsa_executable_freeze")
	ExecutableDestroy = cabi.Func1[Executable](API, "hsa_executable_destroy")
	GetSymbolByName   = cabi.Func4[Executable, string, *Agent, *Symbol](API, "hsa_executable_get_symbol_by_name")
	SymbolGetInfo     = cabi.Func3[Symbol, SymbolInfo, unsafe.Pointer](API, "hsa_executable_symbol_get_info")
)

func init() {
	API.Explain = func(status int) (string, error) {
		var message *byte
		_, _ = statusString(Status(status), &message) // The status alone still tells what happened.
		if s := Status(status); s == OutOfResources || s == InvalidAllocation {
			return cabi.GoString(message), driver.ErrOutOfMemory
		}
		return cabi.GoString(message), nil
	}
}

// Agents lists the processors.
func Agents() ([]Agent, error) {
	return collect[Agent](func(visit uintptr) error { return iterateAgents(visit, 0) })
}

// ISAs lists the instruction sets of an agent, best first.
func (a Agent) ISAs() ([]ISA, error) {
	return collect[ISA](func(visit uintptr) error { return iterateISAs(a, visit, 0) })
}

// Pools lists the memory of an agent.
func (a Agent) Pools() ([]Pool, error) {
	return collect[Pool](func(visit uintptr) error { return iteratePools(a, visit, 0) })
}

var visited struct {
	sync.Mutex
	handles []handle
}

// visitor serves every iteration, because a process can make few callbacks and can free none.
// C passes a struct of one word as it would the word.
var visitor = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(word, _ uintptr) uintptr {
		visited.handles = append(visited.handles, handle{uint64(word)})
		return 0
	})
})

func collect[H Agent | ISA | Pool](iterate func(visit uintptr) error) ([]H, error) {
	visited.Lock()
	defer visited.Unlock()
	visited.handles = nil
	err := iterate(visitor())
	all := make([]H, len(visited.handles))
	for i, h := range visited.handles {
		all[i] = H(h)
	}
	return all, err
}
