// Package haste marks the planning that a caller is waiting for. Under it no candidate is timed, and a kernel is
// compiled only if it takes its sizes as arguments, and so serves later problems too.
package haste

import (
	"context"
	"sync/atomic"

	"github.com/streamexec/streamexec/internal/base/errs"
)

type (
	hasteKey   struct{}
	anySizeKey struct{}
	loadsKey   struct{}
)

// With turns haste on or off.
func With(ctx context.Context, on bool) context.Context {
	return context.WithValue(ctx, hasteKey{}, on)
}

// On reports whether there is haste.
func On(ctx context.Context) bool { return ctx.Value(hasteKey{}) == true }

// AnySize says that what is compiled under the context takes its sizes as arguments.
func AnySize(ctx context.Context) context.Context { return context.WithValue(ctx, anySizeKey{}, true) }

// ErrCompiles is why a candidate is passed over.
var ErrCompiles = errs.Unsupported("it must be compiled for these sizes, which waits until they recur")

// MayCompile returns [ErrCompiles], unless there is no haste or the kernel is for any size.
func MayCompile(ctx context.Context) error {
	if On(ctx) && ctx.Value(anySizeKey{}) == nil {
		return ErrCompiles
	}
	return nil
}

// Borrowing marks haste that tuning will follow. A plan may then make do with a fallback, or with a kernel that a library
// has loaded for another problem, so its result may depend on what has run before.
func Borrowing(ctx context.Context) context.Context {
	return context.WithValue(ctx, loadsKey{}, new(atomic.Bool))
}

// Borrows reports whether there is haste, with borrowing.
func Borrows(ctx context.Context) bool { return On(ctx) && ctx.Value(loadsKey{}) != nil }

// MayLoad is true once under each [Borrowing], so that the kernels that suit best are loaded a few at a time.
func MayLoad(ctx context.Context) bool {
	used, _ := ctx.Value(loadsKey{}).(*atomic.Bool)
	return used == nil || !used.Swap(true)
}
