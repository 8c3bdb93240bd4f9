package ops

import (
	"context"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// BuildStep builds an elementwise program as one step of a larger candidate, with its likeliest kernel.
// The operation needs neither workspace nor closing.
func BuildStep(ctx context.Context, dev driver.Device, load driver.Loader, name string, p *expr.Program) (driver.Operation, error) {
	if err := p.Validate(); err != nil {
		return driver.Operation{}, err
	}
	candidates, err := mapCandidates(ctx, dev, name, p.Simplify())
	if err != nil {
		return driver.Operation{}, err
	}
	if len(candidates) == 0 {
		return driver.Operation{}, errs.Unsupported("the device runs no elementwise programs")
	}
	return candidates[0].Build(ctx, load)
}
