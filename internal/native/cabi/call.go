package cabi

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/logs"
)

const maxParams = 32

type function struct {
	Declaration
	api       *API
	wordsOnly bool
	address   func() (uintptr, error)
	reflected func() reflect.Value // once address has succeeded
}

func params(signature reflect.Type) []reflect.Type { return slices.Collect(signature.Ins()) }

func declareStatus[F any](api *API, name string) *function {
	return api.declare(name, Declaration{Params: params(reflect.TypeFor[F]()), ReturnsStatus: true})
}

func (api *API) declare(name string, d Declaration) *function {
	names := strings.Split(name, "|")
	d.Name = names[0]
	f := &function{Declaration: d, api: api, wordsOnly: !slices.ContainsFunc(d.Params, needsReflection)}
	api.functions = append(api.functions, f)
	f.address = sync.OnceValues(func() (uintptr, error) { return api.Library.Symbol(names...) })
	f.reflected = sync.OnceValue(func() reflect.Value {
		var results []reflect.Type
		if d.ReturnsStatus {
			results = append(results, reflect.TypeFor[int32]())
		} else if d.Result != nil {
			results = append(results, d.Result)
		}
		fn := reflect.New(reflect.FuncOf(d.Params, results, false))
		address, _ := f.address()
		purego.RegisterFunc(fn.Interface(), address)
		return fn.Elem()
	})
	return f
}

// needsReflection reports whether C expects anything of a parameter but its bits in the low end of an integer register.
// It expects the sign of a narrow integer to be extended.
func needsReflection(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32,
		reflect.Uint64, reflect.Uintptr, reflect.Bool, reflect.Pointer, reflect.UnsafePointer:
		return false
	}
	return true
}

// direct reports whether a call may go by callWords: nobody is watching, and every parameter is a word.
func (f *function) direct() bool {
	return f.wordsOnly && !logs.Enabled(logs.Calls) && interceptor.Load() == nil
}

func word[T any](v T) uintptr {
	p := unsafe.Pointer(&v)
	switch unsafe.Sizeof(v) {
	case 1:
		return uintptr(*(*uint8)(p))
	case 2:
		return uintptr(*(*uint16)(p))
	case 4:
		return uintptr(*(*uint32)(p))
	}
	return *(*uintptr)(p)
}

// frames keeps argument lists on the heap, where SyscallN would otherwise move one for each call.
var frames = sync.Pool{New: func() any { return new([maxParams]uintptr) }}

func (f *function) callWords(words ...uintptr) error {
	address, err := f.address()
	if err != nil {
		return err
	}
	frame := frames.Get().(*[maxParams]uintptr)
	status, _, _ := purego.SyscallN(address, frame[:copy(frame[:], words)]...)
	frames.Put(frame)
	return f.failure(int(int32(status)))
}

// callValues is the general path, and the one that every traced or intercepted call takes.
// Since its arguments escape, so do the pointers that any FuncN is given.
func (f *function) callValues(args ...any) error {
	if intercept := interceptor.Load(); intercept != nil {
		if status := (*intercept)(f.Name); status != 0 {
			return f.failure(status)
		}
	}
	values := make([]reflect.Value, len(args))
	for i, arg := range args {
		values[i] = reflect.ValueOf(arg)
	}
	results, err := f.reflectCall(values)
	if err != nil {
		return err
	}
	return f.failure(int(results[0].Int()))
}

func (f *function) reflectCall(args []reflect.Value) ([]reflect.Value, error) {
	if _, err := f.address(); err != nil {
		return nil, err
	}
	fn, start := f.reflected(), time.Now()
	results := fn.Call(args)
	runtime.KeepAlive(args)
	if elapsed := time.Since(start); logs.Enabled(logs.Calls) {
		logs.Log(logs.Calls, f.Name, "arguments", describe(args), "result", describe(results), "duration", elapsed)
	}
	return results, nil
}

func (f *function) failure(status int) error { return f.api.Failure(f.Name, status) }

// Failure returns the error for a status that a function has just returned, or nil for success.
func (api *API) Failure(function string, status int) error {
	if status == 0 {
		return nil
	}
	if answer, ok := api.Answers[status]; ok {
		return answer
	}
	message, kind := api.Explain(status)
	return &driver.VendorError{Function: function, Code: status, Message: message, Kind: kind}
}

func describe(values []reflect.Value) string {
	texts := make([]string, len(values))
	for i, v := range values {
		switch v.Kind() {
		case reflect.Pointer, reflect.UnsafePointer:
			texts[i] = fmt.Sprintf("%#x", v.Pointer())
		case reflect.Uintptr:
			texts[i] = fmt.Sprintf("%#x", v.Uint())
		case reflect.String:
			texts[i] = fmt.Sprintf("%.60q", v.String())
		default:
			texts[i] = fmt.Sprint(v)
		}
	}
	return strings.Join(texts, ", ")
}
