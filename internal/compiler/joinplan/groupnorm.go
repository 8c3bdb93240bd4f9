package joinplan

import (
	"context"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

const groupNormName = "joined group norm"

// GroupNormConfig is a [joined.GroupNorm] with the library's config.
type GroupNormConfig struct {
	dnn.GroupNormConfig
	Epilogue expr.Epilogue
}

// NewGroupNorm plans a group norm with an epilogue, on a device that compiles kernels.
func NewGroupNorm(ctx context.Context, dev *executor.Device, c GroupNormConfig) (*plan.Plan, error) {
	p, err := c.Problem(dev)
	if err != nil {
		return nil, err
	}
	return plan.New(ctx, dev, p, c.Tuning)
}

// Problem checks a config. Only its candidates need the device.
func (c GroupNormConfig) Problem(dev *executor.Device) (plan.Problem, error) {
	if c.Layout != dnn.NHWC || c.Statistics || c.Epilogue.Gated || c.X.Len() == 0 {
		return plan.Problem{}, errs.Unsupported("%s: it takes NHWC images that are not empty, with no statistics and no gate", groupNormName)
	}
	bare, err := plan.Posed(dev, dnn.NewGroupNorm, c.GroupNormConfig)
	if err != nil {
		return bare, err
	}
	p := joined.GroupNorm{GroupNorm: bare.Key.(dnndriver.GroupNorm), Epilogue: c.Epilogue}
	operands := appendOperands(append(bare.Operands, plan.Operand{}, plan.Operand{}), p.Epilogue, p.Batch*p.Positions)
	return plan.Problem{Name: groupNormName, Key: p, Operands: operands, Candidates: portable(dev, p, gpu.JoinedGroupNorm)}, nil
}
