// Package cabi turns the declaration of a C function into a Go function that calls it.
//
//	var MemAlloc = cabi.Func2[*Ptr, uint64](API, "cuMemAlloc_v2")
//
// FuncN declares a function of N parameters that returns a status, and Value declares any other. The symbol is looked
// up by the first call. "new|old" names a function that older libraries export under another name.
//
// A FuncN whose parameters are all integers and pointers allocates nothing. One that takes a float, a struct or a string
// (a const char*) goes through reflection. Either way, what a pointer argument points to is moved to the heap by the
// compiler and kept alive until the call returns, so a hot path passes pointers into something long-lived.
//
// Package cabitest checks the declarations against the vendor's headers.
package cabi

import (
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// API is the functions of one library, which share a status type in which 0 is success.
type API struct {
	Library *dl.Library
	// Status is the C name of the status type.
	Status string
	// Explain gives a failure's message and its driver.VendorError Kind. It runs straight after the failed call.
	Explain func(status int) (message string, kind error)
	// Answers maps the statuses that are routine, such as "not ready", to errors that cost nothing to return.
	Answers map[int]error

	functions []*function
}

// Declaration is what Go believes about a C function.
type Declaration struct {
	Name   string
	Params []reflect.Type
	// ReturnsStatus is set for a FuncN. Otherwise Result is the C result, or nil for void.
	ReturnsStatus bool
	Result        reflect.Type
}

// Declarations lists the functions in the order that they were declared.
func (api *API) Declarations() (list []Declaration) {
	for _, f := range api.functions {
		list = append(list, f.Declaration)
	}
	return list
}

// Func0 declares a C function of no parameters that returns a status.
func Func0(api *API, name string) func() error {
	f := declareStatus[func()](api, name)
	return func() error {
		if !f.direct() {
			return f.callValues()
		}
		return f.callWords()
	}
}

// Value declares a function that returns no status. F's results are the C result, unless that is void, and an error,
// which reports a missing library or symbol.
func Value[F any](api *API, name string) F {
	signature := reflect.TypeFor[F]()
	d := Declaration{Params: params(signature)}
	if signature.NumOut() > 1 {
		d.Result = signature.Out(0)
	}
	f := api.declare(name, d)
	return reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
		results, err := f.reflectCall(args)
		if err != nil && d.Result != nil {
			results = []reflect.Value{reflect.Zero(d.Result)}
		}
		return append(results, reflect.ValueOf(&err).Elem())
	}).Interface().(F)
}

// Code returns the status in a failed call's error, or 0 if it holds none.
func Code(err error) int {
	if vendor, ok := errors.AsType[*driver.VendorError](err); ok {
		return vendor.Code
	}
	return 0
}

// CString returns a pointer to a copy of s that ends in NUL.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the text at p up to its NUL.
func GoString(p *byte) string {
	n := 0
	for p != nil && *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}

// Interceptor sees each call that returns a status, before it is made. A result other than 0 stands in for the call.
type Interceptor func(function string) (status int)

var (
	interceptor  atomic.Pointer[Interceptor]
	intercepting sync.Mutex
)

// Intercept lets a test count the process's calls and make them fail, until it calls stop. Tests take turns.
func Intercept(fn Interceptor) (stop func()) {
	intercepting.Lock()
	interceptor.Store(&fn)
	return sync.OnceFunc(func() {
		interceptor.Store(nil)
		intercepting.Unlock()
	})
}
