package stress

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// Rest is what the process holds between laps, once the pool is trimmed and the garbage is collected.
// A measure that the system does not offer is 0.
type Rest struct {
	Pool int `json:"pool_bytes"`
	// Device is all that a GPU has given out, by its driver's count, which takes in other processes.
	Device     int `json:"device_bytes"`
	Heap       int `json:"go_heap_bytes"`
	Resident   int `json:"resident_bytes"`
	Goroutines int `json:"goroutines"`
	threads    int
}

// threadHeap bounds what Go keeps on its heap for each thread that it has made.
const threadHeap = 16 << 10

func measure(ctx context.Context, dev *executor.Device) (Rest, error) {
	if err := errors.Join(dev.Synchronize(ctx), dev.TrimMemory()); err != nil {
		return Rest{}, err
	}
	runtime.GC() // What a sync.Pool holds outlives one collection.
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	rest := Rest{Pool: dev.MemoryStats().Reserved, Heap: int(heap.HeapAlloc), Resident: resident(), Goroutines: runtime.NumGoroutine()}
	rest.threads, _ = runtime.ThreadCreateProfile(nil)
	if desc := dev.Description(); desc.Accelerator {
		free, err := dev.Driver().Available()
		if err != nil {
			return Rest{}, err
		}
		rest.Device = desc.Memory - free
	}
	return rest, nil
}

// checkFlat reports what grows in most laps, as a leak does. A few steps up are no leak: threads and the vendors'
// handles are kept for reuse, and their number rises whenever more are needed at once than ever before.
func checkFlat(rests []Rest) (err error) {
	for _, m := range []struct {
		name  string
		noise int
		of    func(Rest) int
	}{
		{"bytes in the pool", 0, func(r Rest) int { return r.Pool }},
		{"bytes of device memory", 1 << 20, func(r Rest) int { return r.Device }},
		{"bytes of Go heap", 64 << 10, func(r Rest) int { return r.Heap - r.threads*threadHeap }},
		{"bytes of resident memory", 8 << 20, func(r Rest) int { return r.Resident }},
		{"goroutines", 0, func(r Rest) int { return r.Goroutines }},
	} {
		steps := make([]int, len(rests)-1)
		for i := range steps {
			steps[i] = m.of(rests[i+1]) - m.of(rests[i])
		}
		slices.Sort(steps)
		if median := steps[len(steps)/2]; median > m.noise {
			err = errors.Join(err, fmt.Errorf("a leak: most laps add at least %d %s", median, m.name))
		}
	}
	return err
}
