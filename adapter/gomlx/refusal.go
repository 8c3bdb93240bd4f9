package gomlx

import (
	"fmt"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// refusal unwinds from a failed check to [attempt], which spares each of some hundred operations its own
// error plumbing. It never leaves the package.
type refusal struct{ err error }

func check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

func must[T any](x T, err error) T {
	check(err)
	return x
}

// inferred is must for the results of GoMLX's shape inference.
func inferred[T any](x T, err error) T { return must(x, invalid(err)) }

func need(ok bool, format string, args ...any) {
	if !ok {
		check(errs.Invalid(format, args...))
	}
}

// attempt returns the refusal, if there is one, that ends do.
func attempt(what any, do func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("%v: %w", what, r.err)
		default: // GoMLX's shape inference panics at some wrong axes and ranks.
			err = errs.Invalid("%v: the operands and axes do not fit together: %v", what, r)
		}
	}()
	do()
	return nil
}
