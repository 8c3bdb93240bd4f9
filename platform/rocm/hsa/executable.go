package hsa

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// Executable is a code object that is loaded on a GPU.
type Executable struct {
	res    *resource
	agent  *Agent
	handle rocr.Executable
	object *amdgpu.Object
}

// Kernel is a function of an Executable.
type Kernel struct {
	res     *resource
	agent   *Agent
	address uint64
	info    amdgpu.Kernel
}

// Load loads a code object, or the one of a bundle that suits the GPU best.
func (a *Agent) Load(image []byte) (*Executable, error) {
	e := &Executable{agent: a}
	err := a.onGPU("load", func() error {
		target, err := amdgpu.ParseTarget(a.isa)
		if err != nil {
			return err
		}
		if e.object, err = amdgpu.Select(image, target); err != nil {
			return err
		}
		return e.load()
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (a *Agent) onGPU(action string, fn func() error) error {
	return a.runtime.do(action, func() error {
		if !a.GPU {
			return errs.Invalid("%s is not a GPU", a.Name)
		}
		return fn()
	})
}

func (e *Executable) load() error {
	var reader rocr.Reader
	image := e.object.Image
	if err := rocr.ReaderCreate(unsafe.Pointer(&image[0]), uint64(len(image)), &reader); err != nil {
		return err
	}
	if err := rocr.ExecutableCreate(e.agent.profile, rocr.DefaultRounding, nil, &e.handle); err != nil {
		return errors.Join(err, rocr.ReaderDestroy(reader))
	}
	e.res = e.agent.runtime.rt.own("executable", func() error {
		defer runtime.KeepAlive(image) // HSA wants it to outlive the reader, and the reader the executable.
		return errors.Join(rocr.ExecutableDestroy(e.handle), rocr.ReaderDestroy(reader))
	})
	err := rocr.ExecutableLoad(e.handle, e.agent.handle, reader, nil, 0)
	if err == nil {
		err = rocr.ExecutableFreeze(e.handle, nil)
	}
	if err != nil {
		return errors.Join(err, e.res.close())
	}
	return nil
}

// Kernel looks up an extern "C" kernel.
func (e *Executable) Kernel(name string) (*Kernel, error) {
	k := &Kernel{res: e.res, agent: e.agent}
	err := e.res.do("find kernel", func() (err error) {
		if k.info, err = e.object.Kernel(name); err != nil {
			return err
		}
		var symbol rocr.Symbol
		if err := rocr.GetSymbolByName(e.handle, k.info.Symbol, &e.agent.handle, &symbol); err != nil {
			return err
		}
		return rocr.SymbolGetInfo(symbol, rocr.KernelObject, unsafe.Pointer(&k.address))
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// Close unloads the executable.
func (e *Executable) Close() error { return e.res.do("close", e.res.close) }
