package hopper

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// The places, as package joined numbers them, of the operands of each kind of problem.
var (
	convPlaces   = []int{joined.X, joined.W, joined.Bias, joined.Residual, joined.Y}
	gemmPlaces   = []int{joined.X, joined.W, joined.Y, joined.Bias, joined.Residual}
	joinedPlaces = func() (all []int) {
		for place := range joined.Operands {
			all = append(all, place)
		}
		return all
	}()
)

type operands = [joined.Operands]driver.Ptr

// mapped is an operand that the copy engine moves. If it is absent or has no encoder, the kernel gets an empty map.
type mapped struct {
	place  int
	encode encoder
}

// launch describes a kernel whose parameters are tensor maps, then pointers, and then its direction if it turns.
type launch struct {
	blocks, threads, shared, cluster int
	places                           []int
	maps                             []mapped
	pointers                         []int
	turns                            bool
}

func (l launch) build(ctx context.Context, load driver.Loader, src driver.Source) (driver.Operation, error) {
	module, err := load(ctx, src)
	if err != nil {
		return driver.Operation{}, err
	}
	kernel, err := module.Function(src.Name)
	dims := driver.LaunchDims{Grid: driver.Dim3{X: l.blocks}, Block: driver.Dim3{X: l.threads}, SharedMemory: l.shared}
	options := cu.LaunchOptions{Programmatic: true} // This goes with their calls of wait_for_previous_kernel.
	if l.cluster > 1 {
		options.Cluster = driver.Dim3{X: l.cluster}
	}
	return driver.Operation{Run: func(call *driver.Call) error {
		launcher := call.Stream.(cu.Launcher)
		params, err := l.parameters(launcher, call)
		if err != nil {
			return err
		}
		return launcher.LaunchEx(kernel, dims, options, params)
	}}, err
}

func (l launch) parameters(launcher cu.Launcher, call *driver.Call) ([]unsafe.Pointer, error) {
	var o operands
	for i, place := range l.places {
		o[place] = call.Operands[i]
	}
	maps, params := make([]cu.TensorMap, len(l.maps)), make([]unsafe.Pointer, 0, len(l.maps)+len(l.pointers)+1)
	for i := range maps {
		params = append(params, unsafe.Pointer(&maps[i]))
	}
	for _, place := range l.pointers {
		params = append(params, unsafe.Pointer(&o[place]))
	}
	if backwards := direction(&o, l.turns); l.turns {
		params = append(params, unsafe.Pointer(&backwards))
	}
	return params, launcher.Do(func() error {
		for i, m := range l.maps {
			if m.encode == nil || o[m.place] == 0 {
				continue
			}
			if err := m.encode(&maps[i], o[m.place]); err != nil {
				return err
			}
		}
		return nil
	})
}

// writtenBackwards is the address of the latest result, if its kernel went from the last pixel to the first.
// It is only a hint, so the streams of a process can share it.
var writtenBackwards atomic.Uintptr

// direction reports whether a kernel that can turn should go backwards. It starts where the kernel that wrote its input
// ended, since that part is still in the cache.
func direction(o *operands, turns bool) (backwards bool) {
	var result driver.Ptr
	if backwards = turns && writtenBackwards.Load() != uintptr(o[joined.X]); backwards {
		if result = o[joined.Z]; result == 0 {
			result = o[joined.Y]
		}
	}
	writtenBackwards.Store(uintptr(result))
	return backwards
}
