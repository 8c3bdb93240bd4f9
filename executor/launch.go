package executor

import (
	"fmt"
	"math"
	"reflect"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

type (
	// Dim3 is an extent of up to three dimensions. In a launch, a zero Y or Z means 1.
	Dim3 = driver.Dim3
	// LaunchDims is the size of a launch: blocks in the grid, threads in a block, and dynamic shared memory.
	LaunchDims = driver.LaunchDims
)

// Launch enqueues a kernel. A grid whose X is 0 enqueues nothing.
//
// A pointer parameter takes a contiguous *Tensor of its type, a *Buffer, or nil. A scalar takes the Go type of the same
// size and kind; an int or a float64, which is what an untyped constant becomes, is converted if it fits.
// On a GPU, Launch does not allocate.
func (s *Stream) Launch(f *Function, dims LaunchDims, args ...any) error {
	if f == nil || f.res == nil {
		return fail("launch", errNil("function"))
	}
	if err := s.begin(); err != nil {
		return f.failure(dims, err)
	}
	defer s.end()
	// The driver is called from this frame, since each one between the caller and C adds to a launch's cost.
	sizes, err := s.prepareLaunch(f, &dims, args)
	switch {
	case err != nil || dims.Grid.X == 0:
	case f.goFunc == nil && s.timeline == nil:
		err = s.drv.Launch(f.drv, dims, s.args)
	default:
		err = s.launchTraced(f, dims, sizes)
	}
	if err != nil {
		return f.failure(dims, err)
	}
	return nil
}

func (f *Function) failure(dims LaunchDims, err error) error {
	return fmt.Errorf("executor: %w", &driver.LaunchError{Kernel: f.name, Dims: dims, Err: err})
}

// prepareLaunch checks a launch and fills s.args. For a Go function it returns the sizes of what they point to.
func (s *Stream) prepareLaunch(f *Function, dims *LaunchDims, args []any) (sizes []int, err error) {
	if err := s.use(f.res); err != nil {
		return nil, err
	}
	if err := checkDims(dims, &s.dev.desc); err != nil {
		return nil, err
	}
	if len(args) != len(f.params) {
		return nil, errs.Invalid("kernel has %d parameters, but %d arguments were given", len(f.params), len(args))
	}
	s.args = s.args[:0]
	for i, arg := range args {
		p, word, size := &f.params[i], uint64(0), 0
		if p.Pointer {
			word, size, err = s.encodePointer(p.DType, arg)
		} else {
			word, err = encodeScalar(p.DType, arg)
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d (%s): %w", i, p.Name, err)
		}
		s.args = append(s.args, word)
		if f.goFunc != nil {
			sizes = append(sizes, size)
		}
	}
	return sizes, nil
}

func (s *Stream) launchTraced(f *Function, dims LaunchDims, sizes []int) error {
	return s.traced(f.name, func() error {
		if f.goFunc != nil {
			return f.goFunc.enqueue(s, f.name, s.args, sizes)
		}
		return s.drv.Launch(f.drv, dims, s.args)
	})
}

// checkDims applies the limits that CUDA and ROCm share, so that a launch which the host accepts is portable.
func checkDims(dims *LaunchDims, desc *Description) error {
	const maxGridYZ, maxBlockZ = 65535, 64
	within := func(d Dim3, x, y, z int) bool {
		return d.X >= 0 && d.X <= x && d.Y >= 0 && d.Y <= y && d.Z >= 0 && d.Z <= z
	}
	threads := desc.MaxThreadsPerBlock
	switch {
	case !within(dims.Grid, math.MaxInt32, maxGridYZ, maxGridYZ):
		return errs.Invalid("a grid has from 0 to (%d,%d,%d) blocks", math.MaxInt32, maxGridYZ, maxGridYZ)
	case dims.Block.X == 0 || !within(dims.Block, threads, threads, maxBlockZ) || dims.Block.Count() > threads:
		return errs.Invalid("a block has from 1 to %d threads, and at most %d in Z", threads, maxBlockZ)
	case dims.SharedMemory < 0 || dims.SharedMemory > desc.SharedMemory:
		return errs.Invalid("a block has from 0 to %d bytes of shared memory", desc.SharedMemory)
	}
	return nil
}

// encodePointer returns an argument's address and the size of what is there.
// Nothing here or in encodeScalar may let arg escape, or callers would allocate to box their scalars.
func (s *Stream) encodePointer(want DType, arg any) (word uint64, size int, err error) {
	var b *Buffer
	switch v := arg.(type) {
	case nil:
		return 0, 0, nil
	case *Buffer:
		b = v
	case *Tensor:
		switch {
		case v == nil:
			return 0, 0, errNil("tensor")
		case want != 0 && v.shape.DType != want:
			return 0, 0, errs.Invalid("want a tensor of %v, got one of %v", want, v.shape.DType)
		case !v.contiguous:
			return 0, 0, errs.Invalid("tensor is not contiguous: pass its Buffer if the kernel applies the strides")
		}
		b = &v.buf
	default:
		return 0, 0, errs.Invalid("want a *Tensor or *Buffer, got %v", reflect.TypeOf(arg))
	}
	if err := s.useBuffer(b); err != nil {
		return 0, 0, err
	}
	if align := want.Size(); align > 1 && int(b.ptr)&(align-1) != 0 {
		return 0, 0, errs.Invalid("address %#x is not aligned for %v", b.ptr, want)
	}
	return uint64(b.ptr), b.size, nil
}

func encodeScalar(want DType, arg any) (uint64, error) {
	switch v := arg.(type) {
	case int:
		return encodeInt(want, v)
	case float64:
		if want.IsFloat() {
			return encodeFloat(want, v)
		}
	}
	if got, word := scalarBits(arg); got == want {
		return word, nil
	}
	return 0, errs.Invalid("want %v, got %v", want, reflect.TypeOf(arg))
}

func encodeInt(want DType, v int) (uint64, error) {
	shift := 64 - 8*want.Size()
	switch {
	case want.IsFloat():
		return encodeFloat(want, float64(v))
	case want.IsSigned() && v<<shift>>shift == v, want.IsUnsigned() && v >= 0 && uint(v)<<shift>>shift == uint(v):
		return uint64(v), nil
	}
	return 0, errs.Invalid("%d does not fit %v", v, want)
}

func encodeFloat(want DType, v float64) (word uint64, err error) {
	rounded := float32(v)
	switch want {
	case F16:
		h := NewFloat16(rounded)
		word, rounded = uint64(h), h.Float32()
	case BF16:
		h := NewBFloat16(rounded)
		word, rounded = uint64(h), h.Float32()
	case F32:
		word = uint64(math.Float32bits(rounded))
	default:
		return math.Float64bits(v), nil
	}
	if math.IsInf(float64(rounded), 0) && !math.IsInf(v, 0) {
		return 0, errs.Invalid("%v does not fit %v", v, want)
	}
	return word, nil
}

func scalarBits(arg any) (DType, uint64) {
	switch v := arg.(type) {
	case float32:
		return F32, uint64(math.Float32bits(v))
	case int32:
		return I32, uint64(v)
	case uint32:
		return U32, uint64(v)
	case int64:
		return I64, uint64(v)
	case uint64:
		return U64, v
	case int16:
		return I16, uint64(v)
	case uint16:
		return U16, uint64(v)
	case int8:
		return I8, uint64(v)
	case uint8:
		return U8, uint64(v)
	case Float16:
		return F16, uint64(v)
	case BFloat16:
		return BF16, uint64(v)
	case bool:
		if v {
			return Bool, 1
		}
		return Bool, 0
	}
	return 0, 0
}
