package amdtest

import (
	"reflect"
	"sync/atomic"
)

// Handles counts what a library's functions have made and not yet released. It replaces those functions for good, so it
// is for a test that has a process to itself.
type Handles struct{ held atomic.Int64 }

// MadeBy takes pointers to the variables that hold functions, each of which returns only an error.
func (h *Handles) MadeBy(functions ...any) { h.count(+1, functions) }

// ReleasedBy is like MadeBy.
func (h *Handles) ReleasedBy(functions ...any) { h.count(-1, functions) }

// Live returns the count.
func (h *Handles) Live() int { return int(h.held.Load()) }

func (h *Handles) count(change int64, functions []any) {
	for _, pointer := range functions {
		variable := reflect.ValueOf(pointer).Elem()
		call := reflect.ValueOf(variable.Interface())
		variable.Set(reflect.MakeFunc(variable.Type(), func(args []reflect.Value) []reflect.Value {
			results := call.Call(args)
			if results[0].IsNil() {
				h.held.Add(change)
			}
			return results
		}))
	}
}
