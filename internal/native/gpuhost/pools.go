package gpuhost

import (
	"errors"
	"slices"

	"github.com/streamexec/streamexec/internal/base/captures"
)

// Pools holds the [Pool] of each of a device's libraries.
type Pools []handles

type handles interface {
	BeginCapture(stream uintptr) error
	EndCapture(stream uintptr)
	Close() error
	inUse() bool
}

// Close closes every pool between captures, since destroying a handle waits for the whole device, which must be current.
func (pools Pools) Close(gate *captures.Gate) error {
	if !slices.ContainsFunc(pools, handles.inUse) {
		return nil
	}
	return gate.Release(func() (err error) {
		for _, pool := range pools {
			err = errors.Join(err, pool.Close())
		}
		return err
	})
}
