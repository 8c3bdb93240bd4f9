package cuda

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var (
	_ driver.Compiler   = (*device)(nil)
	_ driver.ParamSizer = (*function)(nil)
)

func (d *device) CompilerVersion() (string, error) {
	version, err := nvrtc.Version()
	if err != nil {
		return "", err
	}
	return "NVRTC " + version + " " + nvrtc.Options, nil
}

func (d *device) Compile(ctx context.Context, src driver.Source) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nvrtc.Compile(d.desc.Architecture, src)
}

type module struct {
	ctx    cu.Context
	handle cu.Module

	mu        sync.Mutex
	functions map[string]*function // one for each kernel, since each tracks an attribute of its kernel
}

func (d *device) LoadModule(image []byte) (driver.Module, error) {
	if truncated(image) {
		return nil, errs.Invalid("the image is a cubin that was cut short, at %d bytes", len(image))
	}
	m := &module{ctx: d.ctx, functions: map[string]*function{}}
	terminated := append(image[:len(image):len(image)], 0) // as PTX must be

	log := new([4096]byte)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(log)
	options := []cu.JITOption{cu.JITErrorLog, cu.JITErrorLogSize}
	values := []uintptr{uintptr(unsafe.Pointer(log)), uintptr(len(log) - 1)}

	err := gpuhost.KeepSignals(func() error { // The driver holds a compiler for PTX.
		return d.Do(func() error {
			return cu.ModuleLoadDataEx(&m.handle, unsafe.Pointer(&terminated[0]), uint32(len(options)), &options[0], &values[0])
		})
	})
	if err == nil {
		return m, nil
	}
	if log[0] != 0 {
		err = fmt.Errorf("%w\n%s", err, cabi.GoString(&log[0]))
	}
	if cu.Is(err, cu.InvalidImage, cu.InvalidPTX) {
		err = errs.Invalid("%w", err)
	}
	return nil, err
}

// truncated reports whether an ELF image's tables, which come last, reach past its end.
// The driver is not told an image's length, and would read on.
func truncated(image []byte) bool {
	if !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return false
	}
	var h elf.Header64
	if _, err := binary.Decode(image, binary.LittleEndian, &h); err != nil {
		return true
	}
	beyond := func(offset uint64, count, size uint16) bool {
		return offset > uint64(len(image)) || uint64(count)*uint64(size) > uint64(len(image))-offset
	}
	return beyond(h.Shoff, h.Shnum, h.Shentsize) || beyond(h.Phoff, h.Phnum, h.Phentsize)
}

func (m *module) Function(name string) (driver.Function, error) {
	if strings.ContainsRune(name, 0) {
		return nil, errs.Invalid("the kernel name %q holds a NUL byte", name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if f, ok := m.functions[name]; ok {
		return f, nil
	}
	f := &function{ctx: m.ctx, name: name}
	switch err := m.ctx.Do(func() error { return cu.ModuleGetFunction(&f.handle, m.handle, name) }); {
	case cu.Is(err, cu.NotFound):
		return nil, errs.Invalid(`the module has no extern "C" kernel named %q: %w`, name, err)
	case err != nil:
		return nil, err
	}
	m.functions[name] = f
	return f, nil
}

func (m *module) Close() error {
	return m.ctx.Do(func() error { return cu.ModuleUnload(m.handle) })
}

type function struct {
	ctx    cu.Context
	handle cu.Function
	name   string

	raising      sync.Mutex
	sharedMemory atomic.Int64 // the dynamic shared memory that the kernel has been allowed
	hospitable   atomic.Bool
}

func (f *function) Name() string { return f.name }

// ParamSizes needs CUDA 12.4. The driver tells the number of parameters only by refusing the next index.
func (f *function) ParamSizes() (sizes []int, known bool) {
	err := f.ctx.Do(func() error {
		for {
			var offset, size uint64
			if err := cu.FuncGetParamInfo(f.handle, uint64(len(sizes)), &offset, &size); err != nil {
				return err
			}
			sizes = append(sizes, int(size))
		}
	})
	return sizes, cu.Is(err, cu.InvalidValue)
}

func (f *function) allows(sharedMemory int) bool { return int64(sharedMemory) <= f.sharedMemory.Load() }

// allowSharedMemory raises the kernel's limit, which starts at whatever its static shared memory leaves of 48 KiB.
func (f *function) allowSharedMemory(size int) error {
	if f.allows(size) {
		return nil
	}
	f.raising.Lock()
	defer f.raising.Unlock()
	limit := max(int64(size), f.sharedMemory.Load())
	err := f.ctx.Do(func() error { return cu.FuncSetAttribute(f.handle, cu.MaxDynamicSharedSize, int32(limit)) })
	if err == nil {
		f.sharedMemory.Store(limit)
	}
	return err
}

// beHospitable stops the driver from setting aside only the shared memory that the kernel's own blocks can use.
func (f *function) beHospitable() error {
	const percent = 100
	if f.hospitable.Load() {
		return nil
	}
	err := f.ctx.Do(func() error { return cu.FuncSetAttribute(f.handle, cu.SharedCarveout, percent) })
	f.hospitable.Store(err == nil)
	return err
}
