package gpuhost

import (
	"context"

	"github.com/streamexec/streamexec/executor/driver"
)

// Declined stands for a library that is missing or offers nothing, so that a plan's report says why.
func Declined(library string, reason error) []driver.Candidate {
	return []driver.Candidate{{Name: library, Build: func(context.Context, driver.Loader) (driver.Operation, error) {
		return driver.Operation{}, reason
	}}}
}
