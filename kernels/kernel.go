package kernels

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/jit"
	"github.com/streamexec/streamexec/tuning"
)

// Source is a kernel to compile.
type Source struct {
	// Name is that of the kernel's function in Code.
	Name string
	// Code is C++ source. The compiler's messages use its line numbers.
	Code string
	// Go is the version for the host platform, and may be nil if the kernel runs only on GPUs. It is a function with
	// the kernel's parameters and no results, where a slice stands for a pointer and spans the tensor given.
	// A launch calls it once, so it does the work of the whole grid. Its signature is checked on every platform.
	Go any
	// Cache keeps the compiled code for later processes. It is nil for the default one.
	Cache *tuning.Cache
}

// Kernel is a compiled kernel. Any goroutine may launch it, on any stream of its device.
type Kernel struct {
	fn     *executor.Function
	module *executor.Module // nil on the host
	closed atomic.Bool
}

// Compile prepares a kernel for a device. A source that was lately compiled for the same kind of GPU is not compiled again.
// On the host platform, a source with no Go version is an error that matches [errors.ErrUnsupported].
func Compile(ctx context.Context, dev *executor.Device, src Source) (*Kernel, error) {
	k, err := compile(ctx, dev, src)
	if err != nil {
		return nil, fmt.Errorf("kernels: compile %q: %w", src.Name, err)
	}
	return k, nil
}

func compile(ctx context.Context, dev *executor.Device, src Source) (*Kernel, error) {
	unit := scan(src.Code)
	params, err := unit.signature(src.Name)
	if err == nil && src.Go != nil {
		err = matchGo(params, src.Go)
	}
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	k := &Kernel{}
	return k, dev.Do(func() (err error) {
		if _, ok := dev.Driver().(driver.GoDevice); !ok {
			return k.load(ctx, dev, unit.withPrelude(src), params, src.Cache)
		}
		if src.Go == nil {
			return errs.Unsupported("%v runs only Go: set Source.Go", dev)
		}
		names := make([]string, len(params))
		for i, p := range params {
			names[i] = p.Name
		}
		k.fn, err = dev.GoFunction(src.Name, src.Go, names...)
		return err
	})
}

func (k *Kernel) load(ctx context.Context, dev *executor.Device, src driver.Source, params []executor.Param, c *tuning.Cache) error {
	_, err := jit.Load(ctx, dev.Driver(), cache.Or((*cache.Set)(c)), src, func(image []byte) (err error) {
		k.module, err = dev.LoadModule(image)
		return err
	})
	if err != nil {
		return err
	}
	if k.fn, err = k.module.Function(src.Name, params...); err != nil {
		return errors.Join(err, k.module.Close())
	}
	return nil
}

// Launch checks the arguments against the kernel's parameters, as [executor.Stream.Launch] describes,
// and enqueues the kernel. On a GPU it does not allocate.
func (k *Kernel) Launch(s *executor.Stream, dims executor.LaunchDims, args ...any) error {
	if k == nil || k.fn == nil {
		return errs.Invalid("kernels: launch: kernel was not made by Compile")
	}
	if k.closed.Load() {
		return errs.Of(executor.ErrClosed, "kernels: launch %q: kernel is closed", k.fn.Name())
	}
	return s.Launch(k.fn, dims, args...)
}

// Close releases the kernel, once the work that uses it has finished.
func (k *Kernel) Close() error {
	switch {
	case k == nil || k.fn == nil:
		return errs.Invalid("kernels: close: kernel was not made by Compile")
	case k.closed.Swap(true):
		return errs.Of(executor.ErrClosed, "kernels: close %q: kernel is closed", k.fn.Name())
	case k.module == nil:
		return nil
	}
	return errs.In("kernels", k.module.Close())
}
