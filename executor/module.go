package executor

import (
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Module is compiled code on a device. Package kernels makes one from source.
type Module struct {
	res *resource
	drv driver.Module
}

// Param describes one parameter of a kernel.
type Param struct {
	// Name appears in errors.
	Name string
	// DType is the type of a scalar, or what a pointer points to. A pointer with no DType takes a tensor of any type.
	DType   DType
	Pointer bool
}

func (p Param) size() int {
	if p.Pointer {
		return 8
	}
	return p.DType.Size()
}

// Function is a kernel with known parameters, ready for [Stream.Launch].
type Function struct {
	res    *resource
	name   string
	params []Param
	drv    driver.Function
	goFunc *goFunc // in place of drv, on the host
}

// LoadModule loads a compiled image: a cubin, fat binary or PTX on CUDA, or a code object on ROCm.
func (d *Device) LoadModule(image []byte) (*Module, error) {
	if err := d.enter(); err != nil {
		return nil, fail("load module", err)
	}
	defer d.leave()
	compiler, ok := d.drv.(driver.Compiler)
	if !ok {
		return nil, fail("load module", errs.Unsupported("%v runs no compiled code", d))
	}
	if len(image) == 0 {
		return nil, fail("load module", errs.Invalid("image is empty"))
	}
	drv, err := withRoom(d, func() (driver.Module, error) { return compiler.LoadModule(image) })
	if err != nil {
		return nil, fail("load module", err)
	}
	return &Module{res: d.newHandle(kindModule, drv.Close), drv: drv}, nil
}

// Function looks up an extern "C" kernel whose parameters are params.
// Where the driver knows their number and sizes, a mismatch is an error.
func (m *Module) Function(name string, params ...Param) (*Function, error) {
	action := "find kernel " + name
	if m == nil || m.res == nil {
		return nil, fail(action, errNil("module"))
	}
	sizes := make([]int, len(params))
	for i, p := range params {
		if sizes[i] = p.size(); sizes[i] == 0 || (!p.Pointer && p.DType.IsComplex()) {
			return nil, fail(action, errs.Invalid("parameter %d (%s) is neither a pointer nor a real scalar", i, p.Name))
		}
	}
	if err := m.res.hold(); err != nil {
		return nil, fail(action, err)
	}
	defer m.res.drop()
	drv, err := m.drv.Function(name)
	if err != nil {
		return nil, fail(action, err)
	}
	if sizer, ok := drv.(driver.ParamSizer); ok {
		if actual, known := sizer.ParamSizes(); known && !slices.Equal(actual, sizes) {
			return nil, fail(action, errs.Invalid("its parameters have sizes %v, but those given have %v", actual, sizes))
		}
	}
	return &Function{res: m.res, name: name, params: slices.Clone(params), drv: drv}, nil
}

// Close unloads the module, once the work that uses it has finished.
func (m *Module) Close() error {
	if m == nil || m.res == nil {
		return fail("close module", errNil("module"))
	}
	return fail("close module", m.res.close())
}

// Name returns the kernel's name.
func (f *Function) Name() string { return f.name }

// Params returns the kernel's parameters.
func (f *Function) Params() []Param { return slices.Clone(f.params) }
