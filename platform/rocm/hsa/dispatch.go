package hsa

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// Dispatch enqueues a kernel. A grid whose X is 0 enqueues nothing.
//
// A pointer parameter takes a *Buffer or nil. Any other takes a value of its size that encoding/binary can write,
// such as an int32 or a float32. Kernels that print, allocate or recurse need HIP, and are not supported.
func (q *Queue) Dispatch(ctx context.Context, k *Kernel, dims executor.LaunchDims, args ...any) error {
	if k == nil {
		return errs.Invalid("hsa: dispatch: the kernel is nil")
	}
	return q.enqueue(ctx, "dispatch "+k.info.Name, func(w *work) error {
		if err := w.use(k.res); err != nil {
			return err
		}
		if err := q.check(k, dims, len(args)); err != nil {
			return err
		}
		p := k.packet(dims)
		block, err := q.encode(w, k, hiddenArgs(p, dims), args)
		if err != nil || dims.Grid.X == 0 {
			return err
		}
		if p.Args, err = q.stage(w, block); err != nil {
			return err
		}
		gpuhost.TraceLaunch(k.info.Name, dims)
		p.Completion = w.done.handle
		w.packets = []rocr.Packet{p.Packet()}
		return nil
	})
}

func (q *Queue) check(k *Kernel, dims executor.LaunchDims, args int) error {
	switch params := len(k.info.ParamSizes()); {
	case k.agent != q.agent:
		return errs.Invalid("the kernel was loaded on another GPU")
	case args != params:
		return errs.Invalid("the kernel has %d parameters, but %d arguments were given", params, args)
	case dims.Block.X == 0:
		return errs.Invalid("a block has no threads")
	case k.info.DynamicStack:
		return errs.Unsupported("the kernel needs a stack of unknown size")
	}
	return k.info.CheckLaunch(dims, q.agent.sharedMemory)
}

func (k *Kernel) packet(dims executor.LaunchDims) rocr.Dispatch {
	gridX, gridY, gridZ := gpuhost.Extents(dims.Grid)
	blockX, blockY, blockZ := gpuhost.Extents(dims.Block)
	return rocr.Dispatch{
		Dimensions: 3,
		BlockX:     uint16(blockX), BlockY: uint16(blockY), BlockZ: uint16(blockZ),
		GridX: gridX * blockX, GridY: gridY * blockY, GridZ: gridZ * blockZ,
		PrivateMemory: uint32(k.info.PrivateMemory), SharedMemory: uint32(k.info.SharedMemory + dims.SharedMemory),
		Kernel: k.address,
	}
}

// hiddenArgs returns what a kernel may ask the runtime for, such as blockDim. What is absent is 0.
func hiddenArgs(p rocr.Dispatch, dims executor.LaunchDims) map[string]any {
	x, y, z := gpuhost.Extents(dims.Grid)
	return map[string]any{
		"hidden_block_count_x": x, "hidden_block_count_y": y, "hidden_block_count_z": z,
		"hidden_group_size_x": p.BlockX, "hidden_group_size_y": p.BlockY, "hidden_group_size_z": p.BlockZ,
		"hidden_grid_dims": p.Dimensions, "hidden_dynamic_lds_size": uint32(dims.SharedMemory),
	}
}

// encode lays out the kernel's argument block.
func (q *Queue) encode(w *work, k *Kernel, hidden map[string]any, args []any) ([]byte, error) {
	block, next := make([]byte, k.info.ArgBytes), 0
	for _, param := range k.info.Args {
		var err error
		switch place := block[param.Offset:][:param.Size]; param.Kind {
		case "global_buffer":
			err = q.putBuffer(w, place, args[next])
		case "by_value":
			err = put(place, args[next])
		case "hidden_queue_ptr":
			err = put(place, uint64(uintptr(unsafe.Pointer(q.raw))))
		case "hidden_hostcall_buffer", "hidden_printf_buffer", "hidden_heap_v1":
			return nil, errs.Unsupported("the kernel prints or allocates (it takes a %s)", param.Kind)
		default:
			if !param.Hidden() {
				err = errs.Unsupported("a parameter of kind %s cannot be passed", param.Kind)
			} else if value, ok := hidden[param.Kind]; ok {
				err = put(place, value)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d: %w", next, err)
		}
		if !param.Hidden() {
			next++
		}
	}
	return block, nil
}

func (q *Queue) putBuffer(w *work, place []byte, arg any) error {
	b, ok := arg.(*Buffer)
	switch {
	case arg == nil:
		return nil
	case !ok:
		return errs.Invalid("want a *Buffer, got %T", arg)
	case b == nil:
		return errs.Invalid("the buffer is nil")
	}
	if err := w.use(b.res); err != nil {
		return err
	}
	if b.owner.GPU && b.owner != q.agent {
		return errs.Invalid("the buffer is in another GPU's memory")
	}
	return put(place, uint64(uintptr(b.address)))
}

func put(place []byte, value any) error {
	if value == nil || reflect.TypeOf(value).Kind() == reflect.Pointer || binary.Size(value) != len(place) {
		return errs.Invalid("want a value of %d bytes with a fixed size, got %T", len(place), value)
	}
	_, err := binary.Encode(place, binary.LittleEndian, value)
	return err
}

// stage puts an argument block where the GPU can read it until the work ends.
func (q *Queue) stage(w *work, block []byte) (uintptr, error) {
	pool := q.res.rt.kernarg
	if pool == nil {
		return 0, errors.New("the runtime has no memory pool for arguments")
	}
	b, err := pool.alloc(max(len(block), 1))
	if err != nil {
		return 0, err
	}
	copy(unsafe.Slice((*byte)(b.address), b.size), block)
	return uintptr(b.address), w.adopt(b.res)
}
