package launcher

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
)

// Builder is the Build of a driver.Candidate.
type Builder = func(context.Context, driver.Loader) (driver.Operation, error)

// InTurn builds operations that run one after another, on the same operands and workspace. Only the first may have
// anything to close, and so it is built last.
func InTurn(builders ...Builder) Builder {
	return func(ctx context.Context, load driver.Loader) (all driver.Operation, err error) {
		built := make([]driver.Operation, len(builders))
		for i, build := range slices.Backward(builders) {
			if built[i], err = build(ctx, load); err != nil {
				return driver.Operation{}, err
			}
			all.Workspace, all.Close = max(all.Workspace, built[i].Workspace), built[i].Close
		}
		all.Run = func(call *driver.Call) (err error) {
			for i := 0; i < len(built) && err == nil; i++ {
				err = built[i].Run(call)
			}
			return err
		}
		return all, nil
	}
}
