// Package storekind recognises problem caches and kernel databases, so that nothing else is written over.
package storekind

import (
	"errors"
	"fmt"
	"strings"

	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/tuning/store"
)

// Use is what is going to happen to a store.
type Use int

// The uses. Adding leaves a database's other tables alone, but replacing would lose them.
const (
	Adding Use = iota
	Replacing
)

// Problems is a file that a back end reads as a problem cache.
func Problems(backend string, use Use) staging.Kind {
	return staging.Kind{Name: "a problem cache", Recognise: func(path string) error {
		problems, err := store.OpenProblems(store.File{Path: path, Backend: backend}, false)
		if err != nil {
			return err
		}
		// Only reading shows whether a table of the right name has the right columns.
		for _, err = range problems.All() {
			break
		}
		return errors.Join(err, use.spares(problems), problems.Close())
	}}
}

// Kernels is a file that reads as a kernel database.
func Kernels(use Use) staging.Kind {
	return staging.Kind{Name: "a kernel database", Recognise: func(path string) error {
		kernels, err := store.OpenKernels(store.File{Path: path}, false)
		if err != nil {
			return err
		}
		for k, failure := range kernels.All() {
			if k.Name == "" { // A damaged kernel is still a kernel.
				err = failure
			}
			break
		}
		return errors.Join(err, use.spares(kernels), kernels.Close())
	}}
}

func (u Use) spares(s any) error {
	if db, ok := s.(interface{ OtherTables() []string }); ok && u == Replacing && len(db.OtherTables()) > 0 {
		return fmt.Errorf("it has other tables too: %s", strings.Join(db.OtherTables(), ", "))
	}
	return nil
}
