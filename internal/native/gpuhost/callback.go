package gpuhost

import (
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"
)

var (
	callbacks    sync.Map // from id to func()
	lastCallback atomic.Uintptr
)

// trampoline is the only C callback, because a process can make few and can free none.
var trampoline = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(id uintptr) uintptr {
		if fn, ok := callbacks.LoadAndDelete(id); ok {
			fn.(func())()
		}
		return 0
	})
})

// Callback gives enqueue a C function of type void(void*), and the argument with which it runs fn once.
func Callback(fn func(), enqueue func(function, argument uintptr) error) error {
	id := lastCallback.Add(1)
	callbacks.Store(id, fn)
	err := enqueue(trampoline(), id)
	if err != nil {
		callbacks.Delete(id)
	}
	return err
}
