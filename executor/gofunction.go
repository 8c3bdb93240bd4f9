package executor

import (
	"reflect"
	"strconv"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// goFunc is a kernel of a device that runs Go.
type goFunc struct {
	dev driver.GoDevice
	fn  reflect.Value
}

// GoFunction makes a kernel for the host platform from a Go function with no results. Each of its parameters is a real
// [Element] type, or a slice of any, which stands for a pointer and spans the tensor or buffer given.
// A launch calls fn once, whatever the size of its grid; a panic is returned by the stream's next Synchronize.
// paramNames, if given, name the parameters in errors.
func (d *Device) GoFunction(name string, fn any, paramNames ...string) (*Function, error) {
	action := "make kernel " + name
	if err := d.enter(); err != nil {
		return nil, fail(action, err)
	}
	defer d.leave()
	dev, ok := d.drv.(driver.GoDevice)
	if !ok {
		return nil, fail(action, errs.Unsupported("%v does not run Go", d))
	}
	value := reflect.ValueOf(fn)
	if value.Kind() != reflect.Func || value.IsNil() || value.Type().NumOut() > 0 || value.Type().IsVariadic() {
		return nil, fail(action, errs.Invalid("want a function with fixed parameters and no results, got %T", fn))
	}
	if count := value.Type().NumIn(); len(paramNames) > 0 && len(paramNames) != count {
		return nil, fail(action, errs.Invalid("the function has %d parameters, but %d names were given", count, len(paramNames)))
	}
	params := make([]Param, value.Type().NumIn())
	for i := range params {
		t, p := value.Type().In(i), &params[i]
		p.Name, p.Pointer = "parameter "+strconv.Itoa(i), t.Kind() == reflect.Slice
		if len(paramNames) > 0 {
			p.Name = paramNames[i]
		}
		if p.Pointer {
			p.DType = dtypeOf(t.Elem())
		} else if scalar := dtypeOf(t); !scalar.IsComplex() {
			p.DType = scalar
		}
		if p.DType == 0 {
			return nil, fail(action, errs.Invalid("parameter %d is %v: want a sized number, a bool, or a slice of one", i, t))
		}
	}
	res := &resource{dev: d, kind: kindModule}
	return &Function{res: res, name: name, params: params, goFunc: &goFunc{dev, value}}, nil
}

func (g *goFunc) enqueue(s *Stream, name string, words []uint64, sizes []int) error {
	args := make([]reflect.Value, len(words))
	for i, word := range words {
		switch t := g.fn.Type().In(i); {
		case t.Kind() != reflect.Slice:
			args[i] = reflect.NewAt(t, unsafe.Pointer(&word)).Elem()
		case word == 0:
			args[i] = reflect.Zero(t)
		default:
			args[i] = reflect.SliceAt(t.Elem(), hostmem.Pointer(driver.Ptr(word)), sizes[i]/int(t.Elem().Size()))
		}
	}
	return g.dev.Go(s.drv, name, func() error {
		return recovering(func() error {
			g.fn.Call(args)
			return nil
		})
	})
}
