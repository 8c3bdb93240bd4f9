package rocm

import (
	"context"
	"runtime"
	"slices"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

var (
	_ driver.Compiler   = (*device)(nil)
	_ driver.ParamSizer = (*function)(nil)
)

func (d *device) CompilerVersion() (string, error) { return hiprtc.Identity() }

func (d *device) Compile(ctx context.Context, src driver.Source) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return hiprtc.Compile(d.desc.Architecture, src)
}

type module struct {
	device hip.Device
	handle hip.Module
	object *amdgpu.Object // HIP points into its image until the module is unloaded.
}

func (d *device) LoadModule(image []byte) (driver.Module, error) {
	object, err := amdgpu.Select(image, d.target)
	if err != nil {
		return nil, err
	}
	m := &module{device: d.id, object: object}
	err = gpuhost.KeepSignals(func() error { // The runtime reads the image with the compiler's library.
		return d.Do(func() error { return hip.ModuleLoadData(&m.handle, unsafe.Pointer(&object.Image[0])) })
	})
	switch {
	case hip.Is(err, hip.InvalidImage, hip.InvalidKernelFile):
		return nil, errs.Invalid("%w", err)
	case err != nil:
		return nil, err
	}
	return m, nil
}

func (m *module) Function(name string) (driver.Function, error) {
	kernel, err := m.object.Kernel(name)
	if err != nil {
		return nil, err
	}
	f := &function{kernel: kernel, params: kernel.ParamSizes()}
	if err := m.device.Do(func() error { return hip.ModuleGetFunction(&f.handle, m.handle, name) }); err != nil {
		return nil, err
	}
	return f, nil
}

func (m *module) Close() error {
	defer runtime.KeepAlive(m.object)
	return m.device.Do(func() error { return hip.ModuleUnload(m.handle) })
}

type function struct {
	handle hip.Function
	kernel amdgpu.Kernel
	params []int
}

func (f *function) Name() string { return f.kernel.Name }

func (f *function) ParamSizes() ([]int, bool) { return slices.Clone(f.params), true }

// check refuses what HIP would report as a lost device, truncate while it captures, or leave to abort the process.
func (f *function) check(dims driver.LaunchDims, args, sharedMemory int) error {
	if args < len(f.params) {
		return errs.Invalid("the kernel has %d parameters, but %d arguments were given", len(f.params), args)
	}
	return f.kernel.CheckLaunch(dims, sharedMemory)
}
