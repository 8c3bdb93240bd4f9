package hopper

import (
	"context"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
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

// The places that follow package joined's.
const (
	placeScaleW = joined.Operands + iota
	placeZeroW
	placeZeroX
	placeZeroY
	placeOwnScale
	placeOtherScale
	placeZeroOther
	placeSumScale
	placeZeroSum
	placeNextScale
	placeZeroZ
	placeNorm
	placeOperands
	placeWorkspace = placeOperands + mostOperands
)

// mostOperands bounds those of an epilogue.
const mostOperands = 4

type operands = [placeWorkspace]driver.Ptr

// mapped is an operand that the copy engine moves. If it is absent or has no encoder, the kernel gets an empty map.
type mapped struct {
	place  int
	encode encoder
}

// launch describes a kernel whose parameters are tensor maps, then pointers, and then its direction if it is reversible.
type launch struct {
	blocks, threads, shared, cluster int
	places                           []int
	maps                             []mapped
	pointers                         []int
	reversible                       bool
	// before are the launches that fill a workspace for it.
	before    []launcher.Launch
	workspace int
}

func (l launch) build(ctx context.Context, load driver.Loader, src driver.Source) (driver.Operation, error) {
	only := launcher.Launch{
		Function: src.Name, Patch: l.patch,
		Dims:    driver.LaunchDims{Grid: driver.Dim3{X: l.blocks}, Block: driver.Dim3{X: l.threads}, SharedMemory: l.shared},
		Options: launcher.Options{Programmatic: true}, // This goes with their calls of wait_for_previous_kernel.
		Params:  make([]launcher.Param, len(l.maps)),  // patch replaces these.
	}
	if l.cluster > 1 {
		only.Options.Cluster = driver.Dim3{X: l.cluster}
	}
	for _, place := range l.pointers {
		param := launcher.Param{At: slices.Index(l.places, place)}
		if place == placeWorkspace {
			param = launcher.Param{Kind: launcher.Workspace}
		}
		only.Params = append(only.Params, param)
	}
	if l.reversible {
		only.Args = []uint64{0}
	}
	return launcher.Kernel{Source: src, Launches: append(l.before, only), Workspace: l.workspace}.Build(ctx, load)
}

// patch supplies the tensor maps and the direction.
func (l *launch) patch(call *driver.Call, params []unsafe.Pointer) error {
	var o operands
	for i, place := range l.places {
		o[place] = call.Operands[i]
	}
	if direction(&o, l.reversible) {
		*(*bool)(params[len(params)-1]) = true
	}
	return encodeMaps(call, l.maps, o[:], params)
}

// encodeMaps points the first parameters at the tensor maps of some operands.
func encodeMaps(call *driver.Call, wanted []mapped, o []driver.Ptr, params []unsafe.Pointer) error {
	maps := make([]cu.TensorMap, len(wanted))
	return call.Stream.(cu.Current).Do(func() error {
		for i, m := range wanted {
			params[i] = unsafe.Pointer(&maps[i])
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

// direction reports whether a reversible kernel should go backwards. It starts where the kernel that wrote its input
// ended, since that part is still in the cache.
func direction(o *operands, reversible bool) (backwards bool) {
	var result driver.Ptr
	if backwards = reversible && writtenBackwards.Load() != uintptr(o[joined.X]); backwards {
		if result = o[joined.Z]; result == 0 {
			result = o[joined.Y]
		}
	}
	writtenBackwards.Store(uintptr(result))
	return backwards
}
